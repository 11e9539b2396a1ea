import { messageOf } from '../errors.ts';
import { type ApplicationContext, certain } from './context.ts';
import { asksEngine, casualty, sightingFor, toRemove } from './facts.ts';
import * as notices from './notices.ts';
import { application, type Failure, NO_ANSWER } from './setup.ts';

/** While a state acts on workloads no listing is made, and so no `review` can interrupt it. */
const acting = { entry: 'beginActing', exit: 'endActing' } as const;

/** Waits for a listing that shows what came of the last effect. */
const confirming = { entry: 'lookAgain' } as const;

/** An effect's outcome is not known. Nothing is assumed: after a pause, the runtime is asked. */
const retrying = application.createStateConfig({ ...acting, after: { actRetry: 'confirming' } });
const unanswered = {
  target: 'retrying',
  actions: { type: 'noteActTrouble', params: NO_ANSWER },
} as const;
const troubled = {
  target: 'retrying',
  actions: [
    {
      type: 'report',
      params: ({ context, event }: { context: ApplicationContext; event: Failure }) =>
        notices.troubled(context, 'retrying', context.actTrouble, messageOf(event.error)),
    },
    { type: 'noteActTrouble', params: ({ event }: { event: Failure }) => event },
  ],
} as const;

const pending = application.createStateConfig({
  description: 'Has no version with all its images yet, or is creating its workloads',
  initial: 'waiting',
  states: {
    waiting: { entry: 'forgetActTrouble' },
    choosing: {
      always: [
        { guard: 'noLongerLatest', target: '#deleting.confirming' },
        { guard: 'moreToCreate', target: 'creating' },
        { guard: 'allStarted', target: 'confirming' },
        { guard: 'newerVersionIsNear', target: '#created.yielding' },
        { target: '#created.choosing' },
      ],
    },
    creating: {
      ...acting,
      invoke: {
        id: 'create',
        src: 'create',
        input: ({ context }) => ({
          release: certain(context.record.current),
          member: certain(context.batch?.toCreate[0]),
        }),
        onDone: { target: 'choosing', actions: { type: 'noteCreated', params: ({ event }) => event.output } },
        onError: [
          {
            guard: { type: 'refused', params: ({ event }) => event },
            target: 'choosing',
            actions: { type: 'noteCreateRefused', params: ({ event }) => event },
          },
          troubled,
        ],
      },
      after: { deadline: unanswered },
    },
    retrying,
    confirming,
  },
});

const created = application.createStateConfig({
  id: 'created',
  description: 'The workloads exist. They start only while their version is the latest',
  initial: 'choosing',
  states: {
    yielding: {
      ...acting,
      always: [
        { guard: 'noLongerLatest', target: '#deleting.confirming' },
        { guard: 'noNewerVersionIsNear', target: 'choosing' },
      ],
      after: { headStart: 'choosing' },
    },
    choosing: {
      always: [
        { guard: 'noLongerLatest', target: '#deleting.confirming' },
        { guard: 'allStarted', target: 'confirming' },
        { target: 'starting' },
      ],
    },
    starting: {
      ...acting,
      invoke: {
        id: 'start',
        src: 'start',
        input: ({ context }) => ({ name: context.name, ...certain(context.batch?.toStart[0]) }),
        onDone: {
          target: 'choosing',
          actions: [{ type: 'report', params: ({ context }) => notices.started(context) }, 'noteStarted'],
        },
        onError: [
          {
            guard: { type: 'refused', params: ({ event }) => event },
            target: 'choosing',
            actions: { type: 'noteStartRefused', params: ({ event }) => event },
          },
          troubled,
        ],
      },
      after: { deadline: unanswered },
    },
    retrying,
    confirming,
    awaitingHealth: { entry: 'forgetActTrouble' },
  },
});

/** `failed` and `exited` differ only in how the run ended. */
const ended = application.createStateConfig({
  initial: 'examining',
  states: {
    examining: {
      ...acting,
      invoke: {
        id: 'examine',
        src: 'examine',
        input: ({ context }) => {
          const member = casualty(context)?.member;
          return { name: context.name, workload: member && sightingFor(context, member) };
        },
        onDone: {
          target: 'judged',
          actions: [
            { type: 'report', params: ({ context, event }) => notices.ended(context, event.output) },
            { type: 'applyRestartPolicy', params: ({ event }) => event.output },
          ],
        },
        onError: 'unexamined',
      },
      after: { examineDeadline: 'unexamined' },
    },
    unexamined: {
      entry: [
        { type: 'report', params: ({ context }) => notices.ended(context) },
        { type: 'applyRestartPolicy', params: undefined },
      ],
      always: 'judged',
    },
    judged: { entry: ['attendMembers', 'reviewOrLook'] },
    down: {
      description: 'Waits out a backoff, or stays because the restart policy says so',
      entry: 'forgetActTrouble',
    },
  },
});

