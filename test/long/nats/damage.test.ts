import { headers } from 'nats';
import * as assert from 'uvu/assert';
import { entriesOf } from '../../../actors/pipelines/task/reading.ts';
import type { Links } from '../../../actors/ports/links.ts';
import type { Span } from '../../../machines/pipelines/values/extent.ts';
import {
  collect,
  openOne,
  originsIn,
  pushed,
  range,
  readAll,
  request,
  result,
} from '../../contracts/links-samples.ts';
import { flipBit, loseFrom } from '../../support/nats/blocks.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { startNats } from '../../support/rig-nats.ts';
import { suite } from '../../support/suite.ts';
import { source } from '../../support/tasks/contexts.ts';
import { until } from '../../support/wait.ts';

const PROGRAMS = ['nats-server', 'nats-server-2.10'];
const test = suite('damaged blocks on a real server', { needs: PROGRAMS });

// A server that was stopped trusts its index, and one that was killed checks its blocks. Versions differ in both.
for (const program of PROGRAMS) {
  for (const end of ['stop', 'kill'] as const) {
    for (const damaged of [3, 5]) {
      test(`after a ${end} of ${program} and a flipped bit in message ${damaged} of 5, new writes last`, async (context) => {
        const server = await startNats(context, { program });
        const old = await openOne(linksTo(context, server.url));
        for (const n of range(1, 5)) {
          await old.log.append([result(old.log, n)]);
          await old.inbox.add(request(`${n}`));
          await old.journal.append('me', n - 1, n);
        }
        await server[end]();
        for (const stream of ['_values_', '_inbox_']) flipBit(server, stream, damaged);
        flipBit(server, '_journal_', 5);
        await server.start();

        const links = linksTo(context, server.url);
        const { log, inbox, journal } = await openOne(links);
        for (const each of [log, inbox]) await each.mend(5);
        const spans: Span[] = [];
        await collect(entriesOf(log, 0, undefined, ({ span }) => spans.push(span)));
        for (const span of spans) await log.giveUp(span);
        await readAll(inbox);
        const sound = await originsIn(log);
        assert.equal(
          sound.slice(0, damaged - 1),
          range(1, damaged - 1).map((n) => `s${n}`),
        );
        assert.not(sound.includes(`s${damaged}`));
        for (const stream of ['values', 'inbox'])
          assert.ok(
            links.notices.some(({ type, message }) => type === 'nats.lost' && message.includes(stream)),
            stream,
          );

        await log.append([result(log, 6)]);
        const position = await inbox.add(request('new'));
        await journal.append('me', (await journal.latest())?.revision ?? 0, 'new');
        await server.kill();
        await server.start();

        const next = await persist(() => openOne(linksTo(context, server.url)));
        const [value, ...more] = await readAll(next.log, 5);
        assert.equal([value?.entry, more], [result(log, 6), []]);
        assert.equal((await next.inbox.read(position - 1, 1))[0]?.entry.payload, request('new').payload);
        assert.ok(position > 5);
        const latest = await next.journal.latest();
        assert.is(latest?.state, 'new');
      });
    }
  }
}

test('a set-aside snapshot that is damaged is reported, and no longer counted', async (context) => {
  const server = await startNats(context, { program: PROGRAMS[1] });
  const old = await openOne(linksTo(context, server.url));
  for (const id of 'abc') await old.setAside.put(id, { id } as any);
  await server.stop();
  flipBit(server, '_aside_', 2);
  await server.start();
  const links = linksTo(context, server.url);
  assert.is(await (await openOne(links)).setAside.count(), 2);
  assert.match(links.notices.map(({ message }) => message).join(), /cannot read 1 item .*aside of p\/t/);
});

test('what is sent to an inbox that lost its end, before an agent looks, is not taken for what was lost', async (context) => {
  const server = await startNats(context, { program: PROGRAMS[1] });
  const first = linksTo(context, server.url);
  const old = await openOne(first);
  for (const text of 'abc') await old.inbox.add(request(text));
  const moved = await readAll(old.inbox);
  await old.log.append(
    moved.map(({ position, entry }) => ({ ...pushed(old.log, position), createdAt: entry.storedAt })),
  );
  await first.close();
  await server.stop();
  loseFrom(server, '_inbox_', 2);
  await server.start();
  const client = await plainClient(context, server.url);
  const sent = headers();
  sent.set('Troupe-Key-runId', '北');
  sent.set('Troupe-Time', 'noon');
  assert.is((await client.jetstream().publish('troupe.in.p.t.o', 'early', { headers: sent })).seq, 2);

  const { inbox } = await openOne(linksTo(context, server.url));
  await inbox.mend(3);
  assert.equal(
    (await readAll(inbox, 3)).map(
      ({ entry }) =>
        entry.kind === 'bytes' && [
          Buffer.from(entry.bytes).toString(),
          Object.fromEntries(entry.fields ?? []),
        ],
    ),
    [['early', { 'key.runId': '北', time: 'noon' }]],
  );
});

test('a chain that has read past the end of a shortened output misses none of its new values', async (context) => {
  const server = await startNats(context, { program: PROGRAMS[1] });
  const produce = async (links: Links, ...numbers: number[]) => {
    const { log } = await openOne(links, 'up');
    const at = (n: number) => ({ uri: `data:,${n}`, createdAt: `2026-01-0${n}T00:00:00.000Z` });
    await log.append(numbers.map((n) => ({ ...result(log, n), ...at(n) })));
  };
  const task = source(context, 'NATS', { subject: 'troupe.out.up.t.o' });
  const first = linksTo(context, server.url);
  await produce(first, 1, 2, 3);
  const running = task.start(first);
  await until(() => task.values.length === 3);
  await running.stop();
  await first.close();
  await server.stop();
  loseFrom(server, '_values_', 2);
  await server.start();

  const links = linksTo(context, server.url);
  await produce(links, 4, 5, 6);
  task.start(links);
  await until(() => task.texts().includes('6'));
  assert.equal(task.texts(), ['1', '2', '3', '4', '5', '6']);
});

test.run();
