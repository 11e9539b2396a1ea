import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { spawnTroupe, startTestAgent, troupe } from '../../support/agent.ts';
import { filesIn } from '../../support/shell/helpers.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('run --once', { needs: ['nats'], timeoutMs: 180_000 });

const manifest = (name: string, ...tasks: object[]) =>
  JSON.stringify({
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name },
    spec: { tasks },
  });
const watch = (name = 'watch', options = {}) => ({
  name,
  type: 'FolderWatch',
  options: { path: 'in', settle: '50ms', ...options },
});
const step = (name: string, from: string, shell: string, more = {}) => ({
  name,
  retries: 0,
  inputs: [{ name: 'in', from }],
  outputs: [{ name: 'out' }],
  executor: { image: 'busybox', command: ['sh', '-c', `(${shell}) > {{.outputs.out.path}}`] },
  ...more,
});
const sink = (from: string) => ({
  name: 'save',
  type: 'FolderSink',
  inputs: [{ name: 'in', from }],
  options: { path: 'out' },
});
const ALL = 'cat {{range .inputs.in}}{{.path}} {{end}}';

function job(scope: Scope, files: Record<string, string>) {
  const cwd = tempDir(scope, files);
  const args = ['run', '--once', '--runtime', 'process', '--state-dir', join(cwd, 'state')];
  const leftRunning = () =>
    execFileSync('ps', ['-eo', 'args'], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(cwd));
  async function run(...more: string[]) {
    const outcome = await troupe([...args, ...more], { cwd, env: { API_TOKEN: 'sesame' } });
    assert.deepEqual(leftRunning(), []);
    return outcome;
  }
  return { cwd, args, run, leftRunning, results: () => filesIn(join(cwd, 'out')) };
}

test('a second run goes on from the first, and a failure counts until it is retried', async (context) => {
  const marks = tempDir(context);
  const shell = `cat {{.inputs.in.path}} >> ${marks}/ran; (! grep -q b {{.inputs.in.path}} || test -e ${marks}/mended) && tr a-z A-Z < {{.inputs.in.path}}`;
  const { cwd, run, results } = job(context, {
    'p.json': manifest('p', watch(), step('upper', 'watch', shell), sink('upper')),
    'in/a.txt': 'a',
  });
  const first = await run('p.json');
  assert.deepEqual([first.code, results()], [0, { 'a.txt': 'A' }], first.stderr);
  assert.match(first.stdout, /p\/upper +0 +0 +1 +0/);

  for (const name of 'bc') writeFileSync(join(cwd, `in/${name}.txt`), name);
  for (const { code, stderr } of [await run('p.json'), await run('p.json')]) {
    assert.deepEqual([code, results()], [1, { 'a.txt': 'A', 'c.txt': 'C' }], stderr);
    assert.match(stderr, /^error: a snapshot of upper failed \(b\.txt\): .*code 1/m);
  }
  writeFileSync(join(marks, 'mended'), '');
  const last = await run('--retry', 'p.json');
  assert.deepEqual(
    [last.code, results()['b.txt'], readFileSync(join(marks, 'ran'), 'utf8')],
    [0, 'B', 'abcb'],
    last.stderr,
  );
});

test('with --stale, an edited step and those after it are made again, once', async (context) => {
  const marks = tempDir(context);
  const edition = (first: string, second: string) => {
    const shell = (mark: string) => `printf ${mark} >> ${marks}/ran; cat {{.inputs.in.path}}; printf ${mark}`;
    const save = { ...sink('second'), options: { path: 'out', onConflict: 'replace' } };
    return manifest(
      'p',
      watch(),
      step('first', 'watch', shell(first)),
      step('second', 'first', shell(second)),
      save,
    );
  };
  const { run, results } = job(context, {
    'old.json': edition('1', '2'),
    'new.json': edition('3', '4'),
    'in/a.txt': 'a',
  });
  await run('old.json');
  for (const _ of [1, 2]) {
    const { code, stderr } = await run('--stale', 'new.json');
    assert.deepEqual(
      [code, results(), readFileSync(join(marks, 'ran'), 'utf8')],
      [0, { 'a.txt': 'a34' }, '1234'],
      stderr,
    );
  }
});

