import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { HeldUp } from '../../../machines/workloads/workload.ts';
import {
  Bench,
  freePort,
  liveRuntimeContract,
  onBench,
  rejection,
  runtimeContract,
  SCRIPTS,
} from '../../contracts/runtime.ts';
import { apply, get, kubernetesSubject, overlapping, patiently } from '../../support/kubernetes/subject.ts';
import { cluster, kubectl, startLoginRegistry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = overlapping(suite('kubernetes runtime', { needs: ['kubernetes'], timeoutMs: 180_000 }), 6);
const subject = kubernetesSubject();
const promise = onBench(test, subject);

runtimeContract(test, subject);
liveRuntimeContract(test, subject);

promise('variables and files are in a Secret that goes with the Pod', async (bench) => {
  const files = [{ path: '/etc/app/key', contents: Buffer.from('from a file') }];
  const { id, name } = await bench.start('echo "$WORD"; cat /etc/app/key', {
    env: { WORD: 'hunter2' },
    files,
  });
  await bench.runtime.wait(id);
  assert.equal(await bench.logs(id), ['hunter2', 'from a file']);
  assert.not.match(JSON.stringify(await get('pod', name)), 'hunter2');

  const secrets = async () => (await get('secrets', `--selector=troupe.agent=${bench.agent}`)).items;
  assert.is((await secrets()).length, 1);
  await bench.runtime.remove(id);
  await until(async () => (await secrets()).length === 0, patiently);
});

promise('siblings find each other by name, and a published port is on the node', async (bench) => {
  const [hostPort, selector] = [await freePort(), `--selector=troupe.agent=${bench.agent}`];
  const network = (alias: string) =>
    ({ kind: 'named', name: `1-${bench.agent}`, labels: bench.labels, aliases: [alias] }) as const;
  const ports = [{ hostPort, containerPort: 80, protocol: 'tcp' } as const];
  const labels = { 'troupe.application': `${'Long name '.repeat(9)}é` };
  const server = await bench.start(subject.server(80, 'sibling'), {
    network: network('Store'),
    ports,
    labels,
  });
  assert.equal(
    (await bench.runtime.list(labels)).map(({ id }) => id),
    [server.id],
  );

  const asking =
    'for _ in $(seq 20); do timeout 3 wget -qO- http://store 2>/tmp/why && exit; sleep 1; done; cat /tmp/why';
  assert.equal(await bench.output(asking, { network: network('client') }), ['sibling']);
  assert.is(await (await fetch(`http://${cluster.nodeAddress}:${hostPort}/`)).text(), 'sibling\n');

  await bench.runtime.tidy(bench.labels);
  assert.is((await get('services', selector)).items.length, 1);
  await Promise.all((await bench.runtime.list(bench.labels)).map(({ id }) => bench.runtime.remove(id)));
  await bench.runtime.tidy(bench.labels);
  assert.equal((await get('services', selector)).items, []);
});

promise("an executor's container passes through whole, and a misspelt field is refused", async (bench) => {
  const container = {
    env: [{ name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
    securityContext: { runAsUser: 1234 },
    resources: { requests: { cpu: '1m' } },
  };
  const words = ['sh', '-c', 'id -u; echo "$@" "$ADDED"', 'sh', '$(POD)', '$(ADDED)', '$$'];
  const { id, name } = await bench.start([...words, '$(POD)'], {
    container,
    references: [[], [], [], [], [0], [0]],
    env: { ADDED: '$(POD)$$' },
  });
  await bench.runtime.wait(id);
  assert.equal(await bench.logs(id), ['1234', `${name} $(ADDED) $$ $(POD) $(POD)$$`]);

  const misspelt = bench.spec('true', { container: { livenessProbe: { exek: {} } } });
  await rejection(bench.runtime.create(misspelt), Refused, /unknown field.*livenessProbe.exek/);
});

test('folders and named volumes reach a Pod through a claim', async (context) => {
  const disk = tempDir(context);
  const stateFolder = join(disk, 'agent');
  mkdirSync(join(stateFolder, 'in'), { recursive: true });
  writeFileSync(join(stateFolder, 'in/word'), 'shared');
  const storage = { accessModes: ['ReadWriteMany'], storageClassName: '' };
  const size = { storage: '1Gi' };
  const items = [
    { kind: 'PersistentVolume', spec: { ...storage, capacity: size, hostPath: { path: disk } } },
    {
      kind: 'PersistentVolumeClaim',
      spec: { ...storage, resources: { requests: size }, volumeName: 'state' },
    },
  ].map((item) => ({ apiVersion: 'v1', metadata: { name: 'state' }, ...item }));
  await apply(context, { apiVersion: 'v1', kind: 'List', items });
  await until(async () => (await get('pvc/state')).status.phase === 'Bound', patiently);

  const bench = await Bench.of(context, kubernetesSubject({ stateFolder, stateClaim: 'state/agent' }));
  const mounts = [{ type: 'bind', source: join(stateFolder, 'in'), target: '/in', readOnly: true } as const];
  const script = 'cp /in/word /data/; touch /in/new 2>&1';
  const { id, name } = await bench.start(script, { mounts, volumes: ['kept:/data'], user: '1000' });
  await bench.runtime.wait(id);
  assert.equal(await bench.logs(id), ['touch: /in/new: Read-only file system']);
  assert.is(readFileSync(join(stateFolder, 'volumes/kept/word'), 'utf8'), 'shared');
  assert.not.match(JSON.stringify((await get('pod', name)).spec), /hostPath|requiredDuringScheduling/);
});

promise(
  'an image is fetched with its login and pinned; a copy stands in for no refusal',
  async (bench, context) => {
    const guarded = await startLoginRegistry(context);
    const { address, username, password } = guarded;
    const request = { image: `${address}/busybox:2`, pull: 'always', inAdvance: true } as const;
    await rejection(
      bench.runtime.ensureImage(request),
      Refused,
      /cannot pull.*(ErrImagePull|ImagePullBackOff)/,
    );
    const { id } = await bench.runtime.ensureImage({ ...request, auth: { username, password } });
    assert.match(id, /\/busybox@sha256:[0-9a-f]{64}$/);
    const more = { image: id, imageAuth: { username, password }, env: { A: 'b' } };
    assert.equal(await bench.output('cat /etc/version', more), ['2']);

    await rejection(bench.runtime.ensureImage(request), Refused, /cannot pull/);
    const pin = { image: id, pull: 'never', inAdvance: true } as const;
    assert.equal(await bench.runtime.ensureImage(pin), { id, digest: id, pulled: false });
    const unknown = id.replace(/.{8}$/, '00000000');
    await rejection(bench.runtime.ensureImage({ ...pin, image: unknown }), Refused, /ErrImageNeverPull/);
    await guarded.kill();
    const copy = await bench.runtime.ensureImage(request);
    assert.is(copy.id, id);
    assert.match(copy.pullFailure ?? '', /connection refused/);
  },
);

promise(
  'an image that was loaded onto the node has an id that runs, and that its Pods show',
  async (bench) => {
    const { id: image } = await bench.runtime.ensureImage({
      image: 'alpine:latest',
      pull: 'never',
      inAdvance: true,
    });
    assert.match(image, /@sha256:[0-9a-f]{64}$/);
    const ended = await bench.runtime.wait((await bench.start('true', { image })).id);
    assert.equal([ended?.exitCode, ended?.imageId], [0, image]);
    const moved = { image: image.replace(/.{8}$/, '00000000'), pull: 'never', inAdvance: true } as const;
    await rejection(bench.runtime.ensureImage(moved), Refused, /names another image now/);
    const labels = { ...bench.labels, 'troupe.application': 'web' };
    const restart = { ...bench.spec('true'), image: moved.image, labels };
    await rejection(bench.runtime.create(restart), Refused, /names another image now/);
  },
);

promise('a Pod that calls the agent at an address that it no longer has is not adopted', async (bench) => {
  const env = { CALL: `${await bench.runtime.agentHost()}:1234` };
  const { id, name } = await bench.start(SCRIPTS.idle, { container: {}, env });
  await bench.reopen();
  assert.is(await bench.stateOf(id), 'running');
  assert.is((await get('pod', name)).metadata.annotations['troupe.agent-host'], cluster.nodeAddress);
  await kubectl('annotate', '--overwrite', 'pod', name, 'troupe.agent-host=198.18.1.250');
  assert.is(await bench.stateOf(id), 'unknown');
});

promise("a task's Service that someone deletes is made again", async (bench) => {
  const name = `${bench.agent}-web`;
  const { labels } = bench;
  const ports = [{ port: 80, targetPort: 80 }];
  const service = { name, hostname: `${name}.default.svc`, labels, selector: { none: 'x' }, ports };
  await bench.runtime.expose(service, new AbortController().signal);
  await kubectl('delete', 'service', name, '--wait=false');
  await until(() => get('service', name), patiently);
});

promise('a Pod that is held up says why, and after a stop can never run', async (bench) => {
  for (const [more, reason] of [
    [{ cpus: 4096 }, /Unschedulable.*Insufficient cpu/],
    [{ image: 'localhost:5000/absent:1' }, /ErrImagePull|ImagePullBackOff/],
  ] as const) {
    const { id } = await bench.runtime.create(bench.spec(SCRIPTS.idle, more));
    await rejection(bench.runtime.start(id), HeldUp, reason);
    await bench.runtime.stop(id, 0);
    assert.is((await bench.stateOf(id)) ?? 'exited', 'exited');
  }
});

promise('a terminating Pod is listed, and its removal lasts, until it is gone', async (bench) => {
  const { id, name } = await bench.ready(SCRIPTS.stubborn);
  await kubectl('delete', 'pod', name, '--wait=false', '--grace-period=600');
  assert.equal(
    (await bench.runtime.list(bench.labels)).map(({ state }) => state),
    ['unknown'],
  );
  await rejection(bench.runtime.remove(id, AbortSignal.timeout(4000)), Unavailable);
  await kubectl('delete', 'pod', name, '--force', '--grace-period=0');
  await bench.runtime.remove(id);
});

test.run();
