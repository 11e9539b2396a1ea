import { assign, enqueueActions, raise, sendTo, setup } from 'xstate';
import { backoffMs } from '../backoff.ts';
import { messageOf, Refused } from '../errors.ts';
import type { Notice } from '../events.ts';
import {
  type ApplicationContext,
  type ApplicationEvent,
  type ApplicationInput,
  type ApplicationNews,
  again,
} from './context.ts';
import { applicationEffects, type Draft, type Findings, ImageLost, type Survey } from './effects.ts';
import * as facts from './facts.ts';
import { type FetchOutput, fetchMachine } from './fetch.ts';
import { healthMachine } from './health.ts';
import * as members from './members.ts';
import { parent } from './parent.ts';
import { fingerprint, type Place } from './placement.ts';
import type { ApplicationRecord } from './record.ts';
import { named } from './releases.ts';
import type { ApplicationSpec } from './spec.ts';
import * as succession from './succession.ts';
import type { Identity } from './version.ts';

export interface Failure {
  readonly error: unknown;
}

export const NO_ANSWER: Failure = { error: 'no answer came in time' };

const vocabulary = setup({
  types: {
    input: {} as ApplicationInput,
    context: {} as ApplicationContext,
    events: {} as ApplicationEvent,
  },
  actors: { ...applicationEffects, fetch: fetchMachine, health: healthMachine },

  guards: {
    refused: (_, { error }: Failure) => error instanceof Refused,

    hasUnwantedWorkloads: ({ context }) => facts.unwanted(context).length > 0,
    mayHaveLeftNetworks: ({ context }) => context.record.untidy && context.seen.length === 0,
    withdrawn: ({ context }) => context.spec === undefined,
    notMeantToRun: ({ context }) => !facts.shouldRun(context),
    hasNoVersionYet: ({ context }) => context.record.current === undefined,
    holdsOtherSecrets: ({ context }) => facts.holdsOtherSecrets(context),
    memberExited: ({ context }) => facts.casualty(context)?.kind === 'exited',
    memberFailed: ({ context }) => facts.casualty(context) !== undefined,
    failedItsTrial: ({ context }) => facts.onTrial(context) && facts.hopeless(context) !== undefined,
    memberUnaccountedFor: ({ context }) => facts.unaccounted(context).length > 0,
    restartIsDue: ({ context }) => facts.spent(context).length > 0,
    memberAbsent: ({ context }) => facts.absent(context).length > 0,
    failedMemberIsDown: ({ context }) => facts.down(context).some(({ last }) => last?.kind !== 'exited'),
    memberIsDown: ({ context }) => facts.down(context).length > 0,
    awaitsHealthCheck: ({ context }) => facts.unchecked(context).length > 0,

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
      context.sightTrouble !== undefined ||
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
      engineSighted: context.engineSighted || (hint.place === 'containers' && hint.fingerprint !== ''),
    })),
    observe: assign(({ context }, survey: Survey) => members.observe(context, survey)),
    noteSightTrouble: assign(({ context }, { error }: Failure) => ({
      sightTrouble: again(context.sightTrouble, messageOf(error)),
      stale: false,
    })),

    beginActing: assign({ acting: true }),
    endActing: assign({ acting: false }),
    noteActTrouble: assign(({ context }, { error }: Failure) => ({
      actTrouble: again(context.actTrouble, messageOf(error)),
    })),
    forgetActTrouble: assign({ actTrouble: undefined }),
    openBatch: assign(({ context }) => members.openBatch(context)),
    noteCreated: assign(({ context }, made: { id: string; place: Place }) =>
      members.noteCreated(context, made),
    ),
    noteCreateRefused: assign(({ context }, { error }: Failure) => ({
      ...members.noteCreateRefused(context, messageOf(error)),
      imageLost: context.imageLost || (error instanceof ImageLost && facts.stillLatest(context)),
    })),
    noteStarted: assign(({ context }) => members.noteStart(context)),
    noteStartRefused: assign(({ context }, { error }: Failure) =>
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
    noteSecretTrouble: assign(({ context }, { error }: Failure) => ({
      secretTrouble: again(context.secretTrouble, messageOf(error)),
      identified: true,
      wanted: undefined,
      proposal: undefined,
    })),

    beginFetch: assign({ fetching: ({ context }) => facts.toFetch(context)?.version }),
    noteProgress: assign((_, progress: string | undefined) => ({ progress })),
    noteFetchTrouble: assign(({ context }, reason: string) => ({
      fetchTrouble: again(context.fetchTrouble, reason),
    })),
    endFetch: assign({ fetching: undefined, fetchTrouble: undefined }),
    propose: assign(({ context }, output: FetchOutput) =>
      'release' in output ? { proposal: named(context.record, output.release), unsaved: true } : {},
    ),

    prove: assign(({ context }) => succession.amend(context, { proven: true })),
    rollBack: assign(({ context }) => succession.rollBack(context)),

    load: assign((_, record: ApplicationRecord) => succession.load(record)),
    beginSaving: assign({ unsaved: false }),
    saveAgain: assign({ unsaved: true }),
    noteSaved: assign({ storeTrouble: undefined }),
    noteStoreTrouble: assign(({ context }, { error }: Failure) => ({
      storeTrouble: again(context.storeTrouble, messageOf(error)),
    })),
    promote: assign(({ context }, { record }: Draft) => succession.promote(context, record)),
  },

  delays: {
    deadline: ({ context }) => context.settings.effectMs,
    examineDeadline: ({ context }) => context.settings.examineMs,
    removeDeadline: ({ context }) =>
      context.settings.effectMs + Math.max(0, ...context.seen.map(({ graceMs }) => graceMs)),
    headStart: ({ context }) => context.settings.yieldMs,
    probation: ({ context }) => context.settings.probationMs,
    actRetry: ({ context }) => backoffMs(context.settings.retry, context.actTrouble?.times ?? 1),
    sightRetry: ({ context }) => backoffMs(context.settings.retry, context.sightTrouble?.times ?? 1),
    secretRetry: ({ context }) => backoffMs(context.settings.retry, context.secretTrouble?.times ?? 1),
    storeRetry: ({ context }) => backoffMs(context.settings.retry, context.storeTrouble?.times ?? 1),
    fetchRetry: ({ context }) => backoffMs(context.settings.fetchRetry, context.fetchTrouble?.times ?? 1),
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
        const sighting = facts.sightingFor(context, member);
        const live = member.phase === 'started' && sighting?.state === 'running';
        return check && live ? [{ member: member.name, id: sighting.id, place: sighting.place, check }] : [];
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
