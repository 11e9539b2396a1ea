import { asOutage, call } from '../../kit/call.ts';
import { decides } from '../../kit/decide.ts';
import { certain } from '../../kit/invariant.ts';
import { asksEngine, casualty, observationOf, toRemove } from './conditions.ts';
import type { ApplicationContext } from './context.ts';
import { reviewing } from './decide.ts';
import * as notices from './notices.ts';
import { application } from './setup.ts';

/** While a state acts on workloads no listing is made, and so no `review` can interrupt it. */
const acting = { entry: 'beginActing', exit: 'endActing' } as const;

/** Waits for a listing that shows what came of the last effect. */
const confirming = { entry: 'lookAgain' } as const;

/** After an outage an effect's outcome is not known. Nothing is assumed: after the backoff, the runtime is asked. */
const actingIn = (state: 'pending' | 'created' | 'deleting') =>
  ({
    ...acting,
    retryFrom: `#${state}.confirming`,
    whileBackingOff: {
      entry: {
        type: 'report',
        params: ({ context }: { context: ApplicationContext }) =>
          notices.held(context, 'retrying', context.outage),
      },
    },
  }) as const;

const pending = application.createStateConfig({
  id: 'pending',
  description: 'Has no version with all its images yet, or is creating its workloads.',
  initial: 'waiting',
  states: {
    waiting: { entry: 'endOutage' },
    choosing: {
      always: [
        { guard: 'noLongerLatest', target: '#deleting.confirming' },
        { guard: 'moreToCreate', target: 'creating' },
        { guard: 'allStarted', target: 'confirming' },
        { guard: 'newerVersionIsNear', target: '#created.yielding' },
        { target: '#created.choosing' },
      ],
    },
    creating: call({
      ...actingIn('pending'),
      src: 'create',
      input: ({ context }) => ({
        release: certain(context.record.current),
        member: certain(context.batch?.toCreate[0]),
      }),
      onDone: { target: 'choosing', actions: { type: 'noteCreated', params: ({ event }) => event.output } },
      onRefused: { target: 'choosing', actions: { type: 'noteCreateRefused', params: ({ event }) => event } },
    }),
    confirming,
  },
});

const created = application.createStateConfig({
  id: 'created',
  description: 'The workloads exist. They start only while their version is the latest.',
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
    starting: call({
      ...actingIn('created'),
      src: 'start',
      input: ({ context }) => ({ name: context.name, ...certain(context.batch?.toStart[0]) }),
      onDone: {
        target: 'choosing',
        actions: [{ type: 'report', params: ({ context }) => notices.started(context) }, 'noteStarted'],
      },
      onRefused: { target: 'choosing', actions: { type: 'noteStartRefused', params: ({ event }) => event } },
    }),
    confirming,
    awaitingHealth: { entry: 'endOutage' },
  },
});

/** `failed` and `exited` differ only in how the run ended. */
const ended = application.createStateConfig({
  initial: 'examining',
  states: {
    examining: call({
      ...acting,
      src: 'examine',
      input: ({ context }) => {
        const member = casualty(context)?.member;
        return { name: context.name, workload: member && observationOf(context, member) };
      },
      deadline: 'examineDeadline',
      onDone: {
        target: 'judged',
        actions: [
          { type: 'report', params: ({ context, event }) => notices.ended(context, event.output) },
          { type: 'applyRestartPolicy', params: ({ event }) => event.output },
        ],
      },
      otherwise: 'unexamined',
    }),
    unexamined: {
      entry: [
        { type: 'report', params: ({ context }) => notices.ended(context) },
        { type: 'applyRestartPolicy', params: undefined },
      ],
      always: 'judged',
    },
    judged: { entry: ['attendMembers', 'reviewOrLook'] },
    down: {
      description: 'Waits out a backoff, or stays because the restart policy says so.',
      entry: 'endOutage',
    },
  },
});

const deleting = application.createStateConfig({
  id: 'deleting',
  description: 'Stops and removes workloads, and sees them gone.',
  initial: 'removing',
  states: {
    removing: call({
      ...actingIn('deleting'),
      src: 'remove',
      input: ({ context }) => ({ name: context.name, workloads: toRemove(context) }),
      deadline: 'removeDeadline',
      onDone: 'confirming',
      onRefused: asOutage,
    }),
    tidying: call({
      ...actingIn('deleting'),
      description: 'A network that cannot be removed must not keep the next version from running.',
      src: 'tidy',
      input: ({ context }) => ({ name: context.name, engine: asksEngine(context) }),
      onDone: 'tidied',
      onRefused: 'tidied',
    }),
    tidied: { entry: ['noteTidy', { type: 'tell', params: 'images.released' }], always: 'confirming' },
    forgetting: call({
      ...actingIn('deleting'),
      src: 'forget',
      input: ({ context }) => ({ name: context.name }),
      onDone: [
        { guard: 'withdrawn', target: '#gone' },
        { target: 'confirming', actions: 'saveAgain' },
      ],
      onRefused: asOutage,
    }),
    confirming,
  },
});

/** The states that users see. */
export const life = application.createStateConfig({
  initial: 'pending',
  on: {
    review: [
      { guard: decides(reviewing, 'remove'), target: '.deleting.removing' },
      { guard: decides(reviewing, 'tidy'), target: '.deleting.tidying' },
      { guard: decides(reviewing, 'forget'), target: '.deleting.forgetting' },
      { guard: decides(reviewing, 'stay stopped'), target: '.stopped' },
      { guard: decides(reviewing, 'await a version'), target: '.pending.waiting' },
      {
        guard: decides(reviewing, 'replace all'),
        target: '.deleting.confirming',
        actions: ['restart', 'doubtVersion'],
      },
      { guard: decides(reviewing, 'examine an exit'), target: '.exited.examining' },
      { guard: decides(reviewing, 'examine a failure'), target: '.failed.examining' },
      {
        guard: decides(reviewing, 'roll back'),
        target: '.deleting.confirming',
        actions: [{ type: 'report', params: ({ context }) => notices.rolledBack(context) }, 'rollBack'],
      },
      { guard: decides(reviewing, 'replace strays'), target: '.unknown' },
      { guard: decides(reviewing, 'create'), target: '.pending.choosing', actions: 'openBatch' },
      { guard: decides(reviewing, 'stay failed'), target: '.failed.down' },
      { guard: decides(reviewing, 'stay exited'), target: '.exited.down' },
      { guard: decides(reviewing, 'await health'), target: '.created.awaitingHealth' },
      { guard: decides(reviewing, 'run'), target: '.running' },
    ],
  },
  states: {
    pending,
    created,
    running: { description: 'All started, and healthy where a check is declared.', entry: 'endOutage' },
    failed: { ...ended, description: 'A workload crashed, failed its check or could not start' },
    exited: { ...ended, description: 'A workload ended with code 0' },
    unknown: {
      description: 'A workload was created and never started, or is paused or dead.',
      entry: [{ type: 'report', params: ({ context }) => notices.strayed(context) }, 'condemnUnaccounted'],
      always: 'deleting.removing',
    },
    deleting,
    stopped: {
      description: 'Stopped by the user, or not scheduled on this device.',
      entry: 'endOutage',
    },
    gone: {
      id: 'gone',
      description: 'Nothing is left. The supervisor ends this actor, unless the name was declared again.',
      entry: [
        { type: 'report', params: ({ context }) => notices.deleted(context) },
        { type: 'tell', params: 'application.gone' },
      ],
    },
  },
});
