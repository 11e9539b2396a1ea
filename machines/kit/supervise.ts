/**
 * The one way to restart a child that threw. Each child has a backoff of its own, which a stable run ends, so its
 * siblings never notice.
 */
import { type AnyActorRef, enqueueActions } from 'xstate';
import { type Backoff, backoffMs } from './backoff.ts';
import { IMPLIED, unnamed } from './call.ts';
import { messageOf } from './errors.ts';
import { type Notice, reporting } from './events.ts';
import { own, without } from './own.ts';
import { childOf, stopOrphans } from './tree.ts';

export interface Crash {
  /** In a row, with no stable run between. */
  readonly times: number;
  readonly reason: string;
  /** It waits to be started again, and can be sent nothing. */
  readonly isDown: boolean;
}

export interface Supervising {
  /** By child id. */
  readonly crashes: Readonly<Record<string, Crash>>;
}

export interface Crashed {
  readonly type: `xstate.error.actor.${string}`;
  readonly actorId: string;
  readonly error: unknown;
}

export type SupervisionEvent = Crashed | { readonly type: 'child.due' | 'child.stable'; readonly id: string };

interface Supervision<Context, OnCrash, OnDue> {
  readonly timing: (context: Context) => { readonly backoff: Backoff; readonly stableMs: number };
  /** The children that it is for (all). Another's error is the chart's own. */
  readonly only?: (context: Context, id: string) => boolean;
  readonly notice?: (context: Context, id: string, reason: string) => Notice;
  readonly onCrash?: OnCrash;
  /** Starts the child that `child.due` names. */
  readonly onDue: OnDue;
}

interface Reaction {
  readonly target?: string;
  readonly actions?: string;
}

type Handler<Given extends Reaction> = {
  readonly target?: string;
  readonly actions: (Given extends { readonly actions: infer Name } ? Name : never)[];
};

export function isDown({ crashes }: Supervising, id: string): boolean {
  return own(crashes, id)?.isDown === true;
}

/** The crashes without those of children that their parent has stopped or started for reasons of its own. */
export function dismissed({ crashes }: Supervising, ...ids: string[]): Supervising['crashes'] {
  return ids.some((id) => Object.hasOwn(crashes, id)) ? without(crashes, ...ids) : crashes;
}

/** The transitions for a parent's `on`. */
export function supervise<
  Context extends Supervising,
  const OnDue extends Reaction,
  const OnCrash extends Reaction = { readonly actions?: never },
>({
  timing,
  only,
  notice,
  onCrash,
  onDue,
}: Supervision<Context, OnCrash, OnDue>): {
  readonly 'xstate.error.actor.*': Handler<OnCrash>;
  readonly 'child.due': Handler<OnDue>;
  readonly 'child.stable': Handler<{ readonly actions?: never }>;
} {
  type Scope = { readonly context: Context; readonly event: Crashed & { readonly id: string } };
  const timer = (id: string): string => `supervise:${id}`;

  const contain = enqueueActions(({ enqueue, self, ...scope }) => {
    const { context, event } = scope as unknown as Scope;
    const id = event.actorId;
    const child = childOf(self as AnyActorRef, id);
    const crash = { times: (own(context.crashes, id)?.times ?? 0) + 1, reason: messageOf(event.error) };
    const delay = backoffMs(timing(context).backoff, crash.times);
    enqueue(() => stopOrphans(child));
    enqueue.stopChild(id);
    enqueue.assign({ crashes: { ...context.crashes, [id]: { ...crash, isDown: true } } });
    enqueue.cancel(timer(id));
    enqueue.raise({ type: 'child.due', id } as SupervisionEvent, { id: timer(id), delay });
    if (notice) enqueue(reporting(notice(context, id, crash.reason)));
  });
  const readmit = enqueueActions(({ enqueue, ...scope }) => {
    const { context, event } = scope as unknown as Scope;
    const { id } = event;
    enqueue.assign({ crashes: { ...context.crashes, [id]: { ...own(context.crashes, id), isDown: false } } });
    enqueue.raise({ type: 'child.stable', id } as SupervisionEvent, {
      id: timer(id),
      delay: timing(context).stableMs,
    });
  });
  const forget = enqueueActions(({ enqueue, ...scope }) => {
    const { context, event } = scope as unknown as Scope;
    enqueue.assign({ crashes: dismissed(context, event.id) });
  });

  const handler = (first: object, then: Reaction = {}, guard?: (scope: Scope) => boolean): never =>
    ({
      guard: guard && unnamed(guard),
      target: then.target,
      actions: [first, then.actions ?? []].flat(),
      meta: first === contain || then.target ? {} : IMPLIED,
    }) as never;
  return {
    'xstate.error.actor.*': handler(
      contain,
      onCrash,
      only && (({ context, event }) => only(context, event.actorId)),
    ),
    'child.due': handler(readmit, onDue, ({ context, event }) => isDown(context, event.id)),
    'child.stable': handler(forget),
  };
}
