import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { jsonLines, startTestAgent, type TestAgent, troupe } from '../../support/agent.ts';
import { FLEET } from '../../support/fleet/fleet.ts';
import {
  BRISK,
  deviceOf,
  diary,
  enrol,
  invitationIn,
  joinWith,
  onFleet,
  startHub,
} from '../../support/fleet/hub.ts';
import { type Relay, startRelay } from '../../support/nats/relay.ts';
import { fileDrop, pipeline, shell } from '../../support/pipelines.ts';
import { runProgram, startNats, startNatsCluster } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const CUT_MS = 1000 * Number(process.env.CUT_SECONDS ?? 5);
const test = suite('a hub and its devices', { needs: ['nats'], timeoutMs: 120_000 + 2 * CUT_MS });

let hub: TestAgent;
let north: TestAgent;
let south: TestAgent;
let files: { north: string; south: string };
let relay: Relay;
let starts: ReturnType<typeof diary>;

const apply = (manifest: object) => onFleet(hub, ['apply', '--wait', '-'], manifest);
const on = (device: string, ...args: string[]) => [
  args[0],
  '--fleet',
  FLEET,
  '--device',
  device,
  ...args.slice(1),
];
const setSecret = (name: string, input: string) =>
  hub.run(['secret', 'set', '--fleet', FLEET, name], { input });
const secretsOf = async (device: TestAgent) => (await device.control.secrets({})).map(({ name }) => name);
const using = (name: string, secret: string, scheduling?: object) =>
  starts.application(name, '$$TOKEN', { scheduling, env: [{ name: 'TOKEN', fromSecret: secret }] });

function filesHolding(folder: string, text: string): string[] {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((name) => {
    const path = join(folder, name);
    return statSync(path, { throwIfNoEntry: false })?.isFile() && readFileSync(path).includes(text);
  });
}

test.before(async (context) => {
  starts = diary(context);
  hub = await startHub(context);
  const file = await enrol(context, hub, 'north');
  relay = await startRelay(context, Number(new URL(invitationIn(file).urls[0]).port));
  const far = await enrol(
    context,
    hub,
    'south.1',
    '--label',
    'site=south',
    '--address',
    new URL(relay.url).host,
  );
  files = { north: file, south: far };
  [north, south] = await Promise.all([
    joinWith(context, hub, file, { args: ['--label', 'site=north'] }),
    joinWith(context, hub, far, { args: ['--refuse', 'remote-exec'] }),
  ]);
});

test('a secret reaches only the devices whose workloads name it, also one that is enrolled later', async (context) => {
  await setSecret('north-token', 'first-of-the-north');
  await setSecret('unused', 'for-nobody-at-all');
  const applied = await apply(using('kiosk', 'north-token', { selectors: { site: 'north' } }));
  assert.is(applied.code, 0, applied.stderr);
  assert.equal(starts.latest('kiosk'), { north: 'first-of-the-north' });
  assert.equal([await secretsOf(north), await secretsOf(south)], [['north-token'], []]);

  await setSecret('north-token', 'second-of-the-north');
  const later = await joinWith(context, hub, await enrol(context, hub, 'later', '--label', 'site=north'));
  await until(() =>
    ['north', 'later'].every((name) => starts.latest('kiosk')[name] === 'second-of-the-north'),
  );
  for (const form of ['second-of-the-north', btoa('second-of-the-north')]) {
    assert.not.match(hub.log() + north.log(), form);
    for (const folder of [join(hub.stateDir, 'nats'), south.stateDir])
      assert.equal(filesHolding(folder, form), []);
  }
  assert.match(
    (await onFleet(hub, ['secret', 'remove', 'north-token'])).stderr,
    /in use by application "kiosk"/,
  );

  await hub.run(['fleet', 'label', FLEET, 'later', 'site=west']);
  await until(async () => (await secretsOf(later)).length + (await later.status()).applications.length === 0);
});

test('a device that claims another label gains nothing by it', async () => {
  await south.restart({
    args: ['--runtime', 'process', '--join', files.south, '--refuse', 'remote-exec', '--label', 'site=north'],
  });
  const device = await until(async () => {
    const found = await deviceOf(hub, 'south.1');
    return found?.errors.length && found.revision > 0 && found;
  });
  assert.match(device.errors[0], /claims the label site=north/);
  assert.equal(
    [device.labels, await secretsOf(south), (await south.status()).applications],
    [{ site: 'south' }, [], []],
  );
});

