import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('stopping a pipeline', { needs: ['nats'] });

for (const warm of [false, true]) {
  test(`${warm ? 'warm' : 'cold'} runs that wait for a place start only with the pipeline`, async (context) => {
    const folder = tempDir(context);
    const [started, go] = [join(folder, 'started'), join(folder, 'go')];
    const script = `cat ${IN} >> ${started}; until [ -e ${go} ]; do sleep 0.05; done; cat ${IN} > ${OUT}`;
    const agent = await startPipelineAgent(context, { settings: { pipelines: { maxRuns: 1 } } });
    await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, { concurrency: 3, warm })]));
    await dropAll(agent, 'p/drop', 'abc');
    await untilTask(agent, 'p/work', ({ executing }) => executing === 3);
    await until(() => existsSync(started));

    await agent.run(['stop', 'p']);
    writeFileSync(go, '');
    await untilTask(agent, 'p/work', ({ executing }) => executing === 0);
    assert.is(readFileSync(started, 'utf8'), 'a');

    await agent.run(['start', 'p']);
    assert.equal(await finalResults(agent, 'p/work/out'), ['a', 'b', 'c']);
  });
}

test('a server that obliges with exit code 0 has no result, though the agent dies before it is removed', async (context) => {
  const folder = tempDir(context);
  const [started, told, go] = ['started', 'told', 'go'].map((name) => join(folder, name));
  const script = `trap 'touch ${told}; until [ -e ${go} ]; do sleep 0.05; done; exit 0' TERM
    printf half > ${OUT}; printf x >> ${started}; while :; do sleep 0.05; done`;
  const agent = await startPipelineAgent(context, { settings: { pipelines: { stopGraceMs: 50_000 } } });
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, { launchPolicy: 'Restart' })]));
  await agent.drop('p/drop', 'a');
  await until(() => existsSync(started));
  await agent.run(['stop', 'p']);
  await until(() => existsSync(told));
  await agent.kill();
  writeFileSync(go, '');

  await agent.start();
  await agent.run(['start', 'p']);
  await untilTask(agent, 'p/work', ({ published }) => published || readFileSync(started, 'utf8') === 'xx');
  assert.equal(await agent.results('p/work/out'), []);
});

test.run();
