import { messageOf, Postponed, Unavailable } from '../errors.ts';
import { HeldUp } from '../workload.ts';
import { outageDelay, type PipelineSettings } from './settings.ts';

/** The part of a context with which a chart waits out an outage. */
export interface Patience {
  readonly settings: PipelineSettings;
  /** Calls in a row that got no answer. */
  readonly outages: number;
  /** What the last of them said. */
  readonly trouble: string | undefined;
  /** If it was `Postponed`: for how long, and how many in a row may have been the work's own fault. */
  readonly postponed?: { readonly waitMs: number; readonly doubts: number };
}

interface Scope {
  readonly context: Patience;
  readonly event: object;
}

export const untroubled = { outages: 0, trouble: undefined, postponed: undefined } as const;

export function errorOf(event: object): unknown {
  return 'error' in event ? event.error : new Unavailable('no answer came in time');
}

/** For `assign`, on an effect's error or its deadline. */
export function noteTrouble({ context, event }: Scope): Omit<Patience, 'settings'> {
  const error = errorOf(event);
  const postponed =
    error instanceof Postponed
      ? { waitMs: error.waitMs, doubts: error.mostTimes === undefined ? 0 : doubtsIn(context) + 1 }
      : undefined;
  return { outages: context.outages + 1, trouble: messageOf(error), postponed };
}

function doubtsIn({ postponed }: Patience): number {
  return postponed?.doubts ?? 0;
}

export function isOutage({ context, event }: Scope): boolean {
  const error = errorOf(event);
  if (error instanceof Postponed) return doubtsIn(context) < (error.mostTimes ?? Infinity);
  return errorOf(event) instanceof Unavailable;
}

export const linger = ({ context }: Pick<Scope, 'context'>): number => context.settings.lingerMs;

export function isHeldUp({ event }: Pick<Scope, 'event'>): boolean {
  return errorOf(event) instanceof HeldUp;
}

export const patientDelays = {
  callDeadline: ({ context }: Pick<Scope, 'context'>): number => context.settings.callDeadlineMs,
  outageBackoff: ({ context }: Pick<Scope, 'context'>): number =>
    Math.max(outageDelay(context.settings, context.outages), context.postponed?.waitMs ?? 0),
};
