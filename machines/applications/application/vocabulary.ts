/** The application's guards, delays and the actions that only touch its context. `setup.ts` adds the rest. */
import { assign, raise, sendTo, setup } from 'xstate';
import type { Notice } from '../../kit/events.ts';
import { prolonged, waitAfter } from '../../kit/outage.ts';
import { parent } from '../../kit/tree.ts';
import { containerMachine } from '../container/container.machine.ts';
import { applicationEffects, type Draft, type Survey } from '../effects.ts';
import { fingerprint, type Place } from '../placement.ts';
import type { ApplicationSpec } from '../spec.ts';
import { type FetchOutput, fetchMachine, type Refresh } from '../version/fetch.machine.ts';
import type { Release } from '../version/record.ts';
import * as record from '../version/record-changes.ts';
import { named } from '../version/releases.ts';
import * as is from './conditions.ts';
import type { ApplicationContext, ApplicationEvent, ApplicationInput, ApplicationNews } from './context.ts';
import * as members from './members.ts';

export interface Rejection {
  readonly error: unknown;
}

export const vocabulary = setup({
  types: {
    input: {} as ApplicationInput,
    context: {} as ApplicationContext,
    events: {} as ApplicationEvent,
  },
  actors: { ...applicationEffects, fetch: fetchMachine, container: containerMachine },

  guards: {
    withdrawn: ({ context }) => context.spec === undefined,

    noLongerLatest: ({ context }) => !is.stillLatest(context),
    moreToCreate: ({ context }) => Boolean(context.batch?.toCreate.length),
    allStarted: ({ context }) => !context.batch?.toStart.length,
    newerVersionIsNear: ({ context }) => !context.launched && is.newerOnItsWay(context),
    noNewerVersionIsNear: ({ context }) => !is.newerOnItsWay(context),

    needsListing: ({ context }) => context.loaded && context.stale && !context.acting,
    acting: ({ context }) => context.acting,
    hinted: ({ context }) => context.stale,
    engineLeftOut: ({ context }, survey: Survey) => is.asksEngine(context) && !survey.engine,
    listingDiffers: ({ context }, listed: { place: Place; fingerprint: string }) =>
      context.listingOutage !== undefined ||
      listed.fingerprint !== fingerprint(context.seen.filter(({ place }) => place === listed.place)),

    needsIdentifying: ({ context }) => context.loaded && !context.identified && is.belongsHere(context),
    // Only a listing shows the workloads that a new version can adopt or keep, so the first one comes first.
    lacksImages: ({ context }) =>
      context.identified && context.seenAt !== undefined && is.fetchWanted(context) !== undefined,
    fetchIsObsolete: ({ context }) => is.fetchWanted(context) !== context.fetching,
    proposalSettled: ({ context }) => context.proposal === undefined,
    fetched: (_, output: FetchOutput) => 'release' in output,

    provenAtOnce: ({ context }) =>
      !context.record.proven && is.allWell(context) && (!is.onTrial(context) || is.allDeclareChecks(context)),
    wellOnTrial: ({ context }) => is.onTrial(context) && is.allWell(context),
    notWellOnTrial: ({ context }) => !is.onTrial(context) || !is.allWell(context),

    needsSaving: ({ context }) => context.unsaved && context.spec !== undefined,
    storedTheProposal: ({ context }, { promotes }: Draft) =>
      promotes !== undefined && context.identified && promotes.version === context.proposal?.version,
    storedAStaleProposal: (_, { promotes }: Draft) => promotes !== undefined,
  },

  actions: {
    report: (_, _notice: Notice | undefined) => {},
    tell: sendTo(parent, ({ context }, type: ApplicationNews['type']) => ({ type, name: context.name })),
    releaseHolds: () => {},
    review: raise({ type: 'review' }),
    advance: raise({ type: 'advance' }),

    declare: assign((_, spec: ApplicationSpec | undefined) => ({ spec, identified: false, stale: true })),
    doubtVersion: assign({ identified: false }),

    lookAgain: assign({ stale: true }),
    noteHint: assign(({ context }, hint: { place: Place; fingerprint?: string }) => ({
      stale: true,
      engineObserved: context.engineObserved || (hint.place === 'containers' && hint.fingerprint !== ''),
    })),
    observe: assign(({ context }, survey: Survey) => record.observe(context, survey)),
    dropHint: assign({ stale: false }),

    beginActing: assign({ acting: true, listing: 'outdated' }),
    endActing: assign({ acting: false }),
    endOutage: assign({ outage: undefined }),
    openBatch: assign({ batch: ({ context }) => members.openBatch(context) }),
    countRestart: assign(({ context }) => record.amend(context, { restarts: context.record.restarts + 1 })),
    noteTidy: assign(({ context }) => record.amend(context, { untidy: false })),

    noteMissingSecret: assign(({ context }, { error }: Rejection) => ({
      secretOutage: prolonged(context.secretOutage, 'secret', error),
    })),
    forgetVersion: assign({ identified: true, wanted: undefined, proposal: undefined }),

    beginFetch: assign({ fetching: ({ context }) => is.fetchWanted(context) }),
    noteProgress: assign((_, progress: string | undefined) => ({ progress })),
    noteFetchFailure: assign(({ context }, reason: string) => ({
      fetchOutage: prolonged(context.fetchOutage, 'fetch', reason),
    })),
    endFetch: assign({ fetching: undefined, fetchOutage: undefined }),
    propose: assign(({ context }, output: FetchOutput) =>
      'release' in output
        ? { proposal: named(context.record, output.release), refresh: undefined, unsaved: true }
        : {},
    ),

    choose: assign(({ context }, release: Release) => record.choose(context, release)),
    refresh: assign(({ context }, which: Refresh) => record.refresh(context, which)),

    prove: assign(({ context }) => record.amend(context, { proven: true })),

    beginSaving: assign({ unsaved: false }),
    saveAgain: assign({ unsaved: true }),
  },

  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    removeDeadline: ({ context }) =>
      context.settings.effectMs + Math.max(0, ...context.seen.map(({ graceMs }) => graceMs)),
    headStart: ({ context }) => context.settings.yieldMs,
    probation: ({ context }) => context.settings.probationMs,
    backoff: ({ context }) => waitAfter(context.outage, context.settings.retry),
    listingBackoff: ({ context }) => waitAfter(context.listingOutage, context.settings.retry),
    secretBackoff: ({ context }) => waitAfter(context.secretOutage, context.settings.retry),
    storeBackoff: ({ context }) => waitAfter(context.storeOutage, context.settings.retry),
    fetchBackoff: ({ context }) => waitAfter(context.fetchOutage, context.settings.fetchRetry),
  },
});
