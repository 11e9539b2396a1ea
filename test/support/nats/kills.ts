import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import {
  collect,
  noise,
  openOne,
  pushed,
  range,
  readAll,
  request,
  result,
} from '../../contracts/links-samples.ts';
import { startNats } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';
import { linksTo, persist } from './helpers.ts';

/**
 * Works on a log, an inbox, a journal and a shelf while the server is killed again and again. Every worker
 * checks, through an agent that wrote nothing, that what was acknowledged is there exactly once.
 */
export async function workThroughKills(
  scope: Scope,
  kills: number,
  program?: string,
): Promise<Record<string, number>> {
  const server = await startNats(scope, { program });
  const writer = await openOne(linksTo(scope, server.url));
  const other = linksTo(scope, server.url);
  const reader = await openOne(other);
  const done = { values: 0, requests: 0, states: 0, items: 0 };
  const upTo = (most: number) => 1 + Math.floor(Math.random() * most);
  const valueAt = (position: number) => ({
    ...(position % 3 ? result : pushed)(writer.log, position),
    name: 'n'.repeat((position * 37) % 4000),
  });
  let trimmed = 0;
  let revision = 0;
  const items = new Map<string, string>();

  const steps = [
    async () => {
      const last = done.values + upTo(60);
      await persist(() => writer.log.append(range(Math.max(1, done.values - 5), last).map(valueAt)));
      assert.equal(await persist(() => reader.log.extent()), { first: trimmed + 1, last });
      const expected = range(trimmed + 1, last).map((position) => ({ position, entry: valueAt(position) }));
      assert.equal(await persist(() => readAll(reader.log)), expected);
      assert.is((await persist(() => other.value(valueAt(last).id)))?.position, last);
      done.values = last;
      trimmed = Math.max(trimmed, last - (upTo(3) - 1) * upTo(40));
      await persist(() => writer.log.trim(trimmed));
    },
    async () => {
      const n = done.requests + 1;
      assert.is(await writer.inbox.add(request(`${n}`), n % 2 ? `key ${n}` : undefined), n);
      const [read, ...more] = await persist(() => reader.inbox.read(n - 1, 9));
      assert.equal([read?.entry, more], [{ ...request(`${n}`), storedAt: read?.entry.storedAt }, []]);
      if (upTo(3) === 1) await persist(() => writer.inbox.trim(n));
      done.requests = n;
    },
    async () => {
      const state = noise(upTo(40) === 1 ? 1_600_000 : 4 * upTo(5000));
      revision = await persist(() => writer.journal.append('me', revision, state));
      const latest = await persist(() => reader.journal.latest());
      assert.ok(latest?.revision === revision && latest.state === state, `the journal at ${revision}`);
      done.states++;
    },
    async () => {
      const [key, item] = [`k${upTo(8)}`, upTo(3) === 1 ? undefined : noise(4 * upTo(500))];
      await persist(() => (item ? writer.notes.put(key, item) : writer.notes.delete(key)));
      items.delete(key);
      if (item) items.set(key, item);
      if (upTo(6) === 1) {
        const keys = [...[...items.keys()].slice(0, upTo(3) - 1), `k${upTo(8)}`];
        await persist(() => writer.notes.deleteAll(keys));
        for (const each of keys) items.delete(each);
      }
      assert.equal(await persist(() => collect(reader.notes.all())), [...items.values()]);
      assert.is(await persist(() => reader.notes.count()), items.size);
      const probe = `k${upTo(8)}`;
      assert.is(await persist(() => reader.notes.get(probe)), items.get(probe));
      done.items++;
    },
  ];

  let isOver = false;
  const failures: unknown[] = [];
  const workers = steps.map(async (step) => {
    try {
      while (!isOver) await step();
    } catch (error) {
      failures.push(error);
    }
  });
  let killed = 0;
  for (; killed < kills && failures.length === 0; killed++) {
    const before = done.values;
    await until(() => done.values > before || failures.length > 0, { intervalMs: 5, timeoutMs: 50_000 });
    await sleep(upTo(150));
    await server.kill();
    await server.start();
  }
  isOver = true;
  await Promise.all(workers);
  if (failures.length > 0) {
    console.error(
      `After ${killed} kills:`,
      done,
      server
        .log()
        .split('\n')
        .filter((line) => /\[(ERR|WRN|FTL)|panic/.test(line))
        .slice(-9),
    );
    throw failures[0];
  }
  return done;
}
