import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { byteSize, duration, listenAddress } from '../../../adapters/cli/arguments/parse.ts';
import { jsonLines, spawnTroupe, startTestAgent, troupe } from '../../support/agent.ts';
import { isAlive } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('commands, with neither Docker nor NATS');

/** An application on the host that writes its process id, and the secret if it has one. */
function sleeper(context, fields = {}) {
  const file = join(tempDir(context), 'pid');
  const script = `printf 'red \\033[31m\\n'; printf %s "$$WORD" > ${file}.word; echo $$$$ > ${file}; exec sleep 600`;
  const manifest = {
    name: 'sleeper',
    spec: { execs: [{ name: 'main', command: 'sh', args: ['-c', script], ...fields }] },
  };
  const pid = (unlike?) =>
    until(() => [Number(readFileSync(file, 'utf8'))].find((each) => each !== unlike), {
      what: 'a process id',
    });
  return { manifest, pid, word: () => readFileSync(`${file}.word`, 'utf8') };
}

test('bad usage exits 2 and says why on stderr', async () => {
  for (const [args, message] of [
    [[], /Usage: troupe/],
    [['stauts'], /Did you mean .*status/],
    [['push', 'a', 'file'], /PIPELINE\/TASK\/OUTPUT/],
    [['run', '--listen', '127.0.0.1:99999'], /HOST:PORT/],
    [['secret', 'set'], /missing required argument/],
  ] as const) {
    const { code, stdout, stderr } = await troupe(args);
    assert.equal([code, stdout], [2, '']);
    assert.match(stderr, message);
  }
});

test('sizes, durations and addresses are read as people write them', () => {
  assert.equal(['10', '2KB', '2k', '1.5 MiB', '16GiB'].map(byteSize), [10, 2000, 2048, 1_572_864, 2 ** 34]);
  assert.equal(['90', '250ms', '5m'].map(duration), [90_000, 250, 300_000]);
  assert.equal([':80', '[::1]:0'].map(listenAddress), [
    { host: '127.0.0.1', port: 80 },
    { host: '::1', port: 0 },
  ]);
  for (const bad of ['', '0', '-1', '1x', '1e3'])
    for (const parse of [byteSize, duration]) assert.throws(() => parse(bad));
});

test('every command in the help is in the manual, and help has examples', async () => {
  const manual = readFileSync(new URL('../../../docs/commands.md', import.meta.url), 'utf8');
  const names = [...(await troupe(['--help'])).stdout.matchAll(/^ {2}(?!troupe|help)([a-z]+) /gm)].map(
    ([, name]) => name,
  );
  assert.ok(names.length > 20);
  for (const name of names) assert.match(manual, new RegExp(`\`(troupe )?${name}[ \`]`));
  const { code, stdout } = await troupe(['run', '--help']);
  assert.is(code, 0);
  assert.match(stdout, /Examples:\n {2}troupe run/);
});

test('with no agent, a command says how to start one, and doctor says what is missing', async (context) => {
  const env = { TROUPE_STATE_DIR: join(tempDir(context), 'none') };
  const { code, stderr } = await troupe(['status'], { env });
  assert.is(code, 1);
  assert.match(stderr, `no agent is running in ${env.TROUPE_STATE_DIR}. Start one with "troupe run"`);
  const results = Object.fromEntries(
    jsonLines((await troupe(['doctor', '--json'], { env })).stdout).map(({ check, result }) => [
      check,
      result,
    ]),
  );
  assert.equal([results.system, results.agent, results.docker], ['ok', 'warn', 'warn']);
  assert.not.ok(existsSync(env.TROUPE_STATE_DIR));
  assert.is(
    (await troupe(['doctor', '--state-dir', tempDir(context, { 'troupe.json': '{"version":99}' })])).code,
    1,
  );
});

test('validate names the file, line and field, and prints no password', async (context) => {
  const container = 'name: web\nspec:\n  containers:\n    - name: web\n      image: nginx\n';
  const cwd = tempDir(context, {
    'good.yaml': `${container}      auth: {username: me, password: hunter2}\n`,
    'bad.yaml': `${container}      ports: ['80:http']\n`,
  });
  const good = await troupe(['validate', '--json', 'good.yaml'], { cwd });
  assert.equal([good.code, jsonLines(good.stdout)[0].name], [0, 'web']);
  assert.not.match(good.stdout, 'hunter2');
  const bad = await troupe(['validate', 'bad.yaml'], { cwd });
  assert.is(bad.code, 1);
  assert.match(bad.stderr, /bad\.yaml:6:.*containers\[0\]\.ports/);
  assert.match(
    (await troupe(['validate', 'absent.yaml'], { cwd })).stderr,
    'cannot read absent.yaml: no such file',
  );
});

