import { headers } from 'nats';
import * as assert from 'uvu/assert';
import { entriesOf } from '../../../actors/pipelines/task/reading.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { type Span, unread } from '../../../machines/pipelines/values/extent.ts';
import { collect, openOne, range, readAll, rejects, result } from '../../contracts/links-samples.ts';
import { flipBit, loseFrom } from '../../support/nats/blocks.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { startNats, startNatsCluster } from '../../support/rig-nats.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const PROGRAMS = ['nats-server', 'nats-server-2.10'];
const test = suite('groups and ranges on a real server', { needs: PROGRAMS });

const results = (log, from: number, to: number) => range(from, to).map((n) => result(log, n));
const numbersIn = (placed) => placed.map(({ entry }) => Number(/-s(\d+)/.exec(entry.id)?.[1]));

async function outsider(scope: Scope, url: string) {
  const client = await plainClient(scope, url);
  const { streams } = await client.jetstreamManager();
  const heard = (subject: string) => {
    const messages: string[] = [];
    client.subscribe(subject, { callback: (_, message) => messages.push(message.string()) });
    return client.flush().then(() => messages);
  };
  const values = async () => {
    const name = (await streams.names().next()).find((each) => each.includes('_values_')) ?? '';
    return streams.info(name);
  };
  return { client, streams, heard, values };
}

test('the results of one run are stored without their run and parents, and read and announced whole', async (context) => {
  const { url } = await startNats(context);
  const { heard, values: stream } = await outsider(context, url);
  const announced = await heard('troupe.out.>');
  const { log } = await openOne(linksTo(context, url));
  const shared = {
    run: { command: ['x'.repeat(3000)] },
    inputs: { in: range(1, 30).map((n) => `parent-s${n}`) },
  };
  const values = range(0, 4999).map((index) => ({
    ...result(log, 1, index),
    ...shared,
    uri: `data:,${index}`,
    ...(index % 3 === 0 && { name: `${index}.txt` }),
    ...(index % 7 === 0 && { keys: { k: `${index}` } }),
  }));
  await log.append(values);

  const { messages, bytes } = (await stream()).state;
  assert.ok(messages < 10 && bytes < 50 * values.length, `${messages} messages, ${bytes} bytes`);
  const other = linksTo(context, url);
  assert.equal(
    await readAll((await openOne(other)).log),
    values.map((entry, index) => ({ position: index + 1, entry })),
  );
  assert.equal(await other.value(values[2345].id), { position: 2346, entry: values[2345] });
  await until(() => announced.length >= values.length);
  assert.equal(
    announced.map((text) => JSON.parse(text)),
    values,
  );
});

test('a group whose writer died after storing it is announced once, by the repeat', async (context) => {
  const server = await startNats(context);
  const announced = await (await outsider(context, server.url)).heard('troupe.out.>');
  const relay = await startRelay(context, server.port);
  const dying = linksTo(context, relay.url);
  const { log } = await openOne(dying);
  relay.cutAfter('.values.group _INBOX');
  await rejects(log.append(results(log, 1, 10)), Unavailable);
  await dying.close();

  for (const last of [10, 10, 11]) {
    const next = await openOne(linksTo(context, server.url));
    await next.log.append(results(log, 1, last));
  }
  await until(() => announced.length >= 11);
  assert.equal(
    announced.map((text) => JSON.parse(text)),
    results(log, 1, 11),
  );
});

test('groups that nobody listens to are not sent out, and a new subscriber misses none', async (context) => {
  const server = await startNats(context);
  const relay = await startRelay(context, server.port);
  const { log } = await openOne(linksTo(context, relay.url));
  await log.append(results(log, 1, 100));
  relay.cutAfter('PUB troupe.out.', 2);
  await log.append(results(log, 101, 200));
  relay.cutAfter(undefined);
  const announced = await (await outsider(context, server.url)).heard('troupe.out.p.t.o');
  await log.append(results(log, 201, 300));
  await until(() => announced.length >= 100);
  assert.equal([relay.cuts, announced.map((text) => JSON.parse(text))], [0, results(log, 201, 300)]);
});

