import { mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { headers, type NatsConnection } from 'nats';
import * as assert from 'uvu/assert';
import { tokenOf } from '../../../adapters/nats/streams/layout.ts';
import { Corrupt, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import {
  collect,
  noise,
  openOne,
  originsIn,
  pushed,
  range,
  readAll,
  rejects,
  request,
  result,
  specOf,
} from '../../contracts/links-samples.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { workThroughKills } from '../../support/nats/kills.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { type NatsOptions, startNats } from '../../support/rig-nats.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('streams on a real server', { needs: ['nats'] });

async function setUp(scope: Scope, options?: NatsOptions) {
  const server = await startNats(scope, options);
  const client = await plainClient(scope, server.url);
  const manager = await client.jetstreamManager();
  const streams = () => collect(manager.streams.list());
  const stream = async (part: string) => {
    const found = (await streams()).find(({ config }) => config.name.includes(part));
    assert.ok(found, `no stream has ${part} in its name`);
    return found;
  };
  return { server, client, manager, streams, stream, links: linksTo(scope, server.url) };
}

const send = (client: NatsConnection, text: string, msgID?: string) =>
  client.jetstream().publish('troupe.in.p.t.o', Buffer.from(text), { msgID });

test(
  'nothing is lost or doubled when the server is killed during writes and trims',
  async (context) => {
    const done = await workThroughKills(context, 30);
    for (const [kind, count] of Object.entries(done)) assert.ok(count > 0, kind);
  },
  { timeoutMs: 180_000 },
);

test('a repeat adds nothing after the duplicate window, a trim and a kill', async (context) => {
  const { server, client, manager, stream } = await setUp(context);
  const { log, inbox } = await openOne(linksTo(context, server.url, { duplicateWindowMs: 200 }));
  const { config } = await stream('_values_');
  await manager.streams.update(config.name, { ...config, duplicate_window: 100e6 });
  const values = [result(log, 1), pushed(log, 1)];
  await log.append(values);
  await inbox.add(request('a'), 'key');
  await send(client, 'probe', 'id');
  await until(async () => !(await send(client, 'probe', 'id')).duplicate, { what: 'the window to pass' });
  await log.trim(2);
  await server.kill();
  await server.start();

  const next = await openOne(linksTo(context, server.url));
  await next.log.append(values);
  assert.equal(
    [await next.log.extent(), await next.inbox.add(request('a'), 'key')],
    [{ first: 3, last: 2 }, 1],
  );
});

test('a batch does not run on over the message of another writer', async (context) => {
  const { server, links } = await setUp(context);
  const [stale, other] = [(await openOne(links)).log, (await openOne(linksTo(context, server.url))).log];
  await stale.append([result(stale, 1)]);
  await other.append([pushed(other, 1)]);
  await stale.append([result(stale, 2), result(stale, 3), result(stale, 4)]);
  assert.equal(await originsIn(other), ['s1', 'i1', 's2', 's3', 's4']);
});

test('a write whose answer is lost is stored once', async (context) => {
  const { server } = await setUp(context);
  const relay = await startRelay(context, server.port);
  const { inbox, journal, log } = await openOne(linksTo(context, relay.url));
  const large = noise(2_000_000);

  relay.cutAfter(`PUB troupe.store.`);
  assert.is(await inbox.add(request('a')), 1);
  relay.cutAfter('.journal _INBOX', 3); // Two parts, and the entry.
  await rejects(journal.append('me', 0, large), Unavailable);
  assert.is(await persist(() => journal.append('me', 0, large)), 1);
  relay.cutAfter('.values _INBOX');
  await rejects(log.append([result(log, 1)]), Unavailable);
  await persist(() => log.append([result(log, 1), result(log, 2)]));

  assert.equal([relay.cuts, (await inbox.extent()).last, await originsIn(log)], [3, 1, ['s1', 's2']]);
  assert.ok((await journal.latest())?.state === large);
});

test('a journal entry that is cut off between its parts is ignored, and its parts are freed', async (context) => {
  const { server, stream } = await setUp(context);
  const relay = await startRelay(context, server.port);
  const { journal } = await openOne(linksTo(context, relay.url));
  await journal.append('me', 0, 'small');
  relay.cutAfter('.parts.journal _INBOX', 2);
  await rejects(journal.append('me', 1, noise(4_000_000)), Unavailable);
  assert.equal(await persist(() => journal.latest()), { revision: 1, state: 'small' });
  assert.is((await stream('_parts_')).state.messages, 2);
  await journal.append('me', 1, noise(2_000_000));
  assert.is((await stream('_parts_')).state.messages, 2);
  await journal.append('me', 2, 'small');
  assert.is((await stream('_parts_')).state.messages, 0);
});

test(
  'opening and purging can be cut off after any request, and repeated',
  async (context) => {
    const { server, links, streams } = await setUp(context);
    const relay = await startRelay(context, server.port);
    const ours = async () =>
      (await streams()).filter(({ config }) => config.name.startsWith('troupe_p_')).length;
    const changes = [
      { from: undefined, to: specOf('p'), streams: 3 },
      { from: specOf('p', { t: ['old'], gone: [] }), to: specOf('p'), streams: 3 },
      { from: specOf('p'), to: undefined, streams: 0 },
    ];
    for (const change of changes) {
      for (let requests = 1, wasCut = true; wasCut; requests++) {
        await (change.from ? links.open(change.from) : links.purge('p'));
        const doomed = linksTo(context, relay.url);
        await doomed.pipelines();
        relay.cutAfter('PUB ', requests);
        wasCut = await (change.to ? doomed.open(change.to) : doomed.purge('p')).then(
          () => false,
          () => true,
        );
        relay.cutAfter(undefined);
        await doomed.close();
        assert.ok(wasCut || requests > 5);

        for (const task of (await links.find('p'))?.tasks.values() ?? []) await task.inbox.extent();
        await (change.to ? links.open(change.to) : links.purge('p'));
        assert.is(await ours(), change.streams, `cut after ${requests} requests`);
      }
    }
  },
  { timeoutMs: 180_000 },
);

test('a stream whose making was cut off by a kill is whole once it is made again', async (context) => {
  const { server, links } = await setUp(context);
  await server.kill();
  const folder = join(server.dataDir, 'jetstream', '$G', 'streams', 'troupe_pipelines');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'meta.inf'), '');
  await server.start();
  await openOne(links);
  await server.restart();
  assert.equal(await persist(() => links.pipelines()), ['p']);
});

