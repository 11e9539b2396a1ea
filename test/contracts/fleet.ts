import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { type Bucket, type FleetStore, NoAnswer } from '../../actors/ports/fleet.ts';
import { Corrupt, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import type { Context, Suite } from '../support/suite.ts';
import { until } from '../support/wait.ts';
import { collect, range, rejects } from './links-samples.ts';

/** An empty server for one test. */
export interface FleetWorld {
  /** What another agent sees of the fleet with this name. */
  agent(fleet?: string): FleetStore;
  beginOutage(): Promise<void>;
  endOutage(): Promise<void>;
}

const ODD_KEYS = ['', '__proto__', 'a b.c*>', 'A', 'a', 'p/t', 'é\n', 'x'.repeat(5000)];

const bucketOf = (store: FleetStore) => store.devices as Bucket<any>;
const bytesOf = (text: string | Buffer) => () => [Buffer.from(text)];
const textOf = async ({ objects }: FleetStore, name: string) => String(await buffer(objects.read(name)));

async function* names(...list: string[]) {
  yield* list;
}

/** What every implementation of `FleetStore` promises. */
export function fleetContract(test: Suite, newWorld: (context: Context) => Promise<FleetWorld>): void {
  const promise = (sentence: string, body: (world: FleetWorld, context: Context) => Promise<void>) =>
    test(sentence, async (context) => body(await newWorld(context), context));

  promise('of those who swap one revision, exactly one succeeds', async (world) => {
    const buckets = range(1, 4).map(() => bucketOf(world.agent()));
    assert.equal(await buckets[0].get('key'), { revision: 0, item: undefined });
    for (let round = 0, revision = 0; round < 3; round++) {
      const won = await Promise.all(
        buckets.map((each, index) => each.swap('key', revision, { round, index })),
      );
      assert.is(won.filter(Boolean).length, 1);
      const slot = await buckets[round].get('key');
      assert.equal(slot.item, { round, index: won.indexOf(true) });
      assert.ok(slot.revision > revision);
      ({ revision } = slot);
      await buckets[0].put('another', round);
    }
    assert.is(await buckets[0].swap('key', 0, 'late'), false);
  });

  promise('any text is a key, and buckets and fleets are apart', async (world) => {
    const bucket = bucketOf(world.agent());
    assert.equal(await collect(bucket.all()), []);
    for (const key of [...ODD_KEYS, 'a']) await bucket.put(key, key);
    for (const key of ODD_KEYS) assert.is((await bucket.get(key)).item, key);
    const all = await collect(bucketOf(world.agent()).all());
    assert.equal(all.map(({ item }) => item).sort(), ODD_KEYS.toSorted());
    for (const { storedAt } of all) assert.ok(Math.abs(Date.now() - Date.parse(storedAt)) < 600_000);
    for (const other of [world.agent().leases, world.agent().desired, world.agent('other').devices])
      assert.is((await other.get('a')).item, undefined);
  });

  promise('a large document is whole, also after a swap that lost', async (world) => {
    const [bucket, rival] = [bucketOf(world.agent()), bucketOf(world.agent())];
    const [first, lost, second] = range(1, 3).map(() => randomBytes(1_200_000).toString('base64'));
    assert.ok(await bucket.swap('key', 0, first));
    assert.not(await rival.swap('key', 0, lost));
    const { revision, item } = await rival.get('key');
    assert.ok(item === first);
    assert.ok(await rival.swap('key', revision, second));
    assert.ok((await bucket.get('key')).item === second);
    await rejects(bucket.put('key', 'x'.repeat(33 * 2 ** 20)), Refused, /32 MiB/);
  });

  promise('a watcher hears of a change and of the end of an outage, until it stops', async (world) => {
    const [store, writer] = [world.agent(), bucketOf(world.agent())];
    const calls = { stopped: 0, kept: 0 };
    const stop = bucketOf(store).watch('key', () => calls.stopped++);
    bucketOf(store).watch('key', () => calls.kept++);
    async function heardOf(cause: () => Promise<unknown>) {
      const before = calls.kept;
      await cause();
      await until(() => calls.kept > before);
    }
    await until(() => calls.stopped > 0 && calls.kept > 0);
    stop();
    const { stopped } = calls;
    await heardOf(() => writer.put('key', 1));
    await store.objects.put('kept', bytesOf('kept'));

    await world.beginOutage();
    await rejects(writer.get('key'), Unavailable);
    await rejects(writer.swap('key', 1, 2), Unavailable);
    await rejects(store.objects.put('new', bytesOf('new')), Unavailable);
    await rejects(textOf(store, 'kept'), Unavailable);
    await heardOf(() => world.endOutage());
    assert.is((await bucketOf(store).get('key')).item, 1);
    assert.is(await textOf(store, 'kept'), 'kept');
    assert.is(calls.stopped, stopped);
  });

  promise('a listing goes on after a revision, and leaves out what was deleted', async (world) => {
    const bucket = bucketOf(world.agent());
    for (const key of ['a', 'b', 'c']) await bucket.put(key, key);
    const { revision } = await bucket.get('c');
    assert.equal(await collect(bucket.all(undefined, revision)), []);
    await bucket.put('a', 'again');
    for (const key of ['b', 'absent']) await bucket.delete(key);
    const items = async (after: number) =>
      (await collect(bucket.all(undefined, after))).map(({ item }) => item);
    assert.equal([await items(0), await items(revision)], [['c', 'again'], ['again']]);
  });

  promise('a line carries requests both ways, and says who is not there', async (world) => {
    const [hub, device] = [world.agent().line(), world.agent().line('till.1')];
    const nudges: boolean[] = [];
    const stop = device.serve(async (_, { verb }) =>
      verb === 'slow' ? new Promise(() => {}) : Promise.reject(new NotFound(`no ${verb}`)),
    );
    hub.serve(async (name, { text, bytes }) => [name, text, bytes?.length]);
    for (const line of [hub, device]) line.onNudge((isReconnected) => nudges.push(isReconnected));
    await until(() => nudges.length === 2);
    assert.equal(
      await device.ask('till.1', { verb: 'say', text: 'é\n', bytes: randomBytes(700_000) }, 20_000),
      ['till.1', 'é\n', 700_000],
    );
    await rejects(hub.ask('till.1', { verb: 'such' }, 20_000), NotFound, /no such/);
    await rejects(hub.ask('till.1', { verb: 'slow' }, 50), NoAnswer, /till.1 does not answer/);
    await rejects(hub.ask('till.2', { verb: 'such' }, 20_000), NoAnswer, /till.2 is not connected/);
    await rejects(world.agent('other').line().ask('till.1', { verb: 'such' }, 20_000), NoAnswer);
    stop();
    hub.nudge('till.1');
    await until(() => nudges.at(-1) === false);
    await device.ask('till.1', { verb: 'say' }, 20_000);
    await rejects(hub.ask('till.1', { verb: 'such' }, 20_000), NoAnswer, /not connected/);
  });

  promise('an object of any size is read by any agent, and is sent only once', async (world) => {
    const [one, another] = [world.agent(), world.agent()];
    await rejects(textOf(one, 'absent'), Corrupt, /absent is missing/);
    for (const size of [0, 1, 256 * 1024, 3_000_001]) {
      const [name, body] = [`size ${size}`, randomBytes(size)];
      await Promise.all([one, another].map(({ objects }) => objects.put(name, bytesOf(body))));
      await another.objects.put(name, () => assert.unreachable('it was sent again') as never);
      assert.ok(body.equals(await buffer(another.objects.read(name))));
    }
    await rejects(textOf(world.agent('other'), 'size 1'), Corrupt);
  });

  promise('an object whose bytes break off is absent', async (world) => {
    const store = world.agent();
    async function* broken() {
      yield randomBytes(600_000);
      throw new Corrupt('broke off');
    }
    await rejects(store.objects.put('name', broken), Corrupt, /broke off/);
    await rejects(textOf(store, 'name'), Corrupt, /missing/);
    await store.objects.put('name', bytesOf('whole'));
    assert.is(await textOf(store, 'name'), 'whole');
  });

  promise('a sweep spares what is needed, young, or stored again meanwhile', async (world) => {
    const [store, other] = [world.agent(), world.agent()];
    const { objects } = store;
    assert.equal(await objects.sweep(names(), 0), { removed: 0, freedBytes: 0 });
    for (const name of ['needed', 'renewed', 'garbage']) await objects.put(name, bytesOf(name));
    await sleep(5);
    assert.is((await objects.sweep(names(), 600_000)).removed, 0);
    async function* failing() {
      yield 'needed';
      throw new Unavailable('cut short');
    }
    await rejects(objects.sweep(failing(), 0), Unavailable, /cut short/);

    async function* busy() {
      yield 'needed';
      for (const name of ['renewed', 'new']) await other.objects.put(name, bytesOf(name));
    }
    assert.equal(await objects.sweep(busy(), 0), { removed: 1, freedBytes: 'garbage'.length });
    for (const name of ['needed', 'renewed', 'new']) assert.is(await textOf(other, name), name);
    await rejects(textOf(other, 'garbage'), Corrupt, /missing/);
    await other.objects.put('garbage', bytesOf('garbage'));
    assert.is(await textOf(store, 'garbage'), 'garbage');
  });
}
