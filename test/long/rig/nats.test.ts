import { connect } from 'nats';
import * as assert from 'uvu/assert';
import { startNats, startNatsCluster } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite("the rig's NATS", { needs: ['nats'] });

test('a killed server comes back on its port with its data', async (context) => {
  const server = await startNats(context);
  const writer = await connect({ servers: server.url });
  await (await writer.jetstreamManager()).streams.add({ name: 'kept', subjects: ['kept'] });
  await writer.jetstream().publish('kept', 'before the crash');
  await writer.close();

  const crashed = server.pid;
  await server.restart();
  assert.is.not(server.pid, crashed);

  const reader = await connect({ servers: server.url });
  context.defer(() => reader.close());
  const message = await (await reader.jetstreamManager()).streams.getMessage('kept', { seq: 1 });
  assert.is(message.string(), 'before the crash');
});

test(
  'a cluster keeps a replicated stream when its leader is killed',
  async (context) => {
    const servers = await startNatsCluster(context);
    const client = await connect({ servers: servers.map(({ url }) => url), reconnectTimeWait: 100 });
    context.defer(() => client.close());
    const { streams } = await client.jetstreamManager({ timeout: 2000 });
    const stream = await until(() => streams.add({ name: 'kept', subjects: ['kept'], num_replicas: 3 }));
    await client.jetstream().publish('kept', 'before the crash');

    const leader = servers.find((_, index) => stream.cluster?.leader === `node-${index}`);
    assert.ok(leader);
    await leader.kill();

    const message = await until(() => streams.getMessage('kept', { seq: 1 }), { timeoutMs: 60_000 });
    assert.is(message.string(), 'before the crash');
  },
  { timeoutMs: 150_000 },
);

test.run();
