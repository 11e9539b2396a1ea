import assert from 'node:assert/strict';
import { importGrpcurl } from '../../support/grpcurl-image.ts';
import { HOLD, release, runOf } from '../../support/guarantees/helpers.ts';
import { fileDrop, finalResults, pipeline, shell, startPipelineAgent } from '../../support/pipelines.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite("a run's listener", { needs: ['docker', 'nats', 'grpcurl'], timeoutMs: 120_000 });

const request = (text: string) => JSON.stringify({ OutputName: 'out', AnnotatedValueData: `data:,${text}` });
const METHOD = 'task.OutputReadyNotifier/OutputReady';

test('serves its own container and no other on the bridge, also once it is adopted', async (context) => {
  const image = await importGrpcurl();
  const agent = await startPipelineAgent(context, { args: [] });
  const address = '$KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS';
  const script = `echo ${address}; ${HOLD}; grpcurl -plaintext -d '${request('own')}' ${address} ${METHOD}`;
  const fields = { retries: 0, outputs: [{ name: 'out', ready: 'Auto' }], executor: { image } };
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, fields)]));
  await agent.drop('p/drop', 'a');
  const run = await runOf(agent, 'work');
  const listener = await until(() => docker('logs', run));

  const refusals = () => agent.log().match(/was refused, as it is not from the run/g)?.length;
  const dial = () =>
    docker(
      'run',
      '--rm',
      image,
      '-plaintext',
      '-connect-timeout=2',
      '-d',
      request('stray'),
      listener,
      METHOD,
    );
  await assert.rejects(dial(), /Failed to dial/);
  assert.equal(refusals(), 1);
  await agent.restart();
  await until(async () => {
    await dial().catch(() => {});
    return refusals() === 2;
  });

  await release(run);
  assert.deepEqual(await finalResults(agent, 'p/work/out'), ['own']);
});

test.run();
