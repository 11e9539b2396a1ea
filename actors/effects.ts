import { fromPromise, type PromiseActorLogic } from 'xstate';
import { Fenced, messageOf, Refused, Unavailable } from '../machines/kit/errors.ts';
import { type Clock, clockOf } from '../machines/kit/tree.ts';

/**
 * An effect that works on a user's data or runs a user's code. An error that no port names would come again at
 * each try, so it counts as a refusal, and not as an outage to wait out.
 */
export function strictEffect<Input, Output>(
  run: (input: Input, signal: AbortSignal, clock: Clock) => Promise<Output>,
): PromiseActorLogic<Output, Input> {
  return fromPromise<Output, Input>(async ({ input, signal, system }) => {
    try {
      return await run(input, signal, clockOf({ system }));
    } catch (error) {
      if ([Unavailable, Refused, Fenced].some((kind) => error instanceof kind)) throw error;
      throw new Refused(messageOf(error), { cause: error });
    }
  });
}
