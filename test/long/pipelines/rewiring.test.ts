import * as assert from 'uvu/assert';
import type { TestAgent } from '../../support/agent.ts';
import {
  dropAll,
  fileDrop,
  finalResults,
  taskStatus,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('changing the inputs of a task', { needs: ['nats'] });

let agent: TestAgent;
test.before(async (context) => {
  agent = await startPipelineAgent(context);
});

const paths = (inputs: object) => Object.keys(inputs).map((name) => `{{.inputs.${name}.path}}`);

/** The drops `x` and `y`, and a task that joins its inputs' contents in the order of their declaration. */
const joining = (name: string, inputs: Record<string, any>, fields = {}) =>
  pipeline(name, [
    fileDrop('x'),
    fileDrop('y'),
    shell('join', inputs, `cat ${paths(inputs).join(' ')} > ${OUT}`, fields),
  ]);

test('a kept value follows its input to a new name, also when two inputs trade names', async () => {
  const swap = { snapshotPolicy: 'SwapNew4Old' };
  await agent.apply(joining('kept', { a: 'x', b: 'y' }, swap));
  await agent.drop('kept/x', 'M');
  await agent.drop('kept/y', '1');
  await finalResults(agent, 'kept/join/out');
  await agent.apply(joining('kept', { model: 'x', b: 'y' }, swap));
  await agent.drop('kept/y', '2');
  assert.equal(await finalResults(agent, 'kept/join/out'), ['M1', 'M2']);
  await agent.apply(joining('kept', { b: 'x', model: 'y' }, swap));
  await agent.drop('kept/y', '3');
  assert.equal(await finalResults(agent, 'kept/join/out'), ['M1', 'M2', 'M3']);
});

test('a window follows its input to a new name', async () => {
  const sliding = (input: string) =>
    pipeline('window', [
      fileDrop(),
      shell(
        'last',
        { [input]: { from: 'drop', requiredSequenceLength: 3 } },
        `cat {{range .inputs.${input}}}{{.path}} {{end}} > ${OUT}`,
        { snapshotPolicy: 'SlidingWindow' },
      ),
    ]);
  await agent.apply(sliding('old'));
  await dropAll(agent, 'window/drop', 'abc');
  await finalResults(agent, 'window/last/out');
  await agent.apply(sliding('new'));
  await agent.drop('window/drop', 'd');
  assert.equal(await finalResults(agent, 'window/last/out'), ['abc', 'bcd']);
});

test('snapshots that are unfinished, set aside or replayed follow a renamed input', async () => {
  const copying = (input: string, first: string) =>
    pipeline('open', [
      fileDrop(),
      shell(
        'copy',
        { [input]: 'drop' },
        `read v < {{.inputs.${input}.path}}; ${first}; echo -n $v > ${OUT}`,
        {
          retries: 0,
        },
      ),
    ]);
  await agent.apply(copying('old', 'case $v in b) exit 1;; c) sleep 600;; esac'));
  await dropAll(agent, 'open/drop', 'abc');
  await untilTask(agent, 'open/copy', ({ failed, executing }) => failed === 1 && executing === 1);
  await agent.apply(copying('new', 'true'));
  assert.equal(await finalResults(agent, 'open/copy/out'), ['a', 'c']);
  await agent.run(['retry', (await agent.json('failed'))[0].id]);
  await agent.run(['replay', 'open/copy', (await agent.json('values', 'open/copy/out'))[0].id]);
  assert.equal(await finalResults(agent, 'open/copy/out'), ['a', 'c', 'b', 'a']);
});

test('a second input on the same output starts at the oldest value, and each keeps its place', async () => {
  await agent.apply(joining('twins', { a: 'x' }));
  await dropAll(agent, 'twins/x', '12');
  await finalResults(agent, 'twins/join/out');
  await agent.apply(joining('twins', { a: 'x', b: 'x' }));
  await agent.drop('twins/x', '3');
  assert.equal(await finalResults(agent, 'twins/join/out'), ['1', '2', '33']);
  await agent.apply(joining('twins', { z: 'x', c: 'x' }));
  await agent.drop('twins/x', '4');
  assert.equal(await finalResults(agent, 'twins/join/out'), ['1', '2', '33', '44']);
  // The first two have been used by the other input, and meet no later value in their place.
  assert.is((await taskStatus(agent, 'twins/join')).backlog, 2);
});

test('removing one of two inputs on the same output is refused while values wait for it', async () => {
  await agent.apply(joining('loss', { a: 'x', b: 'x', c: 'y' }));
  await dropAll(agent, 'loss/x', '123');
  await finalResults(agent, 'loss/join/out');
  const refusal = await agent.apply(joining('loss', { a: 'x', c: 'y' })).catch(String);
  assert.match(refusal, '1 value collected for join/b');
  assert.match(refusal, '2 values waiting on link join-b');
});

test('a replayed value goes to each input that reads its output', async () => {
  await agent.apply(joining('again', { a: 'x', b: 'x' }));
  await agent.run(['replay', 'again/join', await agent.drop('again/x', '1')]);
  assert.equal(await finalResults(agent, 'again/join/out'), ['11', '11']);
});

test.run();
