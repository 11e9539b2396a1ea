import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { addressVariables } from '../../../actors/pipelines/runners/workload-spec.ts';
import { metadataOf } from '../../../adapters/runtimes/kubernetes/names.ts';
import { podFor } from '../../../adapters/runtimes/kubernetes/pods/pod-spec.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { rejection } from '../../contracts/runtime.ts';
import { startStandIn } from '../../support/kubernetes/stand-in.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite("the ways of Kubernetes' API, from a stand-in");

const ONE = { name: 'one', image: 'busybox', labels: {}, env: {} };
const podNamed = (name: string) => ({ metadata: metadataOf(name, {}) });
const refuse = (response, code: number, message: string) =>
  response.writeHead(code).end(JSON.stringify({ message }));

test('a tokenFile is read beside its kubeconfig, and again when it changes', async (context) => {
  const { cluster, requests, open } = await startStandIn(context);
  const config = {
    clusters: [{ name: 'broken' }, { name: 'c', cluster }],
    users: [{ name: 'u', user: { token: 'stale', tokenFile: 'token' } }],
    contexts: [{ name: 'c', context: { cluster: 'c', user: 'u' } }],
    'current-context': 'c',
  };
  const folder = tempDir(context, { config: `\ufeff${JSON.stringify(config)}\r\n`, token: 'first\n' });
  const runtime = open({ kubeconfig: join(folder, 'config') });
  await runtime.list({});
  writeFileSync(join(folder, 'token'), 'second');
  await runtime.list({});
  assert.equal(
    requests.map(({ headers }) => headers.authorization),
    ['Bearer first', 'Bearer second'],
  );
});

test('a listing is read to its last page, past an empty one, or not at all', async (context) => {
  const pages: Record<string, object> = {
    start: { items: [podNamed('a')], metadata: { continue: 'two' } },
    two: { items: null, metadata: { continue: 'three' } },
    three: { items: [podNamed('b')], metadata: { continue: '' } },
  };
  const { open } = await startStandIn(context, ({ url }, response) => {
    const page = pages[url.searchParams.get('continue') ?? 'start'];
    return page ? response.end(JSON.stringify(page)) : refuse(response, 410, 'the token is too old');
  });
  assert.equal(
    (await open().list({})).map(({ name }) => name),
    ['a', 'b'],
  );
  delete pages.three;
  await rejection(open().list({}), Unavailable, /expired before its last page/);
});

test('a server that asks for time gets it', async (context) => {
  let waits = ['1'];
  const { requests, open } = await startStandIn(context, (_, response) => {
    const wait = waits.shift();
    return wait && refuse(response.setHeader('retry-after', wait), 429, 'too many requests');
  });
  assert.equal(await open().list({}), []);
  assert.ok(requests[1].at - requests[0].at > 900);
  waits = ['3600'];
  await rejection(open().list({}), Unavailable, /too many requests/);
});

test('an attach and an exec that get no answer end at a deadline', async (context) => {
  const { server, open } = await startStandIn(context, (_, response) =>
    response.end(JSON.stringify(podNamed('one'))),
  );
  server.on('upgrade', (_, socket) => context.defer(() => socket.destroy()));
  await open().inspect('one');
  const runtime = open({ callTimeoutMs: 1000 }) as Required<ReturnType<typeof open>>;
  const { signal } = new AbortController();
  const input = (async function* () {})();
  await Promise.all([
    rejection(runtime.attach('one', signal), Unavailable, /no answer within 1 s/),
    rejection(runtime.exec('one', { command: ['true'], input }, signal), Unavailable, /no answer within 1 s/),
  ]);
});

test("an image is pulled on the agent's node, and Pods tolerate the taints that are named", async (context) => {
  const { pods, open } = await startStandIn(context);
  const request = { image: 'busybox', pull: 'always', inAdvance: true } as const;
  const options = { node: 'worker-1', tolerate: 'dedicated=edge:NoSchedule, gpu' };
  await rejection(open(options).ensureImage(request), Unavailable, /did not start/);
  await rejection(
    open({ ...options, stateClaim: 'shared' }).ensureImage(request),
    Unavailable,
    /did not start/,
  );
  await open(options).create(ONE);
  assert.equal(
    pods().map(
      ({ spec }) =>
        /^{"(required|preferred).*"worker-1"/.exec(JSON.stringify(spec.affinity.nodeAffinity))?.[1],
    ),
    ['required', 'preferred', 'preferred'],
  );
  for (const { spec } of pods())
    assert.equal(spec.tolerations, [
      { key: 'dedicated', operator: 'Equal', value: 'edge', effect: 'NoSchedule' },
      { key: 'gpu', operator: 'Exists' },
    ]);
  assert.throws(() => open({ tolerate: 'gpu:Never' }), /"gpu:Never" is not a taint/);
});

test('on IPv6, an executor is told an address in brackets, and its Pod remembers the agent', async (context) => {
  const address = 'fd00::7';
  const { pods, open } = await startStandIn(context);
  const env = addressVariables({ host: address, port: 4000 });
  assert.is(env.KOALJA_SNAPSHOT_SERVICE_ADDRESS, '[fd00::7]:4000');
  const volumes = { volumes: [], mounts: [], folders: [] };
  const around = {
    secret: 's',
    serviceDomain: 'd',
    hostAliases: [],
    agentHost: address,
    stopGraceMs: 1,
    volumes,
  };
  assert.is(
    podFor({ ...ONE, env, container: {} }, around).metadata?.annotations?.['troupe.agent-host'],
    address,
  );
  await open().create({ ...ONE, extraHosts: ['plain:fd00::1', 'bracketed:[fd00::2]'] });
  assert.equal(
    pods()[0].spec.hostAliases.map(({ ip }) => ip),
    ['fd00::1', 'fd00::2'],
  );
});

test('a quota gets what it demands, and never less than the manifest asks for', async (context) => {
  const demand = 'pods "one" is forbidden: failed quota: memory: must specify limits.memory for: main';
  const { pods, open } = await startStandIn(context, ({ body }, response) => {
    const container = body?.spec?.containers[0];
    return (
      container &&
      (!container.resources?.limits?.memory || container.image === 'never') &&
      refuse(response, 403, demand)
    );
  });
  const given = async (memory: string) => {
    await open().create({ ...ONE, container: { resources: { requests: { memory } } } });
    return pods().at(-1).spec.containers[0].resources;
  };
  assert.equal(await given('8Mi'), { requests: { memory: '8Mi' }, limits: { memory: '512Mi' } });
  assert.equal(await given('2Gi'), { requests: { memory: '2Gi' }, limits: { memory: '2Gi' } });
  await rejection(open().create({ ...ONE, image: 'never' }), Refused, /must specify limits.memory/);
});

test('without the right to make a controller, Pods run, and that is told once', async (context) => {
  const said = 'configmaps "x" is forbidden: User "u" cannot get resource "configmaps"';
  const { pods, open } = await startStandIn(
    context,
    ({ url }, response) => url.pathname.includes('configmaps') && refuse(response, 403, said),
  );
  const notices: Notice[] = [];
  const runtime = open({ report: (notice) => notices.push(notice) });
  for (const name of ['one', 'two']) await runtime.create({ ...ONE, name });
  assert.equal([pods().length, notices.map(({ type }) => type)], [2, ['kubernetes.no-controller']]);
});

test.run();
