/** The in-memory ports as one agent process sees them: every call and event passes through its `Life`. */
import type { PayloadCache } from '../../actors/ports/fleet.ts';
import type { Records } from '../../actors/ports/state.ts';
import type { Runtime } from '../../actors/ports/runtime.ts';
import type { Source } from '../../actors/ports/source.ts';
import type { FakeFiles } from '../../adapters/memory/files.ts';
import type { Wire } from '../../adapters/memory/links.ts';
import type { FakeRuntime } from '../../adapters/memory/runtime.ts';
import { readAll } from '../../adapters/memory/stand-in.ts';
import { Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Life } from './life.ts';
import { FAULTS } from './scenario.ts';
import { type Execute, shellOf } from './shell.ts';

/** A workload's name, from its name or id. */
const shortName = (name: string) => name.replace(/\.\d+$/, '');

export function runtimeOf(life: Life, place: string, fake: FakeRuntime, execute: Execute): Runtime {
  const remote =
    (method: string, subjectOf: (first: any) => string = shortName) =>
    (...all: any[]): Promise<any> => {
      const signal = all.find((each) => each instanceof AbortSignal);
      // A cancelled request still arrives, so only `wait` is told of the signal.
      const sent = method === 'wait' ? all : all.filter((each) => each !== signal);
      return life.call(`${place}.${method}`, () => fake[method](...sent), {
        subject: subjectOf(all[0]),
        signal,
      });
    };
  const nothing = () => '';
  return {
    kind: fake.kind,
    isolated: fake.isolated,
    ensureImage: remote('ensureImage', ({ image }) => image),
    removeImage: remote('removeImage'),
    create: remote('create', ({ name }) => name),
    start: remote('start'),
    stop: remote('stop'),
    remove: remote('remove'),
    tidy: remote('tidy', nothing),
    inspect: remote('inspect'),
    list: remote('list', nothing),
    wait: remote('wait'),
    probe: remote('probe'),
    addressOf: remote('addressOf'),
    agentHost: remote('agentHost', nothing),
    expose: remote('expose', nothing),
    close: async () => {},
    async attach(id, signal) {
      await life.call(`${place}.attach`, () => fake.inspect(id), { subject: shortName(id), signal });
      const worker = fake.find(id);
      if (!worker?.alive) throw new Refused(`${id} is not running`);
      return shellOf(life, worker, execute, signal);
    },
    async *logs(id, request, signal) {
      const lines = async () => {
        const all: string[] = [];
        for await (const line of fake.logs(id, request)) all.push(line);
        return all;
      };
      yield* await life.call(`${place}.logs`, lines, { subject: shortName(id), signal });
    },
    watch(labels, listener) {
      let isWatched = true;
      const unwatch = fake.watch(labels, (event) => {
        const faults = event.type === 'changed' ? (['lost', 'slow', 'repeated'] as const) : [];
        life.hint(`${place} event`, faults, () => isWatched && listener(event));
      });
      return () => {
        isWatched = false;
        unwatch();
      };
    },
  };
}

/** A request without a condition or key of its own is never sent twice, and a purge is over when it answers. */
const ONCE_ONLY = new Set(['inbox.add', 'shelf.put', 'shelf.delete', 'open', 'purge', 'objects.sweep']);

/** The way to NATS. While it is cut, calls fail and hints wait, as they do for a client that reconnects. */
export function wireOf(life: Life, network: { readonly cutUntil: number }): Wire {
  const { clock } = life.world;
  const withoutRepeats = FAULTS.filter((fault) => fault !== 'repeated');
  const hint = (deliver: () => void) =>
    clock.elapsed < network.cutUntil
      ? void clock.setTimeout(() => hint(deliver), network.cutUntil - clock.elapsed)
      : life.hint('nats hint', ['slow', 'repeated'], deliver);
  return {
    hint,
    around(name, effect, signal) {
      const arrive = () => {
        if (clock.elapsed < network.cutUntil) throw new Unavailable('NATS cannot be reached');
        return effect();
      };
      return life.call(`nats.${name}`, arrive, {
        signal,
        faults: ONCE_ONLY.has(name) ? withoutRepeats : FAULTS,
      });
    },
  };
}

/** Calls take effect in the order in which they were made, as on disk. */
export function recordsOf<T>(life: Life, name: string, fake: Records<T>, disk: FakeFiles): Records<T> {
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = <R>(method: string, subject: string, effect: () => Promise<R>): Promise<R> => {
    // A write that is refused is absent, so no reply is ever lost.
    const result = last.then(() =>
      life.call(`${name}.${method}`, effect, { subject, local: true, faults: ['slow', 'failed'] }),
    );
    last = result.catch(() => {});
    return result;
  };
  return {
    all: () => inTurn('all', '', () => fake.all()),
    get: (key) => inTurn('get', key, () => fake.get(key)),
    put: (key, record) =>
      inTurn('put', key, async () => {
        if (disk.full) throw new Unavailable('the disk is full');
        await fake.put(key, record);
      }),
    delete: (key) => inTurn('delete', key, () => fake.delete(key)),
  };
}

/** Each agent has workspaces of its own, even where agents share the payloads. */
export function filesOf(life: Life, files: FakeFiles): PayloadCache {
  const prefix = `${life.name}-`;
  const local = <T>(method: string, effect: () => Promise<T>, workspace = '') =>
    life.call(`files.${method}`, effect, {
      local: true,
      subject: workspace.replace(/^([0-9a-f]{12}-)+/, ''),
    });
  return {
    put: (bytes, options) => local('put', () => files.put(bytes, options)),
    putSmall: (bytes, mediaType) => local('putSmall', () => files.putSmall(bytes, mediaType)),
    accept: (uri) => local('accept', () => files.accept(uri)),
    receive: (uri, bytes) => local('receive', () => files.receive(uri, bytes)),
    copyTo: (uri, path, signal) => local('copyTo', () => files.copyTo(uri, path, signal)),
    async *read(uri, signal) {
      yield await local('read', () => readAll(files.read(uri, signal)));
    },
    workspace(name) {
      const workspace = files.workspace(prefix + name);
      return {
        ...workspace,
        stage: (layout, signal) => local('stage', () => workspace.stage(layout, signal), name),
        store: (...all) => local('store', () => workspace.store(...all), name),
        hold: (entries) => local('hold', () => workspace.hold(entries), name),
      };
    },
    workspaces: async () =>
      (await local('workspaces', () => files.workspaces()))
        .filter((name) => name.startsWith(prefix))
        .map((name) => name.slice(prefix.length)),
    removeWorkspace: (name) => local('removeWorkspace', () => files.removeWorkspace(prefix + name), name),
    sweep: (needed, graceMs) => local('sweep', () => files.sweep(needed, graceMs)),
    space: () => local('space', () => files.space()),
  };
}

/** A watched folder: its files by name, and who listens. */
export interface Folder {
  readonly files: Map<string, string>;
  stirred?: () => void;
}

export function sourceOf(life: Life, folder: Folder): Source {
  const contents = () => ({
    files: [...folder.files].map(([file, text]) => ({ file, bytes: Buffer.from(text) })),
    exhaustive: true,
  });
  return {
    name: '/watched',
    local: true,
    pollMs: 30_000,
    covers: (file) => file.startsWith('/watched/'),
    fetch: (signal) => life.call('source.fetch', contents, { signal }),
    watch(stirred) {
      folder.stirred = () => life.hint('source event', ['lost', 'slow', 'repeated'], stirred);
      return () => (folder.stirred = undefined);
    },
  };
}
