/** What the two ways to take a machine through a move have in common. */
import type { AnyActorLogic, AnyEventObject, AnyStateMachine } from 'xstate';
import { type Call, type Deed, endsCall, type Move, type Step, type Timer } from './model.ts';

export interface Driver {
  boot(input: unknown): Step;
  take(move: Move<unknown>, from: Step): Step;
}

export const END = 'stub.end';

/** Does nothing until it is told how to end. */
export const stub: AnyActorLogic = {
  getInitialSnapshot: (_, input) => ({ status: 'active', input }),
  transition: (snapshot, { type, ending }) =>
    type === END ? { ...snapshot, ...ending } : type === 'xstate.stop' ? { status: 'stopped' } : snapshot,
  getPersistedSnapshot: (snapshot) => snapshot,
};

export function withStubs(machine: AnyStateMachine, inner: readonly string[] = []): AnyStateMachine {
  const actors = Object.entries<any>(machine.implementations.actors).map(([src, logic]) => [
    src,
    inner.includes(src) ? withStubs(logic) : stub,
  ]);
  return machine.provide({ actors: Object.fromEntries(actors) });
}

export const isInner = (ref: any): boolean => 'root' in ref.logic;

export const isSame = (a: Call | Timer, b: Call | Timer | undefined): boolean =>
  a.id === b?.id && a.owner === b.owner;

export function eventOf(move: Move<unknown>): AnyEventObject | undefined {
  const { call, output, error } = move;
  if (!call || !endsCall(move)) return move.event ?? move.timer?.event;
  return 'error' in move
    ? { type: `xstate.error.actor.${call.id}`, actorId: call.id, error }
    : { type: `xstate.done.actor.${call.id}`, actorId: call.id, output };
}

export const callOf = (ref: any, owner: string | undefined): Call => ({
  id: ref.id,
  src: ref.src,
  input: ref.options.input,
  owner,
});
export const deedOf = (verb: string, { id, src, input }: Call): Deed => ({
  what: `${verb} ${src}`,
  id,
  detail: input,
});
export const sent = (id: string, event: AnyEventObject): Deed => ({
  what: `send ${event.type}`,
  id,
  detail: event,
});
export const isBuiltIn = (action: string): boolean => action.startsWith('xstate.');
