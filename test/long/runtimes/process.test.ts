import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { type ProcessOptions, processRuntime } from '../../../adapters/runtimes/process/index.ts';
import { spawnKeeper } from '../../../adapters/runtimes/process/keeper.ts';
import { psTable } from '../../../adapters/runtimes/process/table.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import {
  Bench,
  hintsAbout,
  type LiveSubject,
  liveRuntimeContract,
  rejection,
  runtimeContract,
  SCRIPTS,
} from '../../contracts/runtime.ts';
import { runProgram } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

/** Every start goes through the launcher, which runs from its source. */
const LAUNCHED = {
  launcherAfter: 0,
  launcherArgs: [
    '--import',
    import.meta.resolve('tsx'),
    fileURLToPath(new URL('../../../adapters/runtimes/process/launcher/main.ts', import.meta.url)),
  ],
};

function subjectWith(options: Partial<ProcessOptions> = {}): LiveSubject {
  return {
    image: 'ignored',
    setUp(scope) {
      const folder = tempDir(scope);
      return () => processRuntime({ folder, launcherAfter: Infinity, ...options });
    },
    server: (port, text) => [
      process.execPath,
      '-e',
      `http.createServer((q, s) => s.writeHead(q.url === '/' ? 200 : 404).end('${text}')).listen(${port}, '127.0.0.1')`,
    ],
    client: (url) => [process.execPath, '-e', `http.get('${url}', (reply) => reply.pipe(process.stdout))`],
  };
}

async function benchIn(scope: Scope, options: Partial<ProcessOptions> = {}) {
  const folder = tempDir(scope);
  const bench = await Bench.of(scope, subjectWith({ folder, ...options }));
  const pathOf = (name: string, file = '') => join(folder, 'processes', name, file);
  const runOf = (name: string) => JSON.parse(readFileSync(pathOf(name, 'run.json'), 'utf8'));
  return { bench, folder, pathOf, runOf };
}

/** Starts a workload from another process, which is then killed, and gives the workload's name. */
async function startedByKilledAgent(
  bench: Bench,
  folder: string,
  script: string,
  options: Partial<ProcessOptions> = {},
): Promise<string> {
  const spec = bench.spec(script);
  const source = `
    const { processRuntime } = await import(process.argv[1]);
    const runtime = processRuntime(JSON.parse(process.argv[2]));
    await runtime.start((await runtime.create(JSON.parse(process.argv[3]))).id);
    process.kill(0, 'SIGKILL');`;
  const adapter = new URL('../../../adapters/runtimes/process/index.ts', import.meta.url).href;
  const args = [
    '--import',
    'tsx',
    '--input-type=module',
    '-e',
    source,
    adapter,
    JSON.stringify({ folder, ...options }),
    JSON.stringify(spec),
  ];
  const [, signal] = await once(spawn(process.execPath, args, { detached: true, stdio: 'inherit' }), 'exit');
  assert.is(signal, 'SIGKILL');
  return spec.name;
}

const groupIsGone = async (pid: number) => (await psTable.membersOf(pid)).length === 0;

const contract = suite('process runtime contract');
runtimeContract(contract, subjectWith());
liveRuntimeContract(contract, subjectWith());
contract.run();

const withoutProc = suite('process runtime contract, asking ps as on macOS', { needs: ['ps'] });
runtimeContract(withoutProc, subjectWith({ table: psTable }));
withoutProc.run();

const launched = suite('process runtime contract, through the launcher');
runtimeContract(launched, subjectWith(LAUNCHED));
launched.run();

const test = suite('process runtime', { needs: ['ps', 'lsof'] });

test('a process outlives a killed agent, and the next learns its exit code and logs', async (context) => {
  const { bench, folder, pathOf } = await benchIn(context);
  const script = 'echo before; until [ -e go ]; do sleep 0.05; done; echo after >/dev/stderr; exit 7';
  const name = await startedByKilledAgent(bench, folder, script);
  const adopted = await bench.runtime.inspect(name);
  assert.is(adopted?.state, 'running');
  const events = await bench.watch();
  writeFileSync(pathOf(name, 'work/go'), '');
  await until(() => hintsAbout(events, adopted?.id ?? '').length > 0);
  assert.is((await bench.runtime.inspect(name))?.exitCode, 7);
  assert.equal(await bench.logs(name), ['before', 'after']);
});

const parentOf = async (pid: number) => Number(await runProgram('ps', ['-o', 'ppid=', '-p', String(pid)]));
const UNTIL_GO = 'until [ -e go ]; do sleep 0.05; done; echo after; exit 7';

