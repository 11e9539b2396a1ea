import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { freePort, onBench, rejection, SCRIPTS } from '../../contracts/runtime.ts';
import { CREATE, REMOVE } from '../../support/docker-proxy.ts';
import { docker } from '../../support/rig.ts';
import { dockerSubject, inspected, proxiedBench } from '../../support/runtimes/docker-subject.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('docker runtime fields', { needs: ['docker'] });
const promise = onBench(test, dockerSubject);

const SECRET_FILE = [{ path: '/run/secrets/key', contents: Buffer.from('hunter2') }];

promise('every setting reaches the engine', async (bench, context) => {
  const source = tempDir(context);
  const { id } = await bench.runtime.create(
    bench.spec(['b'], {
      entrypoint: ['a'],
      ports: [
        { hostPort: 8001, containerPort: 80, protocol: 'tcp' },
        { hostIp: '127.0.0.1', hostPort: 8002, containerPort: 80, protocol: 'tcp' },
        { hostPort: 5353, containerPort: 53, protocol: 'udp' },
      ],
      volumes: [`${source}:/short:ro`],
      volumeDriver: 'local',
      mounts: [
        {
          type: 'bind',
          source,
          target: '/b',
          readOnly: true,
          bindOptions: { propagation: 'rprivate' },
          tmpfsOptions: { mode: 1 },
        },
        {
          type: 'tmpfs',
          source: 'ignored',
          target: '/t',
          readOnly: false,
          tmpfsOptions: { sizeBytes: 4096, mode: 0o700 },
        },
        {
          type: 'volume',
          source: 'data',
          target: '/v',
          readOnly: false,
          bindOptions: {},
          volumeOptions: {
            noCopy: true,
            labels: { a: 'b' },
            driverConfig: { name: 'local', options: { type: 'tmpfs', device: 'tmpfs' } },
          },
        },
      ],
      hostname: 'box',
      privileged: true,
      readOnlyRoot: true,
      capAdd: ['CAP_NET_ADMIN'],
      capDrop: ['CAP_MKNOD'],
      securityOpt: ['no-new-privileges', 'label=disable'],
      sysctls: { 'net.core.somaxconn': '99' },
      ulimits: [{ name: 'nofile', soft: 100, hard: 200 }],
      devices: [{ hostPath: '/dev/null', containerPath: '/dev/sink' }],
      gpus: 'all',
      user: '1000:1000',
      workDir: '/work',
      memoryBytes: 64 << 20,
      cpus: 0.3,
      shmBytes: 1 << 20,
      logging: { config: { 'max-size': '1m' } },
    }),
  );
  const { Config, HostConfig } = await inspected(id);
  const expected = {
    Entrypoint: ['a'],
    Cmd: ['b'],
    Hostname: 'box',
    User: '1000:1000',
    WorkingDir: '/work',
    ExposedPorts: { '53/udp': {}, '80/tcp': {} },
    PortBindings: {
      '53/udp': [{ HostIp: '', HostPort: '5353' }],
      '80/tcp': [
        { HostIp: '', HostPort: '8001' },
        { HostIp: '127.0.0.1', HostPort: '8002' },
      ],
    },
    Binds: [`${source}:/short:ro`],
    VolumeDriver: 'local',
    Mounts: [
      {
        Type: 'bind',
        Source: source,
        Target: '/b',
        ReadOnly: true,
        BindOptions: { Propagation: 'rprivate' },
      },
      { Type: 'tmpfs', Target: '/t', TmpfsOptions: { SizeBytes: 4096, Mode: 0o700 } },
      {
        Type: 'volume',
        Source: 'data',
        Target: '/v',
        VolumeOptions: {
          NoCopy: true,
          Labels: { a: 'b' },
          DriverConfig: { Name: 'local', Options: { type: 'tmpfs', device: 'tmpfs' } },
        },
      },
    ],
    Privileged: true,
    ReadonlyRootfs: true,
    CapAdd: ['CAP_NET_ADMIN'],
    CapDrop: ['CAP_MKNOD'],
    SecurityOpt: ['no-new-privileges', 'label=disable'],
    Sysctls: { 'net.core.somaxconn': '99' },
    Ulimits: [{ Name: 'nofile', Soft: 100, Hard: 200 }],
    Devices: [{ PathOnHost: '/dev/null', PathInContainer: '/dev/sink', CgroupPermissions: 'rwm' }],
    DeviceRequests: [{ Driver: '', Count: -1, DeviceIDs: null, Capabilities: [['gpu']], Options: null }],
    Memory: 64 << 20,
    NanoCpus: 300_000_000,
    ShmSize: 1 << 20,
    LogConfig: { Type: 'json-file', Config: { 'max-size': '1m', 'max-file': '3' } },
  };
  const actual = { ...Config, ...HostConfig };
  for (const [field, value] of Object.entries(expected)) assert.equal(actual[field], value, field);
});

