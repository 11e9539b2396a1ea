/** Waits for a fleet's devices to follow a change, and gives the verdict. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { FleetChange, FleetControl, FleetProgress } from '../../actors/ports/fleet-control.ts';
import { PAUSED, someOf } from '../../machines/fleet/rollouts/decide.ts';
import { messageOf, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { STEADY_MS } from './settle.ts';
import { isTerminal, note } from './terminal/output.ts';
import { withProgress } from './terminal/progress.ts';

const LOOK_EVERY_MS = 500;
const MOST_NAMED = 10;
/** After the first failure, for the other devices' word. */
const STRAGGLERS_MS = 5000;
/** For a hub or a NATS that has gone away, and then for its devices. */
const OUTAGE_MS = 120_000;
const RETURN_MS = 15_000;

type Change = Pick<FleetChange, 'kind' | 'name' | 'revision'>;

function failure(heading: string, lines: readonly string[]): Refused {
  const more = lines.length > MOST_NAMED ? [`and ${lines.length - MOST_NAMED} more`] : [];
  return new Refused([heading, ...lines.slice(0, MOST_NAMED), ...more].join('\n  '));
}

function checkStayedUp(before: FleetProgress, now: FleetProgress): void {
  const restarts = new Map(before.restarted.map((each) => [each.where, each.restarts]));
  const fallen = now.restarted.filter((each) => each.restarts > (restarts.get(each.where) ?? 0));
  if (fallen.length > 0)
    throw failure(
      'the change is stored, but did not stay up',
      fallen.map(({ where, reason }) => `${where}: ${reason}`),
    );
}

/** Resolves once every device that is online runs these applications, or is not meant to, and they have stayed up. */
export function untilFleetFollows(
  control: FleetControl,
  fleet: string,
  changes: readonly Change[],
  timeoutMs = Infinity,
): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  let expectedBy = performance.now() + STEADY_MS;
  let doing = '';

  /** A rollout goes on when its hub is back, and so does the wait. */
  async function look(): Promise<FleetProgress> {
    for (const giveUpAt = performance.now() + OUTAGE_MS; ; await sleep(LOOK_EVERY_MS)) {
      try {
        return await control.fleetProgress({ fleet, changes });
      } catch (error) {
        doing = messageOf(error);
        if (!(error instanceof Unavailable)) throw error;
        if (performance.now() > Math.min(giveUpAt, deadline))
          throw new Unavailable(`the change is stored, and its outcome is unknown: ${doing}`);
        expectedBy = performance.now() + RETURN_MS;
      }
    }
  }

  async function follow(): Promise<void> {
    let steady: { readonly from: FleetProgress; readonly until: number } | undefined;
    for (let failedAt = Infinity; ; await sleep(LOOK_EVERY_MS)) {
      const progress = await look();
      const { verdicts, failed, behind, warnings, offline, online } = progress;
      const now = performance.now();
      // A log shows no progress, and a pause may last for days.
      if (behind[0]?.endsWith(PAUSED) && behind[0] !== doing && !isTerminal()) note(`waiting: ${behind[0]}`);
      doing = behind[0] ?? '';
      failedAt = failed.length > 0 ? Math.min(failedAt, now) : Infinity;
      if (verdicts.length > 0) throw failure('the change did not take', verdicts);
      if (failed.length > 0 && (behind.length === 0 || now > Math.min(failedAt + STRAGGLERS_MS, deadline)))
        throw failure('the change is stored, but has failed', [...failed, ...behind]);
      if (steady) checkStayedUp(steady.from, progress);
      if (online === 0 && now > Math.min(expectedBy, deadline))
        throw new Refused(
          `the change is stored, but no device of the fleet ${fleet} is online${offline.length > 0 ? `: ${someOf(offline)}` : ''}`,
        );
      if (online > 0 && behind.length > 0) expectedBy = Math.max(expectedBy, now + STEADY_MS);
      if (behind.length > 0 && now > deadline)
        throw failure('the change is stored, but the devices did not follow in time', behind);
      if (behind.length > 0 || online === 0) continue;
      steady ??= {
        from: progress,
        until: now + (changes.some(({ kind }) => kind === 'Application') ? STEADY_MS : 0),
      };
      if (now < steady.until) continue;
      for (const line of warnings.slice(0, MOST_NAMED)) note(`warning: ${line}`);
      if (offline.length > 0) note(`warning: offline, and to follow when back: ${someOf(offline)}`);
      return;
    }
  }

  return withProgress(() => doing, follow());
}
