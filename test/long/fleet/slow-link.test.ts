import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { defaultFleetSettings } from '../../../machines/fleet/settings.ts';
import { linksTo } from '../../support/nats/helpers.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';

const test = suite("a fleet's payloads on a slow link", { needs: ['nats'], timeoutMs: 180_000 });

test('3 MB arrive at 1 Mbit/s, and leases are renewed meanwhile', async (context) => {
  const server = await startNats(context);
  const relay = await startRelay(context, server.port, 125_000);
  const links = linksTo(context, relay.url);
  const { objects, leases } = links.fleet('shops');
  const bodies = [randomBytes(2_000_000), randomBytes(1_000_000)];
  let isOver = false;
  const uploads = Promise.all(bodies.map((body, index) => objects.put(`${index}`, () => [body]))).finally(
    () => (isOver = true),
  );
  uploads.catch(() => {});
  for (let beat = 0; !isOver; beat++, await sleep(500))
    await leases.put('task', { beat } as never, AbortSignal.timeout(defaultFleetSettings.callMs));
  await uploads;
  for (const [index, body] of bodies.entries())
    assert.ok(body.equals(await buffer(objects.read(`${index}`))));
  assert.equal([links.notices, relay.bytes.up < 3_300_000], [[], true]);
});

test.run();