promise('by default logs are capped, and the engine neither restarts nor removes', async (bench) => {
  const { HostConfig, Config } = await inspected((await bench.runtime.create(bench.spec([]))).id);
  assert.equal(HostConfig.LogConfig, { Type: 'json-file', Config: { 'max-size': '10m', 'max-file': '3' } });
  assert.equal([HostConfig.RestartPolicy.Name, HostConfig.AutoRemove, Config.Cmd], ['no', false, ['sh']]);
  const quiet = await bench.runtime.create(bench.spec([], { logging: { driver: 'none' } }));
  assert.equal((await inspected(quiet.id)).HostConfig.LogConfig, { Type: 'none', Config: {} });
});

promise('on the host network nothing is published, and the address is the loopback', async (bench) => {
  const ports = [{ hostPort: 8001, containerPort: 80, protocol: 'tcp' }] as const;
  const { id } = await bench.start(SCRIPTS.idle, { network: { kind: 'host' }, ports, hostname: 'box' });
  const { HostConfig } = await inspected(id);
  assert.equal([HostConfig.NetworkMode, HostConfig.PortBindings], ['host', {}]);
  assert.equal(await bench.runtime.addressOf(id, 80), { host: '127.0.0.1', port: 80 });
});

promise('what keeps a container from running is said in plain words', async (bench, context) => {
  const publish = (hostPort: number) => ({
    ports: [{ hostPort, containerPort: 80, protocol: 'tcp' }] as const,
  });
  const [ours, theirs] = [await freePort(), await freePort()];
  await bench.start(dockerSubject.server(80, 'hello'), publish(ours));
  await until(async () => (await (await fetch(`http://127.0.0.1:${ours}/`)).text()) === 'hello\n');
  const program = createServer().listen(theirs, '0.0.0.0');
  context.defer(() => program.close());
  await once(program, 'listening');

  const cases: [Partial<WorkloadSpec>, RegExp][] = [
    [publish(ours), new RegExp(`host port ${ours} is taken by another container$`)],
    [publish(theirs), new RegExp(`host port ${theirs} is taken by another program$`)],
    [
      { devices: [{ hostPath: '/dev/absent', containerPath: '/dev/a' }] },
      /the device \/dev\/absent does not exist/,
    ],
    [{ gpus: 'all' }, /asks for a GPU/],
    [{ args: ['/no/such'] }, /the command \/no\/such was not found/],
    [{ args: ['/etc'] }, /the command \/etc is not executable/],
    [{ user: 'nobody-here' }, /the image has no user nobody-here/],
    [
      { mounts: [{ type: 'bind', source: '/no/such', target: '/a', readOnly: true }] },
      /mount source \/no\/such does/,
    ],
    [{ image: 'absent:1' }, /the image absent:1 is not on this machine/],
    [{ memoryBytes: 1000 }, /6MB/],
  ];
  for (const [more, words] of cases) {
    const error = await rejection(
      bench.start(['true'], { env: { KEY: 'hunter2' }, ...more }),
      Refused,
      words,
    );
    assert.not.match(JSON.stringify([error.stack, error]), 'hunter2');
  }
});

