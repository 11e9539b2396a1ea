/**
 * Passes on one runtime's hints. Since hints get lost, it also lists at every reconnect and on a slow timer. Parent:
 * the supervisor.
 */
import { assign, enqueueActions, sendTo, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { type Notice, reporting } from '../kit/events.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';
import { parent } from '../kit/tree.ts';
import { type Listing, type WatchEvent, watcherEffects } from './effects.ts';
import type { Place } from './placement.ts';
import type { ApplicationSettings } from './settings.ts';

export interface WatcherInput {
  readonly place: Place;
  readonly settings: ApplicationSettings;
}

export interface WatcherContext extends WatcherInput {
  readonly outage?: Outage;
  /** Something happened during a listing that it may not show. */
  readonly overtaken: boolean;
}

/** What a watcher tells the supervisor. */
export type WatcherNews =
  | { readonly type: 'runtime.changed'; readonly place: Place; readonly application: string }
  | { readonly type: 'runtime.listed'; readonly place: Place; readonly listings: readonly Listing[] };

const RUNTIME_NAME = { containers: 'the container engine', host: 'the process runtime' } as const;

export const watcherMachine = setup({
  types: {
    input: {} as WatcherInput,
    context: {} as WatcherContext,
    events: {} as WatchEvent | { readonly type: 'list' },
  },
  actors: watcherEffects,
  guards: { overtaken: ({ context }) => context.overtaken },
  actions: {
    report: (_, _notice: Notice) => {},
    reportOutage: enqueueActions(({ context: { place, outage }, enqueue }) => {
      const message = `${RUNTIME_NAME[place]} is unreachable: ${outage?.reason}`;
      if (outage?.times === 1) enqueue(reporting({ type: 'runtime.unreachable', level: 'warn', message }));
    }),
    reportEndOfOutage: enqueueActions(({ context: { place, outage }, enqueue }) => {
      const message = `${RUNTIME_NAME[place]} answers again`;
      if (outage) enqueue(reporting({ type: 'runtime.reachable', level: 'info', message }));
    }),
    noteOvertaken: assign((_, overtaken: boolean) => ({ overtaken })),
    passHint: sendTo(parent, ({ context: { place } }, application: string) => ({
      type: 'runtime.changed',
      place,
      application,
    })),
    passListing: sendTo(parent, ({ context: { place } }, listings: readonly Listing[]) => ({
      type: 'runtime.listed',
      place,
      listings,
    })),
  },
  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    slowTimer: ({ context }) => context.settings.listEveryMs,
    backoff: ({ context }) => waitAfter(context.outage, context.settings.retry),
  },
}).createMachine({
  id: 'watcher',
  description: "Passes on one runtime's events, and lists it in case some were lost.",
  context: ({ input }) => ({ ...input, overtaken: false }),
  invoke: { id: 'watch', src: 'watch', input: ({ context: { place } }) => ({ place }) },
  on: {
    'stream.changed': { actions: { type: 'passHint', params: ({ event }) => event.application } },
    'stream.connected': '.listing',
    list: '.listing',
  },
  initial: 'listing',
  states: {
    listing: call({
      entry: { type: 'noteOvertaken', params: false },
      on: {
        'stream.connected': { actions: { type: 'noteOvertaken', params: true } },
        list: { actions: { type: 'noteOvertaken', params: true } },
      },
      src: 'list',
      input: ({ context: { place } }) => ({ place }),
      onDone: {
        target: 'watching',
        actions: [{ type: 'passListing', params: ({ event }) => event.output }, 'reportEndOfOutage'],
      },
      onRefused: asOutage,
      whileBackingOff: { entry: 'reportOutage', on: { 'stream.connected': 'calling', list: 'calling' } },
    }),
    watching: {
      always: { guard: 'overtaken', target: 'listing' },
      after: { slowTimer: 'listing' },
      // Only a listing can tell an outage from a dropped stream.
      on: { 'stream.disconnected': 'listing' },
    },
  },
});
