import type { PipelineStore } from '../../../actors/ports/links.ts';
import { objectionToOpening } from '../../../machines/fleet/records.ts';
import { Corrupt, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { withoutSecrets } from '../../shared/stored-spec.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import type { NatsKeyedStore, StoredItem } from '../streams/keyed-store.ts';
import { FORMAT, newKey } from '../streams/layout.ts';
import { contended, MOST_ATTEMPTS } from '../streams/conditions.ts';
import { checkFormat, orFull } from '../streams/stream.ts';
import type { NatsOutputLog } from '../outputs/output-log.ts';
import { strayTasks } from './strays.ts';
import { type StreamSettings, type TaskKeys, TaskStreams } from './task-streams.ts';

export interface PipelineRecord {
  readonly format: number;
  readonly name: string;
  /** Absent while the pipeline is being purged. */
  readonly spec?: PipelineSpec;
  readonly tasks: readonly TaskKeys[];
  /** Present until the streams match `tasks`. Whoever sees it finishes it. */
  readonly change?: {
    readonly from: readonly TaskKeys[];
    /** What to go back to if the server refuses a stream. */
    readonly undo?: { readonly spec?: PipelineSpec };
  };
}

export interface StreamOwner {
  readonly pipeline: string;
  readonly task: string;
  readonly output?: { readonly name: string; readonly log: NatsOutputLog };
}

const keysOf = (tasks: readonly TaskKeys[]): string[] =>
  tasks.flatMap(({ key, outputs }) => [key, ...outputs.map((output) => output.key)]);

/** Which pipelines there are, and the keys of their streams. A change is recorded first and carried out after. */
export class PipelineCatalog {
  readonly #records: NatsKeyedStore<PipelineRecord>;
  readonly #settings: StreamSettings;
  readonly #pipelines = new Map<string, { turns: Turns; streams: TaskStreams }>();
  /** Where to look first for a key. */
  readonly #pipelineOfKey = new Map<string, string>();
  /** The pipelines that are known to have all their streams, after a power cut. */
  readonly #completed = new Set<string>();

  constructor(records: NatsKeyedStore<PipelineRecord>, settings: StreamSettings) {
    this.#records = records;
    this.#settings = settings;
  }

  async open(written: PipelineSpec, signal?: AbortSignal): Promise<PipelineStore> {
    const spec = withoutSecrets(written);
    const { name } = spec;
    await this.#completeAfterCut(name, signal);
    const tasks = await this.#change(name, spec, signal);
    const { streams } = this.#pipeline(name);
    for (const stream of tasks.flatMap((task) => streams.required(task))) {
      // Making it afresh would start its positions again, and its readers would skip what came next.
      if (!(await stream.info(signal))) {
        throw new Corrupt(
          `${stream.gone().message}. Restore it, or delete the pipeline ${name} with --purge`,
        );
      }
    }
    for (const task of tasks) await streams.mend(task, signal);
    return this.#store(spec, tasks);
  }

  async find(name: string, signal?: AbortSignal): Promise<PipelineStore | undefined> {
    await this.#completeAfterCut(name, signal);
    let record = checked(await this.#records.get(name, signal));
    if (record?.change) {
      record = (await this.#pipeline(name).turns.next(() => this.#settled(name, signal), signal)).item;
    }
    return record?.spec && this.#store(record.spec, record.tasks);
  }

  async purge(name: string, signal?: AbortSignal): Promise<void> {
    await this.#change(name, undefined, signal);
  }

  async names(signal?: AbortSignal): Promise<string[]> {
    const names = new Set<string>();
    for await (const record of this.#records.all(signal)) {
      // A deleted pipeline is never opened again. On a full disk this waits for the next listing.
      if (holdsSecrets(checked(record))) {
        await this.#scrub(record.name, signal).catch((error: unknown) => {
          if (!(error instanceof Unavailable)) throw error;
        });
      }
      if (!record.spec) continue;
      names.add(record.name);
      for (const key of keysOf(record.tasks)) this.#pipelineOfKey.set(key, record.name);
    }
    return [...names].sort();
  }

  async ownerOf(key: string, signal?: AbortSignal): Promise<StreamOwner | undefined> {
    if (!this.#pipelineOfKey.has(key)) await this.names(signal);
    const pipeline = this.#pipelineOfKey.get(key);
    if (pipeline === undefined) return undefined;
    for (const task of checked(await this.#records.get(pipeline, signal))?.tasks ?? []) {
      if (task.key === key) return { pipeline, task: task.name };
      const output = task.outputs.find((candidate) => candidate.key === key);
      if (output === undefined) continue;
      const log = this.#pipeline(pipeline).streams.log(task, output);
      return { pipeline, task: task.name, output: { name: output.name, log } };
    }
    this.#pipelineOfKey.delete(key);
    return undefined;
  }

  /** Brings the pipeline to this spec, or to nothing. */
  async #change(
    name: string,
    spec: PipelineSpec | undefined,
    signal?: AbortSignal,
  ): Promise<readonly TaskKeys[]> {
    await this.#settings.connection.session(signal);
    return this.#pipeline(name).turns.next(async () => {
      for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        // A purge starts from any record, or one whose streams cannot be made could never be removed.
        const { item, message } = await (spec
          ? this.#settled(name, signal)
          : this.#records.held(name, signal));
        const record = checked(item);
        if (record && spec && isSameSpec(record.spec, spec)) return record.tasks;
        // Checked against the very record that the swap below replaces, so no agent can bring back an old spec.
        const objection = spec && objectionToOpening(record?.spec, spec);
        if (objection !== undefined) throw new Refused(objection);
        const before = [...(record?.tasks ?? []), ...(await this.#unrecorded(name, record, spec, signal))];
        if (!spec && !record && before.length === 0) return [];
        const change = {
          from: [...before, ...(record?.change?.from ?? [])],
          undo: spec && { spec: record?.spec },
        };
        const next = { format: FORMAT, name, spec, tasks: keyed(spec, before), change };
        const write = this.#records.swap(name, message, next, signal);
        const recorded = await (spec ? write : orFull(write));
        if (recorded === 'full') {
          // A purge is how room is made. If this is cut off, opening the pipeline asks for another.
          await this.#pipeline(name).streams.drop(change.from, new Set(), signal);
          if (await this.#records.swap(name, message, undefined, signal)) return [];
        }
        if (recorded !== true) continue;
        const { item: settled, refusal } = await this.#settled(name, signal);
        if (refusal) throw refusal;
        if (!spec || isSameSpec(settled?.spec, spec)) return settled?.tasks ?? [];
      }
      throw contended(`The record of pipeline ${name}`);
    }, signal);
  }

  /**
   * Streams hold a task's data and its subjects, whether or not the record still knows of them. Gives those that a
   * change to this spec takes over, or that a purge removes.
   */
  async #unrecorded(
    name: string,
    record: PipelineRecord | undefined,
    spec: PipelineSpec | undefined,
    signal?: AbortSignal,
  ): Promise<TaskKeys[]> {
    const recorded = record?.tasks ?? [];
    const added = spec?.tasks.filter((task) => !recorded.some((old) => old.name === task.name));
    if (added?.length === 0) return [];
    const strays = await this.#strays(name, record, signal);
    if (added === undefined) return strays;
    const adopted = added.flatMap((task) => {
      const stray = strays.find((each) => each.name === task.name);
      const isKept = (output: { name: string }): boolean =>
        task.outputs.some((each) => each.name === output.name);
      return stray ? { ...stray, outputs: stray.outputs.filter(isKept) } : [];
    });
    if (adopted.length > 0) {
      const message = `NATS has lost the record of pipeline ${name}, or its last change. It goes on with the streams that are left`;
      this.#settings.report({ type: 'nats.lost', level: 'error', message, pipeline: name });
    }
    for (const task of adopted) await this.#pipeline(name).streams.complete(task, signal);
    return adopted;
  }

  #strays(name: string, record: PipelineRecord | undefined, signal?: AbortSignal): Promise<TaskKeys[]> {
    const known = new Set(keysOf([...(record?.tasks ?? []), ...(record?.change?.from ?? [])]));
    return strayTasks(this.#settings.connection, name, known, signal);
  }

  /** A stream that a cut took whole was made moments before it. At any other time, its loss is the user's to judge. */
  async #completeAfterCut(name: string, signal?: AbortSignal): Promise<void> {
    if (!this.#settings.history?.cuts.isRecent || this.#completed.has(name)) return;
    const { turns, streams } = this.#pipeline(name);
    await turns.next(async () => {
      const record = checked(await this.#records.get(name, signal));
      const tasks = record?.spec ? record.tasks : [];
      // The record has gone back to an earlier life of these tasks, and the later one holds their subjects.
      const strays = tasks.length > 0 ? await this.#strays(name, record, signal) : [];
      const rivals = strays.filter((stray) => tasks.some((task) => task.name === stray.name));
      await streams.drop(rivals, new Set(), signal);
      // A change that is under way makes its new streams by itself.
      const settled = new Set(keysOf(record?.change?.from ?? tasks));
      for (const task of tasks) if (settled.has(task.key)) await streams.complete(task, signal);
      this.#completed.add(name);
    }, signal);
  }

  /** The record, after finishing the change that it tells of, or undoing it if the server refuses. */
  async #settled(
    name: string,
    signal?: AbortSignal,
  ): Promise<StoredItem<PipelineRecord> & { refusal?: Refused }> {
    const { streams } = this.#pipeline(name);
    let refusal: Refused | undefined;
    for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
      const held = await this.#records.held(name, signal);
      const record = checked(held.item);
      if (holdsSecrets(record)) {
        await this.#scrub(name, signal);
        continue;
      }
      if (!record?.change) return { ...held, refusal };
      const { change, ...settled } = record;
      let next: PipelineRecord | undefined = record.spec && settled;
      try {
        await this.#makeStreams(record, change.from, signal);
      } catch (error) {
        if (!(error instanceof Refused) || !change.undo) throw error;
        refusal = error;
        next = {
          format: FORMAT,
          name,
          spec: change.undo.spec,
          tasks: change.from,
          change: { from: record.tasks },
        };
      }
      if (!next?.change) await streams.drop(change.from, new Set(keysOf(record.tasks)), signal);
      if (await this.#records.swap(name, held.message, next, signal)) continue;
      // We may have made streams that another agent had just dropped.
      const current = checked(await this.#records.get(name, signal));
      const kept = [...(current?.tasks ?? []), ...(current?.change?.from ?? [])];
      await streams.drop(record.tasks, new Set(keysOf(kept)), signal);
    }
    throw contended(`The record of pipeline ${name}`);
  }

  /** Release 0.1.0 recorded tasks' options. If another write comes first, the next look tries again. */
  async #scrub(name: string, signal?: AbortSignal): Promise<void> {
    const { item, message } = await this.#records.held(name, signal);
    if (!message || !item || !holdsSecrets(checked(item))) return;
    await this.#records.removeBefore(message, signal);
    await this.#records.swap(name, message, scrubbed(item), signal);
  }

  async #makeStreams(
    { name, tasks }: PipelineRecord,
    before: readonly TaskKeys[],
    signal?: AbortSignal,
  ): Promise<void> {
    const old = new Set(keysOf(before));
    for (const stream of tasks.flatMap((task) => this.#pipeline(name).streams.required(task))) {
      const isLost = old.has(stream.layout.key) && !(await stream.info(signal));
      if (!isLost) await stream.ensure(signal);
    }
  }

  #store(spec: PipelineSpec, tasks: readonly TaskKeys[]): PipelineStore {
    const { streams } = this.#pipeline(spec.name);
    for (const key of keysOf(tasks)) this.#pipelineOfKey.set(key, spec.name);
    return { spec, tasks: new Map(tasks.map((task) => [task.name, streams.store(task)])) };
  }

  #pipeline(name: string): { turns: Turns; streams: TaskStreams } {
    const found = this.#pipelines.get(name) ?? {
      turns: new Turns(),
      streams: new TaskStreams(name, this.#settings),
    };
    this.#pipelines.set(name, found);
    return found;
  }
}

