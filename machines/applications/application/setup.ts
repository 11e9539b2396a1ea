/** The actions by which an application starts its containers' actors and talks to them. */
import { assign, enqueueActions } from 'xstate';
import { messageOf } from '../../kit/errors.ts';
import { reporting } from '../../kit/events.ts';
import { certain } from '../../kit/invariant.ts';
import { parent } from '../../kit/tree.ts';
import type { ContainerEvent, ContainerInput, Member } from '../container/context.ts';
import { type Draft, ImageLost, type MadeWorkload } from '../effects.ts';
import type { ApplicationRecord } from '../version/record.ts';
import * as record from '../version/record-changes.ts';
import { declaredAs } from '../version/releases.ts';
import type { Identity } from '../version/version.ts';
import * as is from './conditions.ts';
import type { ApplicationContext, Update } from './context.ts';
import * as members from './members.ts';
import * as notices from './notices.ts';
import { type Rejection, vocabulary } from './vocabulary.ts';

interface Acting {
  readonly context: ApplicationContext;
  readonly enqueue: {
    assign(update: Update): void;
    spawnChild(src: 'container', options: { id: string; input: ContainerInput }): void;
    stopChild(id: string): void;
    sendTo(id: string, event: ContainerEvent): void;
  };
}

/** Assigns, and gives new members new actors in place of the old ones. */
function renew({ context, enqueue }: Acting, update: Update): void {
  enqueue.assign(update);
  if (!update.members) return;
  for (const { name } of context.members) enqueue.stopChild(members.containerId(name));
  for (const member of update.members) {
    const input = members.containerInput({ ...context, ...update }, member);
    enqueue.spawnChild('container', { id: members.containerId(member.name), input });
  }
}

/** Gives containers that are down a new start, whatever their policy and backoff say. */
function revive({ context, enqueue }: Acting, which: 'all' | 'refused'): void {
  for (const { name, last } of is.down(context)) {
    if (which === 'all' || last?.kind === 'refused')
      enqueue.sendTo(members.containerId(name), { type: 'revive' });
  }
}

function answerForBatch({ context, enqueue }: Acting, name: string, event: ContainerEvent): void {
  if (members.batchIsCurrent(context)) enqueue.sendTo(members.containerId(name), event);
}

/** The guards, actions and delays that the regions of the application chart share. */
export const application = vocabulary.extend({
  actions: {
    load: enqueueActions(({ context, enqueue }, stored: ApplicationRecord) =>
      renew({ context, enqueue }, record.load(stored)),
    ),
    retireIfUnwanted: enqueueActions(({ context, enqueue }) =>
      renew({ context, enqueue }, record.retireIfUnwanted(context)),
    ),
    stop: enqueueActions(({ context, enqueue }) => renew({ context, enqueue }, record.clear(context, true))),
    restart: enqueueActions(({ context, enqueue }) =>
      renew({ context, enqueue }, record.clear(context, false)),
    ),
    renewMember: enqueueActions(({ context, enqueue }, name: string) => {
      if (context.members.some((member) => member.name === name))
        enqueue.sendTo(members.containerId(name), { type: 'renew' });
    }),
    rollBack: enqueueActions(({ context, enqueue }) => renew({ context, enqueue }, record.rollBack(context))),
    resume: enqueueActions(({ context, enqueue }) => {
      enqueue.assign({ ...record.amend(context, { stopped: false }), stale: true });
      revive({ context, enqueue }, 'all');
    }),
    // A secret that was missing, or an image that was lost, is what had a start refused.
    noteIdentity: enqueueActions(({ context, enqueue }, identity: Identity) => {
      enqueue.assign(record.noteIdentity(context, identity));
      if (context.secretOutage && declaredAs(context.record.current) === identity.version)
        revive({ context, enqueue }, 'refused');
    }),
    promote: enqueueActions(({ context, enqueue }, written: Draft) => {
      const update = record.promote(context, written.record);
      renew({ context, enqueue }, update);
      if (!update.members) revive({ context, enqueue }, 'refused');
    }),

    beginListing: enqueueActions(({ context, enqueue }) => {
      const needed = is.asksEngine(context) && !context.engineWatched;
      if (needed) enqueue.sendTo(parent, { type: 'engine.needed', name: context.name });
      enqueue.assign({ stale: false, listing: 'outdated', engineWatched: context.engineWatched || needed });
    }),

    passListing: enqueueActions(({ context, enqueue, self }) => {
      for (const member of context.members) {
        const listed = { type: 'listed', observed: is.observationOf(context, member), at: context.seenAt };
        enqueue.sendTo(members.containerId(member.name), listed);
        if (members.isStranded(context, member))
          enqueue.sendTo(members.containerId(member.name), { type: 'renew' });
      }
      // Each answers before this is sent, so it queues behind all the answers.
      enqueue.sendTo(self, { type: 'answered' });
      enqueue.assign({ listing: 'passed' });
    }),
    noteAnswered: assign({ listing: 'current' }),

    /** Where a container has news of its own, the last listing serves again if it can, which saves a restart one call. */
    noteContainer: enqueueActions(({ context, enqueue }, member: Member) => {
      const update = members.noteMember(context, member);
      enqueue.assign({ ...update, launched: context.launched || member.phase === 'running' });
      if (context.listing === 'passed') return;
      const isCurrent = context.listing === 'current' && !context.stale;
      if (isCurrent && is.spent({ ...context, ...update }).length > 0) enqueue.raise({ type: 'advance' });
      else enqueue.assign({ stale: true });
    }),

    noteCreated: enqueueActions(({ context, enqueue }, made: readonly MadeWorkload[]) => {
      const batch = certain(context.batch);
      for (const { member } of made) answerForBatch({ context, enqueue }, member, { type: 'created' });
      const toCreate = batch.toCreate.filter((name) => !made.some(({ member }) => member === name));
      enqueue.assign({ batch: { ...batch, toCreate, toStart: [...batch.toStart, ...made] } });
    }),
    noteCreateRefused: enqueueActions(({ context, enqueue }, { error }: Rejection) => {
      const batch = certain(context.batch);
      const event = { type: 'refused', reason: messageOf(error) } as const;
      answerForBatch({ context, enqueue }, certain(batch.toCreate[0]), event);
      enqueue.assign({
        batch: { ...batch, toCreate: batch.toCreate.slice(1) },
        imageLost: context.imageLost || (error instanceof ImageLost && is.stillLatest(context)),
      });
    }),
    noteStarted: enqueueActions(({ context, enqueue }, started: readonly MadeWorkload[]) => {
      for (const { member } of started) {
        enqueue(reporting(notices.started(context, member)));
        answerForBatch({ context, enqueue }, member, { type: 'started' });
      }
      enqueue.assign(members.pastStart(context, started));
    }),
    noteStartRefused: enqueueActions(({ context, enqueue }, { error }: Rejection) => {
      const first = certain(context.batch?.toStart[0]);
      answerForBatch({ context, enqueue }, first.member, { type: 'refused', reason: messageOf(error) });
      enqueue.assign(members.pastStart(context, [first]));
    }),
  },
});