test('an agent refuses bad settings, a held folder and a taken port, and harms no other', async (context) => {
  const agent = await startTestAgent(context);
  const other = ['--state-dir', tempDir(context)];
  for (const [args, settings, message] of [
    [['--state-dir', agent.stateDir], '', /another agent is running/],
    [[...other, '--listen', new URL(agent.url).host], '', /cannot listen on/],
    [other, '{"agent":{"stabelMs":1}}', /settings\.agent has no "stabelMs"/],
    [other, '{', /TROUPE_SETTINGS is not JSON/],
  ] as const) {
    const { code, stderr } = await troupe(['run', '--listen', '127.0.0.1:0', ...args], {
      env: { TROUPE_SETTINGS: settings },
    });
    assert.is(code, 1);
    assert.match(stderr, message);
  }
  assert.equal(await agent.json('status'), [{ applications: [], pipelines: [], errors: [] }]);
  assert.is((await fetch(`${agent.url}/healthz`)).status, 200);
});

test('an application is applied, looked at, stopped, started and deleted', async (context) => {
  const agent = await startTestAgent(context, { stateDir: join(tempDir(context), 'long '.repeat(30)) });
  const { manifest, pid, word } = sleeper(context, { env: [{ name: 'WORD', fromSecret: 'word' }] });
  await agent.run(['secret', 'set', 'word'], { input: 'hunter2\n' });
  assert.match(await agent.apply(manifest, '--dry-run'), 'application sleeper created (dry run)');
  assert.equal((await agent.status()).applications, []);
  await agent.apply(manifest, '--wait');
  assert.match(await agent.run(['status']), /^sleeper +running/m);
  const first = await pid();
  assert.is(word(), 'hunter2');
  assert.match(await agent.run(['logs', 'sleeper']), 'main | red \\u001b[31m');

  const watcher = agent.spawn(['status', '--watch', '--json']);
  await agent.run(['stop', 'sleeper']);
  await until(() => watcher.stdout().includes('"stopped"') && !isAlive(first));
  assert.match(await agent.run(['why', 'sleeper']), /sleeper: stopped[^]*troupe start/);
  await agent.run(['start', 'sleeper']);
  const second = await pid(first);
  await agent.run(['delete', 'sleeper']);
  assert.not.ok(isAlive(second));
  assert.equal((await agent.status()).applications, []);
  assert.is((await agent.attempt(['why', 'sleeper'])).code, 1);

  assert.not.match(
    agent.log() + (await agent.run(['events'])) + (await agent.run(['secret', 'list'])),
    'hunter2',
  );
  assert.not.ok(existsSync(join(agent.stateDir, 'nats')), 'no NATS was started');
  assert.not.match(agent.log(), /docker/i);
});

test('workloads and events outlive the agent, however it ends', async (context) => {
  const agent = await startTestAgent(context);
  const { manifest, pid } = sleeper(context);
  await agent.apply(manifest, '--wait');
  const first = await pid();
  const follower = agent.spawn(['events', '--follow']);
  await until(() => follower.stdout().includes('agent.started'));
  assert.is(await agent.stop(), 0);
  assert.is((await follower.ended).code, 1);
  assert.equal(
    readdirSync(agent.stateDir).filter((name) => name.endsWith('.sock')),
    [],
  );
  await agent.start();
  await agent.restart();
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'running');
  assert.equal([await pid(), isAlive(first)], [first, true]);
  assert.is((await agent.json('events')).filter(({ type }) => type === 'agent.started').length, 3);
});

test('--rm removes the workloads on exit, and the next run brings a watched one back', async (context) => {
  const { manifest, pid } = sleeper(context);
  const folder = tempDir(context, { 'sleeper.json': JSON.stringify(manifest) });
  const agent = await startTestAgent(context, { args: ['--rm', folder] });
  const first = await pid();
  assert.is(await agent.stop('SIGINT'), 0);
  assert.not.ok(isAlive(first));
  await agent.start();
  assert.ok(isAlive(await pid(first)));
});

