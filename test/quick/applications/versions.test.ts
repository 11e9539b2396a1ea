import * as assert from 'uvu/assert';
import { compare } from '../../../machines/desired/differences.ts';
import { application, container, never, rejection, web, world } from '../../support/applications/world.ts';
import { suite } from '../../support/suite.ts';

const test = suite('partial updates, history and going back');

const pair = (stage: number, db = {}, main = {}, rest = {}) =>
  application({
    containers: [
      container('main', { image: `app:${stage}`, ...main }),
      container('db', { image: 'db:latest', ...db }),
    ],
    ...rest,
  });
const ids = (w) => [w.live().id, w.live('db').id];
/** Which of `main` and `db` the change replaces. */
async function replacedBy(w, change: () => Promise<unknown>): Promise<string[]> {
  const before = ids(w);
  await change();
  await w.pass();
  return ['main', 'db'].filter((_, index) => ids(w)[index] !== before[index]);
}
const outcomes = async (w) =>
  (await w.control.history('web', never)).map(({ images, outcome }) => `${images[0]} ${outcome}`);

test('an update leaves alone what did not change, and its image too, also across agents', async (context) => {
  const w = world(context);
  await w.boot([pair(1)]);
  w.engine.registry.set('db:latest', 'sha256:newer');
  assert.equal(await replacedBy(w, () => w.declare(pair(2))), ['main']);
  assert.equal(await replacedBy(w, () => w.boot([pair(2)])), []);
  assert.equal(await replacedBy(w, () => w.boot([pair(3)])), ['main']);
  await w.crash('db');
  assert.equal([w.live('db').spec.image, w.told('crashed').length], ['sha256:db:latest', 1]);
  assert.equal(await replacedBy(w, () => w.declare(pair(3, {}, {}, { configVersion: 'b' }))), ['main', 'db']);
  assert.is(w.live('db').spec.image, 'sha256:newer');
});

test('a secret replaces only its users, and a login nothing', async (context) => {
  const w = world(context);
  for (const name of ['key', 'own', 'login']) w.secrets.set(name, `${name} at first`);
  const using = (username: string) =>
    pair(
      1,
      { auth: { username, fromSecret: 'login' }, env: [{ name: 'OWN', fromSecret: 'own' }] },
      { env: [{ name: 'KEY', fromSecret: 'key' }] },
    );
  await w.boot([using('ann')]);
  const { version } = w.status() ?? {};
  assert.equal(await replacedBy(w, () => w.setSecret('login', 'rotated')), []);
  assert.equal(await replacedBy(w, () => w.declare(using('bob'))), []);
  assert.is(w.status()?.version, version);
  assert.equal(await replacedBy(w, () => w.setSecret('key', 'changed')), ['main']);

  await w.boot([using('bob')]);
  w.live('db').log('my secret is own at first');
  await w.crash('db');
  assert.equal(w.told('crashed')[0].logTail, ['my secret is ***']);
  assert.equal(w.live('db').spec.imageAuth, { username: 'bob', password: 'rotated' });
});

test('what depends on a container with `restart` is replaced with it', async (context) => {
  const w = world(context);
  const tied = (stage: string) =>
    pair(1, { args: [stage] }, { dependsOn: [{ name: 'db', condition: 'started', restart: true }] });
  await w.boot([tied('1')]);
  assert.equal(await replacedBy(w, () => w.declare(tied('2'))), ['main', 'db']);
});

test('one container is restarted alone, and that is no crash', async (context) => {
  const w = world(context);
  await w.boot([pair(1)]);
  assert.equal(await replacedBy(w, () => w.control.restart('web/db')), ['db']);
  assert.equal([w.status()?.restarts, w.told('crashed'), w.told('vanished')], [0, [], []]);
  assert.match(await rejection(w.control.restart('web/cache')), /there are web\/main, web\/db/);
});

