import * as assert from 'uvu/assert';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
} from '../../support/pipelines.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { HOLD, release, runOf } from '../../support/guarantees/helpers.ts';

const test = suite('executors in containers', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

test.before(async (context) => {
  context.agent = await startPipelineAgent(context, { args: [] });
});

test('a container that is removed mid-run is replaced', async ({ agent }) => {
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', `${HOLD}; cp ${IN} ${OUT}`)]));
  await agent.drop('p/drop', 'a');
  const first = await runOf(agent, 'work');
  await docker('rm', '--force', first);
  await release(await runOf(agent, 'work', first));
  assert.equal(await finalResults(agent, 'p/work/out'), ['a']);
});

test("a TaskExecutor's type runs its container, and its route reaches it, also after a restart", async ({
  agent,
}) => {
  const serve = `mkdir -p /www/pages; cp ${IN} /www/pages/now; exec httpd -f -p 8080 -h /www`;
  await agent.apply({
    apiVersion: 'agents.aljabr.io/v1alpha1',
    kind: 'TaskExecutor',
    metadata: { name: 'site' },
    spec: {
      type: 'Site',
      container: { image: 'busybox', command: ['/bin/sh', '-c', serve] },
      routes: [{ name: 'http', port: 8080, prefixRewrite: '/pages' }],
    },
  });
  const site = {
    name: 'site',
    type: 'Site',
    launchPolicy: 'Restart',
    inputs: [{ name: 'in', from: 'drop' }],
  };
  await agent.apply(pipeline('q', [fileDrop(), site]));
  const serves = (page: string) =>
    until(
      async () => {
        const headers = { authorization: `Bearer ${agent.token}` };
        assert.is(await (await fetch(`${agent.url}/route/q/site/now`, { headers })).text(), page);
        return true;
      },
      { what: `the page ${page}`, timeoutMs: 50_000, intervalMs: 200 },
    );

  await agent.drop('q/drop', 'one');
  await serves('one');
  await agent.restart();
  await serves('one');
  await agent.drop('q/drop', 'two');
  await serves('two');
});

test('a container whose create lands after its pipeline was deleted is removed', async (context) => {
  const agent = await startPipelineAgent(context, {
    args: ['--name', 'tidy'],
    settings: { pipelines: { retentionIntervalMs: 200 } },
  });
  await agent.apply(pipeline('gone', [fileDrop(), shell('work', 'drop', 'true')]), '--wait');
  await agent.run(['delete', 'gone']);
  await until(async () => (await agent.status()).pipelines.length === 0);
  const create = (owner: string) =>
    docker(
      'create',
      `--name=of-${owner}`,
      `--label=troupe.agent=${owner}`,
      '--label=troupe.pipeline=gone',
      '--label=troupe.task=work',
      'busybox',
    );
  await create('other');
  await create('tidy');
  const left = () => docker('ps', '--all', '--format={{.Names}}', '--filter=label=troupe.pipeline=gone');
  await until(async () => (await left()) === 'of-other');
});

test.run();
