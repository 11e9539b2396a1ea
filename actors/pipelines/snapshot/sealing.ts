/** What is added to a result as it becomes a snapshot's outcome, however it was made. */
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { Result } from '../../../machines/pipelines/task/ledger.ts';
import { namingData } from '../../../machines/pipelines/template-data.ts';
import { checkedTraits } from '../../../machines/pipelines/values/traits.ts';
import { render } from '../runners/rendering.ts';
import type { Stage } from '../stage.ts';
import { versionOf } from './version.ts';

async function nameFrom(stage: Stage, output: string, template: string, data: unknown): Promise<string> {
  try {
    const name = await render(stage, template, data);
    if (name === '') throw new Refused('it gives an empty name');
    checkedTraits({ name });
    return name;
  } catch (error) {
    throw new Refused(`the fileName of the output ${output} fails: ${messageOf(error)}`);
  }
}

async function namesOf(
  stage: Stage,
  { spec }: TaskPlan,
  snapshot: RunOrder['snapshot'],
): Promise<Result['names']> {
  if (spec.outputs.every(({ fileName }) => fileName === undefined)) return undefined;
  const data = namingData(spec, snapshot ?? { inputs: {} });
  const names: [string, string][] = [];
  for (const { name, fileName } of spec.outputs)
    if (fileName !== undefined) names.push([name, await nameFrom(stage, name, fileName, data)]);
  return Object.fromEntries(names);
}

export async function sealed(stage: Stage, { plan, snapshot }: RunOrder, result: Result): Promise<Result> {
  const { kind, pages, values, aside, storedAt } = result;
  const names = await namesOf(stage, plan, snapshot);
  const run = Object.assign({}, result.run, { version: versionOf(stage, plan) });
  return { kind, pages, values, ...(aside && { aside }), ...(names && { names }), run, storedAt };
}
