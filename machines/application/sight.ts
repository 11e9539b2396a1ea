import { asksEngine } from './facts.ts';
import * as notices from './notices.ts';
import { application, NO_ANSWER } from './setup.ts';

/** Lists the application's workloads whenever they may have changed. No answer means no news. */
export const sight = application.createStateConfig({
  initial: 'idle',
  on: {
    'runtime.changed': { actions: { type: 'noteHint', params: ({ event }) => event } },
    'runtime.listed': {
      guard: { type: 'listingDiffers', params: ({ event }) => event },
      actions: { type: 'noteHint', params: ({ event }) => event },
    },
  },
  states: {
    idle: { always: { guard: 'needsListing', target: 'listing' } },
    listing: {
      entry: 'beginListing',
      // A listing that overlaps an effect of ours could show the world before or after it.
      always: { guard: 'acting', target: 'idle', actions: 'lookAgain' },
      invoke: {
        id: 'survey',
        src: 'survey',
        input: ({ context }) => ({ name: context.name, engine: asksEngine(context) }),
        onDone: [
          {
            guard: { type: 'engineLeftOut', params: ({ event }) => event.output },
            target: 'idle',
            actions: 'lookAgain',
          },
          {
            target: 'idle',
            actions: [
              {
                type: 'report',
                params: ({ context, event }) => notices.resuming({ ...context, seen: event.output.seen }),
              },
              { type: 'observe', params: ({ event }) => event.output },
              'attendMembers',
              'review',
            ],
          },
        ],
        onError: {
          target: 'blind',
          actions: { type: 'noteSightTrouble', params: ({ event }) => event },
        },
      },
      after: { deadline: { target: 'blind', actions: { type: 'noteSightTrouble', params: NO_ANSWER } } },
    },
    blind: {
      always: { guard: 'hinted', target: 'idle' },
      after: { sightRetry: { target: 'idle', actions: 'lookAgain' } },
    },
  },
});
