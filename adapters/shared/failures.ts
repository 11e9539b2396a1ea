import { Corrupt, messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';

const ERRORS = [Corrupt, NotFound, Refused, Unavailable];
export const LONGEST_MESSAGE = 16_000;

/** An error on its way to another process. */
export interface SentFailure {
  readonly kind: string;
  readonly message: string;
}

export function failureOf(error: unknown): SentFailure {
  return {
    kind: ERRORS.find((each) => error instanceof each)?.name ?? 'Error',
    message: messageOf(error).slice(0, LONGEST_MESSAGE),
  };
}

export function errorOf({ kind, message }: SentFailure): Error {
  return new (ERRORS.find((each) => each.name === kind) ?? Error)(message);
}
