import type { SnapshotFrom } from 'xstate';
import type { leaseMachine } from '../../../machines/fleet/lease.machine.ts';
import { isCurrent, pipelineEntry } from '../../../machines/fleet/records.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { childOf } from '../../../machines/kit/tree.ts';
import { taskId } from '../../../machines/pipelines/pipeline.machine.ts';
import type { TaskReport } from '../../../machines/pipelines/task/diagnosis.ts';
import { operateOnFleet } from '../../fleet/desired/operations.ts';
import { readLease } from '../../fleet/lease.effects.ts';
import type { FleetMember } from '../../fleet/member.ts';
import { controlOf } from '../../pipelines/index.ts';
import { ledgerOf } from '../../pipelines/task/reading.ts';
import { declarationOf, pipelineOf, taskOf } from '../../pipelines/tree.ts';
import type { PipelineControl } from '../../ports/control.ts';
import { poll, within } from '../../../machines/kit/waiting.ts';
import { clockAt, type Front, findPipeline, splitName } from './lookup.ts';
import { IS_STARTING } from './status.ts';

/** Adds who owns a task and, if that is another agent, what it last told of it. */
async function withOwner(member: FleetMember, front: Front, report: TaskReport): Promise<TaskReport> {
  const { plan } = report;
  const pipeline = pipelineOf(front.root(), plan.pipeline);
  if (taskOf(pipeline, plan.task) !== undefined) return { ...report, owner: member.me.name };
  if (report.trouble !== IS_STARTING) return report;
  const view = childOf(pipeline, taskId(plan.task))?.getSnapshot() as
    | SnapshotFrom<typeof leaseMachine>
    | undefined;
  const { callMs, renewMs } = member.times;
  const deadline = { ms: callMs, error: (): Error => new Unavailable('NATS does not answer') };
  try {
    const { item } = await within(clockAt(front), deadline, (signal) => readLease(member, plan, signal));
    if (item === undefined)
      return { ...report, trouble: view?.context.outage?.reason ?? 'waits for an agent to own it' };
    const owner = item.holder.name;
    if ((view?.context.silentMs ?? 0) > 2 * renewMs)
      return { ...report, owner, trouble: `its owner ${owner} has gone silent` };
    const { started = [], fetchingImage = false, trouble, launchFailure } = item.news ?? {};
    // The news is older than the ledger.
    const running = started.filter((number) =>
      report.ledger.open.some((open) => open.number === number && open.outcome === undefined),
    );
    return { ...report, owner, started: running, fetchingImage, trouble, launchFailure };
  } catch (error) {
    return { ...report, trouble: messageOf(error) };
  }
}

/** What users may ask of a fleet's pipelines, through any of its agents. */
export function fleetPipelineControl(member: FleetMember, plain: Front): PipelineControl {
  const front: Front = { ...plain, amend: (report) => withOwner(member, plain, report) };
  const alone = controlOf(front);
  const { desired } = member;

  function patiently(
    error: string,
    signal: AbortSignal | undefined,
    holds: () => boolean | Promise<boolean>,
  ): Promise<true> {
    const clock = clockAt(front);
    const deadline = {
      ms: front.stage.settings.requestDeadlineMs,
      error: (): Error => new Unavailable(error),
      signal,
    };
    return within(clock, deadline, (until) => poll(clock, until, async () => (await holds()) || undefined));
  }

  /** A pipeline that was just applied through another agent may not have been announced here yet. */
  async function caughtUp(name: string, signal?: AbortSignal): Promise<void> {
    const declared = (): ReturnType<typeof declarationOf> => declarationOf(front.root(), name);
    if (declared()?.withdrawn !== false) await desired.read(signal);
    await patiently(
      `this agent has not taken up ${name} yet; "troupe status" may say why`,
      signal,
      () =>
        pipelineEntry(desired.known, name) === undefined ||
        (declared()?.withdrawn === false && isCurrent(desired.known, name, declared()?.spec.fleet)),
    );
  }

  const operate = (verb: 'stop' | 'start' | 'restart') => async (name: string) => {
    const { pipeline, task } = splitName(name);
    if (task !== undefined)
      throw new Refused(`a pipeline is stopped and started as a whole: name ${pipeline}`);
    await operateOnFleet(member, name, verb);
    await desired.read();
    await caughtUp(name);
    await patiently(
      `the ${verb} is stored, but some task of ${name} has no owner that follows it`,
      undefined,
      async () => {
        const tasks = [...(await findPipeline(front, name)).tasks.values()];
        const ledgers = await Promise.all(tasks.map((each) => ledgerOf(each)));
        return ledgers.every(({ stopped }) => stopped === (verb === 'stop'));
      },
    );
  };

  return {
    ...alone,
    stop: operate('stop'),
    start: operate('start'),
    restart: operate('restart'),
    losses: () => Promise.resolve([]),
    async purge(name, signal) {
      const fleet = (await member.links.find(name, signal))?.spec.fleet?.name;
      if (fleet === undefined) return false;
      throw new Refused(
        `the data of ${name} is the fleet's: use "troupe delete --purge --fleet ${fleet} ${name}"`,
      );
    },
    settled: (name, signal) => caughtUp(name, signal).then(() => alone.settled(name, signal)),
    drained: (name, signal, options) =>
      caughtUp(name, signal).then(() => alone.drained(name, signal, options)),
    push: (to, upload, signal) => caughtUp(to.pipeline, signal).then(() => alone.push(to, upload, signal)),
    async *pushAll(to, uploads, signal) {
      await caughtUp(to.pipeline, signal);
      yield* alone.pushAll(to, uploads, signal);
    },
    dropForm: (to, form, signal) =>
      caughtUp(to.pipeline, signal).then(() => alone.dropForm(to, form, signal)),
    drop: (to, upload, signal) => caughtUp(to.pipeline, signal).then(() => alone.drop(to, upload, signal)),
  };
}
