import { readFileSync, writeFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  taskStatus,
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('failing snapshots', { needs: ['nats'] });
const lines = (path) => readFileSync(path, 'utf8').trim().split('\n');

test('one value of ten that always fails is set aside, and after the fix a retry gives its result', async (context) => {
  const agent = await startPipelineAgent(context);
  const picky = `[ "$(cat ${IN})" != 3 ] || { echo "three is no good"; exit 7; }; cp ${IN} ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('copy', 'drop', picky)]));
  const ids = await dropAll(agent, 'p/drop', range(10));
  assert.equal(await finalResults(agent, 'p/copy/out'), ['1', '2', '4', '5', '6', '7', '8', '9', '10']);

  const [aside, ...others] = await agent.json('failed');
  assert.equal(others, []);
  assert.equal([aside.pipeline, aside.task, aside.attempts, aside.exitCode], ['p', 'copy', 3, 7]);
  assert.equal(aside.logTail, ['three is no good']);
  assert.equal(
    aside.inputs.in.map(({ id }) => id),
    [ids[2]],
  );
  const { backlog, executing, published, failed } = await taskStatus(agent, 'p/copy');
  assert.equal(
    { backlog, executing, published, failed },
    { backlog: 0, executing: 0, published: 9, failed: 1 },
  );
  assert.match(await agent.run(['why', 'p']), `troupe retry ${aside.id}`);
  assert.match(await agent.run(['logs', 'p/copy']), 'three is no good');

  await agent.apply(pipeline('p', [fileDrop(), shell('copy', 'drop', `cp ${IN} ${OUT}`)]));
  await Promise.allSettled([agent.run(['retry', aside.id]), agent.run(['retry', aside.id])]);
  assert.equal(await finalResults(agent, 'p/copy/out'), ['1', '2', '4', '5', '6', '7', '8', '9', '10', '3']);
  assert.equal((await agent.json('values', 'p/copy/out')).at(-1).inputs, { in: [ids[2]] });
  assert.equal(await agent.json('failed'), []);
});

test('attempts are counted across restarts, and a discarded snapshot is gone', async (context) => {
  const tally = `${tempDir(context)}/attempts`;
  const agent = await startPipelineAgent(context, {
    settings: { pipelines: { retryFirstMs: 600_000, retryLongestMs: 600_000 } },
  });
  await agent.apply(pipeline('p', [fileDrop(), shell('fail', 'drop', `echo x >> ${tally}; exit 1`)]));
  await agent.drop('p/drop', 'a');
  for (const attempt of [1, 2]) {
    await untilTask(agent, 'p/fail', ({ reason }) => reason.startsWith(`attempt ${attempt} of 3`));
    await agent.restart();
  }
  await untilTask(agent, 'p/fail', ({ failed }) => failed === 1);
  assert.is(lines(tally).length, 3);

  const [{ id }] = await agent.json('failed');
  await agent.run(['discard', id]);
  assert.equal(await agent.json('failed'), []);
  assert.match((await agent.attempt(['retry', id])).stderr, 'is set aside');
});

test('a run past its timeout is ended, even if it then exits with 0, and the task goes on', async (context) => {
  const agent = await startPipelineAgent(context);
  const script = `cp ${IN} ${OUT}; trap 'exit 0' TERM; sleep $(cat ${IN}) & wait`;
  await agent.apply(pipeline('p', [fileDrop(), shell('nap', 'drop', script, { timeout: '3s', retries: 0 })]));
  await dropAll(agent, 'p/drop', [600, 0]);
  assert.equal(await finalResults(agent, 'p/nap/out'), ['0']);
  assert.equal(
    (await agent.json('failed')).map(({ reason }) => reason),
    ['timed out after 3s'],
  );
});

test('a missing output fails the task that owed it, and publishes none of its other outputs', async (context) => {
  const agent = await startPipelineAgent(context);
  const outputs = [{ name: 'out' }, { name: 'forgotten' }];
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('half', 'drop', `cp ${IN} ${OUT}`, { outputs }),
      shell('next', 'half', `cp ${IN} ${OUT}`),
    ]),
  );
  await agent.drop('p/drop', 'a');
  assert.equal(await finalResults(agent, 'p/half/out'), []);
  const [{ task, reason }] = await agent.json('failed');
  assert.is(task, 'half');
  assert.match(reason, 'did not write its output forgotten');
});

test('parallel runs are published in snapshot order, and a failed one gives up its place', async (context) => {
  const folder = tempDir(context);
  const agent = await startPipelineAgent(context);
  // Each run waits for the one after it, so they can only end last first.
  const script = `n=$(cat ${IN}); until [ -e ${folder}/$((n + 1)) ]; do sleep 0.02; done; touch ${folder}/$n; [ $n != 2 ] && cp ${IN} ${OUT}`;
  await agent.apply(
    pipeline('p', [fileDrop(), shell('wait', 'drop', script, { concurrency: 4, retries: 0 })]),
  );
  await dropAll(agent, 'p/drop', range(4));
  await untilTask(agent, 'p/wait', ({ executing }) => executing === 4);
  writeFileSync(`${folder}/5`, '');
  assert.equal(await finalResults(agent, 'p/wait/out'), ['1', '3', '4']);
});

test('a stopped pipeline finishes its run, keeps its backlog through a restart, and says what it waits for', async (context) => {
  const folder = tempDir(context);
  const agent = await startPipelineAgent(context);
  const held = `touch ${folder}/started; until [ -e ${folder}/go ]; do sleep 0.02; done; cp ${IN} ${OUT}`;
  const pair = shell(
    'pair',
    { in: { from: 'hold', minSequenceLength: 5 } },
    `cat {{range .inputs.in}}{{.path}} {{end}} > ${OUT}`,
  );
  await agent.apply(pipeline('p', [fileDrop(), shell('hold', 'drop', held), pair]));
  await dropAll(agent, 'p/drop', range(2));
  await until(() => readFileSync(`${folder}/started`));
  await agent.run(['stop', 'p']);
  await agent.drop('p/drop', '3');
  writeFileSync(`${folder}/go`, '');
  await untilTask(agent, 'p/hold', ({ published }) => published === 1);

  await agent.restart();
  const { backlog, executing, published } = await untilTask(
    agent,
    'p/hold',
    ({ reason }) => reason === 'stopped',
  );
  assert.equal({ backlog, executing, published }, { backlog: 2, executing: 0, published: 1 });
  await agent.run(['start', 'p']);
  assert.equal(await finalResults(agent, 'p/hold/out'), ['1', '2', '3']);
  assert.match(await agent.run(['why', 'p/pair']), 'waits for 2 more values on its input in (from hold/out)');
});

test.run();
