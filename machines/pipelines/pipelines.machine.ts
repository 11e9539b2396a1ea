/**
 * The branch of pipelines. It spawns one actor for each that is declared, outlives their errors, shares out the
 * run slots, and removes the runs of pipelines that are not declared.
 * Parent: the agent. Children: the pipelines, and retention.
 */
import { assertEvent, assign, enqueueActions, setup } from 'xstate';
import type { Loaded, PipelineChange } from '../desired/events.ts';
import { asOutage, call } from '../kit/call.ts';
import { decides } from '../kit/decide.ts';
import { effect } from '../kit/effect.ts';
import type { Notice } from '../kit/events.ts';
import { waitAfter } from '../kit/outage.ts';
import { own, without } from '../kit/own.ts';
import { dismissed, isDown, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import { type Declaration, pipelineMachine } from './pipeline.machine.ts';
import { retentionMachine } from './retention/retention.machine.ts';
import {
  afterGrant,
  afterLeaving,
  granting,
  nextForSlot,
  type RunSlots,
  type SlotRequest,
} from './run-slots.ts';
import {
  type Calling,
  callDelays,
  defaultPipelineSettings,
  restartTiming,
  retryBackoff,
} from './settings.ts';

export const RETENTION = 'retention';

export function pipelineId(name: string): string {
  return `pipeline:${name}`;
}

export interface PipelinesContext extends Calling, Supervising, Omit<RunSlots, 'settings'> {
  /** The pipelines that have an actor, or will again; a withdrawn one stays until it is gone. */
  readonly pipelines: Readonly<Record<string, Declaration & { readonly withdrawn: boolean }>>;
  readonly retaining: boolean;
}

type SupervisorEvent =
  | PipelineChange
  | Loaded
  | { readonly type: 'pipeline.gone'; readonly name: string }
  | { readonly type: 'tidy' }
  | { readonly type: 'slot.wanted'; readonly request: SlotRequest }
  | { readonly type: 'slot.left'; readonly id: string }
  | SupervisionEvent;

export const pipelinesMachine = setup({
  types: {
    context: {} as PipelinesContext,
    events: {} as SupervisorEvent,
  },
  actors: {
    pipeline: pipelineMachine,
    retention: retentionMachine,
    removeLeftovers: effect<undefined>(),
    removeStrays: effect<undefined>(),
  },
  guards: {
    hasHadWork: ({ context }) => context.retaining,
    allIsDeclared: ({ event }) => event.type === 'desired.loaded' && event.complete,
  },
  actions: {
    report: (_: unknown, _notice: Notice): void => {},
    configure: (): void => {},
    grant: (_: unknown, _request: SlotRequest): void => {},
    noteGrant: assign(({ context }) => afterGrant(context)),
    queueForSlot: assign(({ context, event }) => {
      assertEvent(event, 'slot.wanted');
      return { awaitingSlot: [...context.awaitingSlot, event.request] };
    }),
    releaseSlot: assign(({ context, event }) => {
      assertEvent(event, 'slot.left');
      return afterLeaving(context, event.id);
    }),
    startRetention: enqueueActions(({ context: { retaining, settings }, enqueue }) => {
      if (retaining) return;
      enqueue.spawnChild('retention', { id: RETENTION, input: { settings } });
      enqueue.assign({ retaining: true });
    }),
    declare: enqueueActions(({ context, event, enqueue }) => {
      const { pipelines, settings } = context;
      assertEvent(event, 'pipeline.declared');
      const declaration = { spec: event.spec, dropData: event.dropData ?? false };
      const id = pipelineId(event.spec.name);
      if (!own(pipelines, event.spec.name))
        enqueue.spawnChild('pipeline', { id, input: { ...declaration, settings } });
      else if (!isDown(context, id)) enqueue.sendTo(id, { type: 'declare', ...declaration });
      enqueue.assign({
        pipelines: { ...pipelines, [event.spec.name]: { ...declaration, withdrawn: false } },
      });
    }),
    withdraw: enqueueActions(({ context, event, enqueue }) => {
      const { pipelines } = context;
      assertEvent(event, 'pipeline.withdrawn');
      const known = own(pipelines, event.name);
      if (known === undefined) return;
      if (!isDown(context, pipelineId(event.name)))
        enqueue.sendTo(pipelineId(event.name), { type: 'withdraw' });
      enqueue.assign({ pipelines: { ...pipelines, [event.name]: { ...known, withdrawn: true } } });
    }),
    forget: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'pipeline.gone');
      enqueue.stopChild(pipelineId(event.name));
      enqueue.assign({
        pipelines: without(context.pipelines, event.name),
        crashes: dismissed(context, pipelineId(event.name)),
      });
    }),
    tidy: enqueueActions(({ context, event, enqueue }) => {
      if (!isDown(context, RETENTION)) enqueue.sendTo(RETENTION, event);
    }),
    restartChild: enqueueActions(({ context: { pipelines, settings }, event, enqueue }) => {
      assertEvent(event, 'child.due');
      const { id } = event;
      if (id === RETENTION) enqueue.spawnChild('retention', { id, input: { settings } });
      for (const { withdrawn, ...declaration } of Object.values(pipelines)) {
        if (pipelineId(declaration.spec.name) !== id) continue;
        enqueue.spawnChild('pipeline', { id, input: { ...declaration, settings } });
        if (withdrawn) enqueue.sendTo(id, { type: 'withdraw' });
      }
    }),
  },
  delays: {
    ...callDelays,
    strayInterval: ({ context }) => context.settings.retentionIntervalMs,
    leftoverBackoff: ({ context }) => waitAfter(context.outage, retryBackoff(context.settings)),
  },
}).createMachine({
  id: 'pipelines',
  description: 'The branch of pipelines: one actor for each that is declared.',
  context: {
    settings: defaultPipelineSettings,
    pipelines: {},
    retaining: false,
    awaitingSlot: [],
    holdingSlot: [],
    crashes: {},
  },
  entry: 'configure',
  on: {
    'pipeline.declared': { actions: ['startRetention', 'declare'] },
    'pipeline.withdrawn': { actions: 'withdraw' },
    'pipeline.gone': { actions: 'forget' },
    tidy: { actions: ['startRetention', 'tidy'] },
    ...supervise({
      timing: (context: PipelinesContext) => restartTiming(context),
      notice: (_, id, reason) => ({
        type: 'pipeline.error',
        level: 'error',
        message: `${id} failed, and will be started again: ${reason}`,
      }),
      onDue: { actions: 'restartChild' },
    }),
  },
  type: 'parallel',
  states: {
    runSlots: {
      description: "Bounds the agent's parallel runs.",
      on: {
        'slot.wanted': { actions: 'queueForSlot' },
        'slot.left': { actions: 'releaseSlot' },
      },
      always: {
        guard: decides(granting, 'grant'),
        actions: [{ type: 'grant', params: ({ context }) => nextForSlot(context).request }, 'noteGrant'],
      },
    },
    leftovers: {
      description: 'The runs of pipelines that were deleted while the agent was down, or as it died.',
      initial: 'unknown',
      states: {
        unknown: { on: { 'desired.loaded': { guard: 'allIsDeclared', target: 'removing' } } },
        removing: call({
          src: 'removeLeftovers',
          onDone: 'none',
          onRefused: asOutage,
          backoff: 'leftoverBackoff',
        }),
        none: {},
      },
    },
    strays: {
      description: 'A create that was given up on may leave a container after its task has ended or moved.',
      initial: 'impossible',
      states: {
        impossible: { always: { guard: 'hasHadWork', target: 'resting' } },
        resting: { after: { strayInterval: 'removing' } },
        removing: call({ src: 'removeStrays', onDone: 'resting', otherwise: 'resting' }),
      },
    },
  },
});
