import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gunzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { seeded } from '../../chaos/random.ts';
import { startTestAgent } from '../../support/agent.ts';
import { startRelay } from '../../support/nats/relay.ts';
import { range } from '../../support/pipelines.ts';
import { startBroker, startMinio } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { mqttClient, untilWhy } from '../../support/tasks/mqtt.ts';
import { until } from '../../support/wait.ts';

/** How long readings come, and the uplink is down. `GATEWAY_SECONDS=120` is the full run. */
const SECONDS = Number(process.env.GATEWAY_SECONDS ?? 30);
const [SENSORS, TICKS_A_SECOND, KILLS] = [20, 10, 10];
const TOKEN = 'alert-token-7f3a91';
const START = Date.parse('2026-03-01T12:00:00Z');

const test = suite('the gateway example', {
  needs: ['nats', 'mosquitto', 'minio'],
  timeoutMs: 300_000 + SECONDS * 5000,
});

const example = readFileSync(new URL('../../../examples/gateway.yaml', import.meta.url), 'utf8');

/** A tick is a second of the sensors' own time. Each sensor writes that time in its own way. */
function readingsOf(ticks: number) {
  const random = seeded(3);
  const written = [
    (ms) => new Date(ms).toISOString(),
    (ms) => new Date(ms + 2 * 3_600_000).toISOString().replace('.000Z', '+02:00'),
    (ms) => ms / 1000,
    (ms) => ms,
  ];
  return range(ticks).map((tick) =>
    range(SENSORS).map((n) => {
      const ms = START + (tick - 1) * 1000;
      const isValid = random() > 0.05;
      const temp = isValid
        ? Math.round(4 * (n === 7 ? 85 : 20) + 20 * random()) / 4
        : [null, 'error', 999][tick % 3];
      const body = `${n === 5 ? '\uFEFF' : ''}${JSON.stringify({ id: tick, at: written[n % 4](ms), temp })}`;
      return { sensor: `s${n}`, ms, temp, isValid, body };
    }),
  );
}

function meansOf(valid) {
  const minutes = new Map();
  for (const { sensor, ms, temp } of valid) {
    const key = `${sensor} ${new Date(ms - (ms % 60_000)).toISOString()}`;
    minutes.set(key, [...(minutes.get(key) ?? []), temp]);
  }
  return Object.fromEntries(
    [...minutes].map(([key, temps]) => [key, temps.reduce((a, b) => a + b) / temps.length]),
  );
}

const entryOf = (json: string) => {
  const { sensor, minute, mean } = JSON.parse(json);
  return [`${sensor} ${minute}`, mean];
};

async function startGateway(context) {
  const broker = await startBroker(context, { config: 'max_queued_messages 1000000' });
  const minio = await startMinio(context);
  const { accessKey, secretKey } = await minio.newBucket('readings');
  const alerts = new Map();
  const server = createServer((request, response) => {
    const isAllowed = request.headers.authorization === `Bearer ${TOKEN}`;
    text(request).then(
      (body) => {
        if (isAllowed) alerts.set(request.headers['idempotency-key'], body);
        response.writeHead(isAllowed ? 200 : 401).end();
      },
      () => {},
    );
  }).listen(0, '127.0.0.1');
  context.defer(() => server.close().closeAllConnections());
  await once(server, 'listening');
  const uplinks = [await startRelay(context, server.address().port), await startRelay(context, minio.port)];
  const [alertUrl, s3Url] = uplinks.map(({ url }) => url.replace('nats:', 'http:'));
  const agent = await startTestAgent(context, { args: ['--runtime', 'process'] });
  for (const [name, input] of Object.entries({
    alerts: TOKEN,
    's3-access': accessKey,
    's3-secret': secretKey,
  }))
    await agent.run(['secret', 'set', name], { input });
  const manifest = example
    .replace('mqtt://localhost:1883', broker.url)
    .replace('https://alerts.example.com', alertUrl)
    .replace('https://s3.example.com', s3Url);
  await agent.apply(manifest, '--wait');
  const { send } = await mqttClient(context, broker.url);
  // Until it has subscribed, the broker keeps nothing for it.
  await until(async () => {
    await send('plant/probe/temp', '{}');
    return (await agent.status()).pipelines[0].tasks[0].published > 0;
  });
  const rows = async () =>
    Object.values(await minio.objects('readings')).map((file) => file.toString().trimEnd().split('\n'));
  return { agent, broker, alerts, uplinks, send, rows };
}

