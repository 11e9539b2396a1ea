/**
 * Tells a registry that this agent exists, again at intervals, and in between whatever has changed. Parent: the
 * agent.
 */
import { assign, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { effect } from '../kit/effect.ts';
import type { Notice } from '../kit/events.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';

export interface RegistrationInput {
  /** Who is told, in words for the user. */
  readonly registry: string;
  readonly everyMs: number;
  readonly checkMs: number;
  /** From 0 up to 1. Spreads the calls of a fleet that started, or lost its server, at one moment. */
  readonly jitter: number;
}

export interface RegistrationContext extends RegistrationInput {
  readonly hasRegistered: boolean;
  readonly outage?: Outage;
}

const CALL_DEADLINE_MS = 30_000;
const LONGEST_RETRY_MS = 15_000;

export const registrationMachine = setup({
  types: { input: {} as RegistrationInput, context: {} as RegistrationContext },
  actors: { register: effect<undefined>(), sendNews: effect<undefined>() },
  actions: {
    report: (_, _notice: Notice) => {},
    noteSuccess: assign({ hasRegistered: true, outage: undefined }),
  },
  delays: {
    interval: ({ context }) => context.everyMs * (1 - context.jitter / 4),
    check: ({ context }) => context.checkMs,
    deadline: CALL_DEADLINE_MS,
    backoff: ({ context: { checkMs, outage, jitter } }) =>
      waitAfter(outage, { firstMs: checkMs, longestMs: LONGEST_RETRY_MS }) * (1 - jitter / 4),
  },
}).createMachine({
  id: 'registration',
  description: 'Tells a fleet, or a registry, that this agent exists.',
  context: ({ input }) => ({ ...input, hasRegistered: false }),
  initial: 'registering',
  states: {
    registering: call({ src: 'register', onDone: 'registered', onOutage: 'unheard', onRefused: asOutage }),
    registered: {
      entry: 'noteSuccess',
      after: { interval: 'registering' },
      initial: 'quiet',
      states: {
        quiet: { after: { check: 'sendingNews' } },
        sendingNews: call({
          src: 'sendNews',
          deadline: false,
          onDone: 'quiet',
          onOutage: '#registration.unheard',
          onRefused: asOutage,
        }),
      },
    },
    unheard: {
      entry: {
        type: 'report',
        params: ({ context: { registry, outage } }) => ({
          type: 'fleet.unregistered',
          level: outage?.times === 1 ? 'warn' : 'debug',
          message: `could not register with ${registry}, and will try again: ${outage?.reason}`,
        }),
      },
      after: { backoff: 'registering' },
    },
  },
});
