/** A fleet whose agents share one login on a NATS of the user's own, and have no hub. */
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgent, troupe } from '../../support/agent.ts';
import { buildRelease } from '../../support/compatibility/release.ts';
import { FLEET } from '../../support/fleet/fleet.ts';
import { BRISK, diary, startHub } from '../../support/fleet/hub.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { fileDrop, pipeline } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('signed desired state', { needs: ['nats'], timeoutMs: 180_000 });

async function fleetOf(context) {
  const nats = await startNats(context);
  const desk = tempDir(context);
  const argsOf = (name: string, url = nats.url) => [
    '--runtime',
    'process',
    '--nats',
    url,
    '--fleet',
    FLEET,
    '--name',
    name,
  ];
  const direct = (
    args: string[],
    manifests: object[] = [],
    { stateDir = desk, main = undefined as string | undefined } = {},
  ) =>
    troupe([...args, '--nats', nats.url, '--state-dir', stateDir], {
      main,
      input: manifests.map((each) => JSON.stringify(each)).join('\n---\n'),
    });
  const status = async () => JSON.parse((await direct(['status', '--fleet', FLEET, '--json'])).stdout);
  return {
    nats,
    desk,
    direct,
    status,
    argsOf,
    starts: diary(context),
    store: linksTo(context, nats.url).fleet(FLEET),
    member: (name: string, more: string[] = [], url?: string) =>
      startTestAgent(context, { args: [...argsOf(name, url), ...more], settings: BRISK }),
    apply: (manifests: object[], ...flags: string[]) =>
      direct(['apply', '--fleet', FLEET, '-', ...flags], manifests),
  };
}

const untilError = (agent: TestAgent, expected: RegExp) =>
  agent.untilStatus(({ errors }) => errors.some(({ message }) => expected.test(message)));
const running = async (agent: TestAgent) =>
  (await agent.status()).applications.flatMap(({ name, state }) => (state === 'running' ? name : []));

