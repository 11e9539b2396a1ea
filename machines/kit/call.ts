/**
 * The one way for a chart to wait for the outside: a state that invokes an effect under a deadline, and says what
 * each kind of failure does. It builds states and spawns nothing but the effect, since actors are the cost.
 */
import {
  type AnyActorRef,
  and,
  assign,
  type ErrorActorEvent,
  type EventObject,
  enqueueActions,
  type InvokeConfig,
  type MachineContext,
  type MetaObject,
  type ParameterizedObject,
  type ProvidedActor,
  raise,
  type StateNodeConfig,
  stopChild,
  type TransitionConfigOrTarget,
} from 'xstate';
import { Overdue } from './errors.ts';
import { isRefusal, type Outage, prolonged } from './outage.ts';
import { childOf, childrenOf, stopOrphans } from './tree.ts';

/** For `onRefused`, where nothing can be done but to ask again until the cause is mended. */
export const asOutage = Symbol('as an outage');

/** Marks the state of a call, and the transitions that every call has, for whoever draws the chart. */
export interface CallMeta {
  readonly call?: string;
  readonly retries?: string;
  readonly isImplied?: true;
}

interface Options<Key, Delay, State, OnError> {
  /** The delay after which the call is given up as an outage (`deadline`). `false` leaves that to a state above. */
  readonly deadline?: Delay | false;
  /** The reason to give then, if there are better words than "no answer came in time". */
  readonly overdue?: string;
  /** Tried first, for errors that mean something of their own. */
  readonly onError?: OnError;
  readonly onDeadline?: OnError;
  /** Where in the context the outage is kept (`outage`). Calls that run side by side need one each. */
  readonly outage?: Key;
  /** Unless this is given, an outage makes the state back off, and then call again. */
  readonly onOutage?: OnError;
  /** The delay between tries (`backoff`). */
  readonly backoff?: Delay;
  /** The `#id` of a state to go on from after the backoff, in place of the same call. */
  readonly retryFrom?: `#${string}`;
  /** More for the inner state that backs off. Its sibling is `calling`. */
  readonly whileBackingOff?: State;
}

type Failures<OnError> =
  | { readonly onRefused: OnError | typeof asOutage }
  /** For a call that can be done without: every failure leads here, and none is remembered. */
  | { readonly otherwise: OnError };

/** For a call whose effect depends on the context. */
interface Chosen<Context, Src, OnDone> {
  readonly id: string;
  readonly src?: undefined;
  readonly choose: (context: Context) => { readonly src: Src; readonly input: unknown };
  readonly onDone: OnDone;
}

/** `entry` runs before each try. All else that a state may have applies during its backoff too. */
export function call<
  Context extends MachineContext,
  Event extends EventObject,
  Actor extends ProvidedActor,
  Action extends ParameterizedObject,
  Guard extends ParameterizedObject,
  Delay extends string,
  Tag extends string,
  Output,
  Emitted extends EventObject,
  Meta extends MetaObject,
>(
  config: NoInfer<
    Pick<
      StateNodeConfig<Context, Event, Actor, Action, Guard, Delay, Tag, Output, Emitted, Meta>,
      'description' | 'entry' | 'exit' | 'on' | 'always' | 'after'
    > &
      Options<
        keyof Context & string,
        Delay,
        StateNodeConfig<Context, Event, Actor, Action, Guard, Delay, Tag, Output, Emitted, Meta>,
        TransitionConfigOrTarget<Context, ErrorActorEvent, Event, Actor, Action, Guard, Delay, Emitted, Meta>
      > &
      Failures<
        TransitionConfigOrTarget<Context, ErrorActorEvent, Event, Actor, Action, Guard, Delay, Emitted, Meta>
      > &
      (
        | InvokeConfig<Context, Event, Actor, Action, Guard, Delay, Emitted, Meta>
        | Chosen<
            Context,
            Actor['src'],
            TransitionConfigOrTarget<
              Context,
              EventObject & { readonly output: unknown },
              Event,
              Actor,
              Action,
              Guard,
              Delay,
              Emitted,
              Meta
            >
          >
      )
  >,
): StateNodeConfig<Context, Event, Actor, Action, Guard, Delay, Tag, Output, Emitted, Meta> {
  return stateOf(config as unknown as Untyped);
}

type Many<T> = T | readonly T[] | undefined;
type Transition = { readonly actions?: Many<unknown>; readonly guard?: unknown; readonly target?: string };
type Transitions = Many<string | Transition>;
type Outages = Readonly<Record<string, Outage | undefined>>;
type Scope = { readonly context: Outages; readonly event: EventObject & { readonly error?: unknown } };

