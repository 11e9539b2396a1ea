import * as assert from 'uvu/assert';
import {
  checkUses,
  executorContract,
  failures,
  manifest,
  results,
  send,
  step,
} from '../../contracts/executors.ts';
import type { TestAgent } from '../../support/agent.ts';
import { startPipelineAgent } from '../../support/pipelines.ts';
import { docker, startLoginRegistry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('executors on Docker', { needs: ['docker', 'nats'], timeoutMs: 240_000 });
let agent: TestAgent;

test.before(async (context) => {
  agent = await startPipelineAgent(context, { args: ['--max-runs', '2'] });
});

executorContract(test, () => agent);

test('a task uses an application of one container', () => checkUses(agent, 'lone', 0));

test('a task uses an application with a network, which goes with the application', async () => {
  await checkUses(agent, 'pair', 1);
  await until(
    async () => (await docker('network', 'ls', '-q', '--filter', 'label=troupe.application=pair-app')) === '',
  );
});

test('an image is pulled with a login, and a missing read-only volume fails the run', async (context) => {
  const { address, username, password } = await startLoginRegistry(context);
  const script = 'echo ran > "$out"';
  const from = (tag: string, auth?: object) => ({
    image: `${address}/busybox:${tag}`,
    imagePullPolicy: 'Always',
    auth,
    script,
  });
  await agent.run(['secret', 'set', 'login'], { input: password });
  await agent.apply(
    manifest(
      'login',
      step('written', from('1', { username, password })),
      step('stored', from('1', { username, fromSecret: 'login' })),
      step('none', from('1')),
      step('absent', { script, volumes: ['./absent:/ref:ro'] }),
    ),
  );
  await send(agent, 'login', 'x');
  for (const task of ['written', 'stored']) assert.equal(await results(agent, `login/${task}`), ['ran\n']);
  assert.match((await failures(agent, 'login/none'))[0].reason, /cannot pull/);
  assert.match((await failures(agent, 'login/absent'))[0].reason, /absent/);
});

test.run();
