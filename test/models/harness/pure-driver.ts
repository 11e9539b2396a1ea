import {
  type AnyEventObject,
  type AnyMachineSnapshot,
  type AnyStateMachine,
  type AnyTransitionDefinition,
  createActor,
} from 'xstate';
import { callOf, type Driver, deedOf, eventOf, isBuiltIn, isInner, isSame, sent, stub } from './driver.ts';
import { type Call, type Deed, endsCall, type Step, type Timer } from './model.ts';

/** An inner actor's id, or nothing for the machine itself. */
type Owner = string | undefined;

/** Runs no action and starts no actor, so it can go on from any step. Events go round in XState's order. */
export function pureDriver(machine: AnyStateMachine): Driver {
  let snapshot: AnyMachineSnapshot;
  let inner: Record<string, AnyMachineSnapshot>;
  let calls: readonly Call[];
  let timers: readonly Timer[];
  let deeds: Deed[];
  let taken: AnyTransitionDefinition[];
  let onCreated = (_actor: any): void => {};
  /** Only an actor in the middle of a step has one. */
  const mailboxes = new Map<Owner, AnyEventObject[]>();

  const parent = createActor(stub, {
    id: 'parent',
    inspect(event) {
      if (event.type === '@xstate.microstep') taken.push(...event._transitions);
      if (event.type === '@xstate.actor') onCreated(event.actorRef);
    },
  });
  const { system } = parent;
  const self = { id: 'self', _parent: parent, system, getSnapshot: () => snapshot };
  const snapshotOf = (owner: Owner) => (owner ? inner[owner] : snapshot);

  function deliver(owner: Owner, event: AnyEventObject): void {
    const mailbox = mailboxes.get(owner);
    const from = snapshotOf(owner);
    if (mailbox) mailbox.push(event);
    else if (from) step(owner, (scope) => from.machine.transition(from, event, scope));
  }

  function step(owner: Owner, act: (scope) => AnyMachineSnapshot): void {
    const mailbox: AnyEventObject[] = [];
    mailboxes.set(owner, mailbox);
    for (let next: typeof act | undefined = act; next; ) {
      perform(owner, next);
      const [event, from] = [mailbox.shift(), snapshotOf(owner)];
      next = event && from && ((scope) => from.machine.transition(from, event, scope));
    }
    mailboxes.delete(owner);
  }

  function perform(owner: Owner, act: (scope) => AnyMachineSnapshot): void {
    let actions: { type: string; params: any }[] = [];
    const acting = owner ? { id: owner, _parent: self, system, getSnapshot: () => inner[owner] } : self;
    // The `spawn` of an `assign` shows in no action.
    onCreated = (actorRef) => {
      if (actorRef._parent === acting) actions.push({ type: 'xstate.spawnChild', params: { actorRef } });
    };
    const after = act({
      self: acting,
      system,
      defer() {},
      emit() {},
      actionExecutor(each) {
        if (each.type === 'xstate.spawnChild')
          actions = actions.filter(({ params }) => params?.actorRef !== each.params.actorRef);
        actions.push(each);
      },
    });
    if (owner) inner = { ...inner, [owner]: after };
    else snapshot = after;

    const stopped = actions.flatMap(({ type, params }) => (type === 'xstate.stopChild' ? [params] : []));
    // A child that is stopped in the step that spawned it never starts.
    const stillborn = new Set<unknown>();
    for (const { type, params } of actions) {
      if (type === 'xstate.spawnChild') {
        if (stopped.includes(params.actorRef)) stillborn.add(params.actorRef);
        else spawn(owner, params.actorRef);
      } else if (type === 'xstate.stopChild') {
        if (params && !stillborn.has(params)) stop(owner, params);
      } else if (type === 'xstate.raise' && params.delay !== undefined) {
        const timer = { id: params.id, delay: params.delay, event: params.event, owner };
        timers = [...timers.filter((other) => !isSame(other, timer)), timer];
      } else if (type === 'xstate.cancel')
        timers = timers.filter((timer) => timer.id !== params.sendId || timer.owner !== owner);
      else if (type === 'xstate.sendTo') {
        if (!stillborn.has(params.to)) send(owner, params.to, params.event);
      } else if (!isBuiltIn(type)) deeds.push({ what: `do ${type}`, detail: params });
    }
  }

  function spawn(owner: Owner, ref: any): void {
    if (isInner(ref)) return step(ref.id, (scope) => ref.logic.getInitialSnapshot(scope, ref.options.input));
    const call = callOf(ref, owner);
    calls = [...calls.filter((other) => !isSame(other, call)), call];
    deeds.push(deedOf('call', call));
  }

  function stop(owner: Owner, ref: any): void {
    const ended = calls.filter((call) =>
      isInner(ref) ? call.owner === ref.id : isSame(call, callOf(ref, owner)),
    );
    deeds.push(...ended.map((call) => deedOf('cancel', call)));
    calls = calls.filter((call) => !ended.includes(call));
    if (!isInner(ref)) return;
    timers = timers.filter((timer) => timer.owner !== ref.id);
    inner = Object.fromEntries(Object.entries(inner).filter(([id]) => id !== ref.id));
  }

  function send(owner: Owner, to: any, event: AnyEventObject): void {
    if (to === self) deliver(undefined, event);
    else if (to !== parent && isInner(to)) deliver(to.id, event);
    else if (to === parent || calls.some((call) => isSame(call, callOf(to, owner))))
      deeds.push(sent(to.id, event));
  }

  function run(from: Pick<Step, 'inner' | 'calls' | 'timers'>, act: () => void): Step {
    ({ inner, calls, timers } = from);
    deeds = [];
    taken = [];
    mailboxes.clear();
    act();
    return { snapshot, inner, calls, timers: snapshot.status === 'active' ? timers : [], deeds, taken };
  }

  return {
    boot: (input) =>
      run({ inner: {}, calls: [], timers: [] }, () =>
        step(undefined, (scope) => machine.getInitialSnapshot(scope, input)),
      ),
    take(move, from) {
      const event = eventOf(move);
      const left = {
        inner: from.inner,
        calls: endsCall(move) ? from.calls.filter((call) => !isSame(call, move.call)) : from.calls,
        timers: from.timers.filter((timer) => !isSame(timer, move.timer)),
      };
      snapshot = from.snapshot;
      return run(left, () => event && deliver((move.call ?? move.timer)?.owner, event));
    },
  };
}
