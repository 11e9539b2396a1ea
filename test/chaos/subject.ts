import { fileDrop, IN, OUT, pipeline, range, shell } from '../support/pipelines.ts';

export const PIPELINE = 'chaos';

// A killed executor costs a retry, and none may be set aside.
const retries = 1000;
const ALL = '{{range .inputs.in}}{{.path}} {{end}}';

/** Writes its output in two halves, so that a run that is cut short leaves a wrong one. */
function script(tag: string, paths: string, pauseSeconds: number): string {
  return `echo -n '${tag}(' > ${OUT}; sleep ${pauseSeconds}; cat ${paths} >> ${OUT} && echo -n ')' >> ${OUT}`;
}

/**
 *   left  → cold   ↘      ↗ window (the last 3)
 *                    join → save (a folder)
 *   right → cached ↗      ↘ pairs  (2 at a time)
 */
export const manifestFor = (sink: string) =>
  pipeline(PIPELINE, [
    fileDrop('left'),
    fileDrop('right'),
    shell('cold', 'left', script('cold', IN, 0.5), { retries, concurrency: 2 }),
    shell('cached', 'right', script('cached', IN, 0.1), { retries, warm: true, cache: true }),
    shell('join', { a: 'cold', b: 'cached' }, script('join', '{{.inputs.a.path}} {{.inputs.b.path}}', 0.2), {
      retries,
      warm: true,
      concurrency: 2,
    }),
    shell('window', { in: { from: 'join', minSequenceLength: 3 } }, script('window', ALL, 0.1), {
      retries,
      warm: true,
      snapshotPolicy: 'SlidingWindow',
    }),
    shell('pairs', { in: { from: 'join', minSequenceLength: 2 } }, script('pairs', ALL, 0.3), { retries }),
    { name: 'save', type: 'FolderSink', inputs: [{ name: 'in', from: 'join' }], options: { path: sink } },
  ]);

export const bodies = {
  /** Every third is too large to ride inside its value. */
  left: (number: number) => `L${number}${number % 3 === 0 ? '.'.repeat(2000) : ''}`,
  /** Every other one is a repeat, for the cache. */
  right: (number: number) => `R${number % 2 === 0 ? number % 6 : number}`,
};

export interface Seen {
  readonly id: string;
  readonly body: string;
}

export type Snapshot = Record<string, Seen[]>;

function runsOf(values: Seen[], length: number, step: number): Snapshot[] {
  const count = Math.max(0, Math.floor((values.length - length) / step) + 1);
  return range(count).map((n) => ({ in: values.slice((n - 1) * step, (n - 1) * step + length) }));
}

/** For each task, the snapshots that it owes for what the tasks before it have published. */
export const owed: Record<string, (published: Record<string, Seen[]>) => Snapshot[]> = {
  cold: ({ left }) => runsOf(left, 1, 1),
  cached: ({ right }) => runsOf(right, 1, 1),
  join: ({ cold, cached }) => cold.slice(0, cached.length).map((a, n) => ({ a: [a], b: [cached[n]] })),
  window: ({ join }) => runsOf(join, 3, 1),
  pairs: ({ join }) => runsOf(join, 2, 2),
};

export function resultOf(task: string, snapshot: Snapshot): string {
  const inputs = Object.values(snapshot).flat();
  return `${task}(${inputs.map(({ body }) => body).join('')})`;
}