const deleting = application.createStateConfig({
  id: 'deleting',
  description: 'Stops and removes workloads, and sees them gone',
  initial: 'removing',
  states: {
    removing: {
      ...acting,
      invoke: {
        id: 'remove',
        src: 'remove',
        input: ({ context }) => ({ name: context.name, workloads: toRemove(context) }),
        onDone: 'confirming',
        onError: troubled,
      },
      after: { removeDeadline: unanswered },
    },
    tidying: {
      ...acting,
      invoke: {
        id: 'tidy',
        src: 'tidy',
        input: ({ context }) => ({ name: context.name, engine: asksEngine(context) }),
        onDone: 'tidied',
        // A network that cannot be removed must not keep the next version from running.
        onError: [{ guard: { type: 'refused', params: ({ event }) => event }, target: 'tidied' }, troubled],
      },
      after: { deadline: unanswered },
    },
    tidied: { entry: ['noteTidy', { type: 'tell', params: 'images.released' }], always: 'confirming' },
    forgetting: {
      ...acting,
      invoke: {
        id: 'forget',
        src: 'forget',
        input: ({ context }) => ({ name: context.name }),
        onDone: [
          { guard: 'withdrawn', target: '#gone' },
          { target: 'confirming', actions: 'saveAgain' },
        ],
        onError: troubled,
      },
      after: { deadline: unanswered },
    },
    retrying,
    confirming,
  },
});

/** The states that users see. */
export const life = application.createStateConfig({
  initial: 'pending',
  on: {
    // The order is the safety rule: nothing is created while a listing shows a workload that must go.
    review: [
      { guard: 'hasUnwantedWorkloads', target: '.deleting.removing' },
      { guard: 'mayHaveLeftNetworks', target: '.deleting.tidying' },
      { guard: 'withdrawn', target: '.deleting.forgetting' },
      { guard: 'notMeantToRun', target: '.stopped' },
      { guard: 'hasNoVersionYet', target: '.pending.waiting' },
      { guard: 'holdsOtherSecrets', target: '.deleting.confirming', actions: ['restart', 'doubtVersion'] },
      { guard: 'memberExited', target: '.exited.examining' },
      { guard: 'memberFailed', target: '.failed.examining' },
      {
        guard: 'failedItsTrial',
        target: '.deleting.confirming',
        actions: [{ type: 'report', params: ({ context }) => notices.rolledBack(context) }, 'rollBack'],
      },
      { guard: 'memberUnaccountedFor', target: '.unknown' },
      { guard: 'memberAbsent', target: '.pending.choosing', actions: 'openBatch' },
      { guard: 'restartIsDue', target: '.deleting.removing' },
      { guard: 'failedMemberIsDown', target: '.failed.down' },
      { guard: 'memberIsDown', target: '.exited.down' },
      { guard: 'awaitsHealthCheck', target: '.created.awaitingHealth' },
      { target: '.running' },
    ],
  },
  states: {
    pending,
    created,
    running: { description: 'All started, and healthy where a check is declared', entry: 'forgetActTrouble' },
    failed: { ...ended, description: 'A workload crashed, failed its check or could not start' },
    exited: { ...ended, description: 'A workload ended with code 0' },
    unknown: {
      description: 'A workload was created and never started, or is paused or dead',
      entry: [{ type: 'report', params: ({ context }) => notices.strayed(context) }, 'condemnUnaccounted'],
      always: 'deleting.removing',
    },
    deleting,
    stopped: {
      description: 'Stopped by the user, or not scheduled on this device',
      entry: 'forgetActTrouble',
    },
    gone: {
      id: 'gone',
      description: 'Nothing is left. The supervisor ends this actor, unless the name was declared again',
      entry: [
        { type: 'report', params: ({ context }) => notices.deleted(context) },
        { type: 'tell', params: 'application.gone' },
      ],
    },
  },
});