promise('a paused container is unknown, and can be stopped', async (bench) => {
  const { id } = await bench.start(SCRIPTS.idle);
  await docker('pause', id);
  for (const seen of [await bench.runtime.inspect(id), ...(await bench.runtime.list(bench.labels))]) {
    assert.equal([seen?.state, seen?.reason], ['unknown', 'paused']);
  }
  await bench.runtime.stop(id, 0);
  assert.is(await bench.stateOf(id), 'exited');
});

promise('a container that outgrows its memory is reported as such', async (bench) => {
  const { id } = await bench.start('sleep 0.3; tail /dev/zero; sleep 0.3; exit 9', { memoryBytes: 16 << 20 });
  assert.is((await bench.runtime.wait(id))?.outOfMemory, true);
});

promise("a name is never taken for the start of another container's id", async (bench) => {
  const { id } = await bench.runtime.create(bench.spec(['true']));
  const name = id.slice(0, 6);
  await bench.runtime.remove(name);
  assert.equal([await bench.stateOf(name), await bench.stateOf(id)], [undefined, 'created']);
});

promise('volumes outlive their container', async (bench) => {
  const { id } = await bench.runtime.create(
    bench.spec(['true'], { mounts: [{ type: 'volume', target: '/v', readOnly: false }] }),
  );
  const volume = (await inspected(id)).Mounts[0].Name;
  await bench.runtime.remove(id);
  assert.match(await docker('volume', 'ls', '--quiet'), volume);
});

test("secret files are read-only to the container's user, private on the host, and go with it", async (context) => {
  const { bench, proxy, folder } = await proxiedBench(context);
  const umask = process.umask(0o077);
  context.defer(() => process.umask(umask));
  const script = 'cat /run/secrets/key; echo; echo "$KEY"; chmod 666 /run/secrets/key';
  const more = { name: 'reader', user: '1234', files: SECRET_FILE, env: { KEY: 'hunter2' } };
  assert.equal((await bench.output(script, more)).sort(), [
    'chmod: /run/secrets/key: Read-only file system',
    'hunter2',
    'hunter2',
  ]);
  for (const path of ['files', 'files/reader']) assert.is(statSync(join(folder, path)).mode & 0o777, 0o700);
  assert.match(proxy.callsTo(CREATE)[0]?.body ?? '', 'hunter2');
  assert.equal(
    proxy.calls.filter(({ url }) => url.includes('hunter2')),
    [],
  );

  const rival = {
    name: 'reader',
    labels: { other: 'label' },
    files: [{ path: '/a', contents: Buffer.from('other') }],
  };
  await rejection(bench.runtime.create(bench.spec(['true'], rival)), Refused);
  assert.is(readFileSync(join(folder, 'files/reader/0'), 'utf8'), 'hunter2');
  await bench.runtime.remove('reader');
  assert.equal(readdirSync(join(folder, 'files')), []);
});

test('no secret file is left by a refusal, a lost reply or a removal behind our back', async (context) => {
  const { bench, proxy, folder } = await proxiedBench(context);
  const create = (name: string, more = {}) =>
    bench.runtime.create(bench.spec(['true'], { name, files: SECRET_FILE, ...more }));
  const left = () => readdirSync(join(folder, 'files')).sort();
  await create('kept');
  await rejection(create('refused', { memoryBytes: 1 }), Refused);
  const { id } = await create('lost');
  proxy.loseReply(REMOVE, { times: 1 });
  await rejection(bench.runtime.remove(id), Unavailable);
  await bench.runtime.remove(id);
  await docker('rm', (await create('orphan')).id);

  await (await bench.reopen()).tidy({ 'troupe.agent': 'another' });
  assert.equal(left(), ['kept', 'orphan']);
  await bench.runtime.tidy(bench.labels);
  assert.equal(left(), ['kept']);
});

test.run();
