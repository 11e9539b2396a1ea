/** Whoever holds one device's file tries each way to the others that subject rights alone leave open. */
import { randomBytes } from 'node:crypto';
import { connect, headers, type Msg, type NatsConnection } from 'nats';
import * as assert from 'uvu/assert';
import { fleetCipher } from '../../../adapters/fleet/cipher.ts';
import { deviceKey } from '../../../adapters/nats/hub/accounts.ts';
import { joinHub } from '../../../adapters/nats/hub/connections.ts';
import { defaultLinkSettings } from '../../../adapters/nats/index.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { rejects } from '../../contracts/links-samples.ts';
import { type TestAgent, troupe } from '../../support/agent.ts';
import { FLEET } from '../../support/fleet/fleet.ts';
import {
  deviceOf,
  diary,
  enrol,
  invitationIn,
  joinWith,
  onFleet,
  startHub,
} from '../../support/fleet/hub.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const [DESIRED, DEVICES] = ['desired', 'devices'].map((kind) => `troupe_${kind}_${FLEET}`);
const OWN = { hub: `troupe.hub.${FLEET}.stolen`, device: `troupe.device.${FLEET}.stolen` };
const SECRET = 'the-password-of-the-other-shop';

const SERVERS = {
  "the hub's own NATS": (context) => startHub(context),
  async "a NATS of the user's own"(context) {
    const stateDir = tempDir(context);
    const { stdout: config } = await troupe([
      'fleet',
      'config',
      FLEET,
      '--state-dir',
      stateDir,
      '--accounts-dir',
      tempDir(context),
    ]);
    return startHub(context, ['--nats', (await startNats(context, { config })).url], stateDir);
  },
};

