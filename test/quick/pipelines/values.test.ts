import { writeFileSync } from 'node:fs';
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
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('values, links and lineage', { needs: ['nats'] });

const diamond = (upper = `tr a-z A-Z < ${IN} > ${OUT}`) =>
  pipeline('p', [
    fileDrop(),
    shell('upper', 'drop', upper),
    shell('size', 'drop', `wc -c < ${IN} | tr -d ' \\n' > ${OUT}`),
    shell(
      'join',
      { word: 'upper', size: 'size' },
      `cat {{.inputs.word.path}} {{.inputs.size.path}} > ${OUT}`,
    ),
  ]);

test('fan-out and fan-in give each value to every link, with lineage both ways', async (context) => {
  const agent = await startPipelineAgent(context);
  await agent.apply(diamond());
  const [, second] = await dropAll(agent, 'p/drop', ['ab', 'cde']);
  assert.equal(await finalResults(agent, 'p/join/out'), ['AB2', 'CDE3']);

  const result = (await agent.json('values', 'p/join/out'))[1];
  assert.equal([result.pipeline, result.task, result.output, result.size], ['p', 'join', 'out', 4]);
  assert.match(result.createdAt, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/);
  const ancestors = await agent.json('lineage', result.id);
  assert.equal(
    ancestors.map(({ task }) => task),
    ['upper', 'size', 'drop'],
  );
  assert.is(ancestors[2].id, second);
  assert.match(ancestors[0].run.command[2], /^tr a-z A-Z < \//);
  assert.ok(ancestors[0].run.startedAt <= ancestors[0].run.finishedAt);
  const descendants = await agent.json('lineage', '--forwards', second);
  assert.equal(
    descendants.map(({ id }) => id),
    [ancestors[0].id, ancestors[1].id, result.id],
  );
});

test('replay runs chosen inputs, or those of a chosen result, through the task as it is now', async (context) => {
  const agent = await startPipelineAgent(context);
  await agent.apply(diamond());
  const [first] = await dropAll(agent, 'p/drop', ['ab', 'cde']);
  await finalResults(agent, 'p/join/out');
  await agent.apply(diamond(`tr a-z x < ${IN} > ${OUT}`));
  const made = await agent.json('values', 'p/upper/out');
  await agent.run(['replay', 'p/upper', first, made[1].id]);
  assert.equal(await finalResults(agent, 'p/upper/out'), ['AB', 'CDE', 'xx', 'xxx']);
  assert.match((await agent.attempt(['replay', 'p/join', made[0].id])).stderr, 'size needs 1 more value');
  assert.match(
    (await agent.attempt(['replay', 'p/join', first])).stderr,
    'neither an input of p/join nor made by it',
  );
});

test('an upload repeated under its key is one value, other contents are refused, and a file name is never shell text', async (context) => {
  const folder = tempDir(context, { 'a; touch pwned $(id).txt': 'text' });
  const agent = await startPipelineAgent(context);
  await agent.apply(pipeline('p', [fileDrop(), shell('copy', 'drop', `cat ${IN} > ${OUT}`)]));
  const once = await agent.drop('p/drop', 'one', { 'Idempotency-Key': 'k' });
  await agent.restart();
  assert.is(await agent.drop('p/drop', 'one', { 'Idempotency-Key': 'k' }), once);
  const other = await agent.drop('p/drop', 'other', { 'Idempotency-Key': 'k' }).catch(String);
  assert.match(other, new RegExp(`got 400.*this key was used for ${once}, which has other contents`));
  await agent.run(['push', 'p/drop/out', `${folder}/a; touch pwned $(id).txt`]);
  assert.equal(await finalResults(agent, 'p/copy/out'), ['one', 'text']);
  assert.is((await agent.json('values', 'p/drop/out'))[1].name, 'a; touch pwned $(id).txt');
});

test('a full link pauses its producer and then uploads, and nothing is lost', async (context) => {
  const folder = tempDir(context);
  const agent = await startPipelineAgent(context, {
    settings: { pipelines: { backlogLimit: 5, lookahead: 1, groupSize: 1, batchSize: 4 } },
  });
  const split = {
    name: 'split',
    type: 'FileSplit',
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out', ready: 'Auto' }],
  };
  const slow = shell('slow', 'split', `until [ -e ${folder}/go ]; do sleep 0.02; done; cp ${IN} ${OUT}`);
  await agent.apply(pipeline('p', [fileDrop(), split, slow]));
  await agent.drop('p/drop', range(30).join('\n'));
  await untilTask(agent, 'p/split', ({ reason }) => reason.startsWith('link slow-in is full'));
  await until(async () => (await agent.results('p/split/out')).length === 7, {
    what: 'two values in snapshots and five on the link',
  });

  let accepted = 0;
  const uploads = (async () => {
    for (const n of range(12)) if (await agent.drop('p/drop', `${30 + n}`)) accepted += 1;
  })();
  await until(() => accepted >= 5);
  await untilTask(agent, 'p/split', ({ backlog }) => backlog >= 5);
  assert.ok(accepted < 12);
  writeFileSync(`${folder}/go`, '');
  await uploads;
  assert.equal(await finalResults(agent, 'p/slow/out'), range(42).map(String));
});

test('a change restarts only its task, keeps filled slots, and may not drop data unasked', async (context) => {
  const folder = tempDir(context);
  const agent = await startPipelineAgent(context);
  const busy = shell(
    'busy',
    'drop',
    `echo $$ >> ${folder}/pids; until [ -e ${folder}/go ]; do sleep 0.02; done; wc -l < ${folder}/pids > ${OUT}`,
  );
  const batch = (min, prefix) =>
    shell(
      'batch',
      { in: { from: 'drop', minSequenceLength: min } },
      `(echo -n ${prefix}; cat {{range .inputs.in}}{{.path}} {{end}}) > ${OUT}`,
    );
  await agent.apply(pipeline('p', [fileDrop(), busy, batch(4, 'old')]));
  await dropAll(agent, 'p/drop', 'ab');
  await untilTask(agent, 'p/busy', ({ executing }) => executing === 1);

  await agent.apply(pipeline('p', [fileDrop(), busy, batch(3, 'new')]));
  writeFileSync(`${folder}/go`, '');
  await dropAll(agent, 'p/drop', 'cd');
  assert.equal(await finalResults(agent, 'p/batch/out'), ['newabc']);
  assert.equal((await agent.results('p/busy/out')).map(Number), [1, 2, 3, 4]);

  const refusal = await agent.apply(pipeline('p', [fileDrop(), busy])).then(() => '', String);
  for (const part of ['1 result of batch/out', '1 value collected for batch/in', '--drop-data'])
    assert.match(refusal, part);
  assert.equal(await agent.results('p/batch/out'), ['newabc']);
  await agent.apply(pipeline('p', [fileDrop(), busy]), '--drop-data');
  assert.match((await agent.attempt(['values', 'p/batch/out'])).stderr, 'no task of p is named "batch"');
});

test('renaming an input runs no value a second time', async (context) => {
  const agent = await startPipelineAgent(context);
  await agent.apply(pipeline('p', [fileDrop(), shell('copy', 'drop', `cp ${IN} ${OUT}`)]));
  await agent.drop('p/drop', 'a');
  await finalResults(agent, 'p/copy/out');
  await agent.apply(
    pipeline('p', [fileDrop(), shell('copy', { text: 'drop' }, `cp {{.inputs.text.path}} ${OUT}`)]),
  );
  await agent.drop('p/drop', 'b');
  assert.equal(await finalResults(agent, 'p/copy/out'), ['a', 'b']);
});

test('a deleted pipeline keeps its data and goes on from it, and a purged one starts afresh', async (context) => {
  const agent = await startPipelineAgent(context);
  const manifest = pipeline('p', [
    fileDrop(),
    shell(
      'pair',
      { in: { from: 'drop', minSequenceLength: 2 } },
      `cat {{range .inputs.in}}{{.path}} {{end}} > ${OUT}`,
    ),
  ]);
  await agent.apply(manifest);
  const [first] = await dropAll(agent, 'p/drop', 'abc');
  await finalResults(agent, 'p/pair/out');
  await agent.run(['stop', 'p']);
  await agent.run(['delete', 'p']);
  assert.equal(await agent.results('p/pair/out'), ['ab']);
  await agent.apply(manifest);
  await agent.drop('p/drop', 'd');
  assert.equal(await finalResults(agent, 'p/pair/out'), ['ab', 'cd']);

  await agent.run(['delete', '--purge', 'p']);
  await agent.apply(manifest);
  assert.equal(await agent.results('p/pair/out'), []);
  assert.is.not(await agent.drop('p/drop', 'e'), first);
  assert.is((await agent.attempt(['cat', first])).code, 1);
});

test('many uploads at once leave nothing but JSON in the log', async (context) => {
  const agent = await startPipelineAgent(context);
  await agent.apply(pipeline('p', [fileDrop()]), '--wait');
  const to = { pipeline: 'p', task: 'drop', output: 'out' };
  await Promise.all(range(30).map((n) => agent.control.push({ to, bytes: [Buffer.from(String(n))] })));
  assert.is((await finalResults(agent, 'p/drop/out')).length, 30);
  assert.equal(
    agent
      .log()
      .split('\n')
      .filter((line) => line !== '' && !line.startsWith('{')),
    [],
  );
});

test.run();
