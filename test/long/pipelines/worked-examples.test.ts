import * as assert from 'uvu/assert';
import { fileDrop, finalResults, pipeline, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { workedExamples } from '../../support/worked-examples.ts';

const test = suite('the worked examples through the agent', { needs: ['nats'], timeoutMs: 180_000 });

function manifestOf({ policy, inputs }, name) {
  const slots = Object.entries(inputs).filter(([, { mergeInto }]) => !mergeInto);
  const lists = slots.map(([input, { min = 1, max = min }]) =>
    max > 1 ? `{{range .inputs.${input}}} $(cat {{.path}}){{end}}` : `$(cat {{.inputs.${input}.path}})`,
  );
  const feeds = Object.entries(inputs).map(([input, { min, max, slide, mergeInto }]) => [
    input,
    { from: `drop-${input}`, minSequenceLength: min, maxSequenceLength: max, slide, mergeInto },
  ]);
  const script = `echo -n ${lists.join("';' ")} > {{.outputs.out.path}}`;
  const drops = Object.keys(inputs).map((input) => fileDrop(`drop-${input}`));
  return pipeline(name, [
    ...drops,
    shell('join', Object.fromEntries(feeds), script, { snapshotPolicy: policy }),
  ]);
}

async function playAll(context, betweenArrivals) {
  const names = workedExamples.map((_, index) => `example${index + 1}`);
  const files = workedExamples.map((example, index) => [
    `${names[index]}.json`,
    JSON.stringify(manifestOf(example, names[index])),
  ]);
  const agent = await startPipelineAgent(context, {
    args: ['--runtime', 'process', tempDir(context, Object.fromEntries(files))],
  });
  const arrivals = workedExamples.map((example) => example.arrivals.split(' '));
  for (let step = 0; arrivals.some((list) => step < list.length); step += 1) {
    for (const [index, { [step]: value }] of arrivals.entries()) {
      if (value) await agent.drop(`${names[index]}/drop-${value[0]}`, value);
    }
    await betweenArrivals(agent);
  }
  for (const [index, { snapshots }] of workedExamples.entries()) {
    assert.equal(await finalResults(agent, `${names[index]}/join/out`), snapshots, names[index]);
  }
}

const drainAll = async (agent) => {
  await Promise.all((await agent.status()).pipelines.map(({ name }) => agent.control.drained({ name })));
};

test('they hold when each arrival is handled before the next', (context) => playAll(context, drainAll));

test('they hold with the agent killed between any two arrivals', (context) =>
  playAll(context, async (agent) => {
    await drainAll(agent);
    await agent.restart();
  }));

test('they hold when the values arrive while the pipelines are stopped', async (context) => {
  const agent = await startPipelineAgent(context);
  for (const index of [4, 5, 6, 7, 11]) {
    const name = `example${index + 1}`;
    await agent.apply(manifestOf(workedExamples[index], name));
    await agent.run(['stop', name]);
    for (const value of workedExamples[index].arrivals.split(' '))
      await agent.drop(`${name}/drop-${value[0]}`, value);
    await agent.run(['start', name]);
    assert.equal(await finalResults(agent, `${name}/join/out`), workedExamples[index].snapshots, name);
  }
});

test.run();
