/** What is recorded of a pipeline, from the reports that `status` and `why` are made from. */
import type { Explanation, ShownSetAside } from '../../actors/ports/control.ts';
import { unread } from '../../machines/pipelines/changes.ts';
import { inSlot, slotInputs } from '../../machines/pipelines/policies/slots.ts';
import { isFileDrop } from '../../machines/pipelines/spec.ts';
import { findingsOf, type TaskReport } from '../../machines/pipelines/task/diagnosis.ts';
import { statusOfTask } from '../../machines/pipelines/task/figures.ts';
import { cursorOf } from '../../machines/pipelines/task/ledger.ts';
import type { FailureEntry, LinkEntry, TaskEntry } from '../format.ts';

const INPUTS_NAMED = 10;
/** A pause longer than this is not counted into a rate. */
const LONGEST_INTERVAL_MS = 60_000;

export function taskEntryOf(report: TaskReport): TaskEntry {
  const { plan, ledger, holdings } = report;
  const { spec } = plan;
  return {
    ...statusOfTask(report),
    type: spec.type ?? spec.executor?.image ?? '',
    takesUploads: isFileDrop(spec),
    stopped: ledger.stopped,
    slots: slotInputs(spec).map(({ name, min }) => ({
      input: name,
      held: inSlot(ledger.slots, name).length,
      min,
    })),
    outputs: spec.outputs.map(({ name }) => name),
    ...(ledger.stopped && { requests: holdings.get(plan.task)?.inbox }),
  };
}

export function explanationsOf(report: TaskReport): Explanation[] {
  const name = `${report.plan.pipeline}/${report.plan.task}`;
  return findingsOf(report).map(({ routine: _, ...finding }) => ({ name, ...finding }));
}

/** The links into a task. Their rates are over the time since the report before. */
export function linkEntriesOf(report: TaskReport, before: TaskReport | undefined): LinkEntry[] {
  const { plan, ledger, holdings, now } = report;
  const seconds = Math.min(now - (before?.now ?? now), LONGEST_INTERVAL_MS) / 1000;
  return plan.incoming.map(({ key, from, to }) => {
    const cursor = cursorOf(ledger, key);
    const isKnown = before !== undefined && before.holdings.size > 0 && seconds > 0;
    const rate = isKnown ? Math.max(0, cursor - cursorOf(before.ledger, key)) / seconds : 0;
    const extent = holdings.get(from.task)?.outputs.get(from.output);
    return {
      from: from.task,
      output: from.output,
      to: to.task,
      input: to.input,
      backlog: extent && unread(extent, cursor),
      perSecond: Number(rate.toPrecision(2)),
    };
  });
}

export function failureEntryOf({ inputs, moreInputs = 0, name: _, ...rest }: ShownSetAside): FailureEntry {
  const all = Object.values(inputs).flat();
  const first = all.slice(0, INPUTS_NAMED);
  return {
    ...rest,
    inputs: first.map(({ id }) => id),
    names: Object.fromEntries(first.flatMap(({ id, name }) => (name === undefined ? [] : [[id, name]]))),
    inputCount: all.length + moreInputs,
  };
}
