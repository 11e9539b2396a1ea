import {
  type AnyActorRef,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  createActor,
  type EventObject,
  type InspectionEvent,
} from 'xstate';

const DONE = 'xstate.done.actor.';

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

/** A parent weighs all its eventless transitions after each event, even one that it ignores, such as a snapshot's end. */
function dropUnheededEnds(system: AnyActorRef['system']): void {
  type Relay = (source: AnyActorRef | undefined, target: AnyActorRef, event: EventObject) => void;
  const { _relay: relay } = system as unknown as { _relay: Relay };
  const heeded = new WeakMap<object, (type: string) => boolean>();
  const heeds = (machine: AnyStateMachine): ((type: string) => boolean) => {
    const types = new Set<string>(machine.events);
    const starts = [...types].filter((type) => type.endsWith('*')).map((type) => type.slice(0, -1));
    return (type) => types.has(type) || starts.some((start) => type.startsWith(start));
  };
  const unlessUnheeded: Relay = (source, target, event) => {
    const { machine } = event.type.startsWith(DONE)
      ? (target.getSnapshot() as Partial<AnyMachineSnapshot>)
      : {};
    if (machine && !heeded.has(machine)) heeded.set(machine, heeds(machine));
    if (machine === undefined || heeded.get(machine)?.(event.type)) relay(source, target, event);
  };
  Object.assign(system, { _relay: unlessUnheeded });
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
  dropUnheededEnds(root.system);
  const inspect = options[0]?.inspect;
  if (typeof inspect === 'function') inspectInPlace(root, inspect);
  return root;
};
