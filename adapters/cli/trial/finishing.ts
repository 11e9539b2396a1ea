/** Runs pipelines until nothing more can happen in them, and says what did not get through. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentControl } from '../../../actors/ports/agent.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import { keysView, note } from '../terminal/output.ts';
import { isStuck, stalled } from './stall.ts';

/** How long an outage is waited for, unless `--timeout` says otherwise. */
const PATIENCE_MS = 30_000;
const AGAIN_MS = 500;
const MOST_NAMED = 20;

export interface Finishing {
  readonly hasTimeout: boolean;
  /** Gives the pipelines their values. It may wait for room, and so is given up with the rest. */
  readonly feed?: (signal: AbortSignal) => Promise<unknown>;
}

function follows({ tasks }: PipelineSpec, { name }: PipelineSpec): boolean {
  return tasks.some(
    ({ inputs, options }) => inputs.length === 0 && options.subject?.startsWith(`troupe.out.${name}.`),
  );
}

/** Each is flushed only after those that it follows, or their values would find its windows closed. */
async function drainInOrder(
  agent: AgentControl,
  pipelines: readonly PipelineSpec[],
  drain: (name: string) => Promise<void>,
  signal: AbortSignal,
): Promise<void> {
  let hasCircle = false;
  const round = async (): Promise<string> => {
    const begun = new Map<PipelineSpec, Promise<void> | undefined>();
    const begin = (pipeline: PipelineSpec): Promise<void> | undefined => {
      if (!begun.has(pipeline)) {
        begun.set(pipeline, undefined);
        const before = pipelines.filter((other) => follows(pipeline, other)).map(begin);
        hasCircle ||= before.includes(undefined);
        begun.set(
          pipeline,
          Promise.all(before.flatMap((each) => each ?? [])).then(() => drain(pipeline.name)),
        );
      }
      return begun.get(pipeline);
    };
    for (const outcome of await Promise.allSettled(pipelines.flatMap((pipeline) => begin(pipeline) ?? [])))
      if (outcome.status === 'rejected') throw outcome.reason;
    const tasks = (await agent.status({}, signal)).pipelines.flatMap((pipeline) => pipeline.tasks);
    return tasks.map(({ published }) => published).join();
  };
  for (let before = '', now = await round(); hasCircle && now !== before; )
    [before, now] = [now, await round()];
}

/** Resolves with the reason if it gave up. */
export async function finish(
  agent: AgentControl,
  pipelines: readonly PipelineSpec[],
  { hasTimeout, feed }: Finishing,
  signal: AbortSignal,
): Promise<string | undefined> {
  const patienceMs = hasTimeout ? Infinity : PATIENCE_MS;
  const gaveUp = `gave up after ${PATIENCE_MS / 1000} s without progress; to wait longer, add --timeout`;
  const over = new AbortController();
  const racing = AbortSignal.any([signal, over.signal]);

  async function drain(name: string): Promise<void> {
    for (let since: number | undefined; ; await sleep(AGAIN_MS, undefined, { signal: racing })) {
      try {
        await agent.settled({ kind: 'Pipeline', name }, racing);
        return await agent.drained({ name, flush: true }, racing);
      } catch (error) {
        if (racing.aborted || !(error instanceof Refused || error instanceof Unavailable)) throw error;
        if (since === undefined) note(messageOf(error));
        since ??= performance.now();
        if (performance.now() - since >= patienceMs) throw new Refused(`${messageOf(error)}: ${gaveUp}`);
      }
    }
  }

  async function run(): Promise<undefined> {
    await feed?.(racing);
    await drainInOrder(agent, pipelines, drain, racing);
  }

  try {
    return await Promise.race([
      run(),
      stalled(agent, pipelines, { patienceMs, tell: note }, racing).then(() => gaveUp),
    ]);
  } catch (error) {
    return messageOf(signal.aborted ? signal.reason : error);
  } finally {
    over.abort();
  }
}

async function failures(
  agent: AgentControl,
  label: (pipeline: string, task: string) => string,
): Promise<string[]> {
  const found: string[] = [];
  let count = 0;
  for await (const { pipeline, task, name, keys, reason, unmatched } of agent.failed({})) {
    if (++count > MOST_NAMED) continue;
    const which = [name, keysView(keys)].filter(Boolean).join(' ');
    const what = unmatched
      ? `${label(pipeline, task)} set values aside`
      : `a snapshot of ${label(pipeline, task)} failed`;
    found.push(`${what}${which && ` (${which})`}: ${reason}`);
  }
  return count > MOST_NAMED ? [...found, `${count - MOST_NAMED} more are set aside`] : found;
}

/** A sentence for each thing that did not get through. */
export async function shortfalls(agent: AgentControl): Promise<string[]> {
  const { applications, pipelines, errors } = await agent.status({});
  const label = (pipeline: string, task: string): string =>
    pipelines.length > 1 ? `${pipeline}/${task}` : task;
  const found = await failures(agent, label).catch((error: unknown) => [
    `cannot list what failed: ${messageOf(error)}`,
  ]);
  for (const { name: pipeline, tasks } of pipelines) {
    const findings = await agent.why({ name: pipeline });
    for (const { name: task, executing, backlog, reason } of tasks) {
      const own = findings.filter(({ name }) => name === `${pipeline}/${task}`);
      const reasonsFor = (...states: string[]): string[] =>
        own.flatMap((finding) => (states.includes(finding.state) ? finding.reason : []));
      const stuck = own.find(isStuck)?.reason;
      const causes = stuck === undefined ? reasonsFor('waiting', 'collecting') : [stuck];
      const where = `at ${label(pipeline, task)}:${causes.length > 1 ? '\n  ' : ' '}${causes.join('\n  ') || reason}`;
      if (stuck !== undefined && executing > 0)
        found.push(`${counted(executing, 'snapshot')} unfinished ${where}`);
      if (backlog > 0) found.push(`${counted(backlog, 'value')} left over ${where}`);
      if (stuck !== undefined && executing + backlog === 0) found.push(`nothing moves ${where}`);
      // `status` leaves out what a source skips as a matter of course.
      if (reasonsFor('skipped').includes(reason)) found.push(`at ${label(pipeline, task)}: ${reason}`);
    }
  }
  for (const { name, state, reason } of applications)
    if (state === 'failed') found.push(`the application ${name} failed: ${reason}`);
  return [...found, ...errors.map(({ file, message }) => `${file}: ${message}`)];
}

export function reportShortfalls(errors: readonly (string | undefined)[]): void {
  for (const error of errors.filter((each) => each !== undefined)) {
    note(`error: ${error}`);
    process.exitCode = 1;
  }
}
