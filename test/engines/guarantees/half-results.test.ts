import * as assert from 'uvu/assert';
import { importGrpcurl } from '../../support/grpcurl-image.ts';
import { all, HOLD, release, runOf } from '../../support/guarantees/helpers.ts';
import { restartStockEngine } from '../../support/guarantees/stock-engine.ts';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('runs that exit with 0 halfway', {
  needs: ['docker', 'nats', 'grpcurl'],
  timeoutMs: 120_000,
});

const limited = (memory: string) => ({ resources: { limits: { memory } } });
const AUTO = [{ name: 'out', ready: 'Auto' }];
const CALL = `call() { grpcurl -plaintext -d "$2" $KOALJA_SNAPSHOT_SERVICE_ADDRESS task.$1; }
  publish() { call OutputReadyNotifier/OutputReady '{"OutputName": "out", "AnnotatedValueData": "data:,'$1'"}'; }`;

test.before(async (context) => {
  context.image = await importGrpcurl();
  context.agent = await startPipelineAgent(context, {
    args: [],
    settings: { pipelines: { recheckMs: 1000 } },
  });
});

test('a run in which a process was killed for memory has failed, in every way of running', async ({
  agent,
  image,
}) => {
  const count = 'seq 30000000 | sort | wc -l';
  const plain = { retries: 0, executor: limited('16Mi') };
  const calling = {
    retries: 0,
    launchPolicy: 'Custom',
    outputs: AUTO,
    executor: { image, ...limited('64Mi') },
  };
  const pull = `${CALL}; while :; do
    id=$(call SnapshotService/Next '{"WaitTimeout": "60s"}' | sed -n 's/^    "ID": "\\(.*\\)",/\\1/p')
    [ -z "$id" ] || { publish $(${count}); call SnapshotService/Ack '{"SnapshotID": "'$id'"}'; }; done`;
  const tasks = [
    shell('cold', 'drop', `${count} > ${OUT}`, plain),
    shell('warm', 'drop', `${count} > ${OUT}`, { ...plain, warm: true }),
    shell('server', 'drop', `${count}; sleep 600`, { ...plain, launchPolicy: 'Restart' }),
    shell('custom', 'drop', pull, calling),
  ];
  const source = shell('source', {}, `${CALL}; publish $(${count}); sleep 600`, calling);
  await agent.apply(pipeline('memory', [fileDrop(), ...tasks, source]));
  await agent.drop('memory/drop', 'a');

  for (const { name } of tasks)
    await untilTask(agent, `memory/${name}`, ({ failed, published }) => failed + published);
  await untilTask(
    agent,
    'memory/source',
    ({ reason, published }) => published || reason.includes('ran out of memory'),
  );
  for (const { name } of [...tasks, source])
    assert.equal(await agent.results(`memory/${name}/out`), [], name);
  assert.equal(
    (await all<any>(agent.control.failed({}))).map(({ task, reason }) => `${task} ${reason}`).sort(),
    ['cold', 'custom', 'server', 'warm'].map((task) => `${task} ran out of memory`),
  );
  await agent.run(['delete', '--purge', 'memory']);
});

/** It writes half of its output, and the rest once it is released. Told to end, it exits with 0. */
const OBLIGING = `trap 'exit 0' TERM; printf half > ${OUT}; echo ready; ${HOLD}; cat ${IN} >> ${OUT}`;

const stoppers = {
  'by docker stop': (_agent, container: string) => docker('stop', container),
  "by the engine's shutdown": restartStockEngine,
  async "by the engine's shutdown with no agent there"(agent) {
    await agent.kill();
    await restartStockEngine();
    await agent.start();
  },
};
for (const [index, [how, stop]] of Object.entries(stoppers).entries()) {
  test(`a run that is told to stop ${how} runs again, at no cost in retries`, async ({ agent }) => {
    const task = `work${index}`;
    await agent.apply(pipeline(task, [fileDrop(), shell(task, 'drop', OBLIGING, { retries: 0 })]));
    await agent.drop(`${task}/drop`, ' and whole');
    const first = await runOf(agent, task);
    await until(() => docker('logs', first));
    await stop(agent, first);

    await until(async () => !(await docker('ps', '--all', '--quiet')).includes(first));
    assert.equal(await agent.results(`${task}/${task}/out`), []);
    await release(await runOf(agent, task, first));
    assert.equal(await finalResults(agent, `${task}/${task}/out`), ['half and whole']);
  });
}

test.run();
