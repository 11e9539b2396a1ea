import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { type Relay, startRelay } from '../../support/nats/relay.ts';
import { type TestAgent, troupe } from '../../support/agent.ts';
import { type NatsServer, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { applyToFleet, FLEET, sharedKey, startMember } from '../../support/fleet/fleet.ts';

const test = suite('applications on a fleet', { needs: ['nats'] });

let nats: NatsServer;
let relay: Relay;
let north: TestAgent;
let south: TestAgent;
let folder: string;

/** Each start adds its word and its pid to a file that is named after the application and the device. */
function application(name: string, word: string, scheduling?: object) {
  const script = `echo ${word} $$$$ >> ${folder}/${name}-\${SYNPSE_DEVICE_NAME}; exec sleep 600`;
  return { name, scheduling, spec: { execs: [{ name: 'main', command: 'sh', args: ['-c', script] }] } };
}

function starts(file: string): string[][] {
  const path = join(folder, file);
  const lines = existsSync(path) ? readFileSync(path, 'utf8').trim().split('\n') : [];
  return lines.map((line) => line.split(' '));
}

const untilStarts = (file: string, words: string[]) =>
  until(() => String(starts(file).map(([word]) => word)) === String(words), {
    what: `${words.join()} in ${file}`,
  });

/** A command that goes straight to NATS. */
const direct = (args: string[], ...manifests: object[]) =>
  troupe([...args, '--fleet', FLEET, '--nats', nats.url], {
    env: sharedKey(),
    input: manifests.map((each) => JSON.stringify(each)).join('\n---\n'),
  });

const deviceOf = async (name: string) =>
  (await north.control.fleetStatus({ fleet: FLEET })).devices.find((each) => each.name === name);

test.before(async (context) => {
  folder = tempDir(context);
  nats = await startNats(context);
  relay = await startRelay(context, nats.port);
  const settings = { fleet: { heartbeatMs: 1500, checkMs: 100 }, links: { reconnectMs: 100, outageMs: 200 } };
  [north, south] = await Promise.all([
    startMember(context, nats.url, 'north', { args: ['--label', 'site=north'], settings }),
    startMember(context, relay.url, 'south', { args: ['--label', 'site=south', '--no-tasks'], settings }),
  ]);
  await until(async () => (await deviceOf('north')) && deviceOf('south'));
});

test('labels and scheduling place them, and the status shows where each runs', async () => {
  const applied = await direct(
    ['apply', '--wait', '-'],
    application('all', 'one', { type: 'AllDevices' }),
    application('labelled', 'one', { selectors: { site: 'north' } }),
    application('named', 'one', { devices: ['south'] }),
    application('nowhere', 'one', { type: 'NoDevices' }),
    application('unscheduled', 'one'),
  );
  assert.is(applied.code, 0, applied.stderr);
  const { devices, revision } = JSON.parse((await direct(['status', '--json'])).stdout);
  const running = ({ applications }) =>
    applications.flatMap((each) => (each.state === 'running' ? each.name : []));
  assert.equal(
    devices.map((device) => [device.name, device.labels.site, device.revision, running(device).sort()]),
    [
      ['north', 'north', revision, ['all', 'labelled', 'unscheduled']],
      ['south', 'south', revision, ['all', 'named', 'unscheduled']],
    ],
  );
  const table = await north.run(['status', '--fleet', FLEET]);
  assert.match(table, /^south +\d{4}-\d\d-\d\dT[\d:]+Z.* 1 +site=south/m);
  assert.match(table, /^north +labelled +running +1 +[0-9a-f]{12} +0/m);

  await applyToFleet(north, application('labelled', 'one', { selectors: { site: 'south' } }));
  await untilStarts('labelled-south', ['one']);
  await north.untilStatus(
    ({ applications }) => applications.find(({ name }) => name === 'labelled')?.state === 'stopped',
  );
});

test('a device that is cut off keeps running, boots and heals by itself, and catches up', async () => {
  await applyToFleet(north, application('till', 'one'));
  await applyToFleet(north, application('obsolete', 'one'));
  await Promise.all([untilStarts('till-south', ['one']), untilStarts('obsolete-south', ['one'])]);
  relay.block(true);
  await applyToFleet(north, application('till', 'two'));
  await applyToFleet(north, application('till', 'three'));
  await north.run(['delete', '--fleet', FLEET, 'obsolete']);

  await south.restart();
  await south.untilStatus(
    ({ applications }) => applications.find(({ name }) => name === 'till')?.state === 'running',
  );
  assert.is(starts('till-south').length, 1);
  process.kill(Number(starts('till-south')[0][1]), 'SIGKILL');
  await untilStarts('till-south', ['one', 'one']);
  await until(async () => (await deviceOf('south'))?.online === false);

  relay.block(false);
  await untilStarts('till-south', ['one', 'one', 'three']);
  await south.untilStatus(({ applications }) => !applications.some(({ name }) => name === 'obsolete'));
  const { declared } = await north.control.fleetStatus({ fleet: FLEET });
  const revisionIn = (list: any) => list.find(({ name }) => name === 'till').revision;
  await until(async () => revisionIn((await deviceOf('south'))?.applications) === revisionIn(declared));
  assert.is(starts('obsolete-south').length, 1);
});

test('a bad manifest changes nothing, and a device that cannot follow is named', async () => {
  const refused = await direct(['apply', '-'], application('fine', 'one'), {
    name: 'bad',
    spec: { execs: [{}] },
  });
  assert.equal([refused.code, /Nothing was changed/.test(refused.stderr)], [1, true]);
  assert.not(
    (await north.control.fleetStatus({ fleet: FLEET })).declared.some(({ name }) => name === 'fine'),
  );

  const container = { name: 'box', spec: { containers: [{ name: 'main', image: 'busybox' }] } };
  await applyToFleet(north, container);
  await until(async () => (await deviceOf('north'))?.applications.find(({ name }) => name === 'box')?.reason);
  const waited = await direct(['apply', '--wait', '-'], container);
  assert.is(waited.code, 1);
  assert.match(waited.stderr, /is stored, but has failed\n +north: box: .*container/);
});

test('a NATS that has lost its data deletes nothing', async (context) => {
  await applyToFleet(north, application('kept', 'one'));
  await untilStarts('kept-north', ['one']);
  await north.restart({
    args: ['--runtime=process', '--fleet', FLEET, '--nats', (await startNats(context)).url],
  });
  await until(async () =>
    (await deviceOf('north'))?.applications.some(({ name, state }) => name === 'kept' && state === 'running'),
  );
  assert.is((await north.control.fleetStatus({ fleet: FLEET })).revision, 0);
  assert.is(starts('kept-north').length, 1);
});

test.run();
