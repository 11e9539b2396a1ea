import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { createActor, createMachine } from 'xstate';
import { createSecrets, createSources } from '../../../actors/desired/index.ts';
import { fileRecords } from '../../../adapters/storage/state/records.ts';
import { manifestReader } from '../../../assembly/task-types.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { tempDir } from '../temp.ts';
import { until } from '../wait.ts';

const settings = {
  debounceMs: 5,
  settleMs: 40,
  removalMs: 150,
  vetAgainMs: 50,
  retry: { firstMs: 20, longestMs: 100 },
};

export const application = (name, tag = '1', more = '') =>
  `name: ${name}\nspec:\n  containers:\n    - name: main\n      image: busybox:${tag}\n${more}`;

export const pipeline = (name, type = 'FileSplit', retries = 2) => `apiVersion: koalja.aljabr.io/v1alpha1
kind: Pipeline
metadata: { name: ${name} }
spec:
  tasks:
    - { name: drop, type: FileDrop, outputs: [{ name: out, typeRef: text, ready: Auto }] }
    - name: work
      type: ${type}
      retries: ${retries}
      inputs: [{ name: in, typeRef: text }]
      outputs: [{ name: out, typeRef: text, ready: Auto }]
  links: [{ name: feed, sourceRef: drop/out, destinationRef: work/in }]
  types: [{ name: text, protocol: File }]
`;

export const taskExecutor = (type, image, namespace = 'default') => `apiVersion: agents.aljabr.io/v1alpha1
kind: TaskExecutor
metadata: { name: ${type.toLowerCase()}, namespace: ${namespace} }
spec: { type: ${type}, container: { image: ${image} } }
`;

export const file = (name, text) => ({ file: name, bytes: Buffer.from(text) });

function summary(event) {
  const [what, how] = event.type.split('.');
  if (what === 'desired') return event.complete ? 'loaded' : 'loaded in part';
  const tag = event.spec?.containers?.[0].image.split(':')[1];
  return [how, event.name ?? event.spec.name, tag, event.dropData && 'dropping data']
    .filter(Boolean)
    .join(' ');
}

/** The sources branch under a parent that records what it is told, on real records in `state`. */
export async function startSources(context, options: any = {}) {
  const { state = tempDir(context), sources = [], variables = {}, losses = async () => [] } = options;
  const disk = { full: false };
  const fillable = (records) => ({
    ...records,
    put: (key, record) =>
      disk.full ? Promise.reject(new Unavailable('no space left')) : records.put(key, record),
  });
  const records = {
    catalog: fillable(fileRecords(join(state, 'catalog'))),
    secrets: fillable(fileRecords(join(state, 'secrets'))),
  };
  const events: any[] = [];
  const notices: any[] = [];
  const inspected: string[] = [];
  const environment = {
    agentName: 'test',
    now: Date.now,
    random: Math.random,
    bootId: 'first',
    sha256: (text) => createHash('sha256').update(text).digest('hex'),
    report: (notice) => void notices.push(notice),
  };
  const branch = createSources({
    ...records,
    environment,
    reader: manifestReader,
    variables,
    sources,
    losses,
    settings: { ...settings, ...options.settings },
  });
  const parent = createActor(
    createMachine({
      invoke: { id: 'sources', src: branch.logic },
      on: { '*': { actions: ({ event }) => void events.push(event) } },
    }),
    {
      inspect: (seen: any) =>
        void inspected.push(JSON.stringify([seen.event, seen.snapshot?.context, seen.snapshot?.output])),
    },
  ).start();
  const stop = () => void parent.stop();
  context.defer(stop);
  const actor = () => parent.getSnapshot().children.sources;
  const control = branch.control(actor);
  if (options.wait !== false) await control.loaded(new AbortController().signal);

  let taken = 0;
  /** What the parent was told since the last call. */
  const news = () => events.slice(taken, (taken = events.length)).map(summary);
  return {
    state,
    disk,
    control,
    events,
    notices,
    inspected,
    actor,
    stop,
    news,
    secrets: createSecrets(records),
    /** Waits for this many events, and gives all that came. */
    next: async (count = 1) => {
      await until(() => events.length >= taken + count, { what: `${count} more events` });
      return news();
    },
    error: (pattern) =>
      until(() => control.errors().find(({ message }) => pattern.test(message)), {
        what: `an error like ${pattern}`,
      }),
    healthy: () => until(() => control.errors().length === 0, { what: 'no errors' }),
  };
}

/** Files are declared in the order in which they come to rest, and by name only if all rest already. */
export function untilRested(folder, names) {
  const rests = (name) => Date.now() - statSync(join(folder, name)).ctimeMs >= settings.settleMs;
  return until(() => names.every(rests), { what: 'the files to rest' });
}

/** Counts a source's fetches, so that a test can wait until it has certainly seen the present. */
export function counted(source) {
  let fetches = 0;
  return {
    ...source,
    fetch: (signal) => source.fetch(signal).finally(() => fetches++),
    readAgain() {
      const target = fetches + 4;
      return until(() => fetches >= target, { what: 'more fetches' });
    },
  };
}

export async function rejection(promise): Promise<any> {
  return promise.then(
    () => Promise.reject(new Error('expected a rejection')),
    (error) => error,
  );
}