async function agrees({ agent, alerts, rows }, valid) {
  const published = async () => (await agent.status()).pipelines[0].tasks.find(({ name }) => name === 'rows');
  const counted = async () => (await rows()).flat().length - (await rows()).length;
  await until(async () => (await published()).backlog === 0 && (await counted()) >= valid.length, {
    timeoutMs: 240_000,
    intervalMs: 2000,
  });
  await agent.control.drained({ name: 'gateway', flush: true });
  const means = (await agent.results('gateway/means/out')).map(entryOf);
  assert.equal(
    [means.length, Object.fromEntries(means)],
    [Object.keys(meansOf(valid)).length, meansOf(valid)],
  );
  assert.equal(
    [...alerts.values()].map(entryOf),
    means.filter(([, mean]) => mean > 80),
  );
  assert.ok(alerts.size > 0);
  const files = await rows();
  assert.ok(files.every(([header, ...lines]) => header === 'sensor,time,temp' && lines.length <= 1000));
  assert.equal(
    files.flatMap(([, ...lines]) => lines).sort(),
    valid.map(({ sensor, ms, temp }) => `"${sensor}","${new Date(ms).toISOString()}",${temp}`).sort(),
  );
}

test('every mean and row is right through ten kills, a restart of the broker and an outage', async (context) => {
  assert.ok(example.trimEnd().split('\n').length <= 35);
  const gateway = await startGateway(context);
  const { agent, broker, uplinks, send } = gateway;
  const ticks = readingsOf(SECONDS * TICKS_A_SECOND);
  const began = Date.now();
  const at = (share: number) => sleep(Math.max(0, began + share * SECONDS * 1000 - Date.now()));
  const sending = async () => {
    const sent = [];
    for (const [index, readings] of ticks.entries()) {
      await at(index / ticks.length);
      for (const { sensor, body } of readings) sent.push(send(`plant/${sensor}/temp`, body));
    }
    await Promise.all(sent);
  };
  const killing = async () => {
    for (const kill of range(KILLS)) {
      await at(kill / (KILLS + 1));
      await sleep(500 + 150 * kill);
      await agent.restart();
      if (kill === 4) await broker.stop().then(() => broker.start());
    }
  };
  const outage = async () => {
    await at(0.3);
    for (const uplink of uplinks) uplink.block(true);
    await at(1.3);
  };
  await Promise.all([sending(), killing(), outage()]);
  await untilWhy(agent, 'gateway/archive', /since .*; \d+ values? queued/);
  for (const uplink of uplinks) uplink.block(false);

  await agrees(
    gateway,
    ticks.flat().filter(({ isValid }) => isValid),
  );
  assert.equal(await agent.json('failed'), []);
  assert.not.match(agent.log(), 'snapshot.retrying');
  const stored = readdirSync(agent.stateDir, { recursive: true, encoding: 'utf8' }).filter(
    (path) =>
      statSync(join(agent.stateDir, path), { throwIfNoEntry: false })?.isFile() &&
      !path.startsWith('records/secrets'),
  );
  const holdsToken = (path: string) => {
    const bytes = readFileSync(join(agent.stateDir, path));
    return (path.endsWith('.gz') ? gunzipSync(bytes) : bytes).includes(TOKEN);
  };
  await agent.stop();
  assert.ok(['recorder', 'nats', 'events'].every((part) => stored.some((path) => path.startsWith(part))));
  assert.equal(
    stored.filter(
      (path) => statSync(join(agent.stateDir, path), { throwIfNoEntry: false }) && holdsToken(path),
    ),
    [],
  );
  assert.not.match(agent.log(), TOKEN);
});

test('readings as devices send them give the right result, or are set aside with the cause', async (context) => {
  const gateway = await startGateway(context);
  const { agent, send } = gateway;
  const reading = (id, at, temp = 90) => JSON.stringify({ id, at, temp });
  await send('plant/a/temp', `\uFEFF${reading(1, '2026-03-01T14:00:00+02:00')}`);
  await send('plant/a/temp', `${reading(2, START / 1000 + 1)}\r\n${reading(3, START + 2000, 96)}\r\n`);
  await send('plant/a/temp', '', true);
  await send('plant/a/temp', reading(4, '2026-03-01 12:00:03'));
  await send('plant/a/temp', '{"id": 5, "temp": 2');
  await agrees(
    gateway,
    [90, 90, 96].map((temp, second) => ({ sensor: 'a', ms: START + second * 1000, temp })),
  );
  const [zoneless, torn, ...others] = (await agent.json('failed')).map(({ reason }) => reason);
  assert.match(zoneless, /2026-03-01 12:00:03.*(zone|offset)/);
  assert.match(torn, /not JSON/);
  assert.equal(others, []);
});

test.run();
