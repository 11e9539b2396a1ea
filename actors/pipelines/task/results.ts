/** From a committed result to the records of its values: what each inherits, and who its parents are. */
import { certain } from '../../../machines/kit/invariant.ts';
import { own } from '../../../machines/kit/own.ts';
import {
  ancestorsNamedBy,
  type Birth,
  descentOf,
  descentOfSnapshot,
} from '../../../machines/pipelines/ancestry/descent.ts';
import { routesOf } from '../../../machines/pipelines/ancestry/routes.ts';
import type { PipelineSpec, TaskSpec } from '../../../machines/pipelines/spec.ts';
import {
  type OpenSnapshot,
  type Produced,
  type Result,
  sizeOf,
} from '../../../machines/pipelines/task/ledger.ts';
import { overlaid, traitsOf } from '../../../machines/pipelines/values/traits.ts';
import {
  type Inputs,
  type Page,
  type Parents,
  parentsOf,
  type TaskAddress,
  type Traits,
  type Value,
  type ValueRef,
  valueId,
} from '../../../machines/pipelines/values/value.ts';
import { type Stage, snapshotId, storeOf, taskStoreOf } from '../stage.ts';
import { withoutAside } from './aside.ts';
import { readPage, writeParents } from './pages.ts';

/** So few parents always stand in each record. */
const FEW_PARENTS = 32;
/** More stand there while all the records of one run list at most this many. */
const MOST_LISTED = 20_000;

type Counts = ReadonlyMap<string, number>;

/** What is worked out once for a result, which may be published in many parts. */
interface Worked {
  /** The snapshot without the values that were set aside. */
  used?: OpenSnapshot;
  traits?: Traits;
  birth?: Pick<Birth, 'inherited' | 'snapshot'>;
  /** By output: the values before each page, before the inline ones, and in all. */
  counts?: Counts[];
  parents?: Parents;
  pages?: Page[];
  byId?: Map<string, [input: string, value: ValueRef]>;
}

const worked = new WeakMap<Result, Worked>();

function countOf(byInput: Readonly<Record<string, readonly unknown[]>>): number {
  return Object.values(byInput).reduce((sum, { length }) => sum + length, 0);
}

export function fitsInRecords(parents: Parents | Inputs, records: number): boolean {
  return countOf(parents) <= Math.max(FEW_PARENTS, MOST_LISTED / records);
}

/** One snapshot's result, as values. */
export class ResultValues {
  readonly #stage: Stage;
  readonly #address: TaskAddress;
  readonly #pipeline: PipelineSpec;
  readonly #spec: TaskSpec;
  #snapshot: OpenSnapshot;
  readonly #result: Result;
  readonly #worked: Worked;
  readonly #signal: AbortSignal;