test('a plain client is answered once its bytes are stored, with no agent running', async (context) => {
  const { server, client, links } = await setUp(context);
  await openOne(links);
  await links.close();
  const answer = await client.request('troupe.in.p.t.o', Buffer.from('one'), { timeout: 30_000 });
  assert.is(answer.json<{ seq: number }>().seq, 1);
  await send(client, 'two', 'same');
  await send(client, 'again', 'same');
  const named = headers();
  named.set('troupe-name', 'a.txt');
  client.publish('troupe.in.p.t.o', Buffer.alloc(1_000_000), { headers: named });

  const { inbox } = await openOne(linksTo(context, server.url));
  context.defer(inbox.watch(() => {}));
  await until(async () => (await inbox.extent()).last === 3);
  assert.equal(
    (await readAll(inbox)).map(
      ({ entry }) => entry.kind === 'bytes' && [entry.bytes.length, entry.fields?.[0]?.[1]],
    ),
    [
      [3, undefined],
      [3, undefined],
      [1_000_000, 'a.txt'],
    ],
  );
  await rejects(client.request('troupe.in.p.t.nothing'), Error, /503/);
});

test('a plain client hears each value as JSON, and is answered by a subscriber', async (context) => {
  const { client, links } = await setUp(context);
  const { log } = await openOne(links);
  const heard = client.subscribe('troupe.out.p.t.o', { max: 1 });
  await client.flush();
  await log.append([result(log, 1)]);
  assert.equal(
    (await collect(heard)).map((message) => message.json()),
    [result(log, 1)],
  );

  const messages = await links.subscribe('ask', new AbortController().signal);
  const answer = client.request('ask', Buffer.from('?'), { timeout: 30_000 });
  for await (const message of messages) {
    message.respond(Buffer.from('!'));
    break;
  }
  assert.is((await answer).string(), '!');
});

test('under a small max_payload documents still fit, and a large value is refused', async (context) => {
  const { links } = await setUp(context, { config: 'max_payload: 4096' });
  const { log, journal } = await openOne(links);
  const state = noise(100_000);
  await journal.append('me', 0, state);
  assert.ok((await journal.latest())?.state === state);
  const large = { ...result(log, 2), name: 'n'.repeat(4000) };
  await rejects(log.append([result(log, 1), large]), Refused, /-s2.*Raise max_payload/);
  assert.equal(await originsIn(log), ['s1']);
  const spec = { ...specOf('big'), namespace: noise(20_000) };
  await links.open(spec);
  assert.equal((await links.find('big'))?.spec, spec);
});

