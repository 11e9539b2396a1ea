/** Jobs for one program share a call of jq, which costs as much as fifty small documents. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { JqResult } from 'jq-wasm';
import { Turns } from '../../../machines/kit/turns.ts';
import type { JqAnswer } from './program.ts';
import { quickThread, Runaway, slowThread } from './thread.ts';

export const GROUP_CHARS = 2 ** 17;
/** All tasks wait while a group runs. */
const GROUP_LIMIT_MS = 1000;

export interface JqWork {
  readonly program: string;
  /** For one job. */
  readonly limitMs: number;
  readonly signal: AbortSignal;
}

interface Group {
  readonly jobs: string[];
  chars: number;
  /** Nothing if the call failed, which does not tell whose fault that was. */
  readonly answers: Promise<JqAnswer[] | undefined>;
}

/** By program: the group that still takes jobs. */
const open = new Map<string, Group>();
/** By program, so that a task's thousand runaways let another's job go between them. */
const singles = new Turns();

function answersIn({ stdout, exitCode }: JqResult, count: number): JqAnswer[] | undefined {
  const lines = stdout.split('\n');
  return exitCode === 0 && stdout !== '' && lines.length === count
    ? lines.map((line) => JSON.parse(line) as JqAnswer)
    : undefined;
}

async function send(jobs: string[], { program, limitMs }: JqWork): Group['answers'] {
  // The snapshots that started with this one bring their jobs meanwhile.
  await nextTurn();
  try {
    const result = await quickThread.call(() => {
      if (open.get(program)?.jobs === jobs) open.delete(program);
      return { input: jobs.join('\n'), program, limitMs: Math.min(GROUP_LIMIT_MS, limitMs / 2) };
    });
    return answersIn(result, jobs.length);
  } catch (error) {
    if (error instanceof Runaway) return undefined;
    throw error;
  }
}

/** The group that the job has joined, and its place there. */
function joined(job: string, work: JqWork): readonly [Group, number] {
  let group = open.get(work.program);
  if (group === undefined || group.chars + job.length > GROUP_CHARS) {
    const jobs: string[] = [];
    group = { jobs, chars: 0, answers: send(jobs, work) };
    open.set(work.program, group);
  }
  group.chars += job.length;
  return [group, group.jobs.push(job) - 1];
}

async function alone(input: string, { program, limitMs, signal }: JqWork): Promise<JqAnswer> {
  try {
    const result = await singles.take(program, () =>
      slowThread.call(() => ({ input, program, limitMs, signal })),
    );
    return answersIn(result, 1)?.[0] ?? { error: result.stderr };
  } catch (error) {
    if (error instanceof Runaway) return { error: error.message };
    throw error;
  }
}

export async function answersTo(jobs: readonly string[], work: JqWork): Promise<JqAnswer[]> {
  const places = jobs.map((job) => (job.length <= GROUP_CHARS ? joined(job, work) : undefined));
  const groups = [...new Set(places.map((place) => place?.[0]))];
  const given = await Promise.all(groups.map(async (group) => group?.answers));
  const answers: JqAnswer[] = [];
  for (const [index, job] of jobs.entries()) {
    const [group, place = 0] = places[index] ?? [];
    answers.push(given[groups.indexOf(group)]?.[place] ?? (await alone(job, work)));
  }
  return answers;
}
