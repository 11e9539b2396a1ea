/** What is measured, and what each figure is held to. */
export interface Row {
  work: string;
  /** What the second figure is of. */
  peer?: string;
  unit: string;
  /** Whether a larger ratio is the better one. */
  more: boolean;
  /** For the ratio, or with `absolute` for Troupe's own figure. */
  must?: number;
  absolute?: true;
  aim?: number;
}

const files = { unit: 'files/s', more: true };
const values = { unit: 'values/s', more: true };
const ms = { unit: 'ms', more: false };

export const ROWS = {
  'docker-warm': {
    ...files,
    work: '`wc -l` per file, warm containers',
    peer: '`docker run`, 2 at a time',
    must: 100,
    aim: 150,
  },
  'docker-fresh': {
    ...files,
    work: 'The same, a fresh container each',
    peer: '`docker run`, same concurrency',
    must: 1,
    aim: 1.2,
  },
  'process-warm': { ...files, work: 'The same, process runtime, warm', peer: 'Snakemake', must: 1.5, aim: 3 },
  'process-fresh': { ...files, work: 'The same, a fresh process each', peer: 'Snakemake', must: 1.2, aim: 3 },
  'process-limit': { ...files, work: 'The same', peer: '`xargs -P2`, the limit', must: 0.2, aim: 0.5 },
  'kubernetes-warm': { ...files, work: 'The same, warm on Kubernetes', peer: 'A Job', must: 150, aim: 300 },
  'small-values': {
    ...values,
    work: 'Small values, a snapshot each, `--no-sync`',
    peer: 'BullMQ, Redis flushing every second',
    must: 0.6,
    aim: 1.2,
  },
  'durable-values': {
    ...values,
    work: 'The same, default settings',
    peer: 'BullMQ, Redis with `appendfsync always`',
    must: 0.6,
    aim: 1.2,
  },
  'batched-values': {
    ...values,
    work: 'The same values through `batch` and `JQ`, `--no-sync`',
    peer: 'BullMQ, flushing every second',
    must: 2,
    aim: 5,
  },
  'split-lines': {
    ...values,
    work: 'A million lines from one file, split and filtered in batches',
    peer: "BullMQ's rate for small values",
    must: 3,
    aim: 10,
  },
  'cluster-values': {
    ...values,
    work: 'Small values, a snapshot each, three copies on a NATS cluster',
    peer: 'Troupe on its own server',
  },
  'idle-latency': {
    ...ms,
    work: 'One value through three idle tasks, median',
    peer: 'Release 0.1.0',
    must: 1,
  },
  'idle-latency-99': { ...ms, work: 'The same, 99th percentile', peer: 'Release 0.1.0', must: 1 },
  'flushed-files': { ...files, work: '`wc -l` per file, warm processes', peer: '`--no-sync`' },
  'flushed-values': {
    ...values,
    work: 'Small values through a built-in task',
    peer: '`--no-sync`',
  },
  healing: {
    ...ms,
    work: 'Time from kill to running again',
    peer: "Docker's `restart=always`",
    must: 1.1,
    aim: 0.8,
  },
  'start-networks': {
    ...ms,
    work: 'Time to start 30 applications',
    peer: '`docker compose up`, a network for each',
    must: 1.1,
    aim: 0.8,
  },
  'start-bridge': { ...ms, work: 'The same', peer: '`docker compose up`, the default bridge' },
  'start-project': {
    ...ms,
    work: 'Time to start one Compose project of 30 services',
    peer: '`docker compose up`',
    must: 1,
  },
  'idle-memory': {
    unit: 'MB',
    more: false,
    work: 'Idle memory with 30 applications',
    peer: 'The kubelet with 30 Pods',
    must: 1,
    aim: 0.8,
  },

  'scale-values': {
    ...ms,
    work: 'Time for a million values, a snapshot each',
    peer: 'For 100,000',
    must: 12,
  },
  'scale-split': { ...ms, work: 'Time to split and filter a million lines', peer: 'For 100,000', must: 12 },
  'scale-split-memory': {
    unit: 'MB',
    more: false,
    work: "The agent's peak memory for those",
    peer: 'For 100,000',
    must: 1.25,
  },
  'scale-split-disk': {
    unit: 'bytes',
    more: false,
    work: 'Disk for each of those lines, beyond its text',
    must: 100,
    absolute: true,
  },
  'scale-split-unswept': { unit: 'bytes', more: false, work: 'The same, until the next sweep' },
  'scale-keys': {
    ...ms,
    work: 'Time to open 100,000 keys of a join, restart, and match them',
    peer: 'For 10,000',
    must: 12,
  },
  'scale-keys-memory': {
    unit: 'MB',
    more: false,
    work: "The agent's peak memory for those",
    must: 300,
    absolute: true,
  },
  'scale-gather': {
    ...ms,
    work: 'Time to split a file into 100,000 parts and gather them',
    peer: 'For 10,000',
    must: 12,
  },
  'scale-gather-memory': {
    unit: 'MB',
    more: false,
    work: "The agent's peak memory for that",
    must: 300,
    absolute: true,
  },
  'scale-watch': {
    ...ms,
    work: 'Time for `FolderWatch` to take 50,000 files',
    peer: 'To push them',
    must: 2,
  },
  'scale-watch-memory': {
    unit: 'MB',
    more: false,
    work: "The agent's peak memory for those",
    must: 300,
    absolute: true,
  },
  'scale-retry-all': { ...ms, work: 'Time for `retry --all` of 10,000', peer: 'To push 10,000', must: 2 },
  'scale-retry-ids': { ...ms, work: 'The same, by their ids', peer: 'To push 10,000', must: 2 },
  'scale-lineage': {
    ...ms,
    work: 'Time for `lineage --forwards` among 100,000 values and their results',
    peer: 'Among 10,000',
    must: 3,
  },
  'scale-sweep': { ...ms, work: 'Time to trim and sweep with those kept', peer: 'With 10,000', must: 3 },
  'scale-lineage-memory': {
    unit: 'MB',
    more: false,
    work: "The agent's peak memory for both",
    peer: 'With 10,000',
    must: 1.25,
  },
  'scale-applications': {
    ...ms,
    work: 'Time to start 1,000 simulated applications',
    peer: 'To start 100',
    must: 12,
  },
  'scale-memory': {
    unit: 'MB',
    more: false,
    work: 'Memory in the last fifth of a million snapshots',
    peer: 'In the second fifth',
    must: 1.1,
  },
  'idle-cpu': {
    unit: '% of a core',
    more: false,
    work: 'An idle agent with 30 applications and a pipeline',
    must: 0.5,
    absolute: true,
  },
} satisfies Record<string, Row>;

export type RowName = keyof typeof ROWS;

export interface Result {
  row: RowName;
  troupe: number[];
  peer: number[];
  /** Of a script that does only the work that the row cannot avoid. */
  bare?: number[];
}
