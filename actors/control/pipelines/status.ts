import { messageOf, Unavailable } from '../../../machines/kit/errors.ts';
import type { Holdings } from '../../../machines/pipelines/changes.ts';
import { plansOf, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import { findingsOf, type TaskReport } from '../../../machines/pipelines/task/diagnosis.ts';
import { statusOfTask } from '../../../machines/pipelines/task/figures.ts';
import { emptyLedger } from '../../../machines/pipelines/task/ledger.ts';
import type { SetAside } from '../../../machines/pipelines/values/value.ts';
import { holdingsOf } from '../../pipelines/pipeline.effects.ts';
import { pathOf, sendsOut } from '../../pipelines/stage.ts';
import { lowDisk } from '../../pipelines/task/backpressure.ts';
import { wholeLedger } from '../../pipelines/task/entries.ts';
import {
  declarationOf,
  declaredNames,
  isFetchingImage,
  outageIn,
  pipelineOf,
  taskOf,
} from '../../pipelines/tree.ts';
import type { Explanation, PipelineReport, PipelineStatus } from '../../ports/control.ts';
import type { PipelineStore } from '../../ports/links.ts';
import { poll, within } from '../../../machines/kit/waiting.ts';
import { clockAt, type Front, splitName, untilDecided } from './lookup.ts';

/** `status` must answer during an outage too, with what the actors know. */
const STORE_DEADLINE_MS = 3000;

export const IS_STARTING = 'is starting';

interface Stored {
  readonly holdings: ReadonlyMap<string, Holdings>;
  readonly setAside: ReadonlyMap<string, SetAside>;
  readonly trouble?: string;
}

async function readStored(store: PipelineStore, signal: AbortSignal): Promise<Stored> {
  const holdings = await holdingsOf(store, signal);
  const setAside = new Map<string, SetAside>();
  for (const [name, task] of store.tasks) {
    if (holdings.get(name)?.setAside === 0) continue;
    for await (const oldest of task.setAside.all(signal)) {
      setAside.set(name, oldest);
      break;
    }
  }
  return { holdings, setAside };
}

/** With `inFull`, the groups of a task that another agent runs are read too. */
async function reportsOf(front: Front, name: string, inFull = false): Promise<TaskReport[]> {
  const store = front.stage.stores.get(name);
  const nothing: Stored = { holdings: new Map(), setAside: new Map() };
  const deadline = { ms: STORE_DEADLINE_MS, error: (): Error => new Unavailable('NATS does not answer') };
  const stored: Stored =
    store === undefined
      ? nothing
      : await within(clockAt(front), deadline, (signal) => readStored(store, signal)).catch(
          (error: unknown) => ({
            ...nothing,
            trouble: messageOf(error),
          }),
        );
  const disk = await lowDisk(front.stage).catch(messageOf);
  const pipeline = pipelineOf(front.root(), name);
  const view = pipeline?.getSnapshot();
  const spec = view?.context.spec ?? declarationOf(front.root(), name)?.spec;
  const refused =
    view?.context.refusal &&
    `${view.context.spec ? 'runs its earlier spec' : 'does not run'}: ${view.context.refusal}`;
  const reportOf = async (plan: TaskPlan): Promise<TaskReport> => {
    const task = taskOf(pipeline, plan.task);
    const isActive = task?.matches('active') === true;
    const unready = isActive ? undefined : view?.matches('deleting') ? 'is being deleted' : IS_STARTING;
    const own = task && outageIn(task);
    const { settings, environment, files } = front.stage;
    const outline = stored.holdings.get(plan.task)?.ledger ?? emptyLedger;
    const ledger =
      inFull && plan.fleet && task === undefined ? (await wholeLedger(files, outline)).ledger : outline;
    const asStored = {
      settings,
      ledger,
      saved: ledger,
      stopped: ledger.stopped,
      feeds: {},
      started: [],
      replacedBelow: 0,
    };
    return {
      ...(isActive ? task.context : asStored),
      plan,
      now: environment.now(),
      holdings: stored.holdings,
      isOpen: view?.context.spec !== undefined,
      superseded: task?.matches('superseded') === true,
      trouble: refused ?? view?.context.outage?.reason ?? own ?? stored.trouble ?? unready,
      sendsOut: stored.trouble === undefined && sendsOut(front.stage, plan.spec.type),
      fetchingImage: task !== undefined && isFetchingImage(task),
      launchFailure: task?.context.launchFailure,
      cacheVerdict: front.stage.cacheVerdicts.get(pathOf(plan)),
      pullFailure: front.stage.pullFailures.get(pathOf(plan)),
      omissions: front.stage.sources.get(pathOf(plan))?.omissions(),
      lowDisk: disk,
      oldestSetAside: stored.setAside.get(plan.task),
    };
  };
  const reports = await Promise.all((spec ? plansOf(spec) : []).map(reportOf));
  return front.amend ? Promise.all(reports.map(front.amend)) : reports;
}

export function status(front: Front): Promise<PipelineStatus[]> {
  return Promise.all(
    declaredNames(front.root()).map(async (name) => ({
      name,
      tasks: (await reportsOf(front, name)).map(statusOfTask),
    })),
  );
}

export function reports(front: Front): Promise<PipelineReport[]> {
  return Promise.all(
    declaredNames(front.root()).map(async (name) => ({
      name,
      // Groups that cannot be read must not hide the pipelines.
      tasks: await reportsOf(front, name, true).catch(() => reportsOf(front, name)),
    })),
  );
}

export async function why(front: Front, name: string): Promise<Explanation[]> {
  const { pipeline, task } = splitName(name);
  const reports = (await reportsOf(front, pipeline, true)).filter(
    ({ plan }) => (task ?? plan.task) === plan.task,
  );
  return reports.flatMap((report) =>
    findingsOf(report).map(({ routine: _, ...finding }) => ({
      name: `${pipeline}/${report.plan.task}`,
      ...finding,
    })),
  );
}

/** Tasks are read one after another, so only two equal readings in a row show that nothing was in between. */
export async function untilAll(
  front: Front,
  name: string,
  holds: (report: TaskReport) => boolean,
  signal: AbortSignal,
): Promise<void> {
  await untilDecided(front, name, signal);
  let before = '';
  await poll(clockAt(front), signal, async () => {
    const reports = await reportsOf(front, name, true);
    const reading = JSON.stringify(
      reports.map(({ ledger }) => [ledger.cursors, ledger.inboxCursor, ledger.lastSnapshot]),
    );
    const wasSame = reading === before;
    before = reports.every(holds) ? reading : '';
    return (wasSame && before !== '') || undefined;
  });
}
