import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startTestAgent } from '../../support/agent.ts';
import { range, taskStatus, untilTask } from '../../support/pipelines.ts';
import { startBroker } from '../../support/rig.ts';
import { smallDisk } from '../../support/guarantees/small-disk.ts';
import { suite } from '../../support/suite.ts';
import { manifest, mqttClient, untilWhy } from '../../support/tasks/mqtt.ts';
import { until } from '../../support/wait.ts';

const test = suite('MQTT in the agent', { needs: ['nats', 'mosquitto', 'sandbox'], timeoutMs: 240_000 });
const args = ['--runtime', 'process'];
const config = 'max_queued_messages 0\nlog_type all';

test('every reading arrives once and in order, through kills and a restart of the broker', async (context) => {
  const password = 'correct-horse-battery';
  const broker = await startBroker(context, { config, users: { u: password } });
  const agent = await startTestAgent(context, { args });
  await agent.run(['secret', 'set', 'broker'], { input: 'wrong' });
  const login = { url: broker.url, username: 'u', password: '{{secret "broker"}}' };
  await agent.apply(
    manifest({
      name: 'in',
      type: 'MQTT',
      options: { ...login, topic: 'plant/{sensor}/temp', qos: 1, idField: 'n' },
    }),
  );
  await untilWhy(agent, 'p/in', /refuses the connection: Not authorized/);
  await agent.run(['secret', 'set', 'broker'], { input: password });
  await until(() => broker.log().includes('Sending SUBACK'), { timeoutMs: 60_000 });

  const { send } = await mqttClient(context, broker.url, { username: 'u', password });
  const sent: Promise<unknown>[] = [];
  const reading = (n: number) => send(`plant/s${n % 20}/temp`, `{"n":${n}}`);
  const timer = setInterval(() => {
    for (const _ of range(10)) sent.push(reading(sent.length));
  }, 50);
  context.defer(() => clearInterval(timer));
  for (const round of range(5)) {
    const before = (await taskStatus(agent, 'p/in'))?.published ?? 0;
    await untilTask(agent, 'p/in', ({ published }) => published > before + 150);
    if (round === 3) {
      await broker.stop();
      await untilWhy(agent, 'p/in', /^waits for mqtt:.*\(since 20/);
      await broker.start();
      await sleep(1500);
    }
    await agent.restart();
  }
  clearInterval(timer);
  await Promise.all(sent);
  // A device that missed an acknowledgement sends again, too.
  await reading(sent.length - 1);
  await reading(sent.length);

  const expected = Array.from({ length: sent.length + 1 }, (_, n) => [`s${n % 20}`, `{"n":${n}}`]);
  await untilTask(agent, 'p/in', ({ published }) => published >= expected.length, 120_000);
  await agent.control.drained({ name: 'p' });
  const texts = await agent.results('p/in/out');
  const values = await agent.json('values', 'p/in/out');
  assert.deepEqual(
    texts.map((text, n) => [values[n].keys.sensor, text]),
    expected,
  );
  assert.equal(values[0].name, 'plant/s0/temp');
  assert.doesNotMatch(agent.log(), new RegExp(`${password}|source.gap`));
});

test('only the disk bounds the queue for a sink that is away, and `why` dates and counts it', async (context) => {
  const disk = smallDisk(context);
  const uplink = await startBroker(context, { config });
  const listener = await mqttClient(context, uplink.url, { clientId: 'listener', clean: false });
  await listener.client.subscribeAsync('#', { qos: 1 });
  await uplink.stop();
  const pipelines = {
    backlogLimit: 5,
    lookahead: 1,
    groupSize: 1,
    retentionIntervalMs: 200,
    sweepGraceMs: 0,
  };
  const agent = await startTestAgent(context, { args, stateDir: disk.stateDir, settings: { pipelines } });
  await agent.apply(
    manifest(
      { name: 'drop', type: 'FileDrop' },
      {
        name: 'send',
        type: 'MQTTSink',
        retries: 0,
        inputs: [{ name: 'in', from: 'drop' }],
        options: { url: uplink.url, topic: 'up' },
      },
    ),
  );
  // Too long to ride in their records, so the sweep could take them.
  const texts = range(60).map((n) => `${n}`.padEnd(2000));
  for (const text of texts) await agent.drop('p/drop', text);
  const queued = /^waits for mqtt:.*ECONNREFUSED.* \(since 20[\d:T-]+Z\); 60 values queued$/;
  const { reason } = await untilWhy(agent, 'p/send', queued);
  await untilTask(agent, 'p/drop', ({ published }) => published === 60);

  disk.leave(2 * 2 ** 20);
  await untilWhy(agent, 'p/drop', /intake is paused/);
  await agent.restart();
  assert.equal((await untilWhy(agent, 'p/send', queued)).reason, reason);
  // The low disk makes retention remove the two values that are in snapshots, and no other.
  await until(async () => (await agent.results('p/drop/out')).length === 58);
  disk.free();

  await agent.restart({ args: [...args, '--backlog-limit', '5'] });
  const late = agent.drop('p/drop', 'late');
  assert.equal(await Promise.race([late, sleep(1000, 'waits')]), 'waits');

  await uplink.start();
  await late;
  await until(() => listener.heard.length >= 61);
  assert.deepEqual(
    listener.heard.map(([, text]) => text),
    [...texts, 'late'],
  );
  assert.deepEqual(await agent.json('failed'), []);

  await uplink.stop();
  await agent.drop('p/drop', 'next');
  const next = await untilWhy(agent, 'p/send', /ECONNREFUSED.*; 1 value queued$/);
  assert.ok(next.reason.split('since')[1] > reason.split('since')[1]);
});

test('a topic or a URL that cannot work is refused with its place', async (context) => {
  const agent = await startTestAgent(context, { args });
  const task = (name: string, options: object) => ({
    name,
    type: 'MQTT',
    options: { url: 'mqtt://127.0.0.1:1', topic: 't', ...options },
  });
  const sink = (name: string, topic: string) => ({
    ...task(name, { topic }),
    type: 'MQTTSink',
    inputs: [{ name: 'in', from: 'a' }],
  });
  const faults = await agent
    .apply(
      manifest(
        task('a', { topic: 'x/dev-{id}' }),
        task('b', { topic: '#/x', url: '127.0.0.1:1' }),
        task('c', { topic: '{id}/{id}', url: 'mqtt://u:hunter2@127.0.0.1:1' }),
        task('d', { qos: 2, ca: './ca.pem' }),
        sink('e', 'x/+'),
        sink('f', 'x/{id}'),
      ),
    )
    .catch(({ message }) => message);
  for (const fault of [
    /topic.*whole level/,
    /topic.*last level/,
    /url.*must be a URL/,
    /topic.*twice/,
    /url.*no login/,
    /qos.*0 or 1/,
    /ca.*not a path/,
    /topic.*one topic/,
    /topic.*is a template/,
  ])
    assert.match(faults, fault);
  assert.doesNotMatch(faults, /hunter2/);
});

test.run();
