import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { runAsStep, type StepParts, sourceRun } from '../../../actors/pipelines/runners/task-runs.ts';
import type { KeyedStore, Links } from '../../../actors/ports/links.ts';
import { fileStore } from '../../../adapters/storage/files/index.ts';
import { taskTypesFor } from '../../../assembly/task-types.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import type { TaskSpec } from '../../../machines/pipelines/spec.ts';
import type { Omission } from '../../../machines/pipelines/task/diagnosis.ts';
import type { Keys, Payload, ValueRef } from '../../../machines/pipelines/values/value.ts';
import { textOf } from '../files/stores.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';
import { until } from '../wait.ts';

type Options = Record<string, string>;

function taskOf(type: string, options: Options, timeoutMs?: number): TaskSpec {
  return {
    name: 't',
    type,
    options,
    timeoutMs,
    inputs: [{ name: 'in', typeRef: 'file', min: 1, max: 1, slide: 1 }],
    outputs: [{ name: 'o', typeRef: 'file', ready: 'Auto', options }],
    snapshotPolicy: 'AllNew',
    launchPolicy: 'Auto',
    servicePorts: [],
    routes: [],
    concurrency: 1,
    retries: 2,
    warm: false,
    cache: false,
    written: {},
  };
}

export function notesIn(stored: Map<string, string>, fails = () => false): KeyedStore<unknown> {
  return {
    get: async (key) => JSON.parse(stored.get(key) ?? 'null') ?? undefined,
    async put(key, item) {
      if (fails()) throw new Error('crashed');
      stored.set(key, JSON.stringify(item));
    },
    delete: async (key) => void stored.delete(key),
    async deleteAll(keys) {
      if (fails()) throw new Error('crashed');
      for (const key of keys) stored.delete(key);
    },
    count: async () => stored.size,
    async *all() {
      for (const text of stored.values()) yield JSON.parse(text);
    },
  };
}

/** Runs steps as the agent would, on a real file store. */
export function steps(scope: Scope, { sync = false } = {}) {
  const files = fileStore({ folder: tempDir(scope), sync });
  const notes = notesIn(new Map());
  const types = taskTypesFor({ sync });
  let made = 0;

  async function value(content: string | Uint8Array | Payload, name?: string): Promise<ValueRef> {
    const isPayload = typeof content === 'object' && 'uri' in content;
    const payload = isPayload ? content : await files.put([Buffer.from(content)]);
    const createdAt = new Date(Date.UTC(2026, 0, 1) + ++made).toISOString();
    return { ...payload, id: `k-i${made}`, task: 'up', output: 'o', createdAt, name };
  }

  async function run(
    typeName: string,
    options: Options,
    values: ValueRef[],
    { timeoutMs, ...overrides }: Partial<StepParts> & { timeoutMs?: number } = {},
  ) {
    const type = await types.get(typeName)?.();
    assert.ok(type?.kind === 'step');
    const batches: (readonly Payload[])[] = [];
    const data = { snapshot: { in: { id: values[0]?.id ?? '', uri: values[0]?.uri ?? '' } } };
    await runAsStep(type, {
      pipeline: 'p',
      spec: taskOf(typeName, options, timeoutMs),
      files,
      notes,
      signal: new AbortController().signal,
      snapshotId: values.map(({ id }) => id).join('-'),
      inputs: { in: values },
      add: async (payloads) => void batches.push(payloads),
      secrets: { get: async () => undefined },
      templateData: () => data,
      resolve: async () => undefined,
      setAside: (_, reason) => assert.fail(reason),
      ...overrides,
    });
    const payloads = batches.flat();
    return { batches, payloads, texts: await Promise.all(payloads.map(({ uri }) => textOf(files, uri))) };
  }

  return { files, value, run };
}

/** One source task, whose notes, keys and values outlive each `start`. */
export function source(scope: Scope, typeName: string, options: Options) {
  const files = fileStore({ folder: tempDir(scope) });
  const stored = new Map<string, string>();
  const keys = new Map<string, string>();
  const state = {
    files,
    values: [] as { text: string; name?: string; keys?: Keys; time?: string }[],
    notices: [] as Notice[],
    /** Counts repeats too. */
    publishCalls: 0,
    hasRoom: true,
    /** For how many values at once. */
    room: Infinity,
    waitsForRoom: 0,
    /** Stands for a crash between a publish and the note of it. */
    notesFail: false,
    clockOffsetMs: 0,
    notes: stored,
    texts: () => state.values.map(({ text }) => text),
    /** Once this has happened, forget the keys as the inbox does after a day. */
    forgetKeys: () => keys.clear(),
    has: (count: number) => until(() => state.values.length >= count, { what: `${count} values` }),
    start,
    catchUp: async () => {},
    omissions: (): readonly Omission[] => [],
  };
  const notes = notesIn(stored, () => state.notesFail);

  function start(links?: Links) {
    const abort = new AbortController();
    const context = sourceRun({
      pipeline: 'p',
      spec: taskOf(typeName, options),
      files,
      options,
      conceal: (text) => text,
      onDrain: (catchUp) => void Object.assign(state, { catchUp }),
      passesOver: (omissions) => void Object.assign(state, { omissions }),
      notes,
      links: links as Links,
      signal: abort.signal,
      environment: {
        agentName: 'test',
        now: () => Date.now() + state.clockOffsetMs,
        random: Math.random,
        bootId: 'first',
        sha256: (text) => createHash('sha256').update(text).digest('hex'),
        report: (notice) => void state.notices.push(notice),
      },
      async room(wanted = 1) {
        if (!state.hasRoom) state.waitsForRoom += 1;
        await until(() => state.hasRoom || abort.signal.aborted);
        abort.signal.throwIfAborted();
        return Math.min(wanted, state.room);
      },
      async add({ uri, name, keys: given, time }, key = `unkeyed-${state.publishCalls}`) {
        const text = await textOf(files, uri);
        state.publishCalls += 1;
        if (!keys.has(key))
          keys.set(
            key,
            `k-i${state.values.push({ text, ...(name && { name }), ...(given && { keys: given }), ...(time && { time }) })}`,
          );
        return keys.get(key) as string;
      },
    });
    const ended = (async () => {
      const type = await taskTypesFor().get(typeName)?.();
      assert.ok(type?.kind === 'source');
      await type.run(context);
    })();
    const quietly = ended.catch(() => {});
    const stop = () => {
      abort.abort();
      return quietly;
    };
    scope.defer(stop);
    return { ended, stop };
  }

  return state;
}
