import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { collect } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import {
  badLink,
  contentOf,
  EDGE,
  forwardTask,
  manifest,
  startAgent,
  tokenOf,
  valuesAt,
} from '../../support/tasks/forwarding.ts';
import { until } from '../../support/wait.ts';

const test = suite('Forward over a bad link', { needs: ['nats'], timeoutMs: 400_000 });

const MB = 1_000_000;

test('1,000 values and a 50 MB file arrive once each and in order, through cuts and kills', async (context) => {
  const [hub, edge] = await Promise.all([startAgent(context), startAgent(context)]);
  const link = await badLink(context, hub);
  await hub.apply(manifest('hub'));
  await edge.apply(manifest('edge', forwardTask(link.url, await tokenOf(hub))));

  link.isDown = true;
  const large = randomBytes(50 * MB);
  // Equal contents must not pass for repeats. Every tenth is too long to ride in its URI.
  const small = Array.from({ length: 1000 }, (_, n) => ({
    name: `reading-${n}`,
    contents: Buffer.from(`${n % 7}`.repeat(n % 10 === 0 ? 2000 : 1)),
  }));
  await collect(edge.control.pushAll({ to: EDGE, files: small.slice(0, 500) }));
  await edge.control.push({ to: EDGE, name: 'large', bytes: [large] });
  await collect(edge.control.pushAll({ to: EDGE, files: small.slice(500) }));

  let answers = 0;
  Object.assign(link, { isDown: false, bytesPerSecond: 8 * MB, cutAfterBytes: 4 * MB });
  link.loses = () => ++answers % 150 === 0;
  const reach = (what: string, holds: () => boolean) =>
    until(holds, { what, timeoutMs: 120_000, intervalMs: 5 });
  for (const [what, holds, agent] of [
    ['100 requests', () => link.requests >= 100, edge],
    ['250 requests', () => link.requests >= 250, hub],
    ['20 MB', () => link.sent >= 20 * MB, hub],
    ['35 MB', () => link.sent >= 35 * MB, edge],
    ['all of the file', () => link.sent >= 50 * MB, hub],
    ['900 requests', () => link.requests >= 900, edge],
  ] as const) {
    await reach(what, holds);
    await agent.restart();
  }
  await edge.control.drained({ name: 'edge' });
  await hub.control.drained({ name: 'hub' });

  const expected = [...small.slice(0, 500), { name: 'large', contents: large }, ...small.slice(500)];
  const [sent, arrived] = [await valuesAt(edge, EDGE), await valuesAt(hub)];
  assert.equal(
    arrived.map(({ name }) => name),
    expected.map(({ name }) => name),
  );
  assert.equal(
    arrived.map(({ time }) => time),
    sent.map(({ createdAt }) => createdAt),
  );
  for (const [index, value] of arrived.entries())
    assert.ok((await contentOf(hub, value)).equals(expected[index].contents), value.name);
  assert.equal(await collect(edge.control.failed({})), []);
  assert.equal(readdirSync(join(hub.stateDir, 'partials')), []);

  console.log(
    `${link.sent} bytes in ${link.requests} requests, ${link.cuts} cuts, ${link.lostAnswers} lost answers`,
  );
  assert.ok(link.cuts >= 5 && link.lostAnswers >= 5, 'the link was bad');
  // No connection could carry a tenth of the file, and a new start after either kill would have cost 20 MB.
  assert.ok(link.sent < 58 * MB, `${link.sent} bytes were sent`);
});

test.run();