test('logs, why, events and restart reach a device over its own connection', async () => {
  const chatty = starts.application('chatty', 'one', {
    next: 'seq 30000; while sleep 0.2; do echo tick; done',
  });
  assert.is((await apply(chatty)).code, 0);
  const lines = jsonLines(await hub.run(on('south.1', 'logs', '--json', 'chatty'))).map(({ line }) => line);
  assert.equal(
    lines.slice(0, 30_000),
    Array.from({ length: 30_000 }, (_, index) => String(index + 1)),
  );
  const following = hub.spawn(on('north', 'logs', '--follow', '--tail', '0', 'chatty'));
  await until(() => following.stdout().split('tick').length > 3);
  assert.match(await hub.run(on('north', 'why', 'chatty')), /runs as declared/);

  await hub.run(on('north', 'restart', 'chatty'));
  assert.match(await hub.run(on('north', 'events')), /operator asks for restart of chatty/);
  assert.match(await hub.run(['status']), `troupe status --fleet ${FLEET}`);
  assert.match((await hub.attempt(['why', 'chatty'])).stderr, `add --fleet ${FLEET}`);
  assert.not.match(await hub.run(on('south.1', 'events')), /operator asks/);
  const refusals = await Promise.all(
    [
      on('north', 'why', 'absent'),
      on('nobody', 'why', 'chatty'),
      on('south.1', 'exec', 'chatty', '--', 'id'),
    ].map((args) => hub.attempt(args)),
  );
  assert.equal(
    refusals.map(({ code }) => code),
    [1, 1, 1],
  );
  assert.match(
    refusals.map(({ stderr }) => stderr).join(''),
    /is named "absent"[^]*no device "nobody"[^]*--refuse remote-exec/,
  );
  await hub.run(['delete', '--fleet', FLEET, 'chatty']);
});

test('a device that is cut off keeps collecting, and the hub then has each value once', async () => {
  await hub.apply(pipeline('plant', [fileDrop(), shell('work', 'drop', 'true', { outputs: [] })]), '--wait');
  const sender = (name: string, to: string) => ({
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name },
    spec: {
      tasks: [
        { name: 'drop', type: 'FileDrop' },
        { name: 'up', type: 'Forward', inputs: [{ name: 'in', from: 'drop' }], options: { to } },
      ],
    },
  });
  await south.apply(sender('collect', 'plant/drop/out'), '--wait');
  const sent: string[] = [];
  const collect = (body = `reading ${sent.length}`) =>
    south.drop('collect/drop?key.shop=7', sent[sent.push(body) - 1]);
  await collect();
  await collect(randomBytes(1_500_000).toString('hex'));
  await until(async () => (await hub.results('plant/drop/out')).length > 0);

  relay.block(true);
  for (const end = performance.now() + CUT_MS / 2; performance.now() < end; await sleep(200)) await collect();
  await south.restart();
  for (const end = performance.now() + CUT_MS / 2; performance.now() < end; await sleep(200)) await collect();
  await until(async () => /waits for the hub/.test(await south.run(['why', 'collect/up'])));
  assert.match((await hub.attempt(on('south.1', 'why', 'collect'))).stderr, /south.1 is not connected/);

  relay.block(false);
  await until(async () => (await hub.results('plant/drop/out')).length > 2, { intervalMs: 200 });
  await hub.restart();
  await south.control.drained({ name: 'collect' });
  assert.ok(String(await hub.results('plant/drop/out')) === String(sent));
  assert.equal((await hub.json('values', 'plant/drop/out'))[0].keys, { shop: '7', fleet_device: 'south.1' });
  console.log(`${sent.length} values, ${CUT_MS / 1000} s cut off`);

  await south.apply(sender('astray', 'nowhere/drop/out'), '--wait');
  await south.drop('astray/drop', 'value');
  await until(
    async () => /astray\/up on south.1: blocked/.test((await onFleet(hub, ['why', 'south.1'])).stdout),
    { timeoutMs: 70_000, intervalMs: 1000 },
  );

  const refused = await hub.attempt(['apply', '-'], {
    input: JSON.stringify(sender('lost', 'plant/drop/out')),
  });
  assert.match(refused.stderr, /up has no "url".*without --join/);
  assert.match(
    (await onFleet(hub, ['apply', '-'], sender('lost', 'a/b/c'))).stderr,
    /enrolled devices share no tasks/,
  );
});

test('a file that is used twice is reported', async (context) => {
  await joinWith(context, hub, files.north);
  await until(async () =>
    (await deviceOf(hub, 'north'))?.errors.some((error) => /another agent has just reported/.test(error)),
  );
});

