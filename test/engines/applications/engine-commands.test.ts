import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { jsonLines, startTestAgent, type TestAgent } from '../../support/agent.ts';
import { idler, idsOf, manifest } from '../../support/applications/device.ts';
import { docker, importBusybox, registry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('day two on Docker', { needs: ['docker'], timeoutMs: 120_000 });

let agent: TestAgent;
const command = (args: string[], input?: string | Uint8Array) => agent.attempt(args, { input });

test.before(async (context) => {
  agent = await startTestAgent(context);
  const busy = idler({ name: 'busy', cpus: 0.2, memoryHardLimit: 32 }, 'yes > /dev/null & true');
  await agent.apply(
    manifest('pair', [idler({}, 'echo early; until [ -f /tmp/go ]; do sleep 0.1; done; echo late'), busy]),
  );
  await agent.control.settled({ kind: 'Application', name: 'pair' });
});

test('exec passes bytes, both streams and the exit code', async () => {
  const bytes = randomBytes(3_000_000);
  const copied = await command(
    ['exec', 'pair/main', '--', 'sh', '-c', 'cat; echo "$1" >&2; exit 3', 'sh', '$(a) --b'],
    bytes,
  );
  assert.equal([copied.code, copied.bytes.equals(bytes), copied.stderr], [3, true, '$(a) --b\n']);
  assert.match((await command(['exec', 'pair', '--', 'true'])).stderr, /name one of pair\/main, pair\/busy/);
  assert.is((await command(['exec', 'pair/main', '--', 'no-such-program'])).code, 126);
});

test('exec gives a terminal that follows its size', async () => {
  const keys = new PassThrough();
  let screen = '';
  const session = (async () => {
    const terminal = { id: 'one', rows: 30, columns: 100 };
    for await (const part of agent.control.exec({
      name: 'pair/main',
      command: ['sh'],
      bytes: keys,
      terminal,
    })) {
      if ('exitCode' in part) return part.exitCode;
      screen += Buffer.from(part.base64, 'base64').toString();
    }
    return undefined;
  })();
  keys.write('stty size\n');
  await until(() => screen.includes('30 100'));
  await agent.control.resize({ id: 'one', rows: 40, columns: 120 });
  keys.write('stty size; exit 4\n');
  assert.equal([await session, screen.includes('40 120')], [4, true]);
});

test('logs have times, and begin at one', async () => {
  await sleep(50);
  const since = new Date().toISOString();
  await command(['exec', 'pair/main', '--', 'touch', '/tmp/go']);
  const [{ line, time }, ...others] = await until(async () => {
    const lines = await agent.json('logs', '--since', since, '--timestamps', 'pair');
    return lines.length > 0 && lines;
  });
  assert.equal([line, others, Date.parse(time) >= Date.parse(since)], ['late', [], true]);
  assert.is(await agent.run(['logs', '--since', '1h', 'pair/main']), 'main | early\nmain | late\n');
});

test('stats and the metrics show what each container uses', async () => {
  const [busy, main] = await agent.json('stats', 'pair');
  assert.equal([busy.container, busy.memoryLimitBytes, main.container], ['busy', 32 * 2 ** 20, 'main']);
  assert.ok(
    busy.cpuPercent > main.cpuPercent && busy.cpuPercent < 60 && busy.memoryBytes > 0,
    JSON.stringify([busy, main]),
  );
  assert.match(
    await (await fetch(`${agent.url}/metrics`)).text(),
    /^troupe_container_memory_limit_bytes\{application="pair",container="busy"\} 33554432$/m,
  );
  await agent.control.delete({ name: 'pair' });
});

test('diff, update, history and rollback follow a tag that moves', async (context) => {
  const image = `${registry.address}/moving:1`;
  async function publish(code: string): Promise<void> {
    await importBusybox(image, { files: { 'etc/code': code } });
    await docker('push', image);
    await docker('rmi', image);
  }
  const code = async () => docker('exec', (await idsOf('web'))[0], 'cat', '/etc/code');
  const folder = tempDir(context, {
    'a.json': JSON.stringify(manifest('web', [idler({ image })])),
    'b.json': JSON.stringify(manifest('web', [idler({ image, user: '5' })])),
  });
  await publish('one');
  await agent.run(['apply', '--wait', join(folder, 'a.json')]);
  const [same, other] = [
    await command(['diff', join(folder, 'a.json')]),
    await command(['diff', join(folder, 'b.json')]),
  ];
  assert.equal(
    [same.code, other.code, other.stdout],
    [0, 1, 'application web changed\n  + containers.main.options.user: "5"\n  replaces main\n'],
  );

  await publish('two');
  assert.match(await agent.run(['update', 'web']), /updated to version \w+-2/);
  assert.is(await code(), 'two');
  await agent.run(['rollback', 'web']);
  await agent.restart();
  await agent.control.settled({ kind: 'Application', name: 'web' });
  assert.is(await code(), 'one');
  const history = jsonLines(await agent.run(['history', '--json', 'web']));
  assert.equal(
    history.map(({ images, outcome, at }) => [images, outcome, Date.parse(at) > 0]),
    ['superseded', 'rolled-back', 'current'].map((outcome) => [[image], outcome, true]),
  );
});

test.run();
