import * as assert from 'uvu/assert';
import { jsonLines, type TestAgent } from '../../support/agent.ts';
import { FLEET, signal } from '../../support/fleet/fleet.ts';
import { diary, enrol, fleetStatus, joinWith, onFleet, startHub } from '../../support/fleet/hub.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('rollouts', { needs: ['nats'], timeoutMs: 150_000 });

const NAMES = ['a', 'b', 'c', 'd'];
const rollout = { canary: 1, batch: 2, soak: '2s' };
const CRASH = 'sleep 0.5; exit 3';

let hub: TestAgent;
let devices: Record<string, TestAgent>;
let starts: ReturnType<typeof diary>;

const till = (word: string, more = {}) => starts.application('till', word, { rollout, ...more });
const apply = (manifest: object, ...flags: string[]) => onFleet(hub, ['apply', '-', ...flags], manifest);
const rolloutOf = async (name = 'till') =>
  (await fleetStatus(hub)).rollouts.find((each) => each.name === name);
const untilAllRun = (word: string, name = 'till', names = NAMES) =>
  until(() => names.every((device) => starts.latest(name)[device] === word), {
    what: `${word} on ${names.join()}`,
    timeoutMs: 60_000,
  });

async function stagesOf(revision: number) {
  const events = await hub.json('events');
  return events.flatMap(
    ({ message }) => new RegExp(`^revision ${revision} of \\w+ goes to (.*)`).exec(message)?.[1] ?? [],
  );
}

test.before(async (context) => {
  starts = diary(context);
  hub = await startHub(context);
  const join = async (name: string) => [
    name,
    await joinWith(
      context,
      hub,
      await enrol(context, hub, name, '--label', `ring=${name === 'c' ? 'first' : 'rest'}`),
    ),
  ];
  devices = Object.fromEntries(await Promise.all(NAMES.map(join)));
});

test('a good version reaches the canary, and then all in batches', async () => {
  const { code, stdout, stderr } = await apply(till('one'), '--wait');
  assert.is(code, 0, stderr);
  assert.is(stdout, 'application till created, in stages\n  starts on a, b, c, d\n');
  assert.equal(await stagesOf(1), ['a', 'b, c', 'd']);
  const order = starts.devices('till', 'one');
  assert.equal([order[0], order.slice(1, 3).sort(), order[3]], ['a', ['b', 'c'], 'd']);
  const metrics = await (
    await fetch(`${hub.url}/metrics`, { headers: { authorization: `Bearer ${hub.token}` } })
  ).text();
  assert.match(
    metrics,
    'troupe_fleet_application_devices{application="till",state="running",fleet="shops"} 4',
  );
  assert.match(metrics, 'troupe_fleet_rollout_state{application="till",state="completed",fleet="shops"} 1');
});

test('a version that crashes after starting reaches only the canary, and the wait says why', async () => {
  const { code, stderr } = await apply(till('bad', { next: CRASH }), '--wait');
  assert.is(code, 1);
  assert.match(stderr, /till: a: .*main exited with code 3/);
  await untilAllRun('one');
  assert.equal(starts.devices('till', 'bad'), ['a']);
  assert.equal((await fleetStatus(hub)).declared, [{ kind: 'Application', name: 'till', revision: 1 }]);
});

test('both hold when the hub is killed midway and a device is offline, which gets the settled version', async () => {
  await devices.a.kill();
  for (const [word, next, expected] of [
    ['worse', 'sleep 1.5; exit 4', 1],
    ['two', undefined, 0],
  ] as const) {
    const waiting = apply(till(word, { next, rollout: { ...rollout, batch: 1, soak: '3s' } }), '--wait');
    await until(() => starts.devices('till', word).length > 0);
    await hub.restart();
    const { code, stderr } = await waiting;
    assert.is(code, expected, stderr);
    assert.match(stderr, expected ? /b: .*exited with code 4/ : /offline, and to follow when back: a\n/);
  }
  assert.equal([starts.devices('till', 'worse'), starts.devices('till', 'two')], [['b'], ['b', 'c', 'd']]);
  assert.equal(await stagesOf((await rolloutOf())!.revision), ['b', 'c', 'd']);
  await devices.a.start();
  await untilAllRun('two');
  assert.equal(starts.devices('till', 'worse'), ['b']);
});

