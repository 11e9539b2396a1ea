import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { COUNT_MEMORY_KILLS } from '../../../machines/workloads/memory-kills.ts';
import { all } from '../../support/guarantees/helpers.ts';
import { fileDrop, finalResults, OUT, pipeline, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('executors as host processes', { needs: ['nats', 'sandbox', 'grpcurl', 'setpriv'] });

test.before(async (context) => {
  context.agent = await startPipelineAgent(context);
});

test("a run's listener serves neither another run nor another user", async (context) => {
  const { agent } = context;
  const folder = tempDir(context);
  const publish = (text: string, address: string) =>
    `grpcurl -plaintext -connect-timeout=2 -d '{"OutputName": "out", "AnnotatedValueData": "data:,${text}"}' ${address} task.OutputReadyNotifier/OutputReady`;
  const own = '$KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS';
  const asNobody = 'setpriv --reuid=65534';
  const script = `cd ${folder}; echo ${own} > address; until [ -e go ]; do sleep 0.05; done
    ${publish('own', own)}; timeout 50 ${asNobody} ${publish('unprivileged', own)}`;
  await agent.apply(
    pipeline('p', [fileDrop(), shell('work', 'drop', script, { outputs: [{ name: 'out', ready: 'Auto' }] })]),
  );
  await agent.drop('p/drop', 'a');
  const address = await until(() => readFileSync(join(folder, 'address'), 'utf8').trim());

  await agent.apply(
    pipeline('q', [fileDrop(), shell('work', 'drop', `${publish('run', address)} > ${OUT} 2>&1; true`)]),
  );
  await agent.drop('q/drop', 'a');
  assert.match((await finalResults(agent, 'q/work/out'))[0], 'Failed to dial');
  const command = `${asNobody} ${publish('user', address)} 2>&1; true`;
  assert.match(execFileSync('sh', ['-c', command], { encoding: 'utf8' }), 'Failed to dial');

  writeFileSync(join(folder, 'go'), '');
  assert.equal(await finalResults(agent, 'p/work/out'), ['own', 'unprivileged']);
});

test('a run has failed if a process of its cgroup was killed for memory meanwhile', async (context) => {
  const { agent } = context;
  // A real kill would need a limit on the agent too, so the kernel's counter is replaced within the sandbox.
  const counter = execFileSync('sh', ['-c', `${COUNT_MEMORY_KILLS}; printf %s "$troupe_counter"`], {
    encoding: 'utf8',
  });
  const stand = join(tempDir(context, { counter: 'oom_kill 0\n' }), 'counter');
  execFileSync('mount', ['--no-mtab', '--bind', stand, counter]);
  context.defer(() => execFileSync('umount', ['--no-mtab', counter]));

  for (const [kills, warm] of [
    [1, false],
    [2, true],
  ] as const) {
    const script = `echo oom_kill ${kills} > ${stand}; echo half > ${OUT}`;
    const tasks = [shell('work', 'drop', script, { warm, retries: 0 })];
    await agent.apply(pipeline(`m${kills}`, [fileDrop(), ...tasks]));
    await agent.drop(`m${kills}/drop`, 'a');
    assert.equal(await finalResults(agent, `m${kills}/work/out`), []);
  }
  assert.equal(
    (await all<any>(agent.control.failed({}))).map(({ reason }) => reason),
    Array(2).fill('ran out of memory'),
  );
});

test.run();
