import { decide } from '../../kit/decide.ts';
import { counted, type Holdings, unread } from '../changes.ts';
import type { TaskPlan } from '../plan.ts';
import { NO_KEY } from '../policies/held/keyed.ts';
import { heldCount, NOTHING_HELD, nextQueued } from '../policies/held/held.ts';
import { policyOf } from '../policies/index.ts';
import { freshCount } from '../policies/slots.ts';
import { runnerOf } from '../runners/index.ts';
import type { SetAside } from '../values/value.ts';
import { accepts, canCut, policyDeadline } from './collect.ts';
import { collecting, launching, nextInTurn, runsOf, starting, type TaskFacts } from './decide.ts';
import { cursorOf, isUnfinished } from './ledger.ts';

/** What is known of one task, from its actors and from what the pipeline has stored. */
export interface TaskReport extends TaskFacts {
  /** Empty while NATS cannot be reached. */
  readonly holdings: ReadonlyMap<string, Holdings>;
  /** Its pipeline has been opened, so it has an actor somewhere. */
  readonly isOpen: boolean;
  readonly superseded: boolean;
  /** On a fleet, the agent that has its lease. */
  readonly owner?: string;
  /** An outage or a full link that one of its actors is waiting out. */
  readonly trouble: string | undefined;
  /** Its type sends to the outside, so values queue for it. */
  readonly sendsOut?: boolean;
  readonly fetchingImage: boolean;
  readonly launchFailure: string | undefined;
  /** What the cache said of the newest snapshot that asked it. */
  readonly cacheVerdict: string | undefined;
  /** Why the newest run got the local copy of an image that was to be pulled. */
  readonly pullFailure?: string;
  readonly lowDisk: string | undefined;
  readonly oldestSetAside: (Pick<SetAside, 'reason' | 'logTail'> & { readonly id?: string }) | undefined;
  readonly omissions?: readonly Omission[];
}

export interface Finding {
  readonly state:
    | 'superseded'
    | 'blocked'
    | 'stopped'
    | 'failing'
    | 'executing'
    | 'collecting'
    | 'waiting'
    | 'replaced'
    | 'skipped'
    | 'idle'
    | 'cache';
  readonly reason: string;
  readonly advice?: string;
  readonly logTail?: readonly string[];
  /** All is well, so `status` has nothing to say. */
  readonly routine?: boolean;
}

/** What a source sees and does not take. */
export type Omission = Pick<Finding, 'reason' | 'advice' | 'routine'> & { readonly state?: 'blocked' };

function unreadOn({ holdings, ledger }: TaskReport, { key, from }: TaskPlan['incoming'][number]): number {
  return unread(holdings.get(from.task)?.outputs.get(from.output), cursorOf(ledger, key));
}

/** The values that have been in no run yet: on links, in slots and groups, and in snapshots that wait for their turn. */
export function backlogOf(report: TaskReport): number {
  const { plan, ledger, started, holdings } = report;
  const onLinks = plan.incoming.map(
    (link) => unreadOn(report, link) + (holdings.get(link.from.task)?.inbox ?? 0),
  );
  const cut = ledger.open.filter((open) => isUnfinished(open) && !started.includes(open.number));
  return [
    ...onLinks,
    freshCount(ledger.slots),
    heldCount(ledger.held),
    ...cut.map(({ fresh }) => fresh),
  ].reduce((sum, count) => sum + count, 0);
}

/** What an outage holds up, with the values that are being sent. */
function queued(report: TaskReport): string {
  const { sendsOut, ledger, started } = report;
  if (!sendsOut) return '';
  const sending = ledger.open.filter((open) => isUnfinished(open) && started.includes(open.number));
  const count = sending.reduce((sum, { fresh }) => sum + fresh, backlogOf(report));
  return count > 0 ? `; ${counted(count, 'value')} queued` : '';
}

/** Whether no run will start in this task until new values come. */
export function isAtRest(report: TaskReport): boolean {
  return isStill(report) && policyDeadline(report)?.startsRun !== true;
}

/** Whether nothing more will happen in it until new values come or time passes. */
export function isStill(report: TaskReport): boolean {
  const { plan, ledger, holdings, started } = report;
  const serving =
    runnerOf(plan).runsUntilReplaced === true && ledger.open.length === 1 && started.length === 1;
  // Of a task that is still starting, only an outline is known.
  const { rows, groups, queued } = ledger.held ?? NOTHING_HELD;
  return (
    (rows !== undefined || groups + queued === 0) &&
    (ledger.open.length === 0 || serving) &&
    holdings.get(plan.task)?.inbox === 0 &&
    !canCut(report) &&
    plan.incoming.every(
      (link) =>
        (unreadOn(report, link) === 0 && !nextQueued(ledger.held ?? NOTHING_HELD, link.to.input)) ||
        !accepts(report, link.to.input),
    )
  );
}

const GROUPS_SHOWN = 10;