test('a stream of the first format is read, and takes groups behind its values', async (context) => {
  const { url } = await startNats(context);
  const { client, streams, values } = await outsider(context, url);
  const { log: old } = await openOne(linksTo(context, url));
  const { config } = await values();
  const description = config.description?.replace('format 2', 'format 1');
  await streams.update(config.name, { ...config, description, subjects: [config.subjects[0]] });
  for (const n of range(1, 40)) {
    const marks = headers();
    marks.set('Troupe-Marks', `-1 ${n} 0`);
    await client.jetstream().publish(config.subjects[0], JSON.stringify(result(old, n)), { headers: marks });
  }
  const { log } = await openOne(linksTo(context, url));
  await log.append(results(log, 30, 100));

  const { log: reader } = await openOne(linksTo(context, url));
  for (const after of [70, 0, 39, 40, 41, 99])
    assert.equal(numbersIn(await readAll(reader, after)), range(after + 1, 100));
  assert.match((await values()).config.description ?? '', 'troupe format 2');
});

for (const program of PROGRAMS) {
  test(`positions that ${program} lost with a group are not given again`, async (context) => {
    const server = await startNats(context, { program });
    const old = await openOne(linksTo(context, server.url));
    for (const [from, to] of [
      [1, 100],
      [101, 5000],
    ])
      await old.log.append(results(old.log, from, to));
    await server.stop();
    loseFrom(server, '_values_', 3);
    await server.start();

    const links = linksTo(context, server.url);
    const { log } = await openOne(links);
    await log.mend(5000);
    await log.append(results(log, 5001, 5010));
    assert.match(links.notices.map(({ message }) => message).join(), 'lost values 101 to 5000 of');
    const { log: reader } = await openOne(linksTo(context, server.url));
    assert.equal(await reader.extent(), { first: 1, last: 5010, gaps: [{ first: 101, last: 5000 }] });
    for (const after of [100, 3000, 5000])
      assert.equal(numbersIn(await readAll(reader, after)), range(5001, 5010));
  });
}

test('a reader within a damaged group is held up until that is given up, and loses no more', async (context) => {
  const server = await startNats(context, { program: PROGRAMS[0] });
  const old = await openOne(linksTo(context, server.url));
  for (const from of [1, 101, 201]) await old.log.append(results(old.log, from, from + 99));
  await server.stop();
  flipBit(server, '_values_', 3);
  await server.start();

  const { log } = await openOne(linksTo(context, server.url));
  for (const after of [0, 100, 150, 198]) {
    const spans: Span[] = [];
    const read = await collect(entriesOf(log, after, undefined, ({ span }) => spans.push(span)));
    assert.equal(
      [spans, numbersIn(read)],
      [[{ first: 101, last: 199 }], [...range(after + 1, 100), ...range(200, 300)]],
    );
  }
  await log.giveUp({ first: 101, last: 199 });
  assert.equal(numbersIn(await readAll(log, 150)), range(200, 300));
  assert.is(unread(await log.extent(), 0), 201);
});

for (const consumers of ['allowed', 'refused']) {
  test(`an inbox is read by range, or one by one where consumers are ${consumers}`, async (context) => {
    const { url } = await startNats(context);
    const { client, streams, heard } = await outsider(context, url);
    const { inbox } = await openOne(linksTo(context, url));
    if (consumers === 'refused') {
      const { config } = (await collect(streams.list())).find(({ config }) =>
        config.name.includes('_inbox_'),
      ) as any;
      await streams.delete(config.name);
      await streams.add({ ...config, max_consumers: 1 });
      await (await client.jetstreamManager()).consumers.add(config.name, {
        durable_name: 'theirs',
        ack_policy: 'none' as any,
      });
    }
    const keyed = (n: number) => {
      const fields = headers();
      fields.set('Troupe-Key-runId', `北${n}`);
      return { headers: fields };
    };
    await Promise.all(
      range(1, 1000).map((n) => client.jetstream().publish('troupe.in.p.t.o', `${n}`, keyed(n))),
    );
    const gets = await heard('$JS.API.STREAM.MSG.GET.*');
    const all = await readAll(inbox);
    await client.flush();
    assert.is(gets.length < 20, consumers === 'allowed', `${gets.length} single reads`);
    assert.is(all.length, 1000);
    for (const position of [1, 500, 1000])
      assert.equal(await inbox.read(position - 1, 1), [all[position - 1]]);
  });
}

test('a cluster stores a thousand values with two writes', async (context) => {
  const nodes = await startNatsCluster(context);
  const { log } = await persist(() => openOne(linksTo(context, nodes[0].url, { replicas: 3 })));
  await persist(() => log.append(results(log, 1, 1000)));
  assert.is((await (await outsider(context, nodes[1].url)).values()).state.messages, 2);
  const reader = await persist(() => openOne(linksTo(context, nodes[2].url, { replicas: 3 })));
  assert.equal(numbersIn(await readAll(reader.log, 10)), range(11, 1000));
});

test.run();
