/** Ways through the live tree of actors. All use of XState's private parts in the agent is here. */
import { type AnyActorRef, enqueueActions, type Snapshot } from 'xstate';

/** The actor system's clock, so that a simulation also rules the waits outside the charts. */
export type Clock = AnyActorRef['system']['_clock'];

export function clockOf({ system }: { system: AnyActorRef['system'] }): Clock {
  return system._clock;
}

export function parentOf(actor: AnyActorRef | undefined): AnyActorRef | undefined {
  return actor?._parent;
}

/** A target for `sendTo`. `sendParent` would throw in a chart that `xstate/graph` walks, which has no parent. */
export function parent({ self }: { self: AnyActorRef }): AnyActorRef {
  return parentOf(self) ?? self;
}

export function childrenOf(actor: AnyActorRef | undefined): Record<string, AnyActorRef | undefined> {
  const { children = {} } = (actor?.getSnapshot() ?? {}) as {
    children?: Record<string, AnyActorRef | undefined>;
  };
  return children;
}

export function childOf(actor: AnyActorRef | undefined, id: string): AnyActorRef | undefined {
  return childrenOf(actor)[id];
}

/** An action that passes the event on to a child, unless that is not running just now. */
export function relayTo(id: string): never {
  return enqueueActions(({ event, enqueue, self }) => {
    if (childOf(self as AnyActorRef, id)) enqueue.sendTo(id, event);
  }) as never;
}

/**
 * XState leaves the children of an actor that threw running, and `stopChild` on it does not reach them.
 * Call this before starting it again, or the old children would work beside the new ones.
 */
export function stopOrphans(failed: AnyActorRef | undefined): void {
  for (const child of Object.values(childrenOf(failed))) {
    // Unlike `stop()`, the event is allowed on an actor that is not the root.
    if ((child?.getSnapshot() as Snapshot<unknown> | undefined)?.status === 'active')
      child?.send({ type: 'xstate.stop' });
    stopOrphans(child);
  }
}
