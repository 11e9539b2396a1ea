import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { startTestAgent, type TestAgent } from '../../support/agent.ts';
import { importGrpcurl } from '../../support/grpcurl-image.ts';
import { docker } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const EXAMPLE = readFileSync(new URL('../../../examples/grpc-executor.yaml', import.meta.url), 'utf8');
const RESULTS = 'shout/upper/loud';

/** The example, made to stop between OutputReady and Ack until it is released. */
const PAUSING = EXAMPLE.replace(
  /call \S+ SnapshotService\/Ack/,
  (ack) => `echo "holding $id"; until [ -e /tmp/go ]; do sleep 0.1; done; ${ack}`,
);

async function start(scope: Scope, manifest: string) {
  const agent = await startTestAgent(scope, { settings: { pipelines: { stopGraceMs: 500 } } });
  await agent.apply(manifest);
  return agent;
}

/** Waits for a running executor, other than `previous`, to reach its pause. */
function holder(agent: TestAgent, previous?: string) {
  return until(
    async () => {
      const container = await docker('ps', '--quiet', '--filter', `label=troupe.agent=${agent.name}`);
      const snapshot =
        container && container !== previous && /holding (\S+)/.exec(await docker('logs', container))?.[1];
      return snapshot ? { container, snapshot } : undefined;
    },
    { what: 'an executor to hold a snapshot', timeoutMs: 60_000 },
  );
}

/** Releases whichever executor holds a snapshot. A last value shows that no more of the first is to come. */
async function assertPublishedOnce(agent: TestAgent) {
  await agent.drop('shout/drop', 'last');
  await until(
    async () => {
      await docker('exec', (await holder(agent)).container, 'touch', '/tmp/go');
      return (await agent.results(RESULTS)).includes('LAST');
    },
    { what: 'the last result', timeoutMs: 90_000 },
  );
  assert.deepEqual(await agent.results(RESULTS), ['FIRST', 'LAST']);
}

const test = suite('a custom executor in a container', {
  needs: ['docker', 'nats', 'grpcurl'],
  timeoutMs: 150_000,
});

test.before(() => importGrpcurl());

test('the example pulls, renders, publishes and acks, and its results have parents', async (context) => {
  const agent = await start(context, EXAMPLE);
  const texts = ['hello', '', `"quoted" {{.}} $(id) é\n${'long '.repeat(1000)}`];
  const parents = [];
  for (const text of texts) parents.push({ text: [await agent.drop('shout/drop', text)] });

  await until(async () => (await agent.results(RESULTS)).length === texts.length, { what: 'the results' });
  assert.deepEqual(await agent.results(RESULTS), [
    'HELLO',
    '',
    `"QUOTED" {{.}} $(ID) é\n${'LONG '.repeat(1000)}`,
  ]);
  assert.deepEqual(
    (await agent.json('values', RESULTS)).map(({ inputs }) => inputs),
    parents,
  );
});

for (const [fate, manifest, end] of [
  ['killed between Next and Ack', PAUSING, (container: string) => docker('kill', container)],
  ['hung past its timeout', PAUSING.replace('timeout: 60s', 'timeout: 8s\n      retries: 9'), async () => {}],
] as const) {
  test(`${fate}, it is replaced, and the snapshot is offered again and published once`, async (context) => {
    const agent = await start(context, manifest);
    await agent.drop('shout/drop', 'first');
    const first = await holder(agent);
    await end(first.container);

    const second = await holder(agent, first.container);
    assert.equal(second.snapshot, first.snapshot);
    assert.deepEqual(await agent.results(RESULTS), []);
    await assertPublishedOnce(agent);
  });
}

test('an agent killed between Next and Ack still publishes the result once', async (context) => {
  const agent = await start(context, PAUSING);
  await agent.drop('shout/drop', 'first');
  await holder(agent);
  await agent.restart();
  await assertPublishedOnce(agent);
});

test.run();
