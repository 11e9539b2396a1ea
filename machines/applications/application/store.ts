import { asOutage, call } from '../../kit/call.ts';
import { draft } from '../version/record-changes.ts';
import * as notices from './notices.ts';
import { application } from './setup.ts';

/**
 * Keeps the record. A proposed version becomes current only once that is stored, so a full disk holds up an
 * update and nothing else.
 */
export const store = application.createStateConfig({
  initial: 'loading',
  states: {
    loading: call({
      src: 'load',
      input: ({ context }) => ({ name: context.name }),
      outage: 'storeOutage',
      backoff: 'storeBackoff',
      onDone: {
        target: 'saved',
        actions: [{ type: 'load', params: ({ event }) => event.output }, 'retireIfUnwanted'],
      },
      onRefused: asOutage,
    }),
    saved: { always: { guard: 'needsSaving', target: 'saving' } },
    saving: call({
      entry: 'beginSaving',
      src: 'save',
      input: ({ context }) => ({ name: context.name, ...draft(context) }),
      outage: 'storeOutage',
      onDone: [
        {
          guard: { type: 'storedTheProposal', params: ({ event }) => event.output },
          target: 'saved',
          actions: [
            { type: 'report', params: ({ context }) => notices.updated(context) },
            { type: 'promote', params: ({ event }) => event.output },
          ],
        },
        {
          guard: { type: 'storedAStaleProposal', params: ({ event }) => event.output },
          target: 'saved',
          actions: 'saveAgain',
        },
        { target: 'saved' },
      ],
      onOutage: 'unwritable',
      onRefused: asOutage,
    }),
    unwritable: {
      entry: [
        'saveAgain',
        { type: 'report', params: ({ context }) => notices.held(context, 'not-stored', context.storeOutage) },
      ],
      after: { storeBackoff: 'saved' },
      // The user is waiting to hear whether this was stored.
      on: { stop: 'saved', start: 'saved', restart: 'saved' },
    },
  },
});