test('the launcher takes over in a burst, gives words and variables as they are, and leaves when idle', async (context) => {
  const { bench, runOf } = await benchIn(context, { ...LAUNCHED, launcherAfter: 1, launcherIdleMs: 100 });
  const odd = `it's "$(a)" \\ \u00e9 *`;
  const command = ['sh', '-c', `printf '%s\\n' "$1" "$ODD" ready; exec sleep 600`, 'sh', odd];
  const created = [];
  for (const _ of [1, 2])
    created.push(await bench.runtime.create(bench.spec(command, { env: { ODD: odd } })));
  await Promise.all(created.map(({ id }) => bench.runtime.start(id)));
  const [direct, launcher] = await Promise.all(created.map(({ name }) => parentOf(runOf(name).pid)));
  assert.is(direct, process.pid);
  assert.is(await parentOf(launcher), process.pid);
  await until(async () => (await bench.logs(created[1].id)).includes('ready'));
  assert.equal(await bench.logs(created[1].id), [odd, odd, 'ready']);
  await rejection(bench.start(['true', 'x'.repeat(3_000_000)]), Refused, /longer than the system allows/);

  await bench.runtime.remove(created[1].id);
  await until(async () => !(await psTable.birthOf(launcher)));
});

test('a process outlives a killed launcher, and its end is still told', async (context) => {
  const { bench, pathOf, runOf } = await benchIn(context, LAUNCHED);
  const { id, name } = await bench.start(UNTIL_GO);
  const events = await bench.watch();
  const launcher = await parentOf(runOf(name).pid);
  assert.is(await parentOf(launcher), process.pid);
  process.kill(launcher, 'SIGKILL');
  await until(() => hintsAbout(events, id).length > 0);
  assert.is(await bench.stateOf(id), 'running');
  assert.equal(await bench.output('echo next'), ['next']);

  const hints = hintsAbout(events, id).length;
  writeFileSync(pathOf(name, 'work/go'), '');
  await until(() => hintsAbout(events, id).length > hints);
  assert.equal([(await bench.runtime.inspect(id))?.exitCode, await bench.logs(id)], [7, ['after']]);
});

test('the launcher ends with a killed agent, and its processes do not', async (context) => {
  const { bench, folder, pathOf } = await benchIn(context);
  const name = await startedByKilledAgent(bench, folder, UNTIL_GO, {
    ...LAUNCHED,
    launcherArgs: [...LAUNCHED.launcherArgs, `of-${folder}`],
  });
  await until(async () => !(await runProgram('ps', ['-A', '-ww', '-o', 'args='])).includes(`of-${folder}`));
  writeFileSync(pathOf(name, 'work/go'), '');
  assert.equal([(await bench.runtime.wait(name))?.exitCode, await bench.logs(name)], [7, ['after']]);
});

for (const [how, script] of Object.entries({
  'cannot start': 'process.exit(1)',
  hangs: 'setInterval(() => {}, 1000)',
})) {
  test(`the agent starts a process itself if the launcher ${how}`, async (context) => {
    const { bench } = await benchIn(context, {
      launcherAfter: 0,
      launcherArgs: ['-e', script],
      callTimeoutMs: 2000,
    });
    assert.equal(await bench.output('echo ran'), ['ran']);
  });
}

test('a command runs only if its keeper was recorded when the agent let go of it', async (context) => {
  for (const recorded of ['nothing', 'another', 'itself']) {
    const folder = tempDir(context);
    const env = { PATH: process.env.PATH ?? '' };
    const keeper = spawnKeeper({ folder, cwd: folder, command: ['touch', 'ran'], env, logBytes: 1000 });
    const pid = recorded === 'itself' ? keeper.pid : Number(`${keeper.pid}0`);
    if (recorded !== 'nothing') writeFileSync(join(folder, 'run.json'), JSON.stringify({ pid, birth: '' }));
    // What the death of the agent does to the keeper's descriptors.
    for (const stream of keeper.stdio) stream?.destroy();
    await once(keeper, 'exit');
    assert.is(existsSync(join(folder, 'ran')), recorded === 'itself', recorded);
  }
});

