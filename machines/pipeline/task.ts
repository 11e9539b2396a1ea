import { assign, sendTo } from 'xstate';
import { messageOf } from '../errors.ts';
import { caughtUp, lostWork } from './catching-up.ts';
import { emptyLedger, launchTag, resume } from './ledger.ts';
import { errorOf, untroubled } from './patience.ts';
import { taskVocabulary } from './task-actions.ts';
import { POOL } from './task-children.ts';
import { taskNotice } from './task-notices.ts';
import { publishable } from './task-rules.ts';
import type { Append, TaskContext } from './task-setup.ts';

function appendOf({ plan: { pipeline, task }, writer, revision, saving }: TaskContext): Append {
  return { address: { pipeline, task }, writer, revision, ledger: saving };
}

/**
 * Owns one task's ledger. Decisions change `ledger` at once, the `journal` region saves them in groups, and
 * whatever cannot be undone (starting, publishing, removing) waits until it shows in `saved`.
 */
export const taskMachine = taskVocabulary.createMachine({
  id: 'task',
  context: ({ input }) => ({
    ...input,
    ...untroubled,
    writer: '',
    revision: 0,
    ledger: emptyLedger,
    saving: emptyLedger,
    saved: emptyLedger,
    losses: [],
    feeds: {},
    rerun: undefined,
    started: [],
    replacedBelow: 0,
    actors: {},
    collecting: undefined,
    shortLaunches: 0,
    launchFailure: undefined,
    serviceTrouble: undefined,
    crashed: [],
    crashes: 0,
  }),
  on: {
    stop: { actions: assign({ stopped: true }) },
    start: { actions: assign({ stopped: false }) },
    drain: { actions: assign({ draining: true }) },
  },
  initial: 'recovering',
  states: {
    recovering: {
      initial: 'reading',
      states: {
        reading: {
          invoke: {
            id: 'readJournal',
            src: 'readJournal',
            input: ({ context }) => context.plan,
            onDone: {
              target: 'claiming',
              actions: assign(({ context, event: { output } }) => ({
                writer: output.writer,
                revision: output.revision,
                saving: resume(
                  context.plan,
                  caughtUp(output.ledger, output.traces),
                  output.ends,
                  context.stopped,
                ),
                losses: lostWork(output.ledger, output.traces),
              })),
            },
            onError: 'interrupted',
          },
          after: { callDeadline: 'interrupted' },
        },
        claiming: {
          description: 'This append fences whoever owned the task before.',
          invoke: {
            id: 'claim',
            src: 'appendToJournal',
            input: ({ context }) => appendOf(context),
            onDone: {
              target: '#task.active',
              actions: [
                assign(({ context: { saving }, event }) => ({
                  ...untroubled,
                  revision: event.output,
                  ledger: saving,
                  saved: saving,
                })),
                'reportLosses',
              ],
            },
            onError: 'interrupted',
          },
          after: { callDeadline: 'interrupted' },
        },
        interrupted: { entry: 'noteTrouble', after: { outageBackoff: 'reading' } },
      },
    },

    active: {
      type: 'parallel',
      entry: 'spawnChildren',
      exit: 'stopChildren',
      on: { 'xstate.error.actor.*': { actions: 'noteCrash' } },
      states: {
        scheduling: {
          always: [
            { guard: 'stopChanged', actions: 'followStop' },
            { guard: 'runIsObsolete', actions: 'replaceObsolete' },
            { guard: 'turnHasCome', actions: 'startNext' },
            { guard: 'rerunFits', actions: 'cutRerun' },
            { guard: 'canCollect', actions: 'collect' },
          ],
          on: {
            'input.read': {
              actions: assign({
                feeds: ({ context, event: { link, arrivals } }) => ({
                  ...context.feeds,
                  [link]: { arrivals, caughtUp: arrivals.length === 0 },
                }),
              }),
            },
            'intake.moved': {
              actions: assign({
                ledger: ({ context, event }) => ({ ...context.ledger, inboxCursor: event.through }),
              }),
            },
            'intake.rerun': { actions: assign({ rerun: ({ event }) => event.rerun }) },
            'snapshot.attemptFailed': { actions: 'countFailure' },
            'snapshot.finished': { actions: 'commitOutcome' },
            'snapshot.paused': {
              actions: assign({
                started: ({ context, event }) => context.started.filter((number) => number !== event.number),
              }),
            },
            job: { actions: sendTo(POOL, ({ event }) => event) },
            'job.pause': { actions: sendTo(POOL, ({ event }) => event) },
            'job.done': { actions: 'relayJobDone' },
            'collector.found': { actions: 'disposeOfLeftovers' },
          },
        },

        journal: {
          initial: 'saved',
          states: {
            saved: {
              always: {
                guard: 'readyToSave',
                target: 'appending',
                actions: assign({ saving: ({ context }) => context.ledger }),
              },
            },
            appending: {
              invoke: {
                id: 'appendToJournal',
                src: 'appendToJournal',
                input: ({ context }) => appendOf(context),
                onDone: {
                  target: 'resting',
                  actions: { type: 'markSaved', params: ({ event }) => event.output },
                },
                onError: [
                  { guard: 'isFenced', target: '#task.superseded' },
                  { guard: 'journalLostEntries', target: '#task.recovering' },
                  { target: 'interrupted' },
                ],
              },
              after: { callDeadline: 'interrupted' },
            },
            resting: { after: { linger: 'saved' } },
            interrupted: { entry: 'noteTrouble', after: { outageBackoff: 'appending' } },
          },
        },

        publishing: {
          initial: 'idle',
          states: {
            idle: { always: { guard: 'nextIsCommitted', target: 'busy' } },
            busy: {
              invoke: {
                id: 'publisher',
                src: 'publisher',
                input: ({ context }) => ({
                  address: { pipeline: context.plan.pipeline, task: context.plan.task },
                  snapshots: publishable(context),
                  settings: context.settings,
                }),
                onDone: {
                  target: 'idle',
                  actions: { type: 'release', params: ({ event }) => event.output.through },
                },
                onError: { target: 'crashed', actions: 'noteCrash' },
              },
            },
            crashed: { after: { restartBackoff: 'idle' } },
          },
        },

        executor: {
          initial: 'off',
          states: {
            off: { always: { guard: 'executorIsWanted', target: 'launched' } },
            launched: {
              invoke: {
                id: 'executor',
                src: 'executor',
                input: ({ context: { plan, settings, saved, shortLaunches } }) => ({
                  plan,
                  settings,
                  shortLaunches,
                  tag: launchTag(saved),
                }),
                onDone: {
                  target: 'off',
                  actions: { type: 'endLaunch', params: ({ event }) => event.output },
                },
                onError: { target: 'crashed', actions: 'noteCrash' },
              },
              initial: 'wanted',
              states: {
                wanted: {
                  always: { guard: 'executorIsUnwanted', target: 'ending' },
                  on: {
                    'executor.hung': 'ending',
                    'executor.stable': { actions: assign({ shortLaunches: -1, launchFailure: undefined }) },
                  },
                },
                ending: { entry: sendTo('executor', { type: 'end' }) },
              },
            },
            crashed: { after: { restartBackoff: 'off' } },
          },
        },

        service: {
          initial: 'none',
          states: {
            none: { always: { guard: 'hasService', target: 'exposed' } },
            exposed: {
              invoke: {
                id: 'exposeService',
                src: 'exposeService',
                input: ({ context }) => context.plan,
                onError: {
                  target: 'interrupted',
                  actions: assign({ serviceTrouble: ({ event }) => messageOf(errorOf(event)) }),
                },
              },
            },
            interrupted: {
              after: {
                serviceBackoff: { target: 'exposed', actions: assign({ serviceTrouble: undefined }) },
              },
            },
          },
        },

        supervision: {
          initial: 'watching',
          states: {
            watching: { always: { guard: 'childCrashed', target: 'backingOff' } },
            backingOff: { after: { restartBackoff: { target: 'watching', actions: 'restartCrashed' } } },
          },
        },
      },
    },

    superseded: {
      description:
        'Another agent owns the task. The fence keeps the results of our runs out; we only remove them.',
      entry: {
        type: 'report',
        params: ({ context }) =>
          taskNotice(context.plan, {
            type: 'task.superseded',
            level: 'warn',
            message: 'another agent has taken it over',
          }),
      },
      initial: 'abandoning',
      states: {
        abandoning: {
          invoke: {
            id: 'abandonRuns',
            src: 'abandonRuns',
            input: ({ context }) => context.plan,
            onDone: 'idle',
            onError: 'interrupted',
          },
          after: { callDeadline: 'interrupted' },
        },
        interrupted: { entry: 'noteTrouble', after: { outageBackoff: 'abandoning' } },
        idle: {},
      },
    },
  },
});
