/**
 * Keeps the private nats-server running. Every start first ends what ran before, so there are never two.
 * Parent: the agent. The server outlives the tree, until the links are closed.
 */
import { assign, setup } from 'xstate';
import type { Backoff } from '../kit/backoff.ts';
import { asOutage, call } from '../kit/call.ts';
import { effect } from '../kit/effect.ts';
import { Refused } from '../kit/errors.ts';
import { type Outage, prolonged, waitAfter } from '../kit/outage.ts';

export interface ServerTimes {
  /** For starting, which may pull an image or recover many streams. */
  readonly startMs: number;
  readonly stopMs: number;
  /** After running this long, its earlier failures are forgotten. */
  readonly stableMs: number;
  readonly backoff: Backoff;
}

export interface ServerContext {
  readonly times: ServerTimes;
  /** Ends with a stable run. */
  readonly outage?: Outage;
  /** It will take the user to put the last failure right. */
  readonly wasRefused: boolean;
}

export type ServerEvent = { type: 'needed' } | { type: 'unwell'; reason: string };

export const natsServerMachine = setup({
  types: { context: {} as ServerContext, events: {} as ServerEvent, input: {} as ServerTimes },
  actors: {
    /** Resolves once no server runs on the data folder, whichever agent started it. */
    end: effect<undefined>(),
    /** Resolves once it takes clients. */
    launch: effect<undefined>(),
    /** Resolves with how it ended. */
    exit: effect<undefined, string>(),
  },
  actions: {
    noteEnd: assign(({ context }, reason: string) => ({
      outage: prolonged(context.outage, 'server', reason),
    })),
    reportFailure: () => {},
  },
  delays: {
    startDeadline: ({ context }) => context.times.startMs,
    stopDeadline: ({ context }) => context.times.stopMs,
    stable: ({ context }) => context.times.stableMs,
    backoff: ({ context }) => waitAfter(context.outage, context.times.backoff),
  },
}).createMachine({
  id: 'nats-server',
  description: "Keeps the agent's private NATS server running, and never two of it.",
  context: ({ input }) => ({ times: input, wasRefused: false }),
  initial: 'idle',
  states: {
    idle: { on: { needed: 'clearing' } },
    clearing: call({
      id: 'clear',
      src: 'end',
      deadline: 'stopDeadline',
      overdue: 'The earlier nats-server has not ended',
      onDone: 'starting',
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    starting: call({
      src: 'launch',
      deadline: 'startDeadline',
      overdue: 'nats-server did not start in time',
      onDone: 'running',
      onOutage: 'backingOff',
      onRefused: asOutage,
    }),
    running: call({
      src: 'exit',
      deadline: false,
      onDone: {
        target: 'backingOff',
        actions: [{ type: 'noteEnd', params: ({ event }) => event.output }, 'reportFailure'],
      },
      onOutage: 'backingOff',
      onRefused: asOutage,
      on: {
        unwell: {
          target: 'backingOff',
          actions: [{ type: 'noteEnd', params: ({ event }) => event.reason }, 'reportFailure'],
        },
      },
      after: { stable: { actions: assign({ outage: undefined }) } },
    }),
    backingOff: {
      entry: assign({ wasRefused: ({ event }) => 'error' in event && event.error instanceof Refused }),
      after: { backoff: 'clearing' },
    },
  },
});
