import * as assert from 'uvu/assert';
import { simulate } from '../../simulator/run.ts';
import { scenarioOf } from '../../simulator/scenario.ts';
import { suite } from '../../support/suite.ts';

const test = suite('a clock that is set back');

test('holds up no group that opens afterwards', async () => {
  const scenario = scenarioOf(4788);
  assert.match(JSON.stringify(scenario), /"kind":"quiet"/);
  assert.match(JSON.stringify(scenario), /"do":"stepClock","ms":-3600000/);
  assert.is((await simulate(scenario)).violation, undefined);
});

test.run();
