/** Runs seeds, of the named aim or of none, until one breaks an invariant, and prints that. */
import { AIMED } from '../simulator/aimed.ts';
import { simulate } from '../simulator/run.ts';
import { scenarioOf } from '../simulator/scenario.ts';

const [aim = '', first, last] = process.argv.slice(2);
for (let seed = Number(first); seed <= Number(last); seed++) {
  const { violation } = await simulate((AIMED[aim] ?? scenarioOf)(seed));
  if (violation === undefined) continue;
  console.log(JSON.stringify({ seed, invariant: violation.invariant }));
  break;
}
