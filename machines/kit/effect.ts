import {
  type CallbackActorLogic,
  type EventObject,
  fromCallback,
  fromPromise,
  type PromiseActorLogic,
} from 'xstate';

/** Declares one effect that a chart invokes. The actors provide it. */
export function effect<Input, Output = void>(): PromiseActorLogic<Output, Input> {
  return fromPromise<Output, Input>(() => Promise.reject(new Error('This effect was not provided')));
}

/** Declares an effect that lasts as long as its state, and sends events meanwhile. */
export function activity<Input>(): CallbackActorLogic<EventObject, Input> {
  return fromCallback<EventObject, Input>(() => {
    throw new Error('This activity was not provided');
  });
}

/** The answer in the event that ends a call, for a named action, where XState's types cannot see it. */
export function outputIn<Output>(event: EventObject): Output {
  return (event as EventObject & { readonly output: Output }).output;
}
