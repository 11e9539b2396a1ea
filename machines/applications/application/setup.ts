import { assign, enqueueActions, raise, sendTo, setup } from 'xstate';
import { messageOf } from '../../kit/errors.ts';
import type { Notice } from '../../kit/events.ts';
import { prolonged, waitAfter } from '../../kit/outage.ts';
import { parent } from '../../kit/tree.ts';
import { healthMachine } from '../container/health.machine.ts';
import * as members from '../container/members.ts';
import { applicationEffects, type Draft, type Findings, ImageLost, type Survey } from '../effects.ts';
import { fingerprint, type Place } from '../placement.ts';
import type { ApplicationSpec } from '../spec.ts';
import { type FetchOutput, fetchMachine } from '../version/fetch.machine.ts';
import type { ApplicationRecord } from '../version/record.ts';
import * as succession from '../version/record-changes.ts';
import { named } from '../version/releases.ts';
import type { Identity } from '../version/version.ts';
import * as facts from './conditions.ts';
import {
  type ApplicationContext,
  type ApplicationEvent,
  type ApplicationInput,
  type ApplicationNews,
} from './context.ts';

export interface Rejection {
  readonly error: unknown;
}

const vocabulary = setup({
  types: {
    input: {} as ApplicationInput,
    context: {} as ApplicationContext,
    events: {} as ApplicationEvent,
  },
  actors: { ...applicationEffects, fetch: fetchMachine, health: healthMachine },

  guards: {
    withdrawn: ({ context }) => context.spec === undefined,

    noLongerLatest: ({ context }) => !facts.stillLatest(context),
    moreToCreate: ({ context }) => Boolean(context.batch?.toCreate.length),
    allStarted: ({ context }) => !context.batch?.toStart.length,
    newerVersionIsNear: ({ context }) => !context.launched && facts.newerOnItsWay(context),
    noNewerVersionIsNear: ({ context }) => !facts.newerOnItsWay(context),

    needsListing: ({ context }) => context.loaded && context.stale && !context.acting,
    acting: ({ context }) => context.acting,
    hinted: ({ context }) => context.stale,
    engineLeftOut: ({ context }, survey: Survey) => facts.asksEngine(context) && !survey.engine,
    listingDiffers: ({ context }, listed: { place: Place; fingerprint: string }) =>
      context.listingOutage !== undefined ||
      listed.fingerprint !== fingerprint(context.seen.filter(({ place }) => place === listed.place)),

    needsIdentifying: ({ context }) => context.loaded && !context.identified && facts.belongsHere(context),
    // Workloads that are there to adopt have pinned their images, so the first listing comes first.
    lacksImages: ({ context }) =>
      context.identified &&
      (context.seenAt !== undefined || context.record.current !== undefined) &&
      facts.toFetch(context) !== undefined,
    fetchIsObsolete: ({ context }) => facts.toFetch(context)?.version !== context.fetching,
    proposalSettled: ({ context }) => context.proposal === undefined,
    fetched: (_, output: FetchOutput) => 'release' in output,

    // An image's check may pass at once and say little, so only the manifest's spares the probation.
    provenAtOnce: ({ context }) =>
      !context.record.proven &&
      facts.allWell(context) &&
      (!facts.onTrial(context) ||
        context.members.every(({ name }) => facts.specOf(context, name)?.healthCheck !== undefined)),
    wellOnTrial: ({ context }) => facts.onTrial(context) && facts.allWell(context),
    notWellOnTrial: ({ context }) => !facts.onTrial(context) || !facts.allWell(context),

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

    declare: assign((_, spec: ApplicationSpec | undefined) => ({ spec, identified: false, stale: true })),
    doubtVersion: assign({ identified: false }),
    retireIfUnwanted: assign(({ context }) => succession.retireIfUnwanted(context)),
    stop: assign(({ context }) => succession.clear(context, true)),
    restart: assign(({ context }) => succession.clear(context, false)),
    resume: assign(({ context }) => ({
      ...succession.amend(context, { stopped: false }),
      ...members.revive(context),
      stale: true,
    })),

    lookAgain: assign({ stale: true }),
    noteHint: assign(({ context }, hint: { place: Place; fingerprint?: string }) => ({
      stale: true,
      engineObserved: context.engineObserved || (hint.place === 'containers' && hint.fingerprint !== ''),
    })),
    observe: assign(({ context }, survey: Survey) => members.observe(context, survey)),
    dropHint: assign({ stale: false }),

    beginActing: assign({ acting: true }),
    endActing: assign({ acting: false }),
    endOutage: assign({ outage: undefined }),
    openBatch: assign(({ context }) => members.openBatch(context)),
    noteCreated: assign(({ context }, made: { id: string; place: Place }) =>
      members.noteCreated(context, made),
    ),
    noteCreateRefused: assign(({ context }, { error }: Rejection) => ({
      ...members.noteCreateRefused(context, messageOf(error)),
      imageLost: context.imageLost || (error instanceof ImageLost && facts.stillLatest(context)),
    })),
    noteStarted: assign(({ context }) => members.noteStart(context)),
    noteStartRefused: assign(({ context }, { error }: Rejection) =>
      members.noteStart(context, messageOf(error)),
    ),
    applyRestartPolicy: assign(({ context }, findings: Findings | undefined) =>
      members.applyRestartPolicy(context, findings),
    ),
    endBackoff: assign(({ context }, member: string) => members.endBackoff(context, member)),
    condemnUnaccounted: assign(({ context }) => members.condemnUnaccounted(context)),
    noteHealth: assign(({ context }, { id, reason }: { id: string; reason?: string }) =>
      members.noteHealth(context, id, reason),
    ),
    noteTidy: assign(({ context }) => succession.amend(context, { untidy: false })),

    noteIdentity: assign(({ context }, identity: Identity) => succession.noteIdentity(context, identity)),
    noteMissingSecret: assign(({ context }, { error }: Rejection) => ({
      secretOutage: prolonged(context.secretOutage, 'secret', error),
    })),
    forgetVersion: assign({ identified: true, wanted: undefined, proposal: undefined }),

    beginFetch: assign({ fetching: ({ context }) => facts.toFetch(context)?.version }),
    noteProgress: assign((_, progress: string | undefined) => ({ progress })),
    noteFetchFailure: assign(({ context }, reason: string) => ({
      fetchOutage: prolonged(context.fetchOutage, 'fetch', reason),
    })),
    endFetch: assign({ fetching: undefined, fetchOutage: undefined }),
    propose: assign(({ context }, output: FetchOutput) =>
      'release' in output ? { proposal: named(context.record, output.release), unsaved: true } : {},
    ),

    prove: assign(({ context }) => succession.amend(context, { proven: true })),
    rollBack: assign(({ context }) => succession.rollBack(context)),

    load: assign((_, record: ApplicationRecord) => succession.load(record)),
    beginSaving: assign({ unsaved: false }),
    saveAgain: assign({ unsaved: true }),
    promote: assign(({ context }, { record }: Draft) => succession.promote(context, record)),
  },

  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    examineDeadline: ({ context }) => context.settings.examineMs,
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

/** The guards, actions and delays that the regions of the application chart share. */
export const application = vocabulary.extend({
  actions: {
    /** The last listing serves again unless something has happened since, which saves a restart one call. */
    reviewOrLook: enqueueActions(({ context, enqueue }) => {
      const current = facts.spent(context).length > 0 && !context.stale;
      if (current) enqueue.raise({ type: 'review' });
      else enqueue.assign({ stale: true });
    }),

    beginListing: enqueueActions(({ context, enqueue }) => {
      const needed = facts.asksEngine(context) && !context.engineWatched;
      if (needed) enqueue.sendTo(parent, { type: 'engine.needed', name: context.name });
      enqueue.assign({ stale: false, engineWatched: context.engineWatched || needed });
    }),

    /** Gives each waiting member its timer and each checked run its health check, and ends all others. */
    attendMembers: enqueueActions(({ context, enqueue }) => {
      const waiting = context.members.filter(({ phase }) => phase === 'waiting');
      const timers = waiting.map(({ name }) => name);
      for (const name of context.timers) if (!timers.includes(name)) enqueue.cancel(`backoff:${name}`);
      for (const { name, waitMs } of waiting) {
        if (context.timers.includes(name)) continue;
        enqueue.raise({ type: 'backoff.over', member: name }, { id: `backoff:${name}`, delay: waitMs ?? 0 });
      }

      const checks = context.members.flatMap((member) => {
        const check = facts.checkOf(context, member.name);
        const observed = facts.observationOf(context, member);
        const live = member.phase === 'started' && observed?.state === 'running';
        return check && live ? [{ member: member.name, id: observed.id, place: observed.place, check }] : [];
      });
      for (const { member, id } of context.checks) {
        if (!checks.some((check) => check.id === id)) enqueue.stopChild(`health:${member}`);
      }
      for (const { member, ...run } of checks) {
        if (context.checks.some(({ id }) => id === run.id)) continue;
        const input = { ...run, application: context.name, deadlineMs: context.settings.effectMs };
        enqueue.spawnChild('health', { id: `health:${member}`, input });
      }
      enqueue.assign({ timers, checks: checks.map(({ member, id }) => ({ member, id })) });
    }),
  },
});
