import { Refused } from '../../../machines/kit/errors.ts';
import { linksFrom, plansOf, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import { repeatsOf } from '../../../machines/pipelines/task/catching-up.ts';
import { checkedLedger, cursorOf, type Ledger } from '../../../machines/pipelines/task/ledger.ts';
import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import { numbered, type Span } from '../../../machines/pipelines/values/extent.ts';
import { entriesOf, ledgerOf } from '../../pipelines/task/reading.ts';
import { lastPublished } from '../../pipelines/task/recovery.ts';
import { pipelineOf } from '../../pipelines/tree.ts';
import type { PipelineStore, TaskStore } from '../../ports/links.ts';
import { type Front, findPipeline, splitName } from './lookup.ts';

/** What going on would cost, in a sentence, and the step that does it. */
interface Remedy {
  readonly cost: string;
  readonly take: () => Promise<unknown>;
}

async function* journalRemedy(task: TaskStore, signal: AbortSignal): AsyncGenerator<Remedy> {
  const latest = await task.journal.latest<Ledger>(signal);
  if (latest?.damage?.isFinal !== false) return;
  const ledger = checkedLedger(latest.state);
  const from =
    latest.state === undefined ? 'starts again from the oldest values' : 'goes on from the last sound entry';
  const repeats = repeatsOf(ledger, await lastPublished(task, signal));
  yield {
    cost: `${latest.damage.reason}. The task ${from}. ${repeats}`,
    take: () => task.journal.append('repair', latest.revision, ledger, signal),
  };
}

async function* outputRemedies(
  { spec, tasks }: PipelineStore,
  { task }: TaskPlan,
  signal: AbortSignal,
): AsyncGenerator<Remedy> {
  for (const [output, log] of tasks.get(task)?.outputs ?? []) {
    const found: { span: Span; after: string | undefined }[] = [];
    let after: string | undefined;
    for await (const { entry } of entriesOf(log, 0, signal, ({ span }) => found.push({ span, after })))
      after = entry.id;
    for (const { span, after: id } of found) {
      const waiting: string[] = [];
      for (const { key, to } of linksFrom(spec, task, output)) {
        const reader = tasks.get(to.task);
        if (reader && cursorOf(await ledgerOf(reader, signal), key) < span.last)
          waiting.push(`${to.task}/${to.input}`);
      }
      const place = id === undefined ? 'at its start' : `after ${id}`;
      const effect = waiting.length > 0 ? `, and will never reach ${waiting.join(' or ')}` : '';
      yield {
        cost: `${numbered('value', span)} of the output ${output}, ${place}, will be lost${effect}`,
        take: () => log.giveUp(span, signal),
      };
    }
  }
}

/** Gives up the stored data of a pipeline that cannot be read, and says what that costs. */
export async function repair(
  front: Front,
  name: string,
  { dryRun }: { readonly dryRun?: boolean },
  signal: AbortSignal,
): Promise<string[]> {
  const { pipeline, task: part } = splitName(name);
  if (part !== undefined) throw new Refused(`a pipeline is repaired as a whole: name ${pipeline}`);
  const store = await findPipeline(front, name, signal);
  const costs: string[] = [];
  for (const plan of plansOf(store.spec)) {
    const task = store.tasks.get(plan.task);
    if (task === undefined) continue;
    for (const remedies of [journalRemedy(task, signal), outputRemedies(store, plan, signal)]) {
      for await (const { cost, take } of remedies) {
        const notice = taskNotice(plan, { type: 'task.repaired', level: 'warn', message: cost });
        costs.push(notice.message);
        if (dryRun) continue;
        await take();
        front.stage.environment.report(notice);
      }
    }
  }
  // A task that runs was fenced by the new entry, and only a recovery looks for the payloads of its results.
  if (!dryRun) pipelineOf(front.root(), name)?.send({ type: 'restart' });
  return costs;
}