for (const [how, table] of Object.entries({ 'by default': undefined, 'by ps': psTable })) {
  test(`a stranger that holds a recorded pid is neither adopted nor signalled, ${how}`, async (context) => {
    const { bench, pathOf, runOf } = await benchIn(context, { table });
    // One leads its group. The other's leader has gone, as a daemon's does.
    const leader = spawn('sleep', ['600'], { detached: true, stdio: 'ignore' });
    const daemon = spawn('sh', ['-c', 'sleep 600 &'], { detached: true, stdio: 'ignore' });
    await once(daemon, 'exit');
    for (const { pid = Number.NaN } of [leader, daemon]) {
      context.defer(() => process.kill(-pid, 'SIGKILL'));
      const { id, name } = await bench.ready(SCRIPTS.stubborn);
      await bench.runtime.stop(id, 0);
      const run = { ...runOf(name), pid, birth: `${runOf(name).birth} earlier`, killedAt: undefined };
      writeFileSync(pathOf(name, 'run.json'), JSON.stringify(run));
      const seen = await (await bench.reopen()).inspect(id);
      assert.equal([seen?.state, seen?.exitCode], ['exited', 137]);
      assert.match(seen?.reason ?? '', 'no exit code');
      await bench.runtime.stop(id, 0);
      await bench.runtime.remove(id);
      assert.equal(await psTable.membersOf(pid), ['sleep 600']);
    }
  });

  test(`a process whose keeper alone was killed is still ours to stop, ${how}`, async (context) => {
    const { bench, folder, runOf } = await benchIn(context);
    const name = await startedByKilledAgent(bench, folder, SCRIPTS.stubborn);
    const { pid } = runOf(name);
    process.kill(pid, 'SIGKILL');
    await until(async () => !(await psTable.birthOf(pid)));
    const runtime = processRuntime({ folder, table });
    assert.is((await runtime.inspect(name))?.state, 'running');
    await runtime.remove(name);
    await until(() => groupIsGone(pid));
  });
}

for (const [how, table] of Object.entries({ 'by default': undefined, 'by lsof': psTable })) {
  test(`a connection is put down to the workload that made it, ${how}`, async (context) => {
    const { bench } = await benchIn(context, { table });
    const server = createServer();
    await once(server.listen(0, '127.0.0.1'), 'listening');
    context.defer(() => server.close());
    const to = { host: '127.0.0.1', port: (server.address() as AddressInfo).port };
    const accepted = once(server, 'connection');
    const idle = await bench.start('sleep 600');
    const caller = await bench.start([process.execPath, '-e', `net.connect(${to.port}, '${to.host}')`]);
    const [socket] = await accepted;
    context.defer(() => socket.destroy());

    const connection = { from: { host: to.host, port: socket.remotePort }, to };
    assert.is(await bench.runtime.dialled?.(caller.id, connection), true);
    assert.is(await bench.runtime.dialled?.(idle.id, connection), false);
  });
}

test('a stop reaches the whole group, and an exit leaves none of it behind', async (context) => {
  const { bench, runOf } = await benchIn(context);
  const child = '(trap "echo child stopped; exit" TERM; echo ready; sleep 600 & wait) &';
  const stopped = await bench.ready(`${child} trap "wait; exit" TERM; wait`);
  await bench.runtime.stop(stopped.id, 600_000);
  assert.ok((await bench.logs(stopped.id)).includes('child stopped'));

  const exited = await bench.start('trap "" TERM; sleep 600 & sleep 600 >/dev/null 2>&1 & exit 5');
  assert.is((await bench.runtime.wait(exited.id))?.exitCode, 5);
  for (const { name } of [stopped, exited]) await until(() => groupIsGone(runOf(name).pid));
});

test('a process that is stopped the moment it has started gets the signal', async (context) => {
  const { bench } = await benchIn(context);
  for (let round = 0; round < 20; round++) {
    const { id } = await bench.start(['sleep', '600']);
    await bench.runtime.stop(id, 600_000);
    assert.is((await bench.runtime.inspect(id))?.exitCode, 143);
  }
});

test("the agent's environment stays its own, and secrets stay in private files", async (context) => {
  const { bench, folder } = await benchIn(context);
  process.env.AGENT_TOKEN = 'for-the-agent';
  context.defer(() => delete process.env.AGENT_TOKEN);
  const { id } = await bench.ready(`env | cut -d= -f1; ${SCRIPTS.idle}`, { env: { SECRET: 'hunter2' } });
  const names = await bench.logs(id);
  assert.equal(
    ['PATH', 'SECRET', 'AGENT_TOKEN'].map((name) => names.includes(name)),
    [true, true, false],
  );
  assert.not.match(await runProgram('ps', ['-A', '-ww', '-o', 'args=']), 'hunter2');

  const files = () =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .map((path) => join(folder, path))
      .filter((path) => statSync(path).isFile());
  assert.equal([...new Set(files().map((path) => statSync(path).mode & 0o777))], [0o600]);
  assert.is(statSync(join(folder, 'processes')).mode & 0o777, 0o700);
  await bench.runtime.remove(id);
  assert.equal(files(), []);
});