  constructor(
    stage: Stage,
    address: TaskAddress,
    snapshot: OpenSnapshot,
    result: Result,
    signal: AbortSignal,
  ) {
    this.#stage = stage;
    this.#address = address;
    this.#pipeline = storeOf(stage, address.pipeline).spec;
    this.#spec = certain(routesOf(this.#pipeline).tasks.get(address.task));
    this.#snapshot = snapshot;
    this.#result = result;
    this.#worked = worked.get(result) ?? {};
    this.#signal = signal;
    worked.set(result, this.#worked);
  }

  /** The values from this index on, up to the end of the page that holds it. */
  async from(index: number): Promise<Value[]> {
    const { pages, run, storedAt, aside, names = {} } = this.#result;
    if (aside)
      this.#snapshot = this.#worked.used ??= await withoutAside(
        this.#stage,
        this.#snapshot,
        aside,
        this.#signal,
      );
    let [page, start] = [0, 0];
    while (page < pages.length && index >= start + certain(pages[page]).count)
      start += certain(pages[page++]).count;
    const produced = await this.#page(page);
    const isAwaited = produced.some(({ output }) => this.#isAwaited(output));
    const counts = isAwaited ? await this.#counts() : [];
    const places = new Map(counts[page]);
    const { outputs } = taskStoreOf(this.#stage, this.#address);
    const values: Value[] = [];
    let shared: Pick<Value, 'inputs' | 'parents'> | undefined;
    const { pipeline, task } = this.#address;
    for (const [offset, payload] of produced.entries()) {
      const { output, parent, uri, size, keys, time, window } = payload;
      const place = places.get(output) ?? 0;
      places.set(output, place + 1);
      if (start + offset < index) continue;
      const origin = { kind: 'snapshot', snapshot: this.#snapshot.number, index: start + offset } as const;
      const id = valueId(outputs.get(output)?.key ?? '', origin);
      const narrowed = this.#narrowed(parent);
      const inherited = narrowed
        ? traitsOf(this.#spec, { inputs: narrowed, window: this.#snapshot.window })
        : this.#traits();
      const descent =
        isAwaited && this.descent(output, { id, place: [place, counts.at(-1)?.get(output) ?? 1] });
      values.push({
        id,
        pipeline,
        task,
        output,
        uri,
        size,
        ...overlaid(inherited, { name: own(names, output) ?? payload.name, keys, time, window }),
        createdAt: storedAt,
        ...(narrowed ? { inputs: parentsOf(narrowed) } : (shared ??= await this.#parents())),
        run,
        ...(descent && { descent }),
      });
    }
    return values;
  }

  /** Those of the outputs that are paired or gathered for which it has no value. */
  async emptyOutputs(): Promise<string[]> {
    const awaited = this.#spec.outputs.map(({ name }) => name).filter((name) => this.#isAwaited(name));
    const counts = awaited.length > 0 ? (await this.#counts()).at(-1) : undefined;
    return awaited.filter((name) => !counts?.has(name));
  }

  descent(output: string, value: Pick<Birth, 'id' | 'place'> = {}): Value['descent'] {
    const { name } = this.#traits();
    const id = snapshotId(taskStoreOf(this.#stage, this.#address), this.#snapshot.number);
    this.#worked.birth ??= {
      inherited: descentOfSnapshot(this.#spec, this.#snapshot),
      snapshot: { id, ...(name !== undefined && { name }) },
    };
    return descentOf(this.#pipeline, {
      ...this.#worked.birth,
      ...value,
      output: `${this.#address.task}/${output}`,
    });
  }

  #isAwaited(output: string): boolean {
    return ancestorsNamedBy(this.#pipeline, `${this.#address.task}/${output}`).size > 0;
  }

  #traits(): Traits {
    return (this.#worked.traits ??= traitsOf(this.#spec, this.#snapshot));
  }

  async #page(page: number): Promise<readonly Produced[]> {
    const uri = this.#result.pages[page]?.uri;
    return uri === undefined ? this.#result.values : readPage<Produced>(this.#stage.files, uri, this.#signal);
  }

  async #counts(): Promise<Counts[]> {
    if (this.#worked.counts) return this.#worked.counts;
    const counts: Counts[] = [new Map()];
    for (let page = 0; page <= this.#result.pages.length; page++) {
      const next = new Map(counts.at(-1));
      for (const { output } of await this.#page(page)) next.set(output, (next.get(output) ?? 0) + 1);
      counts.push(next);
    }
    return (this.#worked.counts = counts);
  }

  /** The snapshot's inputs with only this value for the input that has it, if that leaves few. */
  #narrowed(parent: string | undefined): Inputs | undefined {
    if (parent === undefined) return undefined;
    const { inputs } = this.#snapshot;
    if (countOf(inputs) === 1) return undefined;
    this.#worked.byId ??= new Map(
      Object.entries(inputs).flatMap(([input, values]) =>
        values.map((value) => [value.id, [input, value]] as const),
      ),
    ) as Worked['byId'];
    const [input, value] = this.#worked.byId?.get(parent) ?? [];
    const narrowed = input !== undefined && value ? { ...inputs, [input]: [value] } : undefined;
    return narrowed && fitsInRecords(narrowed, sizeOf(this.#result)) ? narrowed : undefined;
  }

  async #parents(): Promise<Pick<Value, 'inputs' | 'parents'>> {
    const inputs = (this.#worked.parents ??= parentsOf(this.#snapshot.inputs));
    if (fitsInRecords(inputs, sizeOf(this.#result))) return { inputs };
    const { files } = this.#stage;
    // While a full link held the values back, nothing named the pages, and a sweep may have taken them.
    const renewed =
      this.#worked.pages &&
      (await Promise.allSettled(this.#worked.pages.map(({ uri }) => files.accept(uri))));
    if (!renewed?.every(({ status }) => status === 'fulfilled'))
      this.#worked.pages = await writeParents(files, inputs);
    return { inputs: {}, parents: this.#worked.pages };
  }
}