test('a batch at the end of a chain is closed only when the pipelines before it are done', async (context) => {
  const follow = (subject: string) => ({ name: 'follow', type: 'NATS', options: { subject } });
  const batch = { batch: { wait: '1d' } };
  const { run, results } = job(context, {
    'a.json': manifest('a', follow('troupe.out.b.slow.out'), step('all', 'follow', ALL, batch), sink('all')),
    'b.json': manifest(
      'b',
      follow('troupe.out.c.watch.out'),
      step('slow', 'follow', 'sleep 1; cat {{.inputs.in.path}}'),
    ),
    'c.json': manifest('c', watch()),
    'in/1': '1',
    'in/2': '2',
  });
  const { code, stderr } = await run('.');
  assert.deepEqual([code, Object.values(results())], [0, ['12']], stderr);
});

test('a bad or absent manifest starts nothing, and the state of another agent is left alone', async (context) => {
  const good = manifest('p', watch());
  const { cwd, run } = job(context, { 'good.json': good, 'bad.json': manifest('q', sink('nothing')) });
  for (const [path, cause] of [
    ['bad.json', /bad\.json.*nothing/],
    ['absent.json', /absent\.json: there is no such/],
  ] as const) {
    const { code, stderr } = await run('good.json', path);
    assert.deepEqual([code, existsSync(join(cwd, 'state'))], [1, false]);
    assert.match(stderr, cause);
  }
  assert.equal((await run()).code, 2);

  const agent = await startTestAgent(context, { args: ['--runtime', 'process'] });
  await agent.apply(manifest('theirs', { name: 'drop', type: 'FileDrop' }));
  await agent.stop();
  const { code, stderr } = await troupe(['run', '--once', '--state-dir', agent.stateDir, 'good.json'], {
    cwd,
  });
  assert.equal(code, 1);
  assert.match(stderr, /also holds theirs/);
});

test('what cannot come ends it with the cause, even while a schedule ticks', async (context) => {
  const post = {
    name: 'post',
    type: 'REST',
    inputs: [{ name: 'in', from: 'watch' }],
    options: { method: 'POST', url: '{{secret "url"}}' },
  };
  const tick = { name: 'tick', type: 'Schedule', options: { cron: '*/3 * * * * *' } };
  const secret = job(context, { 'p.json': manifest('p', watch(), post, tick), 'in/a': 'a' });
  const chain = job(context, {
    'p.json': manifest('p', { name: 'follow', type: 'NATS', options: { subject: 'troupe.out.no.such.out' } }),
  });
  const [first, second] = await Promise.all([secret.run('p.json'), chain.run('p.json')]);
  assert.deepEqual([first.code, second.code], [1, 1]);
  assert.match(first.stderr, /^error: .* at post: .*secret.*url[^]*^error: gave up after 30 s/m);
  assert.match(second.stderr, /^error: .*no\/such\/out does not exist: gave up after 30 s/m);
});

test('an interrupted run leaves nothing running, and the next one does what is left', async (context) => {
  const marks = tempDir(context);
  const shell = `test -e ${marks}/begun || { touch ${marks}/begun; sleep 600; }; cat {{.inputs.in.path}}`;
  const { cwd, args, run, results, leftRunning } = job(context, {
    'p.json': manifest('p', watch(), step('slow', 'watch', shell), sink('slow')),
    'in/a': 'a',
  });
  const running = spawnTroupe([...args, 'p.json'], { cwd });
  await until(() => existsSync(join(marks, 'begun')));
  running.child.kill('SIGTERM');
  assert.deepEqual([(await running.ended).code, leftRunning()], [1, []]);
  const { code, stderr } = await run('p.json');
  assert.deepEqual([code, results()], [0, { a: 'a' }], stderr);
});

test.run();