test('a version that is replaced before it has proved itself has not failed', async (context) => {
  const w = world(context);
  await w.boot([pair(1, {}, {}, { rollback: true })]);
  await w.pass(10_000);
  await w.declare(pair(2, {}, {}, { rollback: true }));
  await w.declare(pair(3, {}, {}, { rollback: true }));
  assert.equal(await outcomes(w), ['app:1 superseded', 'app:2 unproven', 'app:3 current']);
});

test('a rollback goes by image id, holds across agents, and yields to the next change', async (context) => {
  const w = world(context);
  await w.boot([pair(1)]);
  assert.match(await rejection(w.control.rollback('web', undefined, never)), /no earlier version/);
  w.engine.images.set('kept', 'sha256:app:1');
  await w.declare(pair(2));
  w.engine.images.set('app:1', 'sha256:another');
  w.engine.images.set('kept', 'sha256:app:1');

  assert.equal(await replacedBy(w, () => w.control.rollback('web', undefined, never)), ['main']);
  assert.is(w.live().spec.image, 'sha256:app:1');
  assert.equal(await outcomes(w), ['app:1 superseded', 'app:2 rolled-back', 'app:1 current']);
  assert.equal(await replacedBy(w, () => w.boot([pair(2)])), []);
  assert.match(w.status()?.reason ?? '', /rolled back by the user/);
  await w.control.settled('web', never);

  await w.declare(pair(3));
  assert.equal([w.live().spec.image, w.status()?.reason], ['sha256:app:3', '']);
  const [second] = await w.control.history('web', never);
  await w.control.rollback('web', second.version.slice(0, 6), never);
  await w.pass();
  assert.is(w.live().spec.image, 'sha256:app:2');
  assert.match(await rejection(w.control.rollback('web', 'nonsense', never)), /had no version nonsense/);
});

test('an update takes the images that the tags name now, and a bad one is rolled back', async (context) => {
  const w = world(context);
  await w.boot([pair(1, {}, {}, { rollback: true })]);
  await w.pass(10_000);
  const update = async () => w.control.refresh('web', 'pulled');
  assert.equal(await replacedBy(w, update), []);

  w.engine.registry.set('app:1', 'sha256:bad');
  assert.equal(await replacedBy(w, update), ['main']);
  for (let crashes = 0; crashes < 3; crashes++) {
    await w.crash();
    await w.pass(2000);
  }
  assert.is(w.live().spec.image, 'sha256:app:1');

  w.engine.registry.set('app:1', 'sha256:mended');
  assert.equal(await replacedBy(w, update), ['main']);
  await w.pass(10_000);
  assert.equal([w.live().spec.image, w.status()?.reason], ['sha256:mended', '']);
  assert.equal(await outcomes(w), ['app:1 rolled-back', 'app:1 superseded', 'app:1 current']);
});

test('a diff names what is replaced, and shows no password', () => {
  const version = (word: string, more: object[] = []) => {
    const env = Object.entries({ API_KEY: word, DSN: `pg://ann:${word}@db`, MODE: `${word.length}` }).map(
      ([name, value]) => ({ name, value }),
    );
    return application({
      containers: [container('main', { env }), container('db'), ...more.map(() => container('new', { env }))],
    });
  };
  const { differences, replaces } = compare(version('hunter2'), version('hunter23', [{}]));
  assert.equal(replaces, ['main']);
  assert.equal(differences[2], { field: 'containers.main.env.MODE.value', from: '7', to: '8' });
  assert.equal([differences.length, JSON.stringify(differences).includes('hunter')], [4, false]);
});

test('only the last ten versions can be returned to', async (context) => {
  const w = world(context);
  await w.boot([web({ image: 'app:0' })]);
  for (let stage = 1; stage <= 11; stage++) await w.declare(web({ image: `app:${stage}` }));
  const [first, second] = await w.control.history('web', never);
  assert.match(await rejection(w.control.rollback('web', first.version, never)), /no longer kept/);
  assert.is(await w.control.rollback('web', second.version, never), second.version);
});

test.run();