test('a canary is chosen by labels; a pause holds the rollout, and an abort takes the version back', async () => {
  await apply(till('three', { rollout: { canary: { ring: 'first' }, batch: '25%', soak: '3s' } }));
  await untilAllRun('three', 'till', ['c']);
  assert.is((await onFleet(hub, ['rollout', 'pause', 'till'])).code, 0);
  const [paused] = jsonLines((await onFleet(hub, ['rollout', 'status', 'till', '--json'])).stdout);
  assert.is(paused.state, 'paused');
  const other = await apply(starts.application('other', 'one', { rollout: { soak: '3s' } }), '--wait');
  assert.is(other.code, 0, other.stderr);
  assert.equal(starts.devices('till', 'three').sort(), [...paused.passed, ...paused.trying].sort());

  await onFleet(hub, ['rollout', 'resume', 'till']);
  await until(() => starts.devices('till', 'three').length > paused.passed.length + paused.trying.length);
  await hub.control.fleetRollout({ fleet: FLEET, name: 'till', verb: 'abort' });
  await untilAllRun('two');
  assert.ok(starts.devices('till', 'three').length < NAMES.length);
  assert.match((await onFleet(hub, ['rollout', 'abort', 'till'])).stderr, /no rollout of till is under way/);
});

test('history, diff and rollback are for the whole fleet', async () => {
  const history = jsonLines((await onFleet(hub, ['history', 'till', '--json'])).stdout);
  assert.equal(
    history.map(({ outcome }) => outcome),
    ['superseded', 'failed', 'failed', 'current', 'aborted'],
  );
  const diff = await onFleet(
    hub,
    ['diff', '-'],
    till('four', { scheduling: { selectors: { ring: 'first' } } }),
  );
  assert.is(diff.code, 1);
  assert.match(diff.stdout, /~ execs.main.args: .* two .* four [^]*replaces main\n {2}stops on a, b, d\n/);
  const unsafe = await onFleet(hub, ['rollback', 'till', '--to', String(history[1].revision)]);
  assert.match(unsafe.stderr, /failed .*exited with code 3.*no stages/);
  const misspelt = await apply({ ...till('four'), rollout: undefined, rolout: rollout });
  assert.equal([misspelt.code, /did you mean "rollout"/.test(misspelt.stderr)], [1, true]);
  const back = await onFleet(hub, ['rollback', 'till']);
  assert.is(back.stdout, `application till rolled back to version ${history[0].version}\n`, back.stderr);
  await untilAllRun('one');
});

test('a canary that falls silent is replaced, and never passes', async (context) => {
  context.defer(() => signal(devices.a, 'SIGCONT'));
  await apply(till('five', { rollout: { soak: '3s' } }));
  await untilAllRun('five', 'till', ['a']);
  signal(devices.a, 'SIGSTOP');
  await until(async () => (await rolloutOf())?.state === 'completed', { timeoutMs: 90_000, intervalMs: 200 });
  assert.equal(await stagesOf((await rolloutOf())!.revision), ['a', 'b', 'c, d']);
});

test('a version that every device rolls back is no longer wanted', async () => {
  const plain = (word: string, next?: string) => starts.application('plain', word, { rollback: true, next });
  assert.is((await apply(plain('good'), '--wait')).code, 0);
  const { code, stderr } = await apply(plain('bad', 'exit 5'), '--wait');
  assert.is(code, 1);
  assert.match(stderr, /rolled.*back.*exited with code 5/);
  const outcomes = async () =>
    (await hub.control.fleetHistory({ fleet: FLEET, name: 'plain' })).map(({ outcome }) => outcome).join();
  await until(async () => (await outcomes()) === 'superseded,failed,current');
});

test.run();