test('trims, deletions and new journal entries give the disk back', async (context) => {
  const { server, links, stream } = await setUp(context);
  const { log, inbox, journal, notes } = await openOne(links);
  await inbox.add(request(noise(2_000_000)));
  await notes.put('a', noise(2_000_000));
  await notes.delete('a');
  await inbox.trim(1);
  assert.is((await stream('_parts_')).state.messages, 0);
  for (const n of range(1, 40)) await journal.append('me', n - 1, n);
  assert.is((await stream('_journal_')).state.messages, 16);

  await log.append(range(1, 120).map((n) => ({ ...result(log, n), name: 'n'.repeat(500_000) })));
  await log.trim(120);
  const { config, state } = await stream('_values_');
  const blocks = join(server.dataDir, 'jetstream', '$G', 'streams', config.name, 'msgs');
  const bytes = readdirSync(blocks).reduce((sum, name) => sum + statSync(join(blocks, name)).size, 0);
  assert.is(state.messages, 1);
  assert.ok(bytes < 10e6, `${bytes} bytes are left of 60 MB`);
});

test('what someone else removes or writes is reported, never skipped', async (context) => {
  const { server, client, manager, links, stream } = await setUp(context);
  const { log, inbox, key } = await openOne(links);
  await log.append([result(log, 1), result(log, 2)]);
  await inbox.add(request('a'));
  for (const junk of ['{', '{"kind":"value"}'])
    await client.jetstream().publish(`troupe.store.${key}.inbox.x`, junk);
  await inbox.add(request('b'));
  for (const part of ['_values_', '_inbox_'])
    await manager.streams.deleteMessage((await stream(part)).config.name, 1);

  const other = linksTo(context, server.url);
  await rejects(other.value(result(log, 1).id), Corrupt, /Message 1 is missing/);
  const found = (await other.find('p'))?.tasks.get('t')?.outputs.get('o');
  assert.ok(found);
  await rejects(found.read(0, 9), Corrupt, /Message 1 is missing/);
  const next = await openOne(other);
  assert.match(other.notices[0]?.message ?? '', /^Values 1 to 1 of output o are gone/);
  assert.equal(await originsIn(next.log), ['s2']);
  assert.equal(
    (await readAll(next.inbox)).map(({ entry }) => entry.kind),
    ['unreadable', 'unreadable', 'unreadable', 'value'],
  );
  await manager.streams.delete((await stream('_journal_')).config.name);
  await rejects(openOne(links), Corrupt, /journal of p\/t.*--purge/);
  await links.purge('p');
  await openOne(links);
});

test('an inbox that is shorter than its outputs remember is padded', async (context) => {
  const { server, links } = await setUp(context);
  const { log } = await openOne(links);
  await log.append([pushed(log, 3)]);
  const { inbox } = await openOne(linksTo(context, server.url));
  assert.is(await inbox.add(request('a')), 4);
  assert.equal(
    (await readAll(inbox)).map(({ entry }) => entry.kind),
    ['unreadable', 'unreadable', 'unreadable', 'value'],
  );
});

test('a trim on record that is past the end of its log hides nothing new', async (context) => {
  const { server, client, links } = await setUp(context);
  const { log } = await openOne(links);
  await log.append([result(log, 1)]);
  await log.trim(1);
  await client.jetstream().publish(`troupe.store.trims.${tokenOf(log.key)}`, '9');
  const next = (await openOne(linksTo(context, server.url))).log;
  await next.append([result(log, 2)]);
  assert.equal(await originsIn((await openOne(linksTo(context, server.url))).log), ['s2']);
});

test('an item that a crash left beside its replacement is neither listed nor counted', async (context) => {
  const { client, stream, links, server } = await setUp(context);
  const { notes } = await openOne(links);
  for (const key of ['replaced', 'deleted', 'kept']) await notes.put(key, `old ${key}`);
  const subjectOf = async (key: string) =>
    (await stream('notes')).config.subjects[0].replace('*', tokenOf(key));
  const mark = headers();
  mark.set('Troupe-Deleted', 'true');
  await client.jetstream().publish(await subjectOf('replaced'), '"new"');
  await client.jetstream().publish(await subjectOf('deleted'), 'null', { headers: mark });

  const later = (await openOne(linksTo(context, server.url))).notes;
  assert.equal(await collect(later.all()), ['old kept', 'new']);
  assert.is(await later.count(), 2);
  assert.is(await later.get('deleted'), undefined);
});

test('a deletion of many items that was cut off, or that the server forgot, is finished by any reader', async (context) => {
  const { client, stream, links, server } = await setUp(context);
  for (const [pipeline, read] of Object.entries({
    a: async (notes) => assert.is(await notes.get('2'), undefined),
    b: async (notes) => assert.is(await notes.count(), 2),
    c: async (notes) => assert.equal(await collect(notes.all()), [3, 'again']),
  })) {
    const { notes, key } = await openOne(links, pipeline);
    for (const n of range(1, 5)) await notes.put(`${n}`, n);
    const subject = (token: string) => `troupe.store.${key}.notes.${token}`;
    const mark = headers();
    mark.set('Troupe-Deleted', 'true');
    const deletion = { through: 2, others: [4, 5].map((n) => [tokenOf(`${n}`), n]) };
    await client.jetstream().publish(subject('deleted'), JSON.stringify(deletion), { headers: mark });
    await notes.put('5', 'again');
    await read((await openOne(linksTo(context, server.url), pipeline)).notes);
  }
  assert.is((await stream('notes')).state.messages, 3);
});

