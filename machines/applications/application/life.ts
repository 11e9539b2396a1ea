import { asOutage, call } from '../../kit/call.ts';
import { decides } from '../../kit/decide.ts';
import { asksEngine, toRemove } from './conditions.ts';
import type { ApplicationContext } from './context.ts';
import { advancing, gate } from './decide.ts';
import { nextToCreate, nextToStart } from './members.ts';
import * as notices from './notices.ts';
import { application } from './setup.ts';

/** While a state acts on workloads no listing is made, and so no `review` can interrupt it. */
const acting = { entry: 'beginActing', exit: 'endActing' } as const;

/** Waits for a listing that shows what came of the last effect. */
const confirming = { entry: 'lookAgain' } as const;

/** The state passes the decision on, so that each has only the arrows that are its own. */
const onTo = (target: string) => ({ target, actions: 'advance' }) as const;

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
  on: {
    advance: [
      { guard: decides(advancing, 'create'), target: '.choosing', actions: 'openBatch' },
      onTo('created.waiting'),
    ],
  },
  states: {
    waiting: {},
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
      input: ({ context }) => nextToCreate(context),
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
  on: {
    advance: [
      { guard: decides(advancing, 'wait'), target: '.waiting', actions: 'endOutage' },
      { guard: decides(advancing, 'run'), ...onTo('running') },
      { guard: decides(advancing, 'stay exited'), ...onTo('exited') },
      onTo('failed'),
    ],
  },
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
      input: ({ context }) => ({ name: context.name, ...nextToStart(context) }),
      onDone: { target: 'choosing', actions: { type: 'noteStarted', params: ({ event }) => event.output } },
      onRefused: { target: 'choosing', actions: { type: 'noteStartRefused', params: ({ event }) => event } },
    }),
    confirming,
    waiting: {},
  },
});

const deleting = application.createStateConfig({
  id: 'deleting',
  description: 'Stops and removes workloads, and sees them gone.',
  initial: 'removing',
  on: { advance: onTo('pending') },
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
  description:
    'Each listing brings a `review` by the table `gate`. If that is open, the containers judge their workloads, and `advance` goes from state to state until one acts on the table `advancing`.',
  initial: 'pending',
  on: {
    review: [
      { guard: decides(gate, 'remove'), target: '.deleting.removing' },
      { guard: decides(gate, 'tidy'), target: '.deleting.tidying' },
      { guard: decides(gate, 'forget'), target: '.deleting.forgetting' },
      { guard: decides(gate, 'stay stopped'), target: '.stopped', actions: 'endOutage' },
      { guard: decides(gate, 'await a version'), target: '.pending.waiting', actions: 'endOutage' },
      {
        guard: decides(gate, 'replace all'),
        target: '.deleting.confirming',
        actions: ['restart', 'doubtVersion'],
      },
      { guard: decides(gate, 'open'), actions: 'passListing' },
    ],
    answered: { actions: ['noteAnswered', 'advance'] },
  },
  states: {
    pending,
    created,
    running: {
      description: 'All started, and healthy where a check is declared.',
      on: {
        advance: [
          { guard: decides(advancing, 'run'), actions: 'endOutage' },
          { guard: decides(advancing, 'stay exited'), ...onTo('exited') },
          onTo('failed'),
        ],
      },
    },
    failed: {
      description: 'A container crashed, failed its check or could not start.',
      on: {
        advance: [
          { guard: decides(advancing, 'stay failed'), actions: 'endOutage' },
          { guard: decides(advancing, 'restart'), target: 'deleting.removing' },
          {
            guard: decides(advancing, 'roll back'),
            target: 'deleting.confirming',
            actions: [{ type: 'report', params: ({ context }) => notices.rolledBack(context) }, 'rollBack'],
          },
          onTo('pending'),
        ],
      },
    },
    exited: {
      description: 'A container ended with code 0.',
      on: {
        advance: [
          { guard: decides(advancing, 'stay exited'), actions: 'endOutage' },
          { guard: decides(advancing, 'restart'), target: 'deleting.removing' },
          onTo('pending'),
        ],
      },
    },
    deleting,
    stopped: {
      description: 'Stopped by the user, or not scheduled on this device.',
      on: { advance: onTo('pending') },
    },
    gone: {
      id: 'gone',
      description: 'Nothing is left. The supervisor ends this actor, unless the name was declared again.',
      on: { advance: onTo('pending') },
      entry: [
        { type: 'report', params: ({ context }) => notices.deleted(context) },
        { type: 'tell', params: 'application.gone' },
      ],
    },
  },
});
