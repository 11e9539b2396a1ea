import { createHash } from 'node:crypto';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { BuiltInType } from '../../../actors/ports/task-types.ts';
import { createAgent } from '../../../dist/actors/agent/index.js';
import { createApplications } from '../../../dist/actors/applications/index.js';
import { createSecrets, createSources } from '../../../dist/actors/desired/index.js';
import { createPipelines } from '../../../dist/actors/pipelines/index.js';
import { listenHttp } from '../../../dist/adapters/http/index.js';
import { fakeEventLog } from '../../../dist/adapters/memory/event-log.js';
import { FakeExecutorServices } from '../../../dist/adapters/memory/executor-services.js';
import { fakeFiles } from '../../../dist/adapters/memory/files.js';
import { FakeNats, fakeLinks } from '../../../dist/adapters/memory/links.js';
import { fakeRecords } from '../../../dist/adapters/memory/records.js';
import { fakeRuntime } from '../../../dist/adapters/memory/runtime.js';
import { defaultSettings } from '../../../dist/assembly/settings.js';
import { manifestReader } from '../../../dist/assembly/task-types.js';
import { openInspector } from '../../../dist/inspector/index.js';
import { fileDrop, pipeline, range } from '../pipelines.ts';

const digest = (algorithm: string) => (text: string) => createHash(algorithm).update(text).digest('hex');
const TO = { pipeline: 'load', task: 'drop', output: 'out' };

/** Does no work, so that the machines and the recorder are all that costs. */
const copy: BuiltInType = {
  kind: 'step',
  run: ({ inputs, emit }) => emit((inputs.in ?? []).map(({ uri, size }) => ({ uri, size }))),
};

/** The agent's own tree on the in-memory adapters and the real clock. With a `stateDir` it has the inspector. */
export async function startLoadedAgent(applications: number, stateDir?: string) {
  const inspector =
    stateDir === undefined
      ? undefined
      : await openInspector({
          agentName: 'load',
          stateDir,
          settings: defaultSettings.inspector,
          report: console.error,
        });
  const now = Date.now;
  const environment = {
    agentName: 'load',
    now,
    random: Math.random,
    bootId: 'first',
    sha256: digest('sha256'),
    report: (notice) => inspector?.note({ time: new Date().toISOString(), ...notice }),
  };
  const runtime = fakeRuntime({ now });
  const links = fakeLinks(new FakeNats({ now }));
  const stores = { catalog: fakeRecords<any>(), secrets: fakeRecords<any>() };
  const tree = createAgent(
    {
      environment,
      events: fakeEventLog(),
      inspect: inspector?.observe,
      natsAccess: async () => ({ url: '' }),
      sources: (losses) =>
        createSources({
          ...stores,
          environment,
          reader: manifestReader,
          variables: {},
          sources: [],
          losses,
          taskTypes: ['Copy'],
        }),
      applications: createApplications({
        containers: runtime,
        host: fakeRuntime({ now, isolated: false }),
        environment,
        records: fakeRecords(),
        logs: fakeRecords(),
        secrets: createSecrets(stores),
        labels: {},
        versionKey: 'load',
      }),
      pipelines: createPipelines({
        runtime,
        links,
        environment,
        files: fakeFiles({ now }),
        services: new FakeExecutorServices(),
        taskTypes: new Map([['Copy', async () => copy]]),
        sha1: digest('sha1'),
        owners: fakeRecords(),
      }),
    },
    defaultSettings.agent,
  );
  const { control } = tree;
  const site = inspector?.attach({ control, insight: tree.insight, drop: tree.ingress.drop, links });
  await tree.start(AbortSignal.timeout(60_000));

  const step = {
    name: 'copy',
    type: 'Copy',
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out', ready: 'Auto' }],
  };
  const manifests = [
    pipeline('load', [fileDrop(), step]),
    ...range(applications).map((n) => ({
      name: `app-${n}`,
      spec: { containers: [{ name: 'main', image: 'busybox' }] },
    })),
  ];
  const files = manifests.map((each, index) => ({
    file: `${index}.json`,
    bytes: Buffer.from(JSON.stringify(each)),
  }));
  const { ok, changes, problems } = await control.apply({ files });
  if (!ok) throw new Error(JSON.stringify(problems));
  for (const change of changes) await control.settled(change);

  let pushed = 0;
  async function push(count: number): Promise<void> {
    const files = range(count).map(() => ({ contents: Buffer.from(`value ${++pushed}`) }));
    for await (const _ of control.pushAll({ to: TO, files }));
  }
  return {
    runtime,
    published: async () => (await control.status({})).pipelines[0]?.tasks.at(-1)?.published ?? 0,
    listen: () =>
      listenHttp(tree.ingress, {
        host: '127.0.0.1',
        port: 0,
        token: 'load',
        allowedHosts: [],
        maxUploadBytes: 0,
        site,
      }),
    /** Makes this many snapshots at this rate, or as near to it as the machine allows. */
    async run(snapshots: number, perSecond: number) {
      const startedAt = performance.now();
      for (let sent = 0; sent < snapshots; ) {
        const due = Math.min(
          snapshots,
          sent + 50,
          Math.floor(((performance.now() - startedAt) * perSecond) / 1000),
        );
        await push(due - sent);
        await (due - sent < 50 ? sleep(50) : nextTurn());
        sent = due;
      }
      await control.drained({ name: 'load' });
    },
  };
}
