/**
 * Owns one application's name through all its versions. It acts only on a listing that none of its own calls
 * overlapped, and creates nothing while one shows a workload of another version. Parent: the supervisor. Children:
 * the containers of the current version, and the fetch of the next.
 */
import { initialContext } from './context.ts';
import { life } from './life.ts';
import * as notices from './notices.ts';
import { observation } from './observation.ts';
import { images, trial, version } from './preparation.ts';
import { application } from './setup.ts';
import { store } from './store.ts';

export const applicationMachine = application.createMachine({
  id: 'application',
  description:
    'One application through all its versions. `life` is what users see, and each [container](#container) is an actor of its own. The other regions list its workloads, prepare its next version while this one runs, judge an update, and store its record.',
  context: ({ input }) => initialContext(input),
  type: 'parallel',
  states: {
    life: {
      ...life,
      on: {
        ...life.on,
        stop: {
          actions: [
            'stop',
            { type: 'report', params: ({ context }) => notices.operated(context, 'stopped') },
          ],
        },
        start: {
          actions: [
            'resume',
            { type: 'report', params: ({ context }) => notices.operated(context, 'resumed') },
          ],
        },
        restart: {
          actions: [
            'restart',
            { type: 'report', params: ({ context }) => notices.operated(context, 'restarted') },
          ],
        },
        renew: {
          actions: [
            { type: 'renewMember', params: ({ event }) => event.member },
            {
              type: 'report',
              params: ({ context, event }) => notices.operated(context, 'restarted', event.member),
            },
          ],
        },
        refresh: { actions: { type: 'refresh', params: ({ event }) => event.which } },
        choose: { actions: { type: 'choose', params: ({ event }) => event.release } },
        'container.changed': { actions: { type: 'noteContainer', params: ({ event }) => event.member } },
        'container.restarted': { actions: 'countRestart' },
      },
    },
    observation,
    version,
    images,
    trial,
    store,
  },
});
