import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { jsonLines, startTestAgent, troupe } from '../../support/agent.ts';
import { accountWith, NEWEST, OLDEST } from '../../support/nats/set-ups.ts';
import { fileDrop, pipeline, shell } from '../../support/pipelines.ts';
import { findProgram, runProgram, startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('hosts', { needs: ['sandbox', OLDEST, 'nats-server-2.10', NEWEST], timeoutMs: 240_000 });

const root = fileURLToPath(new URL('../../..', import.meta.url));
const verdicts = (stdout: string) =>
  Object.fromEntries(jsonLines(stdout).map(({ check, result, detail }) => [check, `${result}: ${detail}`]));
const doctor = async (args: string[], env = {}) =>
  verdicts((await troupe(['doctor', '--json', ...args], { env })).stdout);

function inMemory(scope: Scope, options: string): string {
  const folder = tempDir(scope);
  execFileSync('mount', ['-t', 'tmpfs', '-o', options, 'tmpfs', folder]);
  scope.defer(() => execFileSync('umount', ['--lazy', folder]));
  return folder;
}

test('doctor finds a small state folder in memory, and a low limit on open files', async (context) => {
  const state = join(inMemory(context, 'size=8m'), 'state');
  const command = [process.execPath, join(root, 'dist/main.js'), 'doctor', '--json', '--state-dir', state];
  const found = verdicts(await runProgram('sh', ['-c', 'ulimit -n 256 && exec "$@"', 'sh', ...command]));
  assert.match(found.disk, /^warn.*in memory.*lost at a reboot.*--state-dir/);
  assert.match(found.state, /^warn.*uploads are refused/);
  assert.match(found.files, /^warn: only 256.*ulimit/);
});

test("doctor judges the server that an agent would start, or the user's own", async (context) => {
  for (const [program, verdict] of [
    ['nats-server-2.10', /^warn.*\(2\.10\).*no more fixes.*doctor --fix/],
    [NEWEST, /^ok/],
  ] as const) {
    const place = tempDir(context);
    symlinkSync(findProgram(program) ?? '', join(place, 'nats-server'));
    assert.match((await doctor([], { PATH: place, XDG_CACHE_HOME: place })).nats, verdict);
  }
  for (const [options, verdict] of [
    [{ program: NEWEST }, /^ok/],
    [{ program: OLDEST }, /^warn.*power cut.*Upgrade/],
    [{ program: OLDEST, config: accountWith('max_file: 1GB') }, /^fail.*max_file/],
    [{ program: NEWEST, jetstream: false }, /^fail.*JetStream is off/],
  ] as const)
    assert.match((await doctor(['--nats', (await startNats(context, options)).url])).nats, verdict);
});

test('a secret for which not even a folder can be made names the full disk', async (context) => {
  const disk = inMemory(context, 'size=64m,nr_inodes=200');
  const stateDir = join(disk, 'state');
  await startTestAgent(context, { args: ['--runtime', 'process'], stateDir });
  assert.throws(() => {
    for (let count = 0; count < 200; count++) writeFileSync(join(disk, `${count}`), '');
  }, /ENOSPC/);
  const { code, stderr } = await troupe(['secret', 'set', 'a', '--state-dir', stateDir], { input: 'x' });
  assert.is(code, 1);
  assert.match(stderr, /no space left on device, mkdir/);
});

test('a bundle runs a pipeline with no network, no Node and no NATS but its own', async (context) => {
  const tasks = [
    fileDrop(),
    shell('shout', 'drop', 'tr a-z A-Z < {{.inputs.in.path}} > {{.outputs.out.path}}'),
  ];
  const cwd = tempDir(context, { 'p.json': JSON.stringify(pipeline('p', tasks)), 'in.txt': 'hello' });
  const [file, server] = [join(cwd, 'bundle.tar.gz'), findProgram(NEWEST) ?? ''];
  await runProgram(process.execPath, [
    join(root, 'scripts/bundle.js'),
    '--out',
    file,
    '--nats-server',
    server,
  ]);
  await runProgram('tar', ['-xzf', file, '-C', cwd]);
  assert.not.ok(existsSync(join(cwd, 'troupe/node_modules/typescript')));
  symlinkSync(join(cwd, 'troupe/bin/troupe'), join(cwd, 'link'));

  const bin = tempDir(context);
  for (const name of ['dirname', 'readlink', 'tr', 'sh', 'cat', 'mv'])
    symlinkSync(findProgram(name) ?? '', join(bin, name));
  const { DOCKER_HOST, KUBECONFIG, TMPDIR } = process.env;
  const env = { DOCKER_HOST, KUBECONFIG, TMPDIR, PATH: bin, HOME: cwd };
  const installed = (...args: string[]) => spawnSync(join(cwd, 'link'), args, { cwd, env, encoding: 'utf8' });
  assert.match(verdicts(installed('doctor', '--json').stdout).nats, `ok: ${cwd}/troupe/bin/nats-server`);
  const { stdout, stderr } = installed('try', '--runtime', 'process', 'p.json', 'in.txt');
  assert.is(stdout.trim(), 'HELLO', stderr);

  const { dependencies } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const loading = `for (const name of ${JSON.stringify(Object.keys(dependencies))}) await import(name).catch((error) => { if (error.code === 'ERR_MODULE_NOT_FOUND') throw error; })`;
  execFileSync(join(cwd, 'troupe/bin/node'), ['--input-type=module', '-e', loading], {
    cwd: join(cwd, 'troupe'),
    env,
  });
});

test.run();
