/**
 * One watched path or polled API. What it reads stays out of the chart, since it may hold secrets. Parent: the
 * sources.
 */
import { assign, sendParent, setup } from 'xstate';
import { asOutage, call } from '../kit/call.ts';
import { activity, effect } from '../kit/effect.ts';
import { type Outage, waitAfter } from '../kit/outage.ts';
import type { SourcesSettings } from './settings.ts';

export interface SourceInput {
  readonly name: string;
  readonly pollMs: number;
  /** From 0 up to 1. Spreads the retries of a fleet that lost its server at one moment. */
  readonly jitter: number;
  readonly settings: SourcesSettings;
}

export interface SourceMachineContext extends SourceInput {
  /** Something may have changed since the last fetch began. */
  readonly stirred: boolean;
  readonly outage?: Outage;
}

/** `writing` and `removing` mean that some file differed from the fetch before, and was not taken yet. */
export type Stir = 'none' | 'writing' | 'removing';

export type SourceEvent = { readonly type: 'source.stirred' };

const byName = ({ context }: { context: SourceMachineContext }): { name: string } => ({ name: context.name });

export const sourceMachine = setup({
  types: { input: {} as SourceInput, context: {} as SourceMachineContext, events: {} as SourceEvent },
  actors: {
    watch: activity<{ name: string }>(),
    fetch: effect<{ name: string }>(),
    merge: effect<{ name: string }, Stir>(),
  },
  actions: {
    recover: assign({ outage: undefined }),
    tellTried: sendParent(({ context: { name, outage } }) => ({
      type: 'source.tried',
      name,
      reason: outage?.reason ?? '',
    })),
  },
  guards: { stirred: ({ context }) => context.stirred },
  delays: {
    debounce: ({ context }) => context.settings.debounceMs,
    settle: ({ context }) => context.settings.settleMs,
    removal: ({ context }) => context.settings.removalMs,
    deadline: ({ context }) => context.settings.effectMs,
    poll: ({ context }) => context.pollMs,
    backoff: ({ context }) => waitAfter(context.outage, context.settings.retry) * (1 - context.jitter / 4),
  },
}).createMachine({
  id: 'source',
  description: 'Follows one watched path or polled API.',
  context: ({ input }) => ({ ...input, stirred: false }),
  invoke: { id: 'watch', src: 'watch', input: byName },
  on: { 'source.stirred': { actions: assign({ stirred: true }) } },
  initial: 'fetching',
  states: {
    fetching: call({
      entry: assign({ stirred: false }),
      src: 'fetch',
      input: byName,
      overdue: 'it did not answer in time',
      onDone: 'merging',
      onOutage: 'unreachable',
      onRefused: asOutage,
    }),
    merging: call({
      src: 'merge',
      input: byName,
      onDone: [
        { guard: ({ event }) => event.output === 'removing', target: 'confirmingRemoval' },
        { guard: ({ event }) => event.output === 'writing', target: 'settling' },
        { target: 'current' },
      ],
      onOutage: 'unstored',
      onRefused: asOutage,
    }),
    settling: { after: { settle: 'fetching' } },
    confirmingRemoval: { after: { removal: 'fetching' } },
    current: {
      entry: ['recover', 'tellTried'],
      always: { guard: 'stirred', target: 'noticing' },
      after: { poll: 'fetching' },
    },
    noticing: { after: { debounce: 'fetching' } },
    unreachable: {
      entry: 'tellTried',
      always: { guard: 'stirred', target: 'settling' },
      after: { backoff: 'fetching' },
    },
    unstored: { entry: 'tellTried', after: { backoff: 'fetching' } },
  },
});
