import { asOutage, call } from '../../kit/call.ts';
import { asksEngine } from './conditions.ts';
import { application } from './setup.ts';

/** Lists the application's workloads whenever they may have changed. No answer means no news. */
export const observation = application.createStateConfig({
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
    listing: call({
      entry: 'beginListing',
      // A listing that overlaps an effect of ours could show the world before or after it.
      always: { guard: 'acting', target: 'idle', actions: 'lookAgain' },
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
          actions: [{ type: 'observe', params: ({ event }) => event.output }, 'review'],
        },
      ],
      outage: 'listingOutage',
      onOutage: { target: 'blind', actions: 'dropHint' },
      onRefused: asOutage,
    }),
    blind: {
      always: { guard: 'hinted', target: 'idle' },
      after: { listingBackoff: { target: 'idle', actions: 'lookAgain' } },
    },
  },
});
