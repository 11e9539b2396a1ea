import type { Explanation } from '../../../actors/ports/control.ts';
import type { ApplicationEntry, OverviewEntry, PipelineEntry, TaskEntry } from '../../format.ts';

export type Tone = 'bad' | 'warn' | 'busy' | 'good' | 'quiet';

const STATE_TONES: readonly (readonly [RegExp, Tone])[] = [
  [/^(fail|crash|invalid|unknown|unreachable|superseded|refused|givenUp)/, 'bad'],
  [/^(exited|deleting|blocked|interrupted|retrying|backingOff|halting|waiting)/, 'warn'],
  [/^(running|published|active|done|fetched|watching|informed|serving)/, 'good'],
  [/^(stopped|agent away|ended|gone|idle|collecting|caughtUp|replaced|$)/, 'quiet'],
];

export function toneOf(state: string): Tone {
  return STATE_TONES.find(([names]) => names.test(state))?.[1] ?? 'busy';
}

/** What is wrong in the file that declares it. */
export function fileProblemsOf({ name, why }: ApplicationEntry | PipelineEntry): Explanation[] {
  return why.filter((each) => each.name === name && ['invalid', 'warning'].includes(each.state));
}

export function whyOfTask(pipeline: PipelineEntry, task: TaskEntry): Explanation[] {
  return pipeline.why.filter(({ name }) => name === `${pipeline.name}/${task.name}`);
}

export const isTrouble = ({ state }: Explanation): boolean =>
  ['failing', 'blocked', 'superseded'].includes(state);

export function taskState(pipeline: PipelineEntry, task: TaskEntry): string {
  const trouble = whyOfTask(pipeline, task).find(isTrouble)?.state;
  if (trouble) return trouble;
  if (task.stopped) return 'stopped';
  if (task.executing > 0) return 'executing';
  return task.backlog > 0 || task.slots.some(({ held }) => held > 0) ? 'collecting' : 'idle';
}

export function pipelineState(pipeline: PipelineEntry): string {
  const states = pipeline.tasks.map((task) => taskState(pipeline, task));
  if (pipeline.tasks.some(({ stopped }) => stopped)) return 'stopped';
  return ['superseded', 'failing', 'blocked'].find((state) => states.includes(state)) ?? 'running';
}

export interface Trouble {
  readonly entry: OverviewEntry;
  /** A pipeline's task, or what is in trouble in a fleet. */
  readonly part?: string;
  readonly state: string;
  readonly tone: 'bad' | 'warn';
  readonly why: readonly Omit<Explanation, 'name' | 'state'>[];
}

/** One that keeps crashing has the same card whether it is up or down. */
function ofApplication(entry: ApplicationEntry): Trouble[] {
  const { state, reason, crashes } = entry;
  const why = entry.why.filter((each) => each.state === state);
  const isBad = toneOf(state) === 'bad';
  if (state === 'stopped') return [];
  if (crashes) {
    const others = reason === '' ? [] : why.filter((each) => !each.reason.includes(crashes.reason));
    const isLoop = crashes.count > 1;
    return [
      {
        entry,
        state: isLoop ? 'crashing' : 'crashed',
        tone: isLoop ? 'bad' : 'warn',
        why: [crashes, ...others],
      },
    ];
  }
  if (reason === '' && !isBad) return [];
  return [{ entry, state, tone: isBad ? 'bad' : 'warn', why: why.length > 0 ? why : [{ reason }] }];
}

/** Work that was given to a stopped pipeline is easily forgotten. */
export function heldUpByStop({ name, tasks }: PipelineEntry): Trouble['why'] {
  const count = tasks.reduce(
    (sum, { stopped, backlog, requests = 0, takesUploads }) =>
      sum + (stopped ? backlog + (takesUploads ? 0 : requests) : 0),
    0,
  );
  const waiting = count === 1 ? '1 value or retry waits' : `${count} values or retries wait`;
  return count === 0
    ? []
    : [{ reason: `it is stopped, and ${waiting}`, advice: `\`troupe start ${name}\` starts it.` }];
}

function ofPipeline(entry: PipelineEntry): Trouble[] {
  const troubles = entry.tasks.flatMap((task): Trouble[] => {
    const why = whyOfTask(entry, task).filter(isTrouble);
    const state = why[0]?.state;
    return state ? [{ entry, part: task.name, state, tone: state === 'blocked' ? 'warn' : 'bad', why }] : [];
  });
  const why = heldUpByStop(entry);
  return why.length > 0 ? [...troubles, { entry, state: 'stopped', tone: 'warn', why }] : troubles;
}

/** The worst first. */
export function troublesOf(entries: readonly OverviewEntry[]): Trouble[] {
  const troubles = entries.flatMap((entry): Trouble[] => {
    if (entry.kind === 'application') return ofApplication(entry);
    if (entry.kind === 'pipeline') return ofPipeline(entry);
    if (entry.kind === 'fleet')
      return entry.why.map(({ name: part, state, ...why }) => {
        return { entry, part, state, tone: toneOf(state) === 'bad' ? 'bad' : 'warn', why: [why] };
      });
    return [{ entry, state: 'invalid', tone: 'bad', why: entry.messages.map((reason) => ({ reason })) }];
  });
  return troubles.sort((a, b) => a.tone.localeCompare(b.tone));
}