test('logs are capped, and keep their newest lines whole and in order', async (context) => {
  const { bench, pathOf } = await benchIn(context, { logBytes: 100_000 });
  const { id, name } = await bench.start(['seq', '999999']);
  await bench.runtime.wait(id);
  const kept = statSync(pathOf(name, 'log')).size + statSync(pathOf(name, 'log.1')).size;
  assert.ok(kept >= 100_000 && kept < 800_000, `${kept} bytes`);
  const numbers = (await bench.logs(id)).slice(1).map(Number);
  assert.ok(numbers.every((number, index) => number === 1_000_000 - numbers.length + index));
  assert.equal(await bench.logs(id, 2), ['999998', '999999']);
});

test('a follower misses nothing when the log is moved aside', async (context) => {
  const { bench, pathOf } = await benchIn(context, { logBytes: 400_000 });
  // Each batch waits until its last line has been read, so the follower is never two logs behind.
  const script = `for last in $(seq 150000 50000 400000); do
    seq $((last - 49999)) $last; until [ -e $last ]; do sleep 0.05; done
  done`;
  const { id, name } = await bench.start(script);
  let expected = 100_001;
  for await (const line of bench.runtime.logs(id, { follow: true })) {
    assert.is(line, String(expected));
    if (expected++ % 50_000 === 0) writeFileSync(pathOf(name, `work/${line}`), '');
  }
  assert.equal([expected, existsSync(pathOf(name, 'log.1'))], [400_001, true]);
});

test('a process runs on when its log cannot be written', async (context) => {
  const { bench, pathOf } = await benchIn(context);
  const { id, name } = await bench.runtime.create(bench.spec(['seq', '50000']));
  mkdirSync(pathOf(name, 'log'));
  await bench.runtime.start(id);
  assert.is((await bench.runtime.wait(id))?.exitCode, 0);
});

test('what only a container can have is refused by name, unless it asks for nothing', async (context) => {
  const { bench } = await benchIn(context);
  const create = (more: object) => bench.runtime.create(bench.spec(['true'], more));
  const network = { kind: 'named', name: 'n', labels: {}, aliases: [] };
  await rejection(
    create({ volumes: ['a:/a'], user: '1', memoryBytes: 1, network }),
    Refused,
    /cannot have volumes, user, memoryBytes, network$/,
  );
  await rejection(create({ env: { 'a.b': '1' } }), Refused, /unlike a\.b/);
  await rejection(create({ args: [] }), Refused, /needs a command/);
  await rejection(bench.start(['true'], { workDir: '/no/such' }), Refused, /workDir \/no\/such/);
  await rejection(bench.start(['true', 'x'.repeat(3_000_000)]), Refused, /longer than the system allows/);
  await create({
    volumes: [],
    privileged: false,
    sysctls: {},
    container: { name: 'c' },
    network: { kind: 'host' },
  });
});

test('a torn record never runs a process twice, and a newer one is refused', async (context) => {
  const { bench, pathOf } = await benchIn(context);
  const { id, name } = await bench.start(SCRIPTS.fail);
  await bench.runtime.wait(id);
  writeFileSync(pathOf(name, 'run.json'), '');
  await bench.runtime.start(id);
  assert.equal([await bench.stateOf(id), await bench.logs(id)], ['exited', ['ran']]);

  writeFileSync(pathOf(name, 'workload.json'), '{"format":2}');
  await rejection(bench.runtime.list(bench.labels), Refused, /workload\.json has format 2/);
  writeFileSync(pathOf(name, 'workload.json'), '{"form');
  await bench.runtime.tidy(bench.labels);
  assert.not.ok(existsSync(pathOf(name)));
});

test.run();

const fullDisk = suite('process runtime on a full disk', { needs: ['sandbox', 'mount'] });

fullDisk('a process runs to its end, leaves its exit code and can be removed', async (context) => {
  const folder = tempDir(context);
  await runProgram('mount', ['-t', 'tmpfs', '-o', 'size=128k', 'tmpfs', folder]);
  context.defer(() => runProgram('umount', ['--lazy', folder]));
  const bench = await Bench.of(context, subjectWith({ folder }));
  const { id } = await bench.start('seq 100000; exit 7');
  assert.is((await bench.runtime.wait(id))?.exitCode, 7);
  await rejection(bench.start(['true']), Unavailable, /no space left/);
  await bench.runtime.remove(id);
  assert.equal(await bench.output('echo room'), ['room']);
});

fullDisk.run();
