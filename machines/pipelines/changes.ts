import { linksFrom, linksOf, plansOf, type TaskPlan } from './plan.ts';
import type { PipelineSpec } from './spec.ts';
import { cursorOf, type Ledger } from './task/ledger.ts';
import { inputSuccessors, rewired, successorsOf } from './task/rewiring.ts';
import { counted, type Extent, unread } from './values/extent.ts';

export { counted, unread };

/** What a task has stored. */
export interface Holdings {
  readonly ledger: Ledger;
  /** Entries of its inbox that were not moved on yet. */
  readonly inbox: number;
  readonly setAside: number;
  readonly outputs: ReadonlyMap<string, Extent>;
}

/** What going from one spec to the next would drop, a sentence each. Used intermediates do not count. */
export function lossesOf(
  before: PipelineSpec,
  after: PipelineSpec,
  holdings: ReadonlyMap<string, Holdings>,
): string[] {
  const losses: string[] = [];
  const lose = (count: number, noun: string, where: string): void => {
    if (count > 0) losses.push(`${counted(count, noun)} ${where}`);
  };
  const plans = plansOf(after);
  const links = linksOf(before);
  for (const old of plansOf(before)) {
    const { name, outputs } = old.spec;
    const held = holdings.get(name);
    if (held === undefined) continue;
    const ledger = rewired(old, held.ledger);
    const plan = plans.find(({ task }) => task === name);
    const next = plan?.spec;
    const droppedOutputs = outputs.filter(
      (output) => !next?.outputs.some((kept) => kept.name === output.name),
    );
    for (const output of droppedOutputs) {
      if (linksFrom(before, name, output.name).length > 0) continue;
      lose(unread(held.outputs.get(output.name), 0), 'result', `of ${name}/${output.name}`);
    }
    const keptSlots = plan ? Object.values(rewired(plan, ledger).slots) : [];
    for (const [input, slot] of Object.entries(ledger.slots)) {
      if (keptSlots.includes(slot)) continue;
      lose(slot.filter(({ fresh }) => fresh).length, 'value', `collected for ${name}/${input}`);
    }
    const successors = plan && inputSuccessors(plan, held.ledger);
    for (const [input, count] of Object.entries(held.ledger.held?.counts ?? {}))
      if (!successors?.has(input)) lose(count, 'value', `collected for ${name}/${input}`);
    if (next === undefined || droppedOutputs.length > 0) {
      lose(held.ledger.open.length, 'snapshot', `of ${name} not yet published`);
      lose(held.inbox, 'value', `pushed to ${name} and not yet moved on`);
    }
    if (next === undefined) lose(held.setAside, 'snapshot', `of ${name} set aside`);
    const keptLinks = plan && successorsOf(Object.keys(ledger.cursors), plan);
    for (const { name: link, key, from, to } of links) {
      if (to.task !== name || keptLinks?.has(key)) continue;
      const extent = holdings.get(from.task)?.outputs.get(from.output);
      lose(unread(extent, cursorOf(ledger, key)), 'value', `waiting on link ${link}`);
    }
  }
  return losses;
}

export function samePlan(a: TaskPlan, b: TaskPlan | undefined): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}
