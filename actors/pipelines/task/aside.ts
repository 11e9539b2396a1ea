/** Values that a step sets aside, each by itself, while the rest of their snapshot succeeds. */
import { Hopeless } from '../../../machines/kit/errors.ts';
import type { TaskSpec } from '../../../machines/pipelines/spec.ts';
import type { OpenSnapshot, Result } from '../../../machines/pipelines/task/ledger.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import { drivingValues } from '../../../machines/pipelines/values/traits.ts';
import type { Page, SnapshotContents, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { timestamp } from '../snapshot/result-builder.ts';
import { type Stage, snapshotId, taskStoreOf } from '../stage.ts';
import { readPage, writePages } from './pages.ts';

const PUTS_AT_ONCE = 64;

/** Collects them during one attempt. */
export class ValuesAside {
  readonly #reasons = new Map<string, string>();
  readonly #spec: TaskSpec;
  readonly #contents: SnapshotContents;
  #dispensable: ReadonlySet<string> | undefined;

  constructor(spec: TaskSpec, contents: SnapshotContents) {
    this.#spec = spec;
    this.#contents = contents;
  }

  add(id: string, reason: string): void {
    this.#dispensable ??= dispensableIn(this.#spec, this.#contents);
    if (!this.#dispensable.has(id)) throw new Hopeless(reason);
    this.#reasons.set(id, reason);
  }

  async stored({ files }: Stage): Promise<Pick<Result, 'aside'>> {
    return this.#reasons.size > 0 ? { aside: await writePages(files, this.#reasons) } : {};
  }
}

/** A lone value is its whole snapshot. Partners need each other, and a group or gather is whole or nothing. */
function dispensableIn(spec: TaskSpec, contents: SnapshotContents): Set<string> {
  const [values = [], ...partners] = drivingValues(spec, contents);
  const isLoose = ['batch', 'window', undefined].includes(spec.grouping?.kind);
  return new Set(isLoose && partners.length === 0 && values.length > 1 ? values.map(({ id }) => id) : []);
}

async function reasonsIn(
  { files }: Stage,
  pages: readonly Page[],
  signal: AbortSignal,
): Promise<Map<string, string>> {
  const reasons = new Map<string, string>();
  for (const { uri } of pages)
    for (const [id, reason] of await readPage<[string, string]>(files, uri, signal)) reasons.set(id, reason);
  return reasons;
}

export async function withoutAside(
  stage: Stage,
  snapshot: OpenSnapshot,
  pages: readonly Page[],
  signal: AbortSignal,
): Promise<OpenSnapshot> {
  const reasons = await reasonsIn(stage, pages, signal);
  const inputs = Object.entries(snapshot.inputs).map(
    ([input, values]) => [input, values.filter(({ id }) => !reasons.has(id))] as const,
  );
  return { ...snapshot, inputs: Object.fromEntries(inputs) };
}

/** Each becomes a snapshot of its own, beside the values that the task keeps. This may be repeated. */
export async function setValuesAside(
  stage: Stage,
  address: TaskAddress,
  { number, inputs, window, failures }: OpenSnapshot,
  { aside }: Result,
  signal: AbortSignal,
): Promise<void> {
  if (aside === undefined) return;
  const store = taskStoreOf(stage, address);
  const reasons = await reasonsIn(stage, aside, signal);
  const common = {
    ...address,
    // Run alone, it would pass for its whole window.
    ...(window && { unmatched: true as const }),
    attempts: failures + 1,
    logTail: [],
    failedAt: timestamp(stage),
  };
  const records = Object.entries(inputs).flatMap(([input, values]) =>
    values.flatMap((value, index) => {
      const reason = reasons.get(value.id);
      const id = `${snapshotId(store, number)}n${index}`;
      return reason === undefined ? [] : [{ id, ...common, reason, inputs: { ...inputs, [input]: [value] } }];
    }),
  );
  for (let start = 0; start < records.length; start += PUTS_AT_ONCE) {
    const some = records.slice(start, start + PUTS_AT_ONCE);
    await Promise.all(some.map((record) => store.setAside.put(record.id, record, signal)));
  }
  const what =
    records.length === 1
      ? `a value of snapshot ${number} is set aside`
      : `${records.length} values of snapshot ${number} are set aside, the first because`;
  const message = `${what}: ${records[0]?.reason}`;
  stage.environment.report(taskNotice(address, { type: 'snapshot.failed', level: 'error', message }));
}
