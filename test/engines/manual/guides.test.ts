import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../../support/agent.ts';
import { follow, shows } from '../../support/manual/reader.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('the tutorial and the guides', {
  needs: ['docker', 'compose', 'nats', 'mosquitto', 'curl'],
  timeoutMs: 240_000,
});

test.before(() => docker('tag', 'busybox', 'busybox:1.37'));

test('each page is followed here, and only ids and times may differ from it', () => {
  assert.equal(readdirSync(new URL('../../../docs/learn', import.meta.url)).sort(), [
    'compose.md',
    'fleet.md',
    'gateway.md',
    'lab.md',
    'tutorial.md',
  ]);
  assert.ok(shows('web  running  a6b7c445697e  1', 'web running 46f867974134 1\n'));
  assert.not.ok(shows('web  running  a6b7c445697e  1', 'web running 46f867974134 0\n'));
  assert.not.ok(shows('web: …', 'web: running\nweb: invalid\n'));
});

test('the tutorial', async (context) => {
  // The tag `latest` would be pulled.
  const pin = ({ cwd }) => {
    const path = join(cwd, 'manifests/web.yaml');
    writeFileSync(path, readFileSync(path, 'utf8').replace('busybox', 'busybox:1.37'));
  };
  assert.ok((await follow(context, 'tutorial.md', { 'troupe init': pin })) > 20);
});

test('the lab', async (context) => {
  assert.ok((await follow(context, 'lab.md')) > 15);
});

test('the gateway', async (context) => {
  const subscribed = ({ terminals: [broker] }) => until(() => broker.output.includes('Sending SUBACK'));
  assert.ok((await follow(context, 'gateway.md', { 'troupe run gateway.yaml': subscribed })) > 5);
});

test('a Compose project', async (context) => {
  assert.ok((await follow(context, 'compose.md')) > 10);
});

test('a fleet', async (context) => {
  assert.ok((await follow(context, 'fleet.md')) > 8);
});

test('the remedy for addresses that overlap: networks come from --subnet-pool', async (context) => {
  const agent = await startTestAgent(context, { args: ['--subnet-pool', '198.18.96.0/24'] });
  const main = {
    name: 'main',
    image: 'busybox:1.37',
    command: 'sleep',
    args: ['600'],
    stopGracePeriod: '0s',
  };
  await agent.apply(
    { name: 'apart', spec: { containers: [{ ...main, networkMode: 'isolated' }] } },
    '--wait',
  );
  assert.match(await agent.run(['exec', 'apart', '--', 'ip', 'address']), 'inet 198.18.96.2/26');
});

test.run();
