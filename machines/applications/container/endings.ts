/** How a container's run ended, and what its restart policy makes of that. */
import { certain } from '../../kit/invariant.ts';
import type { Findings } from '../effects.ts';
import type { ContainerContext as Context } from './context.ts';
import { type Ending, judge } from './restart.ts';

/** A run that went down with its machine or engine has not ended by its own doing. */
export function wasInterrupted({ observed, phase, hasRun, last }: Context): boolean {
  if (!observed?.interruptedBy) return false;
  // One that stays after a failed check was left running.
  if (phase === 'staying') return last?.stoppedFromOutside === true || last?.kind === 'unhealthy';
  // A workload that this agent has seen running has outlived the agent's boot.
  return !hasRun || observed.interruptedBy !== 'boot';
}

export function endKindOf({ observed, complaint, hasRun }: Context): Ending['kind'] | undefined {
  if (complaint?.kind === 'refused') return 'refused';
  if (!observed) return hasRun ? 'vanished' : undefined;
  if (observed.state === 'exited') return observed.exitCode === 0 ? 'exited' : 'crashed';
  return complaint?.kind;
}

/** `findings` is missing when the runtime would not say more. */
function endingOf(context: Context, findings?: Findings): Ending {
  const { name, observed, complaint, endedAs, isImageCheck } = context;
  const { outOfMemory, exitCode = observed?.exitCode, reason } = findings ?? {};
  const kind = endedAs === 'crashed' && outOfMemory ? 'out-of-memory' : certain(endedAs);
  const words = {
    exited: 'exited with code 0',
    crashed: `${exitCode === undefined ? 'ended' : `exited with code ${exitCode}`}${reason ? `: ${reason}` : ''}`,
    'out-of-memory': 'ran out of memory',
    vanished: 'was removed from outside',
    unhealthy: `failed its ${isImageCheck ? "image's " : ''}health check: ${complaint?.reason}`,
    refused: `could not start: ${complaint?.reason}`,
  }[kind];
  const hasCode = kind === 'exited' || kind === 'crashed' || kind === 'out-of-memory';
  return {
    kind,
    reason: `${name} ${words}`,
    exitCode: hasCode ? exitCode : undefined,
    logTail: findings?.logTail ?? [],
    ...(observed?.stoppedFromOutside && { stoppedFromOutside: true }),
  };
}

/** With no `waitMs`, it stays down. */
export function applyRestartPolicy(context: Context, findings?: Findings): Partial<Context> {
  const { policy, run, observedAt, healthy, settings } = context;
  const last = endingOf(context, findings);
  const watchedMs = run?.since === undefined ? 0 : (observedAt ?? 0) - run.since;
  // A run that never passed its check was not stable, however long it took to fail.
  const ranMs = last.kind === 'unhealthy' && !healthy ? 0 : (findings?.ranMs ?? watchedMs);
  const verdict = judge(policy, context, { kind: last.kind, ranMs, luck: findings?.luck ?? 0 }, settings);
  const { failures, retries } = verdict;
  return { last, failures, retries, waitMs: verdict.stay ? undefined : verdict.waitMs, endedAs: undefined };
}
