import * as assert from 'uvu/assert';
import { checkUses, executorContract, manifest, step } from '../../contracts/executors.ts';
import type { TestAgent } from '../../support/agent.ts';
import { overlapping } from '../../support/kubernetes/subject.ts';
import { startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const whole = suite('executors in a cluster', { needs: ['kubernetes', 'nats'], timeoutMs: 400_000 });
const test = overlapping(whole, 9);
let agent: TestAgent;

test.before(async (context) => {
  agent = await startPipelineAgent(context, { args: ['--runtime=kubernetes', '--max-runs', '12'] });
});

executorContract(test, () => agent);

test('a task uses an application', () => checkUses(agent, 'lone', 0));

test('what a Pod cannot have is refused before it is stored', async () => {
  const input = JSON.stringify(manifest('never', step('t', { script: ':', volumes: ['/a:/a:Z'] })));
  const { code, stderr } = await agent.attempt(['apply', '-'], { input });
  assert.is(code, 1);
  assert.match(stderr, 'cannot honour the mode "Z"');
});

test.run();