test('only the key changes the fleet, and no older or altered state is taken', async (context) => {
  const { member, apply, direct, starts, store, desk } = await fleetOf(context);
  const north = await member('north');
  const first = await apply([starts.application('till', 'one')], '--wait');
  assert.equal([first.code, /key is new, in .*shops.key/.test(first.stderr)], [0, true], first.stderr);
  const { item: old } = await store.desired.get('state');
  const oldFile = JSON.parse((old as any).text).entries[0].file;
  await apply([starts.application('till', 'two')], '--wait');
  const { item: current } = await store.desired.get('state');

  const own = await north.attempt(['apply', '--fleet', FLEET, '-'], {
    input: JSON.stringify(starts.application('root', 'evil')),
  });
  assert.equal([own.code, /obeys the key [0-9a-f]{64}/.test(own.stderr)], [1, true], own.stderr);
  const thief = { stateDir: tempDir(context) };
  await direct(['fleet', 'reset', FLEET, '--force'], [], thief);
  assert.is(
    (await direct(['apply', '--fleet', FLEET, '-'], [starts.application('root', 'evil')], thief)).code,
    0,
  );
  await untilError(north, /signed by the key .*, and the fleet's is/);
  assert.match(
    (await direct(['why', '--fleet', FLEET, '--device', 'north', 'till'], [], thief)).stderr,
    /request is not signed by the fleet's key/,
  );

  const forgeries = [
    [{ format: 1, origin: 'x', revision: 9, entries: [], files: {} }, /not signed, although/],
    [
      { ...current, text: (current as any).text.replace('"removed":[]', '"removed":["application/till"]') },
      /not signed by the fleet's key/,
    ],
    [old, /restored from a backup, or replayed/],
  ] as const;
  for (const [forgery, expected] of forgeries) {
    await store.desired.put('state', forgery as never);
    await untilError(north, expected);
  }
  await north.restart();
  await untilError(north, /restored from a backup, or replayed/);
  assert.match((await apply([starts.application('more', 'one')])).stderr, /replayed.*troupe fleet import/);
  assert.equal(
    [starts.latest('till'), starts.latest('root'), await running(north)],
    [{ north: 'two' }, {}, ['till']],
  );

  await store.desired.put('state', current as never);
  assert.match(
    (await direct(['why', '--fleet', FLEET, '--device', 'north', 'till'])).stdout,
    /runs as declared/,
  );
  await store.files.put(`file/${oldFile}`, btoa(JSON.stringify(starts.application('till', 'evil'))));
  const copy = ['--fleet-key', join(desk, 'fleets', `${FLEET}.key`)];
  await direct(['rollback', '--fleet', FLEET, 'till', '--timeout', '1ms', ...copy], [], {
    stateDir: tempDir(context),
  });
  await untilError(north, /has been altered/);
  assert.equal(starts.latest('till'), { north: 'two' });
});

test('a command to a device works once, and only on that device', async (context) => {
  const { member, apply, direct, starts, store, nats } = await fleetOf(context);
  await Promise.all([member('north'), member('south')]);
  await apply([starts.application('till', 'one')], '--wait');
  const overheard: any[] = [];
  const client = await plainClient(context, nats.url);
  client.subscribe(`troupe.device.${FLEET}.north.ask`, {
    callback: (_, message) => void overheard.push(message.json()),
  });
  await client.flush();
  assert.is((await direct(['restart', '--fleet', FLEET, '--device', 'north', 'till'])).code, 0);
  const opening = overheard.find(({ text }) => text?.includes('"open"'));
  const refusal = (device: string, request: any) =>
    store
      .line()
      .ask(device, request, 20_000)
      .then(
        () => 'taken',
        ({ message }) => message,
      );
  assert.match(await refusal('north', opening), /has been used/);
  assert.match(await refusal('south', opening), /is for north/);
  assert.match(
    await refusal('south', { ...opening, text: opening.text.replace('north', 'south') }),
    /not signed/,
  );
});

test('a loss of the desired state removes nothing, and an export brings it back', async (context) => {
  const { member, apply, direct, starts, nats } = await fleetOf(context);
  const north = await member('north');
  await apply(
    ['a', 'b', 'c'].map((name) => starts.application(name, 'one')),
    '--wait',
  );
  const saved = join(tempDir(context), 'shops.json');
  writeFileSync(saved, (await direct(['fleet', 'export', FLEET])).stdout);
  await (await (await plainClient(context, nats.url)).jetstreamManager()).streams.delete(
    `KV_troupe_desired_${FLEET}`,
  );

  const again = await apply([starts.application('a', 'two')], '--wait');
  assert.equal([again.code, /NATS had lost the desired state/.test(again.stderr)], [0, true], again.stderr);
  assert.equal(await running(north), ['a', 'b', 'c']);
  await untilError(north, /has lost this, so it runs on/);
  assert.is((await direct(['delete', '--fleet', FLEET, 'c'])).stdout, 'application c deleted\n');
  await until(async () => String(await running(north)) === 'a,b');

  assert.is((await direct(['fleet', 'import', FLEET, saved])).code, 0);
  await north.untilStatus(
    ({ errors, applications }) =>
      errors.length === 0 && applications.length === 3 && starts.latest('a').north === 'one',
  );
});

test('the wait gives a true verdict, and a dry run names where things start and stop', async (context) => {
  const { member, apply, direct, starts, status, desk, nats } = await fleetOf(context);
  const till = (more = {}) => starts.application('till', 'one', more);
  const mistyped = await direct(['apply', '--wait', '--fleet', 'shpos', '-'], [till()]);
  assert.equal([mistyped.code, /no device of the fleet shpos is online/.test(mistyped.stderr)], [1, true]);

  const [, south] = await Promise.all([
    member('north', ['--label', 'site=north']),
    member('south'),
    member('west', ['--refuse', 'execs']),
  ]);
  await until(async () => (await status()).devices.length === 3);
  const refused = await apply([till()], '--wait');
  assert.equal(
    [refused.code, /west: till: .*--refuse execs/.test(refused.stderr)],
    [1, true],
    refused.stderr,
  );
  assert.is(
    (await apply([till({ scheduling: { selectors: { site: 'north' } } })], '--dry-run')).stdout,
    'application till changed (dry run)\n  stops on south, west\n',
  );

  await south.kill();
  const some = { scheduling: { devices: ['north', 'south'] } };
  const partly = await apply([till(some)], '--wait');
  assert.equal([partly.code, /offline.*: south\n/.test(partly.stderr)], [0, true], partly.stderr);

  const staged = starts.application('till', 'two', { ...some, rollout: { soak: '1s' } });
  assert.match((await apply([staged])).stderr, /"rollout" needs a hub/);
  const hub = await startHub(context, ['--nats', nats.url], desk);
  await until(async () => (await apply([staged], '--dry-run')).code === 0);
  assert.is((await apply([staged], '--wait')).code, 0);
  assert.equal(starts.latest('till'), { north: 'two', south: 'one' });
  assert.not.match(hub.log(), '"level":"error"');
});

test('what is deleted on a device shows in the fleet and comes back; a namesake is reported', async (context) => {
  const { member, apply, starts, status } = await fleetOf(context);
  const north = await member('north');
  const all = [starts.application('till', 'one'), pipeline('p', [fileDrop()])];
  await apply(all, '--wait');
  const purge = await north.attempt(['down', '--purge']);
  assert.equal(
    [purge.code, /nothing was deleted/.test(purge.stderr), await running(north)],
    [1, true, ['till']],
  );
  // It has no key.
  await north.run(['stop', 'p']);
  assert.ok((await status()).declared.find(({ name }) => name === 'p').stopped);

  await north.run(['down']);
  await until(
    async () =>
      (await status()).devices[0].errors.filter((error) => /was deleted on this device/.test(error))
        .length === 2,
  );
  await apply(all);
  await north.untilStatus(
    ({ applications, pipelines }) => applications[0]?.state === 'running' && pipelines.length === 1,
  );

  await member('north');
  await until(async () => /another agent has just reported/.test((await status()).devices[0].errors[0]));
});

test('a change makes a device read only what changed', async (context) => {
  const { member, apply, starts, nats } = await fleetOf(context);
  const relay = await startRelay(context, nats.port);
  await member('north', ['--no-tasks'], relay.url);
  const large = starts.application('large', 'one', { description: randomBytes(50_000).toString('hex') });
  await apply([large], '--wait');
  const before = relay.bytes.down;
  await apply([starts.application('small', 'one')], '--wait');
  assert.ok(
    before > 50_000 && relay.bytes.down - before < 25_000,
    `${before}, then ${relay.bytes.down - before}`,
  );
});

test('a fleet of the first release keeps running through the upgrade', async (context) => {
  const { direct, apply, starts, argsOf, status } = await fleetOf(context);
  const main = await buildRelease(context, '0.1.0');
  const [north, south] = await Promise.all(
    ['north', 'south'].map((name) => startTestAgent(context, { args: argsOf(name), main })),
  );
  const [till, kiosk] = ['till', 'kiosk'].map((name) => starts.application(name, '$$$$'));
  const all = [till, kiosk, pipeline('p', [fileDrop()])];
  await direct(['apply', '--fleet', FLEET, '-'], all, { main });
  await until(() => ['till', 'kiosk'].every((name) => Object.keys(starts.latest(name)).length === 2));
  const pids = [starts.latest('till'), starts.latest('kiosk')];
  await north.drop('p/drop', 'kept');

  await north.restart({ main: undefined });
  await until(async () =>
    (await status()).devices[0].applications.every(({ outcome }) => outcome === 'reached'),
  );
  assert.match((await apply(all)).stdout, /^(.* unchanged\n){3}$/);
  await untilError(south, /has format 2.*upgrade Troupe/);
  await south.restart({ main: undefined });
  await until(async () => {
    const { key, devices } = await status();
    return (
      key &&
      devices.every(
        (device) => device.key === key && device.errors.length === 0 && device.applications.length === 2,
      )
    );
  });
  assert.equal([starts.latest('till'), starts.latest('kiosk')], pids);
  await until(async () => String(await south.results('p/drop/out')) === 'kept');
});

test.run();
