import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const root = fileURLToPath(new URL('../../..', import.meta.url));

/** A tiny project with our scripts. `programs` are shell scripts that stand in for the real ones. */
function project(scope: Scope, programs: Record<string, string>, files: Record<string, string> = {}) {
  const cwd = tempDir(scope, { 'package.json': '{"type": "module"}', 'bin/calls': '', ...files });
  cpSync(join(root, 'scripts'), join(cwd, 'scripts'), { recursive: true });
  for (const [name, script] of Object.entries(programs)) {
    const record = `[ "$1" = -v ] && exec echo v2.10.0; [ "$1" = --version ] && exit; echo "${name} $*" >> '${cwd}/bin/calls'`;
    writeFileSync(join(cwd, 'bin', name), `#!/bin/sh\n${record}\n${script}\n`, { mode: 0o755 });
  }
  const env = { ...process.env, PATH: join(cwd, 'bin') + delimiter + process.env.PATH, XDG_CACHE_HOME: cwd };
  return {
    cwd,
    node: (...args: string[]) => spawnSync(process.execPath, args, { cwd, env, encoding: 'utf8' }),
    calls: () => readFileSync(join(cwd, 'bin/calls'), 'utf8').split('\n').slice(0, -1),
  };
}

function compilable(scope: Scope, main: string, installedVersion: string) {
  const lock = (version: string) => JSON.stringify({ packages: { 'node_modules/a': { version } } });
  const made = project(
    scope,
    { npm: '', 'nats-server': '' },
    {
      'main.ts': main,
      'tsconfig.json': '{"compilerOptions": {"outDir": "dist", "types": []}, "files": ["main.ts"]}',
      'dist/stale.js': '',
      'package-lock.json': lock('2.0.0'),
      'node_modules/.package-lock.json': lock(installedVersion),
      'node_modules/a/index.js': '',
    },
  );
  mkdirSync(join(made.cwd, 'node_modules/.bin'));
  symlinkSync(join(root, 'node_modules/.bin/tsc'), join(made.cwd, 'node_modules/.bin/tsc'));
  return made;
}

const test = suite('set-up');

test('builds an executable command, drops stale output and installs nothing twice', (context) => {
  const { cwd, node, calls } = compilable(context, 'export {};', '2.0.0');
  assert.is(node('scripts/set-up.js').status, 0);
  assert.equal(readdirSync(join(cwd, 'dist')), ['main.js']);
  assert.is(statSync(join(cwd, 'dist/main.js')).mode & 0o777, 0o755);
  assert.equal(calls(), []);
});

test('installs again when the lock has changed', (context) => {
  const { node, calls } = compilable(context, 'export {};', '1.0.0');
  assert.is(node('scripts/set-up.js').status, 0);
  assert.match(calls().join(), /^npm ci /);
});

test('stops at a compile error, and shows it', (context) => {
  const { status, stderr } = compilable(context, 'export const a: number = "";', '2.0.0').node(
    'scripts/set-up.js',
  );
  assert.is(status, 1);
  assert.match(stderr, /main\.ts.*TS2322/);
});

test.run();

const debian = suite('set-up without nats-server', { needs: ['dpkg-deb'] });
const ensure = ['--eval', "import('./scripts/nats-server.js').then((module) => module.ensureNatsServer([]))"];

/** A project whose apt gives a package of this version, once its own lists are fetched. */
function offering(scope: Scope, version: string, files: Record<string, string> = {}) {
  const content = tempDir(scope, {
    'DEBIAN/control':
      'Package: nats-server\nVersion: 1\nArchitecture: all\nMaintainer: test\nDescription: test\n',
    'usr/sbin/nats-server': serverOf(version),
  });
  for (const path of ['DEBIAN', 'usr/sbin/nats-server']) chmodSync(join(content, path), 0o755);
  const aptGet = `case "$*" in
    *Lists=*update) touch updated ;;
    *Lists=*download*) [ -e updated ] && dpkg-deb --build '${content}' nats-server.deb ;;
    *) exit 100 ;;
  esac`;
  return project(scope, { 'apt-get': aptGet }, files);
}

const serverOf = (version: string) => `#!/bin/sh\necho nats-server: v${version}\n`;

debian('replaces a server that cannot flush, and unpacks only once', (context) => {
  const { cwd, node, calls } = offering(context, '2.10.27', { 'troupe/bin/nats-server': serverOf('2.9.10') });
  chmodSync(join(cwd, 'troupe/bin/nats-server'), 0o755);
  node(...ensure);
  node(...ensure);
  assert.equal(readdirSync(join(cwd, 'troupe/bin')), ['nats-server']);
  assert.is(readFileSync(join(cwd, 'troupe/bin/nats-server'), 'utf8'), serverOf('2.10.27'));
  assert.is(calls().length, 2);
});

debian('replaces a server that is no longer maintained only when asked to', (context) => {
  const renew = [ensure[0], ensure[1].replace('[]', '[], true')];
  for (const [offered, kept] of [
    ['2.15.1', '2.15.1'],
    ['2.10.29', '2.10.27'],
  ]) {
    const { cwd, node, calls } = offering(context, offered, {
      'troupe/bin/nats-server': serverOf('2.10.27'),
    });
    chmodSync(join(cwd, 'troupe/bin/nats-server'), 0o755);
    node(...ensure);
    assert.equal(calls(), []);
    node(...renew);
    assert.is(readFileSync(join(cwd, 'troupe/bin/nats-server'), 'utf8'), serverOf(kept));
  }
});

debian('brings no server that cannot flush', (context) => {
  const { cwd, node } = offering(context, '2.9.10');
  assert.match(node(...ensure).stderr, /2\.10 or later[^]*holds no nats-server that is new enough/);
  assert.equal(readdirSync(join(cwd, 'troupe/bin')), []);
});

debian('says why and what to do when apt has no such package, and goes on', (context) => {
  const { cwd, node } = project(context, { 'apt-get': 'echo "E: Unable to locate package" >&2; exit 100' });
  const { status, stderr } = node(...ensure);
  assert.is(status, 0);
  assert.match(stderr, 'Unable to locate package');
  assert.match(stderr, `put it on PATH or at ${cwd}/troupe/bin/nats-server`);
  assert.equal(readdirSync(join(cwd, 'troupe/bin')), []);
});

debian.run();
