/**
 * Keeps one task actor for each task of the spec, and on a change restarts only those whose plan differs. Only a
 * spec that was vetted is opened. Parent: the pipelines. Children: the tasks.
 */
import { assertEvent, assign, enqueueActions, sendParent, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { effect } from '../kit/effect.ts';
import { messageOf } from '../kit/errors.ts';
import type { Notice } from '../kit/events.ts';
import { dismissed, isDown, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import { samePlan } from './changes.ts';
import { plansOf, type TaskPlan } from './plan.ts';
import { type Calling, callDelays, type PipelineSettings, restartTiming } from './settings.ts';
import type { PipelineSpec } from './spec.ts';
import { taskMachine } from './task/task.machine.ts';

export interface Declaration {
  readonly spec: PipelineSpec;
  readonly dropData: boolean;
}

export interface PipelineContext extends Calling, Supervising {
  readonly wanted: Declaration;
  /** The declaration that is being put into effect. A newer one waits until that is over. */
  readonly opening: Declaration;
  /** The spec that the tasks run. */
  readonly spec: PipelineSpec | undefined;
  /** The plans of the tasks that have an actor. */
  readonly plans: readonly TaskPlan[];
  readonly stopped: boolean;
  /** Why the last declaration was not put into effect. */
  readonly refusal: string | undefined;
}

type PipelineEvent =
  | ({ readonly type: 'declare' } & Declaration)
  | { readonly type: 'withdraw' | 'stop' | 'start' | 'restart' }
  | SupervisionEvent;

export function taskId(task: string): string {
  return `task:${task}`;
}

function notice(
  { wanted: { spec } }: PipelineContext,
  type: string,
  level: Notice['level'],
  message: string,
): Notice {
  return { type, level, pipeline: spec.name, message: `${spec.name}: ${message}` };
}

export const pipelineMachine = setup({
  types: {
    input: {} as Declaration & { settings: PipelineSettings },
    context: {} as PipelineContext,
    events: {} as PipelineEvent,
  },
  actors: {
    vet: effect<Declaration>(),
    open: effect<PipelineSpec, { stopped: boolean }>(),
    dismantle: effect<string>(),
    task: taskMachine,
  },
  guards: {
    wasDeclaredAgain: ({ context }) => context.wanted !== context.opening,
  },
  actions: {
    report: (_, _notice: Notice) => {},
    noteDeclaration: assign({
      wanted: ({ context, event }) =>
        event.type === 'declare' ? { spec: event.spec, dropData: event.dropData } : context.wanted,
    }),
    stopChangedTasks: enqueueActions(({ context, enqueue }) => {
      const next = plansOf(context.opening.spec);
      const unchanged = context.plans.filter((plan) =>
        samePlan(
          plan,
          next.find(({ task }) => task === plan.task),
        ),
      );
      const changed = context.plans.flatMap((plan) => (unchanged.includes(plan) ? [] : taskId(plan.task)));
      for (const id of changed) enqueue.stopChild(id);
      enqueue.assign({ plans: unchanged, crashes: dismissed(context, ...changed) });
    }),
    stopAllTasks: enqueueActions(({ context, enqueue }) => {
      for (const { task } of context.plans) enqueue.stopChild(taskId(task));
      enqueue.assign({ plans: [], crashes: {} });
    }),
    startMissingTasks: enqueueActions(({ context: { spec, plans, settings, stopped }, enqueue }) => {
      const missing = (spec ? plansOf(spec) : []).filter(
        ({ task }) => !plans.some((plan) => plan.task === task),
      );
      for (const plan of missing)
        enqueue.spawnChild('task', { id: taskId(plan.task), input: { plan, settings, stopped } });
      enqueue.assign({ plans: [...plans, ...missing] });
    }),
    relayStop: enqueueActions(({ context, event, enqueue }) => {
      enqueue.assign({ stopped: event.type === 'stop' });
      for (const { task } of context.plans)
        if (!isDown(context, taskId(task))) enqueue.sendTo(taskId(task), { type: event.type });
    }),
    restartTask: enqueueActions(({ context: { plans, settings, stopped }, event, enqueue }) => {
      assertEvent(event, 'child.due');
      for (const plan of plans.filter(({ task }) => taskId(task) === event.id))
        enqueue.spawnChild('task', { id: event.id, input: { plan, settings, stopped } });
    }),
  },
  delays: callDelays,
}).createMachine({
  id: 'pipeline',
  description: 'Vets and opens a spec, and keeps an actor for each of its tasks.',
  context: ({ input: { settings, ...wanted } }) => ({
    settings,
    wanted,
    opening: wanted,
    spec: undefined,
    plans: [],
    stopped: false,
    refusal: undefined,
    crashes: {},
  }),
  on: {
    declare: { actions: 'noteDeclaration' },
    withdraw: '.deleting',
    stop: { actions: 'relayStop' },
    start: { actions: 'relayStop' },
    ...supervise({
      timing: (context: PipelineContext) => restartTiming(context),
      notice: (context, id, reason) =>
        notice(context, 'pipeline.error', 'error', `${id} failed, and will be started again: ${reason}`),
      onDue: { actions: 'restartTask' },
    }),
  },
  initial: 'changing',
  states: {
    changing: {
      initial: 'vetting',
      states: {
        vetting: call({
          description: 'Refuses a spec that would drop data, or that the runtime cannot honour.',
          entry: assign({ opening: ({ context }) => context.wanted, refusal: undefined }),
          src: 'vet',
          input: ({ context }) => context.opening,
          onDone: { target: 'opening', actions: 'stopChangedTasks' },
          onRefused: {
            target: '#pipeline.running',
            actions: [
              assign(({ event }) => ({ outage: undefined, refusal: messageOf(event.error) })),
              {
                type: 'report',
                params: ({ context, event }) =>
                  notice(context, 'pipeline.refused', 'error', messageOf(event.error)),
              },
            ],
          },
        }),
        opening: call({
          src: 'open',
          input: ({ context }) => context.opening.spec,
          onDone: {
            target: '#pipeline.running',
            actions: [
              assign(({ context, event }) => ({
                outage: undefined,
                spec: context.opening.spec,
                stopped: context.spec === undefined ? event.output.stopped : context.stopped,
              })),
              {
                type: 'report',
                params: ({ context }) => notice(context, 'pipeline.started', 'info', 'open for values'),
              },
            ],
          },
          onRefused: asOutage,
          retryFrom: '#pipeline.changing.vetting',
        }),
      },
    },
    running: {
      description: 'Runs the last spec that was accepted, if there was one.',
      entry: 'startMissingTasks',
      always: { guard: 'wasDeclaredAgain', target: 'changing' },
      on: { restart: { target: 'changing', actions: 'stopAllTasks' } },
    },
    deleting: {
      description: 'Removes the containers and folders of its runs. Its values and journals stay.',
      entry: ['stopAllTasks', assign(({ context }) => ({ spec: undefined, opening: context.wanted }))],
      on: { withdraw: { actions: assign({ wanted: ({ context }) => context.opening }) } },
      initial: 'removing',
      states: {
        removing: call({
          src: 'dismantle',
          input: ({ context }) => context.wanted.spec.name,
          onDone: [{ guard: 'wasDeclaredAgain', target: '#pipeline.changing' }, { target: '#pipeline.gone' }],
          onRefused: asOutage,
        }),
      },
    },
    gone: {
      type: 'final',
      entry: [
        { type: 'report', params: ({ context }) => notice(context, 'pipeline.deleted', 'info', 'deleted') },
        sendParent(({ context }) => ({ type: 'pipeline.gone', name: context.wanted.spec.name })),
      ],
    },
  },
});