test('--runtime process refuses containers by name, and Docker being absent never means the host', async (context) => {
  const marker = join(tempDir(context), 'ran');
  const manifest = {
    name: 'web',
    spec: { containers: [{ name: 'web', image: 'busybox', args: ['touch', marker] }] },
  };
  const agent = await startTestAgent(context, { args: ['--runtime', 'process'] });
  await agent.apply(manifest);
  await agent.untilStatus(({ applications }) => applications[0]?.reason.includes('--runtime process'));
  await agent.restart({ args: [] });
  await agent.untilStatus(({ applications }) => /docker/i.test(applications[0]?.reason ?? ''));
  assert.not.ok(existsSync(marker));
  await agent.restart({ args: ['--runtime', 'process'] });
});

test("run's name, labels and variables reach applications", async (context) => {
  const agent = await startTestAgent(context, {
    args: ['--name', 'north', '--label', 'site=a=b', '--env', 'GREETING=hello'],
  });
  const { manifest, pid, word } = sleeper(context, {
    env: [{ name: 'WORD', value: '${GREETING} ${SYNPSE_DEVICE_NAME}' }],
  });
  await agent.apply({ ...manifest, scheduling: { type: 'Conditional', selectors: { site: 'a=b' } } });
  await pid();
  assert.is(word(), 'hello north');
});

test('apply --wait fails with the reason when an application cannot run', async (context) => {
  const agent = await startTestAgent(context);
  const input = JSON.stringify(sleeper(context, { env: [{ name: 'WORD', fromSecret: 'absent' }] }).manifest);
  const { code, stderr } = await agent.attempt(['apply', '--wait', '--timeout', '5s', '-'], { input });
  assert.is(code, 1);
  assert.match(stderr, /application sleeper .*absent/);
});

test('status finds what apply has stored, at once', async (context) => {
  const { control } = await startTestAgent(context);
  for (const name of ['a', 'b', 'c']) {
    const manifest = { ...sleeper(context).manifest, name };
    await control.apply({ files: [{ file: name, bytes: Buffer.from(JSON.stringify(manifest)) }] });
    assert.ok((await control.status({})).applications.some((each) => each.name === name));
  }
  await control.down({});
  assert.equal((await control.status({})).applications, []);
});

test('a refused push ends although its stdin stays open', async (context) => {
  const agent = await startTestAgent(context);
  const { code, stderr } = await agent.attempt(['push', 'no/such/output', '-'], { input: null });
  assert.is(code, 1);
  assert.match(stderr, 'no pipeline is named "no"');
});

test('a program embeds an agent, inspects its actors, and ends by itself after stopping it', async (context) => {
  const script = `
    const { startAgent } = await import('troupe-agent');
    const actors = new Set();
    const agent = await startAgent({ stateDir: process.argv[1], inspect: ({ actorRef }) => actors.add(actorRef.id) });
    await agent.control.apply({ files: [{ file: 'x', bytes: Buffer.from(process.argv[2]) }] });
    await agent.control.settled({ kind: 'Application', name: 'sleeper' });
    await agent.stop({ removeWorkloads: true });
    console.log(JSON.stringify([...actors]));`;
  const args = [
    '--input-type=module',
    '-e',
    script,
    tempDir(context),
    JSON.stringify(sleeper(context).manifest),
  ];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd: new URL('../../..', import.meta.url),
  });
  for (const id of ['agent', 'sources', 'applications', 'pipelines'])
    assert.ok(JSON.parse(stdout).includes(id), id);
});

test('a reader that goes away ends a command quietly, and the agent not at all', async (context) => {
  const stateDir = tempDir(context);
  const run = spawnTroupe(['run', '--state-dir', stateDir, '--listen', '127.0.0.1:0']);
  context.defer(() => run.child.kill('SIGKILL'));
  await until(() => run.stderr().includes('agent.started'));
  run.child.stderr!.destroy();
  const follower = spawnTroupe(['events', '--follow', '--state-dir', stateDir]);
  await once(follower.child.stdout!, 'data');
  follower.child.stdout!.destroy();
  const file = join(stateDir, 'app.json');
  writeFileSync(file, JSON.stringify(sleeper(context).manifest));
  assert.is((await troupe(['apply', '--wait', file, '--state-dir', stateDir])).code, 0);
  const { code, stderr } = await follower.ended;
  assert.equal([code, stderr], [0, '']);
  assert.is((await troupe(['down', '--state-dir', stateDir])).code, 0);
});

test.run();
