import { spawnSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { basename, join } from 'node:path';
import { Daemon, findProgram, runProgram } from './rig-programs.ts';
import { rigPath, whyNotSandboxed } from './rig-sandbox.ts';
import type { Scope } from './suite.ts';

export const DOCKER_PROGRAMS = ['dockerd', 'docker', 'docker-registry', 'busybox', 'iptables', 'tar'];

const socketPath = rigPath('docker.sock');
const host = `unix://${socketPath}`;

/** This test file's own Docker engine. Containers outlive `stop()` and `kill()`, unless it was started with `liveRestore` off. */
export const engine = Object.assign(
  new Daemon({
    program: 'dockerd',
    args: configureEngine,
    logFile: rigPath('dockerd.log'),
    ready: () => answers({ socketPath, path: '/_ping' }),
  }),
  { socketPath, host, liveRestore: true },
);

/** This test file's own registry. It holds `busybox:1` and `busybox:2`, which differ in /etc/version. */
export const registry = makeRegistry(5000, {});

/** Runs the Docker client against the rig's engine and gives its trimmed output. */
export function docker(...args: string[]): Promise<string> {
  return runProgram('docker', ['--host', host, ...args]);
}

const LOGIN = { username: 'rig', password: 'rig-password' };
const LOGIN_BCRYPT = '$2b$04$Tr0upeTestRigSaltValue9sGks6K2ef0KVVPZGmFKvtsdKz4QHYK';

/** A second registry, with the same images, that demands a login. */
export async function startLoginRegistry(scope: Scope): Promise<Registry & typeof LOGIN> {
  const path = rigPath('htpasswd');
  writeFileSync(path, `${LOGIN.username}:${LOGIN_BCRYPT}\n`);
  const guarded = makeRegistry(5001, { auth: { htpasswd: { realm: 'rig', path } } });
  scope.defer(() => guarded.kill());
  await guarded.start();
  return Object.assign(guarded, LOGIN);
}

/** An image holds no libraries, so only a static busybox runs in it. */
export function whyNoImages(): string | undefined {
  const dynamic = spawnSync('ldd', [findProgram('busybox') ?? 'busybox']).status === 0;
  return dynamic ? 'not installed: busybox-static' : undefined;
}

let images: Promise<void> | undefined;

export async function provideDocker(): Promise<void> {
  await Promise.all([engine.start(), registry.start()]);
  images ??= loadImages();
  await images;
}

function configureEngine(): string[] {
  const outside = whyNotSandboxed();
  if (outside) throw new Error(`Docker cannot start: ${outside}`);
  const config = rigPath('dockerd.json');
  const settings = {
    hosts: [host],
    pidfile: rigPath('dockerd.pid'),
    'data-root': rigPath('docker'),
    'exec-root': '/run/docker',
    'live-restore': engine.liveRestore,
    'cgroup-parent': `/${basename(rigPath())}`,
    'exec-opts': ['native.cgroupdriver=cgroupfs'],
    // 198.18.0.0/15 is reserved for tests.
    bip: '198.18.8.1/24',
    'default-address-pools': [{ base: '198.19.0.0/16', size: 26 }],
  };
  writeFileSync(config, JSON.stringify(settings));
  rmSync(settings.pidfile, { force: true });
  return ['--config-file', config];
}

export type Registry = Daemon & { address: string };

function makeRegistry(port: number, extra: object): Registry {
  const config = rigPath(`registry-${port}.yml`);
  const settings = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: rigPath('registry') } },
    http: { addr: `127.0.0.1:${port}` },
    ...extra,
  };
  const daemon = new Daemon({
    program: 'docker-registry',
    args: () => {
      writeFileSync(config, JSON.stringify(settings));
      return ['serve', config];
    },
    logFile: rigPath(`registry-${port}.log`),
    ready: () => answers({ host: '127.0.0.1', port, path: '/v2/' }),
  });
  return Object.assign(daemon, { address: `localhost:${port}` });
}

export function answers(target: {
  socketPath?: string;
  host?: string;
  port?: number;
  path: string;
}): Promise<boolean> {
  return new Promise((resolve) => {
    get({ ...target, agent: false }, (response) => {
      response.resume();
      resolve((response.statusCode ?? 500) < 500);
    }).on('error', () => resolve(false));
  });
}

async function loadImages(): Promise<void> {
  await Promise.all([
    importBusybox('busybox:latest').then(() => docker('tag', 'busybox:latest', 'alpine:latest')),
    ...['1', '2'].map(async (version) => {
      const image = `${registry.address}/busybox:${version}`;
      await importBusybox(image, { files: { 'etc/version': `${version}\n` } });
      await docker('push', image);
      await docker('rmi', image);
    }),
  ]);
}

export interface ImageOptions {
  /** Executable files to add: path from the root to content. */
  files?: Record<string, string | Uint8Array>;
  /** Dockerfile instructions, such as `USER 1000` or `ENTRYPOINT ["/run.sh"]`. */
  changes?: string[];
}

let imported = 0;

/** Makes an image from this machine's static busybox, so that nothing has to be downloaded. */
export async function importBusybox(
  image: string,
  { files = {}, changes = [] }: ImageOptions = {},
  client = docker,
): Promise<void> {
  const root = rigPath(`image-${++imported}`);
  for (const folder of ['bin', 'etc', 'tmp', 'usr']) mkdirSync(join(root, folder), { recursive: true });
  chmodSync(join(root, 'tmp'), 0o1777);
  symlinkSync('../bin', join(root, 'usr/bin'));
  copyFileSync(findProgram('busybox') ?? 'busybox', join(root, 'bin/busybox'));
  for (const applet of (await runProgram('busybox', ['--list'])).split('\n')) {
    if (applet !== 'busybox') symlinkSync('busybox', join(root, 'bin', applet));
  }
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(join(path, '..'), { recursive: true });
    // Writing through an applet's link would overwrite busybox itself.
    rmSync(path, { force: true });
    writeFileSync(path, content, { mode: 0o755 });
  }
  await runProgram('tar', ['-C', root, '-cf', `${root}.tar`, '.']);
  const instructions = ['ENV PATH=/bin', 'CMD ["sh"]', ...changes].flatMap((change) => ['--change', change]);
  await client('import', ...instructions, `${root}.tar`, image);
}
