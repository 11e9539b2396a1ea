/**
 * One container or exec of the current version, through all its runs. It judges its workload in each listing, checks
 * its health and applies its restart policy. It changes nothing on the runtime: its application creates, starts and
 * removes for it, so that no call overlaps a listing. Parent: the application. Child: the health check.
 */
import { assign, enqueueActions, raise, sendTo, setup } from 'xstate';
import { call } from '../../kit/call.ts';
import { decide, decides } from '../../kit/decide.ts';
import type { Notice } from '../../kit/events.ts';
import { certain } from '../../kit/invariant.ts';
import { parent } from '../../kit/tree.ts';
import { containerEffects, type Findings } from '../effects.ts';
import {
  type ContainerContext,
  type ContainerEvent,
  type ContainerInput,
  type Member,
  memberOf,
} from './context.ts';
import { judging } from './decide.ts';
import { applyRestartPolicy, endKindOf, wasInterrupted } from './endings.ts';
import { healthMachine } from './health.machine.ts';

type Scope = { readonly context: ContainerContext };

function notice(context: ContainerContext, type: string, level: Notice['level'], message: string): Notice {
  const { application, name } = context;
  return { type: `application.${type}`, level, message, application, container: name };
}

function endNotice({ context }: Scope): Notice {
  const { kind, reason, exitCode, logTail } = certain(context.last);
  const type = kind === 'refused' ? 'start-failed' : kind;
  return { ...notice(context, type, kind === 'exited' ? 'info' : 'warn', reason), exitCode, logTail };
}

const container = setup({
  types: { input: {} as ContainerInput, context: {} as ContainerContext, events: {} as ContainerEvent },
  actors: { ...containerEffects, health: healthMachine },
  guards: {
    stayedAfterExit: ({ context }) => context.phase === 'staying' && context.last?.kind === 'exited',
    stayedAfterFailure: ({ context }) => context.phase === 'staying',
    hasCheck: ({ context }) => context.check !== undefined,
    hasSchedule: ({ context }) => context.schedule !== undefined,
    runsUnseen: ({ context: { observed, run } }) => observed?.state === 'running' && observed.id !== run?.id,
    policySaysStay: ({ context }) => context.waitMs === undefined,
    noWait: ({ context }) => context.waitMs === 0,
    wasInterrupted: ({ context }) => wasInterrupted(context),
    isGone: ({ context }) => context.observed === undefined,
  },
  actions: {
    report: (_, _notice: Notice) => {},
    judge: raise({ type: 'judge' }),
    tell: enqueueActions(({ context, enqueue }, change: Partial<Member>) => {
      enqueue.assign(change);
      enqueue.sendTo(parent, { type: 'container.changed', member: memberOf({ ...context, ...change }) });
    }),
    countRestart: enqueueActions(({ context, enqueue }) => {
      if (!context.schedule && (context.hasRun || context.last))
        enqueue(sendTo(parent, { type: 'container.restarted' }));
    }),
    observe: assign(({ event }) =>
      event.type === 'listed' ? { observed: event.observed, observedAt: event.at } : {},
    ),
    noteStart: assign({ hasRun: true }),
    noteRefusal: assign((_, reason: string) => ({ complaint: { kind: 'refused' as const, reason } })),
    follow: assign(({ context: { observed, observedAt, check } }) => ({
      hasRun: true,
      run: { id: certain(observed).id, since: observedAt },
      healthy: check && false,
    })),
    noteEnd: assign({ endedAs: ({ context }) => endKindOf(context) }),
    applyRestartPolicy: assign(({ context }, findings: Findings | undefined) =>
      applyRestartPolicy(context, findings),
    ),
    resetBackoff: assign({ failures: 0, retries: 0 }),
    /** An interruption costs no retry, restart or trial. */
    excuse: assign({ failures: 0, last: undefined, hasRun: false, complaint: undefined }),
    forgetRun: assign({ hasRun: false, run: undefined, healthy: undefined, complaint: undefined }),
  },
  delays: {
    deadline: ({ context }) => context.settings.examineMs,
    backoff: ({ context }) => certain(context.waitMs),
  },
});

const telling = (phase: Member['phase']) => ({ type: 'tell', params: { phase } }) as const;

const reporting = (type: string, level: Notice['level']) =>
  ({
    type: 'report',
    params: ({ context }: Scope) => notice(context, type, level, decide(judging, context).reason),
  }) as const;

const resuming = { target: '#deleting', actions: [reporting('interrupted', 'info'), 'excuse'] } as const;