test('items that were deleted together stay deleted through later deletions and kills', async (context) => {
  const server = await startNats(context);
  const { notes } = await openOne(linksTo(context, server.url));
  let left: number[] = [];
  for (const round of range(0, 11)) {
    for (const n of range(30 * round, 30 * round + 29)) {
      await persist(() => notes.put(`${n}`, { n, filling: noise(40_000) }));
      left.push(n);
    }
    const going = left.filter((_, at) => (round % 4 === 3 ? at < 20 : at % 2 === round % 2));
    await persist(() => notes.deleteAll(going.map(String)));
    left = left.filter((n) => !going.includes(n));
    await server.kill();
    await server.start();
    const found = await persist(() => collect(notes.all()));
    assert.equal([found.map(({ n }: any) => n), await persist(() => notes.count())], [left, left.length]);
  }
});

test('the oldest items of a shelf are deleted with two writes', async (context) => {
  const { client, links } = await setUp(context);
  const { notes } = await openOne(links);
  const keys = range(1, 200).map(String);
  for (const key of [...keys, 'kept']) await notes.put(key, key);
  const writes = ['troupe.store.>', '$JS.API.STREAM.MSG.DELETE.>', '$JS.API.STREAM.PURGE.>'].map((subject) =>
    client.subscribe(subject, { callback() {} }),
  );
  await client.flush();
  await notes.deleteAll(keys);
  await client.flush();
  assert.equal(
    writes.map((each) => each.getReceived()),
    [1, 0, 1],
  );
  assert.equal(await collect(notes.all()), ['kept']);
});

/** Puts a plain subscriber in the place of a journal's stream, to answer as later servers can. */
async function journalAnswering(scope: Scope, answer: () => object | undefined) {
  const { server, client, manager, stream } = await setUp(scope);
  const links = linksTo(scope, server.url, { requestMs: 2000 });
  const { journal } = await openOne(links);
  await journal.append('me', 0, 'first');
  const { config } = await stream('journal');
  await manager.streams.update(config.name, { subjects: ['elsewhere'] });
  client.subscribe(config.subjects[0], {
    callback(_, message) {
      if (answer()) message.respond(JSON.stringify(answer()));
    },
  });
  await client.flush();
  return { links, append: () => journal.append('me', 1, 'second') };
}

test('a server that is too busy for a write has an outage, and has refused nothing', async (context) => {
  let error = {};
  const { append } = await journalAnswering(context, () => ({ error }));
  for (error of [
    { code: 429, err_code: 10167, description: 'too many requests' },
    { code: 409, err_code: 10158, description: 'duplicate message id is in process' },
  ])
    await rejects(append(), Unavailable, /too many|in process/);
});

test('a stream that keeps leaving writes unanswered is reported as an outage', async (context) => {
  const { links, append } = await journalAnswering(context, () => undefined);
  await rejects(append(), Unavailable, /did not answer/);
  assert.equal(links.notices, []);
  await rejects(append(), Unavailable, /answers no write/);
  assert.is(links.notices[0]?.type, 'nats.unavailable');
});

test('a stream of a newer format is refused, and left as it is', async (context) => {
  const { server, manager, links, streams, stream } = await setUp(context);
  await openOne(links);
  for (const { config } of await streams())
    assert.match(config.description ?? '', /^troupe format (2: values|1: (?!values))/);
  for (const part of ['_inbox_', 'troupe_pipelines']) {
    const { config } = await stream(part);
    await manager.streams.update(config.name, { ...config, description: 'troupe format 3: later' });
    await rejects(openOne(linksTo(context, server.url)), Refused, /has format 3.*Upgrade Troupe/);
  }
  await rejects(linksTo(context, server.url).purge('p'), Refused, /has format 3/);
  assert.is((await streams()).length, 4);
});

test('a spec that the server cannot hold is refused, and what was there stays', async (context) => {
  const { server, manager, links } = await setUp(context);
  const { log } = await openOne(links);
  await log.append([result(log, 1)]);
  await manager.streams.add({ name: 'theirs', subjects: ['troupe.in.*.t.taken'] });
  await rejects(links.open(specOf('p', { t: ['taken'] })), Refused, /No other stream may take/);
  assert.equal(await originsIn((await openOne(links)).log), ['s1']);
  await rejects(links.open(specOf('q', { t: ['taken'] })), Refused);
  assert.equal(await links.pipelines(), ['p']);
  await rejects(openOne(linksTo(context, server.url, { replicas: 3 }), 'r'), Refused, /replicas/);
});

test.run();
