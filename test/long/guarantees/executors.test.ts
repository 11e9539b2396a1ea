import assert from 'node:assert/strict';
import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client, credentials, type ServiceDefinition } from '@grpc/grpc-js';
import { loadDefinitions } from '../../../adapters/grpc/definitions.ts';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  taskStatus,
  untilTask,
} from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { all, valuesOf } from '../../support/guarantees/helpers.ts';

const definitions = loadDefinitions(['task.proto']);
const WAIT = { WaitTimeout: { seconds: 30 } };

const test = suite('what an executor is promised', { needs: ['nats'], timeoutMs: 90_000 });

/** A task whose executor only gives its address away and waits, so that the test can make its calls. */
function puppet(context, fields = {}) {
  const folder = tempDir(context);
  const script = `cd ${folder}; echo $KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS > draft; mv draft address
    until [ -e exit ]; do sleep 0.05; done; code=$(cat exit); rm exit; exit $code`;
  const task = shell('puppet', 'drop', script, { outputs: [{ name: 'out', ready: 'Auto' }], ...fields });

  async function call(path: string, request: object): Promise<any> {
    const address = await until(() => readFileSync(join(folder, 'address'), 'utf8').trim());
    const [service, name] = path.split('/');
    const method = (definitions[`task.${service}`] as ServiceDefinition)[name];
    const client = new Client(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
    return new Promise((resolve, reject) =>
      client.makeUnaryRequest(
        method.path,
        method.requestSerialize,
        method.responseDeserialize,
        request,
        (error, reply) => (error ? reject(error) : resolve(reply)),
      ),
    ).finally(() => client.close());
  }

  return {
    task,
    call,
    isWaiting: () => existsSync(join(folder, 'address')),
    async publish(text: string): Promise<string> {
      const request = { OutputName: 'out', AnnotatedValueData: `data:,${text}` };
      const { Accepted, AnnotatedValueID } = await call('OutputReadyNotifier/OutputReady', request);
      assert.ok(Accepted);
      return AnnotatedValueID;
    },
    async exit(code: number) {
      await until(() => existsSync(join(folder, 'address')));
      renameSync(join(folder, 'address'), join(folder, 'used'));
      writeFileSync(join(folder, 'code'), String(code));
      renameSync(join(folder, 'code'), join(folder, 'exit'));
      await until(() => !existsSync(join(folder, 'exit')));
    },
  };
}

test('an accepted output outlives the agent, and has parents although it quoted no snapshot', async (context) => {
  const agent = await startPipelineAgent(context);
  const executor = puppet(context, { retries: 0 });
  await agent.apply(pipeline('p', [fileDrop(), executor.task]));
  const parent = await agent.drop('p/drop', 'a');
  const ids = [await executor.publish('before')];
  await agent.restart();
  ids.push(await until(() => executor.publish('after')));
  await executor.exit(0);

  assert.deepEqual(await finalResults(agent, 'p/puppet/out'), ['before', 'after']);
  assert.deepEqual(
    (await valuesOf(agent, 'p/puppet')).map(({ id, inputs }) => ({ id, inputs })),
    ids.map((id) => ({ id, inputs: { in: [parent] } })),
  );
});

test('a value that may be a repeat of one from before a restart has the run repeated', async (context) => {
  const agent = await startPipelineAgent(context);
  const executor = puppet(context, { retries: 0 });
  await agent.apply(pipeline('p', [fileDrop(), executor.task]));
  await agent.drop('p/drop', 'a');
  await executor.publish('once');
  await agent.restart();
  // As an executor does whose answer was lost with the agent.
  await until(() => executor.publish('once'));
  await executor.exit(0);

  await until(async () => executor.isWaiting() || (await agent.results('p/puppet/out')).length > 0);
  assert.deepEqual(await agent.results('p/puppet/out'), []);
  await executor.publish('once');
  await executor.exit(0);
  assert.deepEqual(await finalResults(agent, 'p/puppet/out'), ['once']);
});

test("a failed attempt's outputs are dropped, and the next attempt's get the same ids", async (context) => {
  const agent = await startPipelineAgent(context);
  const executor = puppet(context);
  await agent.apply(pipeline('p', [fileDrop(), executor.task]));
  await agent.drop('p/drop', 'a');
  const id = await executor.publish('first');
  await executor.publish('extra');
  await executor.exit(1);
  assert.equal(await executor.publish('second'), id);
  await executor.exit(0);
  assert.deepEqual(await finalResults(agent, 'p/puppet/out'), ['second']);
});

test('a data URI of over 1 MiB reaches the next task as a file', async (context) => {
  const agent = await startPipelineAgent(context);
  const executor = puppet(context);
  await agent.apply(
    pipeline('p', [fileDrop(), executor.task, shell('size', 'puppet', `wc -c < ${IN} > ${OUT}`)]),
  );
  await agent.drop('p/drop', 'a');
  await executor.publish('x'.repeat(3_000_000));
  await executor.exit(0);
  assert.deepEqual((await finalResults(agent, 'p/size/out')).map(Number), [3_000_000]);
});

test('an acked snapshot is never offered again, and calls out of turn are answered', async (context) => {
  const agent = await startPipelineAgent(context);
  const executor = puppet(context, { launchPolicy: 'Custom' });
  await agent.apply(pipeline('p', [fileDrop(), executor.task]));
  await executor.call('SnapshotService/Ack', { SnapshotID: 'none' });
  const create = (LocalPath: string) =>
    executor.call('OutputFileSystemService/CreateFileURI', { OutputName: 'out', LocalPath });
  await assert.rejects(create('missing'), /NOT_FOUND/);
  await assert.rejects(create('../../inputs'), /FAILED_PRECONDITION/);

  const next = async () => (await executor.call('SnapshotService/Next', WAIT)).Snapshot;
  await agent.drop('p/drop', 'a');
  await executor.call('SnapshotService/Ack', { SnapshotID: (await next()).ID });
  await agent.restart();
  const second = await agent.drop('p/drop', 'b');
  assert.equal((await until(next)).Inputs[0].AnnotatedValues[0].id, second);
});

test('a kept value whose first run failed serves later runs, and none of them is repeated', async (context) => {
  const agent = await startPipelineAgent(context);
  const script = `! grep -q bad {{.inputs.a.path}} && cat {{.inputs.a.path}} {{.inputs.b.path}} > ${OUT}`;
  const swap = shell('swap', { a: 'a', b: 'b' }, script, { snapshotPolicy: 'SwapNew4Old', retries: 0 });
  await agent.apply(pipeline('p', [fileDrop('a'), fileDrop('b'), swap]));
  await agent.drop('p/b', '+kept');
  await agent.control.drained({ name: 'p' });
  await dropAll(agent, 'p/a', ['bad', 'one']);
  await agent.control.drained({ name: 'p' });
  await agent.restart();
  await agent.drop('p/a', 'two');

  assert.deepEqual(await finalResults(agent, 'p/swap/out'), ['one+kept', 'two+kept']);
  assert.equal((await all(agent.control.failed({}))).length, 1);
  assert.equal((await taskStatus(agent, 'p/swap'))?.backlog, 0);
});

test('a source that keeps exiting with 0 waits longer before each launch', async (context) => {
  const settings = { pipelines: { retryFirstMs: 400, retryLongestMs: 60_000 } };
  const agent = await startPipelineAgent(context, { settings });
  await agent.apply(pipeline('p', [shell('tick', {}, `echo > ${OUT}`)]));
  await untilTask(agent, 'p/tick', ({ published }) => published >= 4);
  const [, , third, fourth] = (await valuesOf(agent, 'p/tick')).map(({ createdAt }) => Date.parse(createdAt));
  assert.ok(fourth - third >= 800, `it waited ${fourth - third} ms`);
});

test.run();