/** A listing may show a workload at any point of its life: an earlier agent, or a call that lost its reply, got further. */
const verdicts = [
  { guard: decides(judging, 'follow'), target: 'running', reenter: true },
  { guard: decides(judging, 'fail'), target: 'failed' },
  { guard: decides(judging, 'exit'), target: 'exited' },
  { guard: decides(judging, 'replace'), target: 'deleting', actions: reporting('unknown', 'warn') },
  { guard: decides(judging, 'resume'), ...resuming },
] as const;

const refused = {
  actions: { type: 'noteRefusal', params: ({ event }: { event: { reason: string } }) => event.reason },
} as const;

const revive = { target: '#deleting', actions: 'resetBackoff' } as const;

/** `failed` and `exited` differ only in how the run ended. */
const ended = container.createStateConfig({
  initial: 'examining',
  states: {
    examining: call({
      entry: ['noteEnd', telling('examining')],
      src: 'examine',
      input: ({ context }) => ({ name: context.application, workload: context.observed }),
      onDone: {
        target: 'judged',
        actions: { type: 'applyRestartPolicy', params: ({ event }) => event.output },
      },
      otherwise: { target: 'judged', actions: { type: 'applyRestartPolicy', params: undefined } },
    }),
    judged: {
      entry: { type: 'report', params: endNotice },
      always: [
        { guard: 'policySaysStay', target: 'staying' },
        { guard: 'noWait', target: '#deleting' },
        { target: 'backingOff' },
      ],
    },
    backingOff: { entry: telling('backingOff'), after: { backoff: '#deleting' }, on: { revive } },
    staying: {
      entry: telling('staying'),
      on: { revive, judge: { guard: 'wasInterrupted', ...resuming } },
      initial: 'unscheduled',
      states: {
        unscheduled: { always: { guard: 'hasSchedule', target: 'scheduled' } },
        scheduled: {
          description: 'Waits for its next time. A run that an earlier version or agent began is followed.',
          invoke: {
            id: 'tick',
            src: 'tick',
            input: ({ context }) => certain(context.schedule),
          },
          on: { judge: { guard: 'runsUnseen', target: '#running' } },
        },
      },
    },
  },
});

export const containerMachine = container.createMachine({
  id: 'container',
  description:
    'One container or exec of an application. Each has its own state, backoff and health check, so the others run on while one fails. The application creates and starts those that are `pending`, and removes those that are `deleting`.',
  context: ({ input: { member, ...given } }) => ({ ...given, ...member, hasRun: false }),
  on: {
    listed: { actions: ['observe', 'judge'] },
    renew: { target: '.deleting', actions: ['resetBackoff', 'excuse'] },
  },
  initial: 'restoring',
  states: {
    restoring: {
      description: 'What a restart policy left down stays down through a restart of the agent.',
      always: [
        { guard: 'stayedAfterExit', target: 'exited.staying' },
        { guard: 'stayedAfterFailure', target: 'failed.staying' },
        { target: 'pending' },
      ],
    },
    pending: { on: { created: 'created', refused, judge: verdicts } },
    created: {
      description: 'Its workload exists, and no listing has shown it running yet.',
      entry: telling('created'),
      on: {
        started: { actions: 'noteStart' },
        refused,
        judge: [
          ...verdicts,
          { guard: decides(judging, 'await creation'), target: 'pending', actions: telling('pending') },
        ],
      },
    },
    running: {
      id: 'running',
      entry: ['follow', telling('running')],
      on: { judge: verdicts },
      initial: 'unchecked',
      states: {
        unchecked: { always: { guard: 'hasCheck', target: 'checked' } },
        checked: {
          invoke: {
            id: 'health',
            src: 'health',
            input: ({ context: { application, observed, check, settings } }) => {
              const { id, place } = certain(observed);
              return { application, id, place, check: certain(check), deadlineMs: settings.effectMs };
            },
          },
          on: {
            'health.passed': { actions: { type: 'tell', params: { healthy: true } } },
            'health.failed': {
              actions: {
                type: 'tell',
                params: ({ event: { reason } }) => ({ complaint: { kind: 'unhealthy', reason } }),
              },
            },
          },
        },
      },
    },
    failed: {
      ...ended,
      description:
        'It crashed, failed its check or could not start. The first restart is at once, and each further one in a row waits longer.',
    },
    exited: { ...ended, description: 'It ended with code 0.' },
    deleting: {
      id: 'deleting',
      description: 'Its workload is to be made anew. Waits for a listing without it.',
      entry: telling('deleting'),
      on: {
        judge: {
          guard: 'isGone',
          target: 'pending',
          actions: ['countRestart', 'forgetRun', telling('pending')],
        },
      },
    },
  },
});
