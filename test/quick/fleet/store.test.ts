import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { FakeFleet, fakeFleetStore } from '../../../adapters/memory/fleet.ts';
import { FakeNats } from '../../../adapters/memory/links.ts';
import { bucketLayout } from '../../../adapters/nats/streams/layout.ts';
import { Stream } from '../../../adapters/nats/streams/stream.ts';
import { Corrupt } from '../../../machines/kit/errors.ts';
import { fleetContract } from '../../contracts/fleet.ts';
import { collect, rejects } from '../../contracts/links-samples.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';

const memory = suite("a fleet's store in memory");

fleetContract(memory, async () => {
  const nats = Object.assign(new FakeNats(), { now: Date.now });
  const fleets = { shops: new FakeFleet('shops'), other: new FakeFleet('other') };
  return {
    agent: (name = 'shops') => fakeFleetStore(fleets[name], nats),
    beginOutage: async () => void (nats.outage = true),
    async endOutage() {
      nats.outage = false;
      fleets.shops.wakeAll();
    },
  };
});

memory('a listing misses no message that is replaced between answers that come out of order', async () => {
  const stream = new Stream(undefined as never, bucketLayout('shops', 'devices'), { replicas: 1 });
  let stored = [1, 2].map((sequence) => ({ sequence, subject: `key ${sequence}` }));
  let replaced: Promise<void> | undefined;
  Object.assign(stream, {
    info: async () => ({ state: { messages: 2 } }),
    async get({ seq }) {
      replaced ??= sleep(1).then(() => void (stored = [stored[1], { ...stored[0], sequence: 3 }]));
      if (seq === 1) await replaced;
      return stored.find(({ sequence }) => sequence >= seq);
    },
  });
  const subjects = (await collect(stream.messages('>'))).map(({ subject }) => subject);
  assert.equal(subjects, ['key 2', 'key 1']);
});

memory.run();

const test = suite("a fleet's store on JetStream", { needs: ['nats'] });
const PAYLOADS = 'troupe_payloads_shops';

fleetContract(test, async (context) => {
  const server = await startNats(context);
  return {
    agent: (name = 'shops') => linksTo(context, server.url, { addMs: 100, outageMs: 100 }).fleet(name),
    beginOutage: () => server.kill(),
    endOutage: () => server.start(),
  };
});

test("NATS's own clients read the buckets and the objects", async (context) => {
  const { url } = await startNats(context);
  const store = linksTo(context, url).fleet('shops');
  const body = randomBytes(600_000);
  await store.objects.put('name', () => [body]);
  await store.devices.put('till-1', { name: 'till-1' } as never);
  const { views } = (await plainClient(context, url)).jetstream();
  assert.ok(body.equals((await (await views.os(PAYLOADS)).getBlob('name')) as Uint8Array));
  const devices = await views.kv('troupe_devices_shops');
  assert.equal((await devices.get('till-1'))?.json(), { name: 'till-1' });
  await devices.delete('till-1');
  assert.equal(await collect(store.devices.all()), []);
});

test('an upload that is cut off goes on where it was, remains are swept, and a lost chunk shows until the next upload', async (context) => {
  const server = await startNats(context);
  const relay = await startRelay(context, server.port);
  const { objects } = linksTo(context, relay.url, { requestMs: 2000 }).fleet('shops');
  const { streams } = await (await plainClient(context, server.url)).jetstreamManager();
  const body = randomBytes(1_000_000);
  relay.cutAfter(`PUB $O.${PAYLOADS}.C.`, 12);
  await objects.put('name', () => [body]);
  assert.is(relay.cuts, 1);
  assert.ok(relay.bytes.up < 1.5 * body.length, `${relay.bytes.up} bytes were sent`);
  async function* broken() {
    yield body;
    throw new Corrupt('broke off');
  }
  await rejects(objects.put('other', broken), Corrupt);
  await objects.put('name', () => [body]);
  await sleep(5);
  await objects.sweep(
    (async function* () {
      yield 'name';
    })(),
    0,
  );
  const { state } = await streams.info(`OBJ_${PAYLOADS}`);
  assert.is(state.messages, 17);
  assert.ok(body.equals(await buffer(objects.read('name'))));

  await streams.deleteMessage(`OBJ_${PAYLOADS}`, state.first_seq);
  await rejects(buffer(objects.read('name')), Corrupt, /incomplete/);
  await objects.put('name', () => [body]);
  assert.ok(body.equals(await buffer(objects.read('name'))));
});

test.run();
