/**
 * The desired state: the store on disk, and one child for each source that feeds it. Nothing is declared before the
 * store is read. Parent: the agent.
 */
import { assign, enqueueActions, raise, sendParent, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { activity, effect } from '../kit/effect.ts';
import { messageOf } from '../kit/errors.ts';
import type { Notice } from '../kit/events.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';
import { type Crashed, type Supervising, type SupervisionEvent, supervise } from '../kit/supervise.ts';
import type { DesiredEvent, Resend } from './events.ts';
import { defaultSourcesSettings, type SourcesSettings } from './settings.ts';
import { type SourceInput, sourceMachine } from './source.machine.ts';

export interface SourcesInput {
  readonly sources: readonly (Omit<SourceInput, 'settings'> & { readonly local: boolean })[];
  readonly settings: SourcesSettings;
}

export interface SourcesContext extends SourcesInput, Supervising {
  /** Local sources that have not been tried yet. */
  readonly awaited: readonly string[];
  /** The sources that are failing, and why. */
  readonly failing: readonly { readonly name: string; readonly reason: string }[];
  /** Of loading, or later of vetting. */
  readonly outage?: Outage;
}

export type SourcesEvent =
  | Resend
  | { readonly type: 'source.tried'; readonly name: string; readonly reason: string }
  | { readonly type: 'store.changed'; readonly change: DesiredEvent }
  /** A pipeline's change waits to be checked for what it would drop. */
  | { readonly type: 'store.proposed' }
  | SupervisionEvent;

const childId = (name: string): string => `source:${name}`;

export const sourcesMachine = setup({
  types: { context: {} as SourcesContext, events: {} as SourcesEvent },
  actors: {
    source: sourceMachine,
    load: effect<undefined>(),
    /** Declares all that is stored, and then each change. */
    announce: activity<undefined>(),
    /** Gives whether any change is still held back. */
    vet: effect<undefined, boolean>(),
  },
  actions: {
    /** Provided with the sources and settings, since the agent spawns a branch without input. */
    configure: assign({}),
    report: (_, _notice: Notice) => {},
    startSources: enqueueActions(({ context, event, enqueue }) => {
      for (const { local, ...source } of context.sources) {
        if (event.type === 'child.due' && event.id !== childId(source.name)) continue;
        enqueue.spawnChild('source', {
          id: childId(source.name),
          input: { ...source, settings: context.settings },
        });
      }
    }),
    noteCrash: raise(({ event }) => {
      const { actorId, error } = event as Crashed;
      return {
        type: 'source.tried',
        name: actorId.slice(childId('').length),
        reason: messageOf(error),
      } as const;
    }),
  },
  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    catchUp: ({ context }) => context.settings.catchUpMs,
    vetAgain: ({ context }) => context.settings.vetAgainMs,
    backoff: ({ context }) => waitAfter(context.outage, context.settings.retry),
  },
}).createMachine({
  id: 'sources',
  description: 'Holds the desired state, and declares it to the other branches.',
  context: {
    sources: [],
    settings: defaultSourcesSettings,
    awaited: [],
    failing: [],
    crashes: {},
  },
  entry: 'configure',
  on: {
    'source.tried': {
      actions: enqueueActions(({ context, event: { name, reason }, enqueue }) => {
        const before = context.failing.find((source) => source.name === name)?.reason ?? '';
        const others = context.failing.filter((source) => source.name !== name);
        enqueue.assign({
          awaited: context.awaited.filter((awaited) => awaited !== name),
          failing: reason ? [...others, { name, reason }] : others,
        });
        if (reason !== before) enqueue({ type: 'report', params: newsOf(name, reason) });
      }),
    },
    ...supervise({
      timing: ({ settings: { retry } }: SourcesContext) => ({ backoff: retry, stableMs: retry.longestMs }),
      only: (_, id) => id.startsWith(childId('')),
      onCrash: { actions: 'noteCrash' },
      onDue: { actions: 'startSources' },
    }),
  },
  initial: 'loading',
  states: {
    loading: call({
      description: 'Nothing is declared yet, so nothing that runs is taken for a leftover.',
      src: 'load',
      overdue: 'the disk did not answer',
      onDone: 'catchingUp',
      onRefused: asOutage,
      whileBackingOff: {
        entry: {
          type: 'report',
          params: ({ context }) => ({
            type: 'store.unreadable',
            level: 'error',
            message: `${context.outage?.reason}`,
          }),
        },
      },
    }),
    catchingUp: {
      description: 'Files may have changed while no agent ran, and an outdated version should not start.',
      entry: [
        assign(({ context }) => ({
          awaited: context.sources.filter(({ local }) => local).map(({ name }) => name),
        })),
        'startSources',
      ],
      always: { guard: ({ context }) => context.awaited.length === 0, target: 'serving' },
      after: { catchUp: 'serving' },
    },
    serving: {
      type: 'parallel',
      states: {
        announcing: {
          initial: 'following',
          on: { 'store.changed': { actions: sendParent(({ event }) => event.change) } },
          states: {
            following: {
              invoke: { id: 'announce', src: 'announce' },
              on: { 'desired.resend': { target: 'following', reenter: true } },
            },
          },
        },
        vetting: {
          description: "A source's change to a pipeline is declared only if it drops no data.",
          initial: 'idle',
          on: { 'store.proposed': '.asking' },
          states: {
            idle: {},
            asking: call({
              src: 'vet',
              onDone: [{ guard: ({ event }) => event.output, target: 'holding' }, { target: 'idle' }],
              onRefused: asOutage,
            }),
            holding: { after: { vetAgain: 'asking' } },
          },
        },
      },
    },
  },
});

function newsOf(name: string, reason: string): Notice {
  return reason
    ? {
        type: 'source.failing',
        level: 'warn',
        message: `${name}: ${reason}; what it declared stays as it is`,
      }
    : { type: 'source.recovered', level: 'info', message: `${name} is being followed again` };
}
