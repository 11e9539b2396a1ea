import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { dropAll, finalResults, startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('the example pipelines', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

const example = (name: string) =>
  readFileSync(new URL(`../../../examples/${name}.yaml`, import.meta.url), 'utf8');

test.before(async (context) => {
  context.agent = await startPipelineAgent(context, { args: [] });
});

test('all-new pairs names with scores', async ({ agent }) => {
  await agent.apply(example('all-new'));
  await dropAll(agent, 'all-new/names', ['Ada', 'Bo', 'Cy']);
  await dropAll(agent, 'all-new/scores', [97, 12]);
  assert.equal(await finalResults(agent, 'all-new/pair/line'), ['Ada scored 97\n', 'Bo scored 12\n']);
});

test('swap-new-for-old searches again when either input changes', async ({ agent }) => {
  await agent.apply(example('swap-new-for-old'));
  const arrivals = [
    ['patterns', 'error'],
    ['logs', 'error 1\nwarning 2\n'],
    ['patterns', 'warning'],
    ['logs', 'fine\n'],
  ];
  for (const [task, body] of arrivals) {
    await agent.drop(`swap-new-for-old/${task}`, body);
    await agent.control.drained({ name: 'swap-new-for-old' });
  }
  assert.equal(await agent.results('swap-new-for-old/search/matches'), ['error 1\n', 'warning 2\n', '']);
});

test('sliding-window gives the mean of the last three', async ({ agent }) => {
  await agent.apply(example('sliding-window'));
  await dropAll(agent, 'sliding-window/readings', [3, 6, 9, 18]);
  assert.equal(await finalResults(agent, 'sliding-window/smooth/mean'), ['6\n', '11\n']);
});

test('service-to-pipeline feeds its pipeline from a container, over NATS', async ({ agent }) => {
  await agent.apply(example('service-to-pipeline'));
  await agent.run(['secret', 'set', 'nats'], { input: await agent.run(['nats']) });
  const sentences = () => agent.results('uptime/describe/sentence');
  await until(async () => (await sentences()).length >= 2, { timeoutMs: 90_000, intervalMs: 300 });
  const [first, second] = (await sentences()).map((text) =>
    Number(/^Up for (\d+) seconds\n$/.exec(text)?.[1]),
  );
  assert.ok(first < second, `${first}, then ${second}`);
});

test.run();
