/** What `status` and `why` say of an application. It needs only a snapshot, so the recorder can ask at each step. */
import type { Outage } from '../../kit/outage.ts';
import type { Member } from '../container/context.ts';
import { inPhase, observationOf } from './conditions.ts';
import type { ApplicationContext as Context } from './context.ts';
import {
  type ApplicationSnapshot,
  adviceFor,
  doingOf,
  ENGINE_ADVICE,
  type Remark,
  remarksOf,
  stateOf,
} from './status.ts';

export interface ApplicationAccount {
  readonly state: ReturnType<typeof stateOf>;
  readonly version: string;
  readonly restarts: number;
  /** Empty when nothing is amiss. */
  readonly reason: string;
  readonly why: readonly Remark[];
}

/** All that is known of an end before the runtime has been asked for more. */
function justEnded(context: Context, member: Member): Remark {
  const { exitCode } = observationOf(context, member) ?? {};
  const sign = member.complaint?.reason ?? (exitCode === undefined ? 'it is gone' : `code ${exitCode}`);
  return { reason: `${member.name} is down (${sign}), and its log is being read` };
}

/** The last end of each container that has been made again since. */
function earlierEnds(context: Context): Remark[] {
  return inPhase(context, 'created', 'running', 'examining').flatMap(({ last, role }) =>
    last && !role
      ? {
          reason: `before its last restart, ${last.reason}`,
          advice: adviceFor(context.name, last),
          logTail: last.logTail,
        }
      : [],
  );
}

function doings(snapshot: ApplicationSnapshot, version: string): Remark[] {
  const { context } = snapshot;
  const ended = inPhase(context, 'examining').filter(({ role }) => !role);
  if (ended.length > 0) return ended.map((member) => justEnded(context, member));
  const starting = inPhase(context, 'created').map(({ name }) => name);
  if (stateOf(snapshot) === 'created' && starting.length > 0)
    return [{ reason: `starts ${starting.join(', ')}` }];
  if (stateOf(snapshot) !== 'running') return [{ reason: doingOf(snapshot) }];
  return [{ reason: `version ${version} runs as declared` }];
}

/** An application that has had no cause to list knows nothing of an outage, but the watcher does. */
export function accountOf(
  snapshot: ApplicationSnapshot,
  watchersOutage: Outage | undefined,
): ApplicationAccount {
  const { record, wanted, listingOutage } = snapshot.context;
  const remarks = remarksOf(snapshot);
  if (watchersOutage && record.usesEngine && !listingOutage)
    remarks.unshift({
      reason: `the runtime is unreachable: ${watchersOutage.reason}`,
      advice: ENGINE_ADVICE,
    });
  const version = record.current?.version ?? wanted?.version ?? '';
  return {
    state: stateOf(snapshot),
    version,
    restarts: record.restarts,
    reason: remarks.map(({ reason }) => reason).join('; '),
    get why() {
      // In a crash loop, the cause must show at whichever step this is asked.
      return [
        ...(remarks.length > 0 ? remarks : doings(snapshot, version)),
        ...earlierEnds(snapshot.context),
      ];
    },
  };
}
