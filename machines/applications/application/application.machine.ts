/**
 * Owns one application's name through all its versions. It acts only on a listing that none of its own calls
 * overlapped, and creates nothing while one shows a workload of another version. Parent: the supervisor. Children:
 * the fetch of the next version, and health checks.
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
    'One application through all its versions. `life` is what users see. The other regions list its workloads, prepare its next version while this one runs, judge an update, and store its record.',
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
        'backoff.over': {
          actions: [
            { type: 'endBackoff', params: ({ event }) => event.member },
            'attendMembers',
            'lookAgain',
          ],
        },
        'health.passed': { actions: { type: 'noteHealth', params: ({ event }) => event } },
        'health.failed': { actions: { type: 'noteHealth', params: ({ event }) => event } },
      },
    },
    observation,
    version,
    images,
    trial,
    store,
  },
});