for (const [server, start] of Object.entries(SERVERS)) {
  const test = suite(`with one device's file, on ${server}`, { needs: ['nats'], timeoutMs: 120_000 });
  let hub: TestAgent;
  let other: TestAgent;
  let held: any;
  let client: NatsConnection;
  let line: ReturnType<typeof joinHub>['line'];
  let before: unknown;
  const heard: Msg[] = [];

  const dial = ({ urls, jwt, tls, secret }: any) =>
    connect({
      servers: urls,
      reconnect: false,
      authenticator: (nonce = '') => ({ jwt, sig: deviceKey(secret).sign(nonce) }),
      tls: tls && { ca: tls.ca, servername: tls.name },
    });
  const ask = (request: any) => line.ask<any>('stolen', request, 20_000);
  const report = (more = {}) => ask({ verb: 'report', report: { format: 1, heartbeatMs: 30_000, ...more } });

  async function allThatMustStay() {
    // Once this is answered, the server and the hub have handled all that came before.
    await client.flush();
    await report();
    const { lastSeen: _, ...device } = (await deviceOf(hub, 'other'))!;
    const events = (await other.json('events')).length;
    return [
      await hub.control.fleetExport({ fleet: FLEET }),
      device,
      events,
      await hub.results('plant/drop/out'),
    ];
  }

  test.before(async (context) => {
    hub = await start(context);
    other = await joinWith(context, hub, await enrol(context, hub, 'other', '--label', 'site=other'));
    held = invitationIn(await enrol(context, hub, 'stolen', '--label', 'site=stolen'));
    await hub.run(['secret', 'set', '--fleet', FLEET, 'password'], { input: SECRET });
    const more = {
      scheduling: { selectors: { site: 'other' } },
      env: [{ name: 'PASSWORD', fromSecret: 'password' }],
      next: 'echo a private line; exec sleep 600',
    };
    assert.is(
      (await onFleet(hub, ['apply', '--wait', '-'], diary(context).application('till', 'one', more))).code,
      0,
    );
    await hub.apply(pipeline('plant', [fileDrop(), shell('work', 'drop', `cp ${IN} ${OUT}`)]), '--wait');
    await hub.drop('plant/drop', 'of the other shop');
    client = await dial(held);
    const joined = joinHub(held, { deadlines: defaultLinkSettings, report: () => {} });
    ({ line } = joined);
    context.defer(() => Promise.all([client.close(), joined.close()]));
    before = await allThatMustStay();
  });

  test('no write, rollup, stream call or consumer is let through', async () => {
    const rollup = headers();
    rollup.set('Nats-Rollup', 'all');
    const calls = ['DELETE', 'PURGE', 'MSG.DELETE', 'UPDATE', 'CREATE', 'MSG.GET', 'INFO'].map(
      (verb) => `STREAM.${verb}`,
    );
    const subjects = [
      ...[DESIRED, DEVICES].flatMap((bucket) =>
        [...calls, 'DIRECT.GET', 'CONSUMER.CREATE'].map((call) => `$JS.API.${call}.KV_${bucket}`),
      ),
      `$KV.${DESIRED}.state`,
      `$KV.${DEVICES}.other`,
      `$KV.${DEVICES}.stolen`,
      `troupe.hub.${FLEET}.other.ask`,
      `troupe.device.${FLEET}.other.ask`,
      `${OWN.device}.ask`,
      'troupe.in.plant.drop.out',
      '$SYS.REQ.CLAIMS.UPDATE',
    ];
    const refused: string[] = [];
    void (async () => {
      for await (const { permissionContext } of client.status())
        refused.push(permissionContext?.subject ?? '');
    })();
    for (const subject of subjects)
      client.publish(subject, '{}', { headers: rollup, reply: `${OWN.device}.reply.a.1` });
    await until(() => refused.length >= subjects.length);
    assert.equal(refused, subjects);
    assert.equal(await allThatMustStay(), before);
  });

  test('a forged reply subject reaches nothing', async () => {
    const answered: string[] = [];
    client.subscribe(`${OWN.device}.>`, { callback: (_, { subject }) => void answered.push(subject) });
    const forged = [
      `$KV.${DESIRED}.state`,
      `$KV.${DEVICES}.other`,
      `$JS.API.STREAM.PURGE.KV_${DESIRED}`,
      `troupe.device.${FLEET}.other.ask`,
      'troupe.in.plant.drop.out',
      `${OWN.device}.ask`,
    ];
    for (const reply of [...forged, `${OWN.device}.reply.a.1`])
      client.publish(`${OWN.hub}.ask`, '{"verb": "assignment"}\n', { reply });
    await until(() => answered.length > 0);
    assert.equal(await allThatMustStay(), before);
    assert.equal(
      answered.filter((subject) => !subject.includes('.reply.')),
      [],
    );
  });

  test("it reads nothing of another's: no manifest, secret or log", async () => {
    const errors: unknown[] = [];
    const wanted = [
      '>',
      '_INBOX.>',
      'troupe.>',
      `troupe.hub.${FLEET}.>`,
      `troupe.device.${FLEET}.*.>`,
      `troupe.hub.${FLEET}.other.>`,
    ];
    for (const subject of wanted)
      client.subscribe(subject, {
        callback: (error, message) => (error ? void errors.push(error) : void heard.push(message)),
      });
    await until(() => errors.length === wanted.length);
    assert.match(await hub.run(['logs', '--fleet', FLEET, '--device', 'other', 'till']), 'a private line');

    await report({
      name: 'other',
      labels: { site: 'other' },
      applications: 'nonsense',
      errors: [{}, '\u001b[2J'],
    });
    assert.not.match(await hub.run(['status', '--fleet', FLEET]), '\u001b');
    const { assignment, secrets } = JSON.parse((await ask({ verb: 'assignment', device: 'other' })).text);
    const [{ file }] = (await hub.control.fleetExport({ fleet: FLEET })).entries;
    assert.equal(
      [assignment.entries, secrets, await ask({ verb: 'file', name: file, offset: 0 }), heard],
      [[], [], null, []],
    );
    const sealed = fleetCipher.seal(
      'hub',
      fleetCipher.sealingKey('another secret'),
      'password',
      Buffer.from(SECRET),
    );
    assert.throws(() => fleetCipher.unseal(held.secret, 'password', sealed), /not sealed for this device/);
    assert.equal(await allThatMustStay(), before);
  });

  test("it delivers only to a drop, and never in another's name", async () => {
    const parcel = (value: string) => {
      const values = [
        { uri: `data:,${value}`, size: value.length, length: 0, keys: { fleet_device: 'other' } },
      ];
      return Buffer.from(
        `${JSON.stringify({ version: 1, sender: 'a', snapshot: 1, fingerprint: randomBytes(16).toString('hex'), total: 1, first: 0, values })}\n`,
      );
    };
    await rejects(
      ask({ verb: 'forward', to: 'plant/work/out', bytes: parcel('forged') }),
      Refused,
      /only to a FileDrop/,
    );
    await ask({ verb: 'forward', to: 'plant/drop/out', bytes: parcel('mine') });
    const value = await until(async () => (await hub.json('values', 'plant/drop/out'))[1]);
    assert.equal(value.keys, { fleet_device: 'stolen' });
  });

  test('once revoked it is out, also after a restart and with its name enrolled again', async (context) => {
    await hub.run(['fleet', 'revoke', FLEET, 'stolen']);
    await until(() => client.isClosed(), { timeoutMs: 5000 });
    assert.is(await deviceOf(hub, 'stolen'), undefined);
    assert.not.match(other.log(), 'fleet.unavailable');
    await hub.restart();
    await rejects(dial(held), Error, /Authorization Violation/);
    await (await dial(invitationIn(await enrol(context, hub, 'stolen')))).close();
    await rejects(dial(held), Error, /Authorization Violation/);
  });

  test.run();
}
