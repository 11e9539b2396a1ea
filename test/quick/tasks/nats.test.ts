import assert from 'node:assert/strict';
import { headers } from 'nats';
import type { Links } from '../../../actors/ports/links.ts';
import { valueId } from '../../../machines/pipelines/values/value.ts';
import { openOne } from '../../contracts/links-samples.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { source } from '../../support/tasks/contexts.ts';
import { until } from '../../support/wait.ts';

const test = suite('the NATS task type', { needs: ['nats'] });

/** Adds values to the output up/t/o. */
async function produce(links: Links, ...uris: string[]) {
  const { log } = await openOne(links, 'up');
  const { last } = await log.extent();
  const common = {
    pipeline: 'up',
    task: 't',
    output: 'o',
    size: 1,
    keys: { run: '7' },
    createdAt: new Date().toISOString(),
    inputs: {},
  };
  const idAt = (position: number) => valueId(log.key, { kind: 'inbox', position });
  await log.append(uris.map((uri, index) => ({ ...common, id: idAt(last + index + 1), uri, name: 'a.txt' })));
  return log;
}

test('messages become values in order, and a request is answered once it is stored', async (context) => {
  const { url } = await startNats(context);
  const client = await plainClient(context, url);
  const task = source(context, 'NATS', { subject: 'sensors.*' });
  task.start(linksTo(context, url));
  const ask = (text: string) => client.request('sensors.a', Buffer.from(text), { timeout: 30_000 });
  assert.deepEqual((await until(() => ask(''))).json(), { 'annotatedvalue-id': 'k-i1' });

  task.hasRoom = false;
  const large = 'x'.repeat(500_000);
  client.publish('sensors.b', Buffer.from(large));
  const answered = ask('last').then((answer) => [answer.json(), task.values.length]);
  await until(() => task.waitsForRoom);
  assert.equal(task.values.length, 1);
  task.hasRoom = true;
  assert.deepEqual(await answered, [{ 'annotatedvalue-id': 'k-i3' }, 3]);
  assert.deepEqual(task.texts(), ['', large, 'last']);
});

test('headers give a name, keys and a time, and a bad one costs only itself', async (context) => {
  const { url } = await startNats(context);
  const client = await plainClient(context, url);
  const task = source(context, 'NATS', { subject: 'in' });
  task.start(linksTo(context, url));
  function ask(time: string) {
    const sent = headers();
    sent.set('Troupe-Name', 'é.txt');
    sent.set('Troupe-Key-runId', '7');
    sent.set('troupe-time', time);
    return client.request('in', Buffer.from('x'), { timeout: 30_000, headers: sent });
  }
  await until(() => ask('2026-03-01T13:00:00+01:00'));
  assert.match((await ask('noon')).string(), /"warning":"the time/);
  const common = { text: 'x', name: 'é.txt', keys: { runId: '7' } };
  assert.deepEqual(task.values, [{ ...common, time: '2026-03-01T12:00:00.000Z' }, common]);
  assert.match(task.notices[0]?.message ?? '', /k-i2 is stored without a header/);
});

test("an output's subject chains every value once, across crashes and time away", async (context) => {
  const links = linksTo(context, (await startNats(context)).url);
  const task = source(context, 'NATS', { subject: 'troupe.out.up.t.o' });
  await produce(links, (await task.files.put([Buffer.from('1')])).uri, 'data:,2');
  task.notesFail = true;
  await assert.rejects(task.start(links).ended, /crashed/);
  task.notesFail = false;
  const second = task.start(links);
  await until(() => [...task.notes.values()].join().includes('"position":2'));
  await second.stop();

  task.forgetKeys();
  await produce(links, 'data:,3');
  task.start(links);
  await task.has(3);
  await produce(links, 'data:,4');
  await task.has(4);
  assert.deepEqual(
    task.values.map(({ time: _, ...value }) => value),
    ['1', '2', '3', '4'].map((text) => ({ text, name: 'a.txt', keys: { run: '7' } })),
  );
});

test('a chain waits for its pipeline, and follows it into a new life after a purge', async (context) => {
  const { url } = await startNats(context);
  const elsewhere = linksTo(context, url);
  const task = source(context, 'NATS', { subject: 'troupe.out.up.t.o' });
  task.start(linksTo(context, url));
  await until(() => task.notices.some(({ message }) => message.includes('waiting for the output up/t/o')));
  await produce(elsewhere, 'data:,1', 'data:,2');
  await task.has(2);
  await elsewhere.purge('up');
  await produce(elsewhere, 'data:,3');
  await task.has(3);
  assert.deepEqual(task.texts(), ['1', '2', '3']);
});

test('a chain reports what retention took before it could be read, and goes on', async (context) => {
  const links = linksTo(context, (await startNats(context)).url);
  const task = source(context, 'NATS', { subject: 'troupe.out.up.t.o' });
  await produce(links, 'data:,1');
  const first = task.start(links);
  await until(() => task.notes.size);
  await first.stop();
  const log = await produce(
    links,
    'data:,2',
    'data:,3',
    `koalja-file://troupe/${'0'.repeat(64)}?dir=false#a`,
    'data:,5',
  );
  await log.trim(3);
  task.start(links);
  await task.has(2);
  assert.deepEqual(task.texts(), ['1', '5']);
  assert.match(
    task.notices.map(({ message }) => message).join('\n'),
    /removed 2 values.*\n.*-i4 is left out/,
  );
});

test.run();
