import assert from 'node:assert/strict';
import { join } from 'node:path';
import { startTestAgent } from '../support/agent.ts';
import { range, untilTask } from '../support/pipelines.ts';
import { startBroker } from '../support/rig.ts';
import { suite } from '../support/suite.ts';
import { manifest, mqttClient, untilWhy } from '../support/tasks/mqtt.ts';
import { tempDir } from '../support/temp.ts';
import { until } from '../support/wait.ts';

const test = suite('a long outage', { needs: ['nats', 'mosquitto'], timeoutMs: 900_000 });
const STEP = 10_000;
/** What is left after a collection. The process's own size also shows how lazy the collector is. */
const WEIGH = `process.on('SIGUSR2', () => {
  gc();
  const { heapUsed, external, rss } = process.memoryUsage();
  console.error('weighed', (heapUsed + external) >> 20, rss >> 20);
});`;

test('memory stays flat while 50,000 readings queue for a sink that sends batches', async (context) => {
  const config = 'max_queued_messages 0\nlog_type subscribe';
  const [broker, uplink] = [await startBroker(context, { config }), await startBroker(context, { config })];
  await uplink.stop();
  const env = {
    NODE_OPTIONS: `--expose-gc --require ${join(tempDir(context, { 'weigh.cjs': WEIGH }), 'weigh.cjs')}`,
  };
  const agent = await startTestAgent(context, {
    env,
    args: ['--runtime', 'process', '--held-limit', '5000'],
  });
  await agent.apply(
    manifest(
      { name: 'in', type: 'MQTT', options: { url: broker.url, topic: 'plant/{sensor}' } },
      {
        name: 'send',
        type: 'MQTTSink',
        inputs: [{ name: 'in', from: 'in' }],
        batch: { max: 100 },
        options: { url: uplink.url, topic: 'up' },
      },
    ),
  );
  await until(() => broker.log().includes('plant/+'));
  const { send } = await mqttClient(context, broker.url);
  const mebibytes: number[] = [];
  for (const step of range(5)) {
    const began = performance.now();
    for (const _ of range(STEP / 1000))
      await Promise.all(range(1000).map((n) => send(`plant/s${n % 20}`, '{"celsius":21.5}')));
    await untilTask(agent, 'p/in', ({ published }) => published >= step * STEP, 150_000);
    const rate = Math.round((STEP * 1000) / (performance.now() - began));
    process.kill(agent.pid!, 'SIGUSR2');
    const [, live, whole] = await until(() => [...agent.log().matchAll(/weighed (\d+) (\d+)/g)][step - 1]);
    mebibytes.push(Number(live));
    console.log(
      `${step * STEP} queued: ${live} MiB in use, ${whole} MiB resident, taken in at ${rate} a second`,
    );
  }
  await untilWhy(agent, 'p/send', /; 50,?000 values queued/);
  assert.deepEqual(await agent.json('failed'), []);
  assert.ok(mebibytes[4] - mebibytes[1] < 8, mebibytes.join(', '));
});

test.run();
