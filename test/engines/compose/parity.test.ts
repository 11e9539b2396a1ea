import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgent } from '../../support/agent.ts';
import { composeIn, inspectProject, project } from '../../support/applications/project.ts';
import { docker, importBusybox, registry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('containers as Compose makes them', { needs: ['docker', 'compose'], timeoutMs: 180_000 });

let agent: TestAgent;
test.before(async (context) => {
  const files = {
    'bin/idle': '#!/bin/sh\ntrap "exit 0" TERM INT; sleep 3600 & wait',
    'bin/pg_isready': '#!/bin/sh',
    'bin/curl': '#!/bin/sh',
  };
  await importBusybox('idle:1', {
    files: { ...files, 'etc/passwd': 'root:x:0:0::/:/bin/sh\npostgres:x:70:70::/:/bin/sh\n' },
    changes: ['ENTRYPOINT ["idle"]'],
  });
  agent = await startTestAgent(context);
});

/** Without what is empty, and with sets in order. */
function tidy(value: any): any {
  if (typeof value !== 'object' || value === null) return value || undefined;
  const entries = Object.entries(value).flatMap(([key, part]) =>
    tidy(part) === undefined ? [] : [[key, tidy(part)]],
  );
  return entries.length === 0
    ? undefined
    : Array.isArray(value)
      ? entries.map(([, part]) => part)
      : Object.fromEntries(entries);
}
const sorted = (items: any[] | null) => (items ?? []).map((item) => JSON.stringify(item)).sort();

/** All of an inspection but for the differences that docs/compose.md lists. */
function comparable({ Id, Image, Config, HostConfig, Mounts, NetworkSettings }: any) {
  const {
    Healthcheck: _check,
    AttachStdin: _in,
    AttachStdout: _out,
    AttachStderr: _err,
    Image: _image,
    Volumes: _volumes,
    Labels,
    Hostname,
    Env,
    StopTimeout = 10,
    ExposedPorts,
    ...config
  } = Config;
  const {
    RestartPolicy: _restart,
    Binds: _binds,
    Mounts: _mounts,
    LogConfig,
    NetworkMode,
    Ulimits,
    ExtraHosts,
    ...host
  } = HostConfig;
  const isOwn = (key: string) =>
    /^troupe\.|^com\.docker\.compose\.(config-hash|depends_on|image|version|replace|project\.(config_files|environment_file))/.test(
      key,
    );
  const { 'max-size': _size, 'max-file': _files, ...logging } = LogConfig.Config ?? {};
  const isCopy = (target: string) => /^\/run\/secrets\/|^\/copied/.test(target);
  return tidy({
    Image,
    ...config,
    ...host,
    StopTimeout,
    Hostname: !/^[0-9a-f]{12}$/.test(Hostname) && Hostname,
    NetworkMode: NetworkMode.replace(/^container:.*/, 'container'),
    Env: sorted(Env),
    Ulimits: sorted(Ulimits),
    ExtraHosts: sorted(ExtraHosts),
    ExposedPorts: Object.keys(ExposedPorts ?? {}).sort(),
    Logging: [LogConfig.Type, logging],
    Labels: Object.fromEntries(Object.entries(Labels).filter(([key]) => !isOwn(key))),
    Mounts: sorted(
      Mounts.filter(({ Destination }) => !isCopy(Destination)).map(
        ({ Type, Name, Source, Destination, RW, Propagation }) => [
          Type,
          Name?.replace(/^[0-9a-f]{64}$|.*-[0-9a-f]{10}$/, 'unnamed') ?? Source,
          Destination,
          RW,
          Propagation,
        ],
      ),
    ),
    Networks: sorted(
      Object.entries<any>(NetworkSettings.Networks).map(([name, { Aliases, IPAMConfig }]) => [
        name,
        sorted([...new Set(Aliases)].filter((alias) => alias !== Id.slice(0, 12))),
        tidy(IPAMConfig),
      ]),
    ),
  });
}

async function assertAlike(folder: string, name: string): Promise<void> {
  const compose = composeIn(folder);
  const look = async () => {
    const containers = Object.entries(await inspectProject(name));
    const names = (
      await docker('network', 'ls', '--quiet', `--filter=label=com.docker.compose.project=${name}`)
    )
      .split('\n')
      .filter(Boolean);
    const networks = names.length > 0 ? JSON.parse(await docker('network', 'inspect', ...names)) : [];
    return {
      containers: Object.fromEntries(
        containers.map(([key, each]) => [key, { state: each.State.Status, ...comparable(each) }]),
      ),
      networks: sorted(
        networks.map(({ Name, Driver, Internal, Attachable, Options }) =>
          tidy([Name, Driver, Internal, Attachable, Options]),
        ),
      ),
    };
  };
  await compose('up', '--detach');
  const theirs = await look().finally(() => compose('down', '--timeout=1'));
  assert.ok(Object.keys(theirs.containers).length > 0);

  await agent.run(['apply', folder]);
  await agent.control.settled({ kind: 'Application', name });
  const ours = await until(look).finally(() => agent.control.delete({ name, purge: true }));
  assert.equal(ours, theirs);
}

test('a project that uses every kind of setting', async (context) => {
  const image = 'idle:1';
  const services = {
    front: {
      image,
      container_name: 'Front_End',
      hostname: 'shop',
      domainname: 'example.test',
      command: 'serve "two words"',
      environment: { A: 1.1, UNSET: null, FROM_ENV: '${VALUE}' },
      env_file: 'front.env',
      labels: ['a=b'],
      user: '70:70',
      group_add: ['5'],
      working_dir: '/tmp',
      ports: ['80', '127.0.0.1:18081:81/udp', '18090-18095:82', '18100-18101:90-91'],
      expose: [7000],
      networks: { outer: { aliases: ['www'] }, inner: { ipv4_address: '172.28.5.9', priority: 5 } },
      extra_hosts: ['legacy:192.0.2.4'],
      dns: '192.0.2.53',
      dns_search: ['example.test'],
      volumes: [
        './site:/site:ro',
        'data:/data',
        '/unnamed',
        { type: 'tmpfs', target: '/scratch', tmpfs: { size: '1m' } },
      ],
      tmpfs: ['/run/fast:size=64k'],
      secrets: ['password'],
      stop_signal: 'SIGINT',
      stop_grace_period: '3s',
      depends_on: { back: { condition: 'service_healthy' } },
      restart: 'unless-stopped',
    },
    back: {
      image,
      entrypoint: ['idle', 'a'],
      networks: ['inner'],
      healthcheck: { test: 'true', interval: '200ms' },
      deploy: {
        replicas: 2,
        resources: { limits: { cpus: '0.5', memory: '64m', pids: 50 }, reservations: { memory: '16m' } },
      },
      configs: [{ source: 'settings', target: '/copied.ini' }],
      cap_add: ['NET_ADMIN'],
      cap_drop: ['MKNOD'],
      security_opt: ['no-new-privileges:true'],
      sysctls: { 'net.core.somaxconn': 512 },
      ulimits: { nofile: { soft: 512, hard: 1024 }, nproc: 500 },
      devices: ['/dev/null:/dev/nothing:rw'],
      shm_size: '32m',
      logging: { driver: 'json-file', options: { tag: 'back' } },
    },
    sidecar: {
      image,
      network_mode: 'service:front',
      read_only: true,
      tty: true,
      stdin_open: true,
      cpu_shares: 512,
      oom_score_adj: 100,
    },
    alone: { image, network_mode: 'none' },
    bridged: { image, network_mode: 'bridge' },
    off: { image, profiles: ['tools'] },
  };
  const { folder } = project(
    context,
    'every',
    {
      services,
      networks: {
        outer: { attachable: true },
        inner: { internal: true, ipam: { config: [{ subnet: '172.28.5.0/24' }] } },
      },
      volumes: { data: {} },
      secrets: { password: { file: 'password.txt' } },
      configs: { settings: { content: 'a=1' } },
    },
    { '.env': 'VALUE=from the file', 'front.env': 'B="b b"', 'password.txt': 'hunter2' },
  );
  await assertAlike(folder, 'every');
});

/** Other people's projects, each in a folder. Their images are stood in for, and their mounts moved into the test's folder. */
const SAMPLES = process.env.COMPOSE_SAMPLES;
for (const sample of SAMPLES ? readdirSync(SAMPLES).filter((name) => !name.endsWith('.md')) : []) {
  test(`the sample ${sample}`, async (context) => {
    const folder = join(tempDir(context), sample);
    cpSync(join(SAMPLES ?? '', sample), folder, { recursive: true });
    const { name, services, secrets = {} } = JSON.parse(await composeIn(folder)('config', '--format=json'));
    // A sample may publish the registry's port.
    await registry.stop();
    const overrides = ['services:'];
    for (const [key, { image = `${name}-${key}`, volumes = [], runtime }] of Object.entries<any>(services)) {
      await docker('tag', 'idle:1', image);
      const outside = volumes.filter(({ type, source }) => type === 'bind' && !source.startsWith(folder));
      for (const { type, source } of volumes)
        if (type === 'bind' && source.startsWith(folder)) mkdirSync(source, { recursive: true });
      const moved = outside.map(({ target }, index) => `./outside-${index}:${target}`);
      overrides.push(
        `  ${key}: { volumes: ${JSON.stringify(moved)}${runtime ? ', runtime: !reset null, platform: !reset null' : ''} }`,
      );
    }
    for (const { file } of Object.values<any>(secrets)) {
      mkdirSync(dirname(file), { recursive: true });
      if (!existsSync(file)) writeFileSync(file, 'secret');
    }
    writeFileSync(join(folder, 'compose.override.yaml'), overrides.join('\n'));
    await assertAlike(folder, name);
  });
}

test.run();
