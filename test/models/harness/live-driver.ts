import { type AnyActorRef, type AnyStateMachine, type AnyTransitionDefinition, createActor } from 'xstate';
import { callOf, type Driver, deedOf, END, isBuiltIn, isInner, isSame, sent, stub } from './driver.ts';
import { type Call, type Deed, endsCall, type Step, type Timer } from './model.ts';

/** One real actor under a parent, with stub children and a clock whose timers fire when a move says so. */
export function liveDriver(machine: AnyStateMachine): Driver {
  let actor: AnyActorRef | undefined;
  let deeds: Deed[] = [];
  let taken: AnyTransitionDefinition[] = [];
  const running = new Map<AnyActorRef, Call>();
  const timers = new Map<object, Timer & { fire: () => void }>();

  const ownerOf = (ref: any): string | undefined => (ref === actor ? undefined : ref.id);
  const children = (): Record<string, AnyActorRef> => actor?.getSnapshot().children ?? {};

  function inspect(seen: any): void {
    const { type, actorRef, event, action } = seen;
    if (type === '@xstate.microstep') taken.push(...seen._transitions);
    if (type === '@xstate.action' && !isBuiltIn(action.type))
      deeds.push({ what: `do ${action.type}`, detail: action.params });
    if (type === '@xstate.snapshot' && event.type === 'xstate.stop' && running.has(actorRef)) {
      deeds.push(deedOf('cancel', running.get(actorRef) as Call));
      running.delete(actorRef);
    }
    if (type !== '@xstate.event' || isInner(actorRef)) return;
    if (event.type === 'xstate.init' && actorRef.id !== 'parent') {
      const call = callOf(actorRef, ownerOf(actorRef._parent));
      running.set(actorRef, call);
      deeds.push(deedOf('call', call));
    }
    const alive = actorRef.id === 'parent' || running.has(actorRef);
    if (alive && event.type !== END && !isBuiltIn(event.type)) deeds.push(sent(actorRef.id, event));
  }

  const clock = {
    setTimeout(fire: () => void) {
      const scheduled = Object.values((actor as any).system.getSnapshot()._scheduledEvents) as any[];
      const timer = scheduled.find((each) => !timers.has(each));
      timers.set(timer, {
        id: timer.id,
        delay: timer.delay,
        event: timer.event,
        owner: ownerOf(timer.source),
        fire,
      });
      return timer;
    },
    clearTimeout: (timer: object) => void timers.delete(timer),
  };

  function record(act: () => void): Step {
    deeds = [];
    taken = [];
    act();
    const pending = [...timers.values()].map(({ id, delay, event, owner }) => ({ id, delay, event, owner }));
    const charts = Object.values(children()).filter(isInner);
    const inner = Object.fromEntries(charts.map((child) => [child.id, child.getSnapshot()]));
    return {
      snapshot: actor?.getSnapshot(),
      inner,
      calls: [...running.values()],
      timers: pending,
      deeds,
      taken,
    };
  }

  return {
    boot: (input) =>
      record(() => {
        running.clear();
        timers.clear();
        const parent = createActor(stub, { id: 'parent', clock, inspect }).start();
        actor = createActor(machine, { id: 'self', parent, input });
        actor.start();
      }),
    take: (move) =>
      record(() => {
        if (move.event) (move.call?.owner ? children()[move.call.owner] : actor)?.send(move.event);
        for (const [key, timer] of [...timers].filter(([, each]) => isSame(each, move.timer))) {
          timers.delete(key);
          timer.fire();
        }
        const child = endsCall(move) && [...running].find(([, call]) => isSame(call, move.call))?.[0];
        if (!child) return;
        running.delete(child);
        const { error, output } = move;
        child.send({
          type: END,
          ending: 'error' in move ? { status: 'error', error } : { status: 'done', output },
        });
      }),
  };
}
