// Makes one archive with Troupe, Node and nats-server, for a device with no network. See docs/supported.md.
import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  copyFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const root = fileURLToPath(new URL('..', import.meta.url));
const jsonIn = (name) => JSON.parse(readFileSync(join(root, name), 'utf8'));
// npm runs a script in the package's folder.
const given = (path) => resolve(process.env.INIT_CWD ?? '.', path);

const LAUNCHER = `#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
exec "$here/node" "$here/../dist/main.js" "$@"
`;

const work = mkdtempSync(join(tmpdir(), 'troupe-bundle-'));
try {
  const text = { type: 'string' };
  const { values } = parseArgs({ options: { out: text, node: text, 'nats-server': text } });
  const out = given(values.out ?? 'troupe-bundle.tar.gz');
  const top = join(work, 'troupe');
  copyPackage(top);
  copyProgram(values.node ? given(values.node) : process.execPath, join(top, 'bin/node'));
  copyProgram(
    values['nats-server'] ? given(values['nats-server']) : await natsServer(),
    join(top, 'bin/nats-server'),
  );
  writeFileSync(join(top, 'bin/troupe'), LAUNCHER);
  // Programs that were named may be for another processor.
  if (!values.node && spawnSync('sh', [join(top, 'bin/troupe'), '--version']).status !== 0)
    throw new Error('This Node does not run outside its own folder. Give --node one from nodejs.org.');
  run('chmod', '+x', join(top, 'bin/troupe'));
  run('chmod', '-R', 'a+rX,go-w', top);
  run('tar', '-czf', `${out}.unfinished`, '--owner=0', '--group=0', '-C', work, 'troupe');
  renameSync(`${out}.unfinished`, out);
  console.log(out);
} catch (error) {
  console.error(`No bundle was made: ${error.message}`);
  process.exitCode = 1;
} finally {
  rmSync(work, { recursive: true, force: true });
}

/** What npm would install, with the versions in the lock. No package has a native module. */
function copyPackage(top) {
  const needed = Object.entries(jsonIn('package-lock.json').packages)
    .filter(
      ([path, { dev, devOptional, optional }]) =>
        path && !dev && !devOptional && !(optional && !existsSync(join(root, path))),
    )
    .map(([path]) => path);
  for (const path of ['package.json', 'LICENSE', 'README.md', ...jsonIn('package.json').files, ...needed]) {
    const from = join(root, path);
    cpSync(from, join(top, path), { recursive: true, filter: (each) => each !== join(from, 'node_modules') });
  }
  mkdirSync(join(top, 'bin'));
}

function copyProgram(from, to) {
  copyFileSync(from, to);
  chmodSync(to, 0o755);
}

async function natsServer() {
  const { chooseServer } = await import('../dist/adapters/nats/server/choice.js');
  const { binary, advice } = await chooseServer(join(work, 'nothing'), true);
  if (binary === undefined) throw new Error(advice);
  return binary.path;
}

function run(program, ...args) {
  const { status, stderr, error } = spawnSync(program, args, { encoding: 'utf8' });
  if (status !== 0) throw new Error(`${program} failed: ${error?.message ?? stderr.trim()}`);
}