/** A fleet's stamp settles it, so that agents of two releases do not undo each other's way of writing a spec. */
function isSameSpec(stored: PipelineSpec | undefined, spec: PipelineSpec): boolean {
  if (spec.fleet === undefined) return JSON.stringify(stored) === JSON.stringify(spec);
  return stored?.fleet?.name === spec.fleet.name && stored.fleet.revision === spec.fleet.revision;
}

function scrubbed(record: PipelineRecord): PipelineRecord {
  const { spec, change } = record;
  const undo = change?.undo?.spec ? { spec: withoutSecrets(change.undo.spec) } : change?.undo;
  return { ...record, spec: spec && withoutSecrets(spec), change: change && { ...change, undo } };
}

function holdsSecrets(record: PipelineRecord | undefined): boolean {
  return record !== undefined && JSON.stringify(scrubbed(record)) !== JSON.stringify(record);
}

function checked(record: PipelineRecord | undefined): PipelineRecord | undefined {
  if (record) checkFormat(record.format, `The record of pipeline ${record.name}`);
  return record;
}

/** Tasks and outputs keep their keys for as long as they keep their names. */
function keyed(spec: PipelineSpec | undefined, before: readonly TaskKeys[]): TaskKeys[] {
  return (spec?.tasks ?? []).map(({ name, outputs }) => {
    const old = before.find((task) => task.name === name);
    const keyOf = (output: string): string =>
      old?.outputs.find((candidate) => candidate.name === output)?.key ?? newKey();
    return {
      name,
      key: old?.key ?? newKey(),
      outputs: outputs.map((output) => ({ name: output.name, key: keyOf(output.name) })),
    };
  });
}
