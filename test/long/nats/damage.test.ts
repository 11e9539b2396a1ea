import * as assert from 'uvu/assert';
import { entriesOf } from '../../../actors/pipelines/reading.ts';
import type { Span } from '../../../machines/pipeline/extent.ts';
import {
  collect,
  openOne,
  originsIn,
  range,
  readAll,
  request,
  result,
} from '../../contracts/links-samples.ts';
import { flipBit } from '../../support/nats/blocks.ts';
import { linksTo, persist } from '../../support/nats/helpers.ts';
import { startNats } from '../../support/rig-nats.ts';
import { suite } from '../../support/suite.ts';

const PROGRAMS = ['nats-server', 'nats-server-2.10'];
const test = suite('damaged blocks on a real server', { needs: PROGRAMS });

// A server that was stopped trusts its index, and one that was killed checks its blocks. Versions differ in both.
for (const program of PROGRAMS) {
  for (const end of ['stop', 'kill'] as const) {
    for (const damaged of [1, 3, 5]) {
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

test.run();
