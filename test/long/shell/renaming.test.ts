import * as assert from 'uvu/assert';
import { startTestAgent } from '../../support/agent.ts';
import { suite } from '../../support/suite.ts';

const test = suite("an agent's new name");

const sleeper = { name: 'db', spec: { execs: [{ name: 'db', command: 'sleep', args: ['600'] }] } };
const named = (name: string, runtime = 'process') => ({ args: ['--runtime', runtime, '--name', name] });

async function refusalOf(agent, options): Promise<string> {
  const outcome = await agent.start(options).then(
    () => 'it started',
    (error: Error) => error.message,
  );
  await agent.stop();
  return outcome;
}

test('is refused while a workload has the old one, which would else run twice', async (context) => {
  const agent = await startTestAgent(context, named('north'));
  await agent.apply(sleeper, '--wait');
  await agent.stop();
  assert.match(await refusalOf(agent, named('south')), /named north.*1 workload.*troupe down/s);
  assert.is(agent.name, 'north');

  await agent.start(named('north'));
  await agent.run(['stop', 'db']);
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'stopped');
  await agent.stop();
  // This test has no engine.
  assert.match(await refusalOf(agent, named('south', 'docker')), /cannot tell whether anything runs/);
  await agent.start(named('south'));
  assert.is(agent.name, 'south');

  await agent.run(['down']);
  await agent.stop();
  await agent.start(named('west', 'docker'));
  assert.is(agent.name, 'west');
});

test.run();
