import { fileDrop, IN, OUT, pipeline, range, shell } from '../support/pipelines.ts';

export const PIPELINE = 'chaos';

// A killed executor costs a retry, and none may be set aside.
const retries = 1000;
const ALL = '{{range .inputs.in}}{{.path}} {{end}}';

/** Writes its output in two halves, so that a run that is cut short leaves a wrong one. */
function script(tag: string, paths: string, pauseSeconds: number): string {
  return `echo -n '${tag}(' > ${OUT}; sleep ${pauseSeconds}; cat ${paths} >> ${OUT} && echo -n ')' >> ${OUT}`;
}

function grouped(name: string, from, fields = {}) {
  const paths = typeof from === 'string' ? ALL : '{{.inputs.a.path}} {{.inputs.b.path}}';
  return shell(name, from, script(name, paths, 0), { retries, warm: true, ...fields });
}

/**
 *   left  → cold   ↘      ↗ window (the last 3)
 *                    join → save (a folder)
 *   right → cached ↗      ↘ pairs  (2 at a time)
 *
 * Beside these, a task for each policy that groups reads from `left`, `right` and `cold`.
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
    grouped('keyed', { a: 'left', b: 'right' }, { join: { by: 'n' } }),
    grouped('met', { a: 'cold', b: 'left' }),
    grouped('kept', { a: 'left', b: { from: 'right', keep: 'latest' } }),
    grouped('batch', 'left', { batch: { max: 3, wait: '5s' } }),
    grouped('group', 'left', { group: { by: 'third', size: 2 } }),
    grouped('timed', 'left', { window: { size: '4s' } }),
    shell('scatter', 'right', `for n in 1 2 3; do { cat ${IN}; echo -n $n; } > ${OUT}/$n; done`, {
      retries,
      warm: true,
      outputs: [{ name: 'out', each: '*' }],
    }),
    grouped('gather', 'scatter', { gather: 'scatter' }),
  ]);

export const bodies = {
  /** Every third is too large to ride inside its value. */
  left: (number: number) => `L${number}${number % 3 === 0 ? '.'.repeat(2000) : ''}`,
  /** Every other one is a repeat, for the cache. */
  right: (number: number) => `R${number % 2 === 0 ? number % 6 : number}`,
};

/** The number is an upload's key, and its time in seconds. */
export const traitsOf = (number: number) =>
  new URLSearchParams({ 'key.n': `${number}`, 'key.third': `${number % 3}` }).toString();
export const timeOf = (number: number) => new Date(number * 1000).toISOString();

export interface Seen {
  readonly id: string;
  readonly body: string;
  readonly inputs?: Record<string, string[]>;
}

export type Snapshot = Record<string, Seen[]>;

function runsOf(values: Seen[], length: number, step: number): Snapshot[] {
  const count = Math.max(0, Math.floor((values.length - length) / step) + 1);
  return range(count).map((n) => ({ in: values.slice((n - 1) * step, (n - 1) * step + length) }));
}

const zipped = (a: Seen[], b: Seen[]): Snapshot[] =>
  a.slice(0, b.length).map((value, n) => ({ a: [value], b: [b[n]] }));

/** For each task, the snapshots that it owes for what the tasks before it have published. */
export const owed: Record<string, (published: Record<string, Seen[]>) => Snapshot[]> = {
  cold: ({ left }) => runsOf(left, 1, 1),
  cached: ({ right }) => runsOf(right, 1, 1),
  join: ({ cold, cached }) => zipped(cold, cached),
  window: ({ join }) => runsOf(join, 3, 1),
  pairs: ({ join }) => runsOf(join, 2, 2),
  keyed: ({ left, right }) => zipped(left, right),
  met: ({ cold, left }) => zipped(cold, left),
  kept({ left, right, kept }) {
    // Which one was the newest depends on timing, but it never goes back.
    let newest = 0;
    return left.map((a, n) => {
      newest = Math.max(
        newest,
        right.findIndex(({ id }) => id === kept[n]?.inputs?.b[0]),
      );
      return { a: [a], b: [right[newest]] };
    });
  },
  batch({ left, batch }) {
    const cuts: Snapshot[] = [];
    for (const rest = [...left]; rest.length > 0; )
      cuts.push({ in: rest.splice(0, Math.min(3, batch[cuts.length]?.inputs?.in.length ?? 3)) });
    return cuts;
  },
  group: ({ left }) => left.flatMap((value, n) => (n % 6 >= 3 ? { in: [left[n - 3], value] } : [])),
  timed: ({ left }) =>
    range(Math.floor(left.length / 4)).map((n) => ({ in: left.slice(Math.max(0, 4 * n - 5), 4 * n - 1) })),
  gather: ({ right, scatter }) =>
    right.map(({ body }, n) => ({
      in: range(3).map((part) => ({ id: scatter[3 * n + part - 1]?.id, body: body + part })),
    })),
};

export function resultOf(task: string, snapshot: Snapshot): string {
  const inputs = Object.values(snapshot).flat();
  return `${task}(${inputs.map(({ body }) => body).join('')})`;
}