/** What the groups wait for that have waited longest. */
function waitingGroups({ plan, ledger }: TaskReport): Finding[] {
  const groups = ledger.held?.groups ?? 0;
  const reasons: string[] = [];
  for (const reason of policyOf(plan).waiting?.(ledger) ?? [])
    if (reasons.push(reason) === GROUPS_SHOWN) break;
  const more = groups - reasons.length;
  if (more > 0)
    reasons.push(reasons.length > 0 ? `${more} more wait` : `${counted(groups, 'group')} of values wait`);
  return reasons.map((reason) => ({ state: 'waiting', reason }));
}

/** What the task's own decisions say that it is doing. */
function routine(report: TaskReport): Finding {
  const { plan, started } = report;
  if (started.length > 0) return { state: 'executing', reason: runsOf(report), routine: true };
  if (nextInTurn(report))
    return { state: 'executing', reason: decide(starting, report).reason, routine: true };
  if (plan.incoming.length > 0) {
    const { action, reason } = decide(collecting, report);
    return { state: 'collecting', reason, routine: action === 'collect' || backlogOf(report) === 0 };
  }
  const { reason } = decide(launching, report);
  if (runnerOf(plan).executor) return { state: 'executing', reason, routine: true };
  const advice = `send it files with "troupe push ${plan.pipeline}/${plan.task}/${plan.spec.outputs[0]?.name} FILE"`;
  return { state: 'idle', reason, advice, routine: true };
}

export const isTrouble = ({ state }: { readonly state: string }): boolean =>
  ['failing', 'blocked', 'superseded'].includes(state);

/** All that there is to say of a task, the most pressing first. */
export function findingsOf(report: TaskReport): Finding[] {
  const { plan, ledger, trouble, launchFailure, lowDisk, oldestSetAside } = report;
  const { pipeline, task, spec } = plan;
  // A built-in type has no log: its reason is all that there is.
  const logs = runnerOf(plan).builtIn ? {} : { advice: `see "troupe logs ${pipeline}/${task}"` };
  const setAside = report.holdings.get(task)?.setAside ?? 0;
  const retried = ledger.open.find((open) => isUnfinished(open) && open.lastFailure !== undefined);
  const findings: (Finding | false)[] = [
    report.superseded && {
      state: 'superseded',
      reason: 'another agent on the same NATS has taken it over',
      advice: `run the pipeline on one agent only; "troupe restart ${pipeline}" takes it back`,
    },
    trouble !== undefined && { state: 'blocked', reason: trouble + queued(report) },
    lowDisk !== undefined &&
      plan.incoming.length === 0 && {
        state: 'blocked',
        reason: lowDisk,
        advice: 'free some space, or give the pipeline a retention rule',
      },
    ledger.stopped && {
      state: 'stopped',
      reason: 'stopped',
      advice: `start it with "troupe start ${pipeline}"`,
    },
    report.fetchingImage && { state: 'executing', reason: `gets the image ${spec.executor?.image}` },
    retried !== undefined && {
      state: 'failing',
      reason: `attempt ${retried.failures} of ${spec.retries + 1} at snapshot ${retried.number} failed: ${retried.lastFailure}`,
      ...logs,
    },
    launchFailure !== undefined && {
      state: 'failing',
      reason: `its executor failed: ${launchFailure}`,
      ...logs,
    },
    setAside > 0 && {
      state: 'failing',
      reason: `${counted(setAside, 'snapshot')} set aside${oldestSetAside ? `: ${oldestSetAside.reason}` : ''}`,
      advice: oldestSetAside?.reason.startsWith(NO_KEY)
        ? 'a value keeps its keys, so mend their source, send the input again (touch a watched file), and "troupe discard" these'
        : `see "troupe failed", mend the cause, then "troupe retry ${oldestSetAside?.id ?? 'ID'}" or discard it`,
      logTail: oldestSetAside?.logTail ?? [],
    },
    report.pullFailure !== undefined &&
      spec.executor?.pullPolicy === 'Always' && {
        state: 'executing',
        reason: `runs the local copy of its image: ${report.pullFailure}`,
      },
    ...waitingGroups(report),
    !ledger.stopped &&
      !report.superseded &&
      report.isOpen &&
      (!ledger.held?.groups || report.started.length > 0) &&
      routine(report),
    ...(report.omissions ?? []).map((omission): Finding => ({ state: 'skipped', ...omission })),
    ledger.replaced !== undefined && {
      state: 'replaced',
      reason: `${counted(ledger.replaced, 'value')} gave way to a newer one, and ran in no snapshot`,
      advice:
        'to run every value with the newest of another input, give that input "keep: latest" in place of SwapNew4Old',
    },
    spec.cache &&
      report.cacheVerdict !== undefined && { state: 'cache', reason: report.cacheVerdict, routine: true },
  ];
  return findings.filter((finding) => finding !== false);
}
