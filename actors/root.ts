import { type AnyActorRef, createActor, type InspectionEvent } from 'xstate';

/**
 * When an actor ends, XState looks through the timers of the whole tree for that actor's. Every effect is an
 * actor, so each would cost more the more applications and snapshots there are. This looks at its own alone.
 */
function indexTimers({ scheduler }: AnyActorRef['system']): void {
  const plain = { ...scheduler };
  const timerIds = new WeakMap<AnyActorRef, Set<string | undefined>>();
  scheduler.schedule = (source, target, event, delay, id): void => {
    timerIds.set(source, (timerIds.get(source) ?? new Set()).add(id));
    plain.schedule(source, target, event, delay, id);
  };
  scheduler.cancel = (source, id): void => {
    timerIds.get(source)?.delete(id);
    plain.cancel(source, id);
  };
  scheduler.cancelAll = (source): void => {
    for (const id of timerIds.get(source) ?? []) {
      // XState gave this timer an id that only it knows.
      if (id === undefined) plain.cancelAll(source);
      else plain.cancel(source, id);
    }
    timerIds.delete(source);
  };
}

/** XState copies each event to name the root in it, which costs more than all that the recorder does. */
function inspectInPlace(
  { system, sessionId: rootId }: AnyActorRef,
  inspect: (event: InspectionEvent) => void,
): void {
  Object.assign(system, {
    _sendInspectionEvent: (event: InspectionEvent): void => inspect(Object.assign(event, { rootId })),
  });
}

/** `createActor`, for the root of a tree that may grow large. */
export const createRoot: typeof createActor = (logic, ...options) => {
  const root = createActor(logic, ...options);
  indexTimers(root.system);
  const inspect = options[0]?.inspect;
  if (typeof inspect === 'function') inspectInPlace(root, inspect);
  return root;
};
