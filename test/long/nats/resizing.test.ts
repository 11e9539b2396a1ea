import * as assert from 'uvu/assert';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { collect, noise, range, rejects } from '../../contracts/links-samples.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { accountWith, NEWEST, OLDEST } from '../../support/nats/set-ups.ts';
import { startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';

const RESIZE = '$JS.API.STREAM.UPDATE.KV_troupe_devices_f';

async function fill(links, prefix: string, count: number) {
  const { devices } = links.fleet('f');
  for (const n of range(1, count)) await devices.put(`${prefix}${n}`, { prefix, text: noise(40_000) });
}

async function keysOf(links, prefix: string) {
  const items = await collect<any>(links.fleet('f').devices.all());
  return items.filter(({ item }) => item.prefix === prefix).length;
}

for (const program of [OLDEST, NEWEST]) {
  const test = suite(`agents that resize one stream on ${program}`, { needs: [program] });

  async function account(scope: Scope) {
    const { url } = await startNats(scope, { program, config: accountWith('max_bytes_required: true') });
    return url;
  }

  /** One agent's first resize is held up on its way to the server. */
  async function stalledResize(scope: Scope) {
    const url = await account(scope);
    const relay = await startRelay(scope, Number(new URL(url).port));
    const [slow, other] = [linksTo(scope, relay.url), linksTo(scope, url, { requestMs: 3000 })];
    await fill(slow, 'first', 1);
    const stalled = relay.stallAt(RESIZE);
    const filling = fill(slow, 'slow', 10).catch(() => {});
    return { url, relay, other, filling, release: await stalled };
  }

  test('a resize that arrives late drops nothing', async (context) => {
    const { other, filling, release } = await stalledResize(context);
    const refusal = await fill(other, 'other', 40).catch((error) => error);
    const stored = await keysOf(other, 'other');
    release();
    await filling;
    assert.equal([await keysOf(other, 'first'), await keysOf(other, 'other')], [1, stored]);
    assert.match(refusal.message, /Another agent is changing the NATS stream KV_troupe_devices_f/);
    await persist(() => fill(other, 'other', 40));
    assert.is(await keysOf(other, 'other'), 40);
  });

  test('one that is cut off in a resize holds up nobody, and leaves no lock', async (context) => {
    const { url, relay, other, filling } = await stalledResize(context);
    await rejects(fill(other, 'other', 40), Unavailable, /Another agent/);
    relay.block(true);
    await filling;
    await persist(() => fill(other, 'other', 40));
    assert.equal([await keysOf(other, 'first'), await keysOf(other, 'other')], [1, 40]);
    const { streams } = await (await plainClient(context, url)).jetstreamManager();
    assert.is((await streams.info('troupe_locks')).state.messages, 0);
  });

  test('several that fill it at once all get their turn, though someone listens to everything', async (context) => {
    const url = await account(context);
    (await plainClient(context, url)).subscribe('troupe.>');
    const agents = ['a', 'b', 'c', 'd'].map((name) => ({ name, links: linksTo(context, url) }));
    for (const { name, links } of agents) await fill(links, name, 1);
    await Promise.all(agents.map(({ name, links }) => fill(links, name, 30)));
    for (const { name, links } of agents) assert.is(await keysOf(links, name), 30);
  });

  test.run();
}