interface Untyped extends Options<string, string, { readonly entry?: Many<unknown> }, Transitions> {
  readonly id?: string;
  readonly src?: string;
  readonly input?: unknown;
  readonly choose?: Chosen<Outages, string, unknown>['choose'];
  readonly onDone?: Transitions;
  readonly onRefused?: Transitions | typeof asOutage;
  readonly otherwise?: Transitions;
  readonly description?: string;
  readonly entry?: Many<unknown>;
  readonly exit?: Many<unknown>;
  readonly on?: object;
  readonly always?: unknown;
  readonly after?: object;
}

export const IMPLIED: CallMeta = { isImplied: true };

/** A guard that the drawing leaves out, since the transition's label says the same. */
export function unnamed<Guard extends object>(guard: Guard): Guard {
  return Object.assign(guard, { type: '' });
}

function listOf<T>(many: Many<T>): T[] {
  return (many === undefined ? [] : [many].flat()) as T[];
}

/** The alternatives under one label, each with `guard` as well as its own, and its actions passed through `around`. */
function branch(
  description: string,
  transitions: Transitions,
  around: (actions: unknown[]) => unknown[] = (actions) => actions,
  guard?: (scope: Scope) => boolean,
): object[] {
  return listOf(transitions).map((each) => {
    const transition = typeof each === 'string' ? { target: each } : each;
    const actions = around(listOf(transition.actions));
    const guards = [guard && unnamed(guard), transition.guard].filter(Boolean) as never[];
    return { description, ...transition, actions, guard: guards.length > 1 ? and(guards) : guards[0] };
  });
}

function stateOf(config: Untyped): object {
  const { src, input, choose, description, always, after, onRefused, otherwise } = config;
  const { id = src ?? '', deadline = 'deadline', backoff = 'backoff', outage: key = 'outage' } = config;
  const failed = `xstate.error.actor.${id}`;
  const retries = otherwise === undefined && config.onOutage === undefined;

  const end = assign(({ context }: Scope) => (context[key]?.call === id ? { [key]: undefined } : {}));
  const ending = (actions: unknown[]): unknown[] => [...actions, end];
  const note = enqueueActions(({ context, event, enqueue, self }) => {
    const { error } = event as Scope['event'];
    const child = childOf(self as AnyActorRef, id);
    if (Object.keys(childrenOf(child)).length > 0) enqueue(() => stopOrphans(child));
    enqueue.assign({ [key]: prolonged((context as Outages)[key], id, error) });
  });
  const outages = retries ? { target: '.backingOff', meta: IMPLIED } : config.onOutage;
  const on = {
    ...config.on,
    ...(config.onDone && {
      [`xstate.done.actor.${id}`]: branch('done', config.onDone, otherwise ? undefined : ending),
    }),
    [failed]: [
      ...branch('error', config.onError),
      ...branch('overdue', config.onDeadline, undefined, ({ event }) => event.error instanceof Overdue),
      ...branch('refused', onRefused === asOutage ? undefined : onRefused, ending, ({ context, event }) =>
        isRefusal(context[key], event.error),
      ),
      ...branch(onRefused === asOutage ? 'fails' : 'outage', outages, (actions) => [note, ...actions]),
      ...branch('fails', otherwise),
    ],
  };

  const overdue = raise(() => ({ type: failed, actorId: id, error: new Overdue(config.overdue) }));
  const spawn = enqueueActions(({ context, enqueue }) => {
    const chosen = choose?.(context);
    if (chosen) enqueue.spawnChild(chosen.src, { id, input: chosen.input });
  });
  const calling = {
    entry: [...listOf(config.entry), ...(choose ? [spawn] : [])],
    exit: choose ? [stopChild(id)] : [],
    ...(src && { invoke: { id, src, input } }),
    after: deadline ? { [deadline]: { actions: overdue, meta: IMPLIED } } : {},
  };
  const waitsOut = onRefused === asOutage ? 'any failure' : 'an outage';
  const meta: CallMeta = { call: id, ...(retries && { retries: waitsOut }) };
  const outer = { description, always, on, meta };
  if (!retries) {
    const exit = [...calling.exit, ...listOf(config.exit)];
    return { ...calling, ...outer, exit, after: { ...calling.after, ...after } };
  }
  const retry = config.retryFrom ?? { target: 'calling', meta: IMPLIED };
  const backingOff = { ...config.whileBackingOff, after: { [backoff]: retry } };
  return { ...outer, exit: config.exit, after, initial: 'calling', states: { calling, backingOff } };
}