test('a restored hub undoes nothing on its devices until it is resumed', async (context) => {
  const on = { devices: ['south.1'] };
  await setSecret('rotated', 'before-the-backup');
  await apply(using('kept', 'rotated', on));
  const backup = join(tempDir(context), 'hub.tar.gz');
  await hub.stop();
  await hub.run(['backup', backup]);
  const copy = join(tempDir(context), 'copy');
  await runProgram('cp', ['-a', hub.stateDir, copy]);
  await hub.start();
  await setSecret('rotated', 'after-the-backup');
  await until(() => starts.latest('kept')['south.1'] === 'after-the-backup');
  await hub.stop();
  const untilSouthSays = (at: TestAgent, error: RegExp) =>
    until(async () => (await deviceOf(at, 'south.1'))?.errors.some((each) => error.test(each)));

  const copied = await startHub(context, undefined, copy);
  await untilSouthSays(copied, /restored from a backup, or replayed/);
  const preview = await onFleet(copied, ['apply', '--dry-run', '-'], using('kept', 'rotated', on));
  assert.match(preview.stderr, /a later desired state .* south.1/);
  await copied.stop();

  const stateDir = join(tempDir(context), 'restored');
  assert.is((await troupe(['restore', backup, '--state-dir', stateDir])).code, 0);
  const restored = await startHub(context, undefined, stateDir);
  await untilSouthSays(restored, /gives devices nothing/);
  const waiting = await onFleet(restored, ['apply', '--wait', '-'], using('after', 'rotated', on));
  assert.equal([waiting.code, /is stored, but .*fleet resume/.test(waiting.stderr)], [1, true]);
  await restored.restart();
  assert.match((await onFleet(restored, ['why', 'kept'])).stdout, /held[^]*troupe fleet resume/);
  await restored.run(['secret', 'set', '--fleet', FLEET, 'rotated'], { input: 'after-the-backup' });
  assert.equal([starts.latest('kept'), starts.latest('after')], [{ 'south.1': 'after-the-backup' }, {}]);
  await restored.run(['fleet', 'resume', FLEET]);
  await until(() => starts.latest('after')['south.1'] === 'after-the-backup');
  assert.match((await restored.attempt(['fleet', 'resume', FLEET])).stderr, /not held/);
});

test('bad files and flags are refused by name, and leave nothing', async (context) => {
  const folder = tempDir(context, {
    'cut.json': '{"format": 1, "secret": "hunter2',
    'new.json': '{"format": 2}',
  });
  const own = await startHub(context);
  const file = await enrol(context, own, 'one');
  writeFileSync(join(folder, 'renamed.json'), JSON.stringify({ ...invitationIn(file), device: 'two' }));
  const port = new URL(invitationIn(file).urls[0]).port;
  const run = (...args: string[]) =>
    troupe([...args, '--state-dir', tempDir(context), '--listen', '127.0.0.1:0', '--runtime', 'process']);
  const outcomes = [
    [await run('run', '--join', join(folder, 'cut.json')), /cut.json is not the JSON/],
    [await run('run', '--join', join(folder, 'new.json')), /new.json .*format: is newer/],
    [await run('run', '--join', file, '--name', 'two'), /is the file of one/],
    [await run('run', '--join', file, '--refuse', 'root'), /--refuse takes execs/],
    [await run('fleet', 'serve', 'other', '--nats-listen', `127.0.0.1:${port}`), /address already in use/],
    [await own.attempt(['fleet', 'enrol', FLEET, 'one', '--out', join(folder, 'again')]), /enrolled already/],
    [await own.attempt(['fleet', 'enrol', FLEET, '*', '--out', join(folder, 'again')]), /a device's name is/],
    [await own.attempt(['fleet', 'enrol', 'shosp', 'two', '--out', join(folder, 'again')]), /hub of shops/],
    [await own.attempt(['fleet', 'enrol', FLEET, 'two', '--out', file]), /exists. Remove it/],
    [await run('run', '--join', join(folder, 'renamed.json')), /renamed.json: .*not made for the device two/],
  ] as const;
  for (const [{ code, stderr }, expected] of outcomes) {
    assert.match(stderr, expected);
    assert.equal([code, /hunter2/.test(stderr)], [1, false]);
  }
  assert.equal([existsSync(join(folder, 'again')), statSync(file).mode & 0o777], [false, 0o600]);
  writeFileSync(file, `\ufeff${readFileSync(file, 'utf8').replaceAll('\n', '\r\n')}`);
  await joinWith(context, own, file);
});

test("on a cluster of the user's own, the printed accounts let a hub enrol and revoke", async (context) => {
  const stateDir = tempDir(context);
  const configFor = async () =>
    (await troupe(['fleet', 'config', FLEET, '--state-dir', stateDir, '--accounts-dir', tempDir(context)]))
      .stdout;
  const configs = [await configFor(), await configFor(), await configFor()];
  const nodes = await startNatsCluster(context, { configOf: (index) => configs[index] });
  const own = await startHub(context, ['--nats', nodes[0].url, '--replicas', '3'], stateDir);
  const file = await enrol(context, own, 'far', '--address', new URL(nodes[2].url).host);
  const far = await joinWith(context, own, file);
  const applied = await onFleet(
    own,
    ['apply', '--wait', '-'],
    starts.application('clustered', 'one', { rollout: { soak: '0s' } }),
  );
  assert.equal([applied.code, starts.latest('clustered')], [0, { far: 'one' }], applied.stderr);
  await own.run(['fleet', 'revoke', FLEET, 'far']);
  await until(async () => /did not accept the credentials/.test(JSON.stringify(await far.status())), {
    timeoutMs: 90_000,
  });

  const open = await startTestAgent(context, {
    args: ['--runtime', 'process', '--hub', FLEET, '--nats', (await startNats(context)).url],
    settings: BRISK,
  });
  const refused = await open.attempt(['fleet', 'enrol', FLEET, 'x', '--out', join(stateDir, 'x.json')]);
  assert.match(refused.stderr, /lets anybody in.*troupe fleet config shops/);
});

test.run();
