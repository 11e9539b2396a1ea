import * as assert from 'uvu/assert';
import { stack, web } from '../support/applications/world.ts';
import { remark } from '../support/run-report.ts';
import { suite } from '../support/suite.ts';
import type { Budget } from './application-model.ts';
import { searchApplication } from './application-search.ts';

const test = suite('exhaustive search of an application', { timeoutMs: 3_600_000 });

/** Each further kind of trouble multiplies the states, so `npm test` takes them in two halves. */
const BUDGETS: Budget[] = process.env.WHOLE_SEARCH
  ? [{ update: 2, crash: 1, reboot: 1, fault: 1 }]
  : [
      { update: 2, crash: 1, reboot: 1 },
      { update: 2, fault: 1 },
    ];

const retried = { migrate: { restartPolicy: { name: 'on-failure' } } };
const STACK_BUDGETS: Budget[] = [
  { update: 1, crash: 1 },
  { update: 1, reboot: 1 },
  { update: 1, fault: 1 },
];

const searches = [
  ...BUDGETS.map((budget) => ['one container', [web(), web(), web()], budget] as const),
  ...STACK_BUDGETS.map((budget) => ['a stack', [stack(1, retried), stack(2, retried)], budget] as const),
];

for (const [name, specs, budget] of searches) {
  const troubles = [name, ...Object.entries(budget).map(([kind, count]) => `${count} ${kind}`)].join(', ');
  test(`never two versions, a stale start or a dead end, with ${troubles}`, () => {
    const { states, steps } = searchApplication([...specs], budget);
    assert.ok(states > 1000, 'the search has hardly begun');
    remark(`${troubles}: ${states} states, ${steps} steps`);
  });
}

test.run();
