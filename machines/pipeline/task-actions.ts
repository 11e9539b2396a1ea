import { assertEvent, assign, enqueueActions } from 'xstate';
import { messageOf } from '../errors.ts';
import { stopOrphans } from '../orphans.ts';
import { without } from '../own.ts';
import { disposalsBetween, disposalsOf } from './collector.ts';
import {
  type Ledger,
  type Outcome,
  withFailedAttempt,
  withLaunchEnded,
  withOutcome,
  withReleased,
  withSnapshot,
} from './ledger.ts';
import { errorOf, noteTrouble, untroubled } from './patience.ts';
import { workerPrefix } from './pool.ts';
import { refitted } from './rewiring.ts';
import type { SnapshotCommand } from './snapshot.ts';
import {
  COLLECTOR,
  type Enqueue,
  freeSnapshotIds,
  INTAKE,
  inputId,
  spawnedIds,
  spawnFromLedger,
  spawnSnapshot,
} from './task-children.ts';
import { failureNotice, reporting, successNotice, taskNotice } from './task-notices.ts';
import { collect, nextToStart, obsolete } from './task-rules.ts';
import { type TaskContext, taskSetup } from './task-setup.ts';

function tell(enqueue: Enqueue, { actors }: TaskContext, number: number, command: SnapshotCommand): void {
  const id = actors[number];
  if (id !== undefined) enqueue.sendTo(id, command);
}

/** Takes a ledger that may have gained a snapshot which nobody collected, and gives that one its actor. */
function adoptLedger(enqueue: Enqueue, context: TaskContext, ledger: Ledger): void {
  enqueue.assign({ ledger });
  if (ledger.lastSnapshot === context.ledger.lastSnapshot) return;
  const id = freeSnapshotIds([...Object.values(context.actors), context.collecting]).next().value;
  enqueue.assign({ actors: { ...context.actors, [ledger.lastSnapshot]: id } });
  spawnSnapshot(enqueue, context, id, ledger.open.at(-1));
}

/** What the task chart does. Each action is one change of the ledger, and the messages that go with it. */
export const taskVocabulary = taskSetup.extend({
  actions: {
    noteTrouble: assign(noteTrouble),

    reportLosses: enqueueActions(({ context: { plan, losses }, enqueue }) => {
      for (const message of losses)
        enqueue(reporting(taskNotice(plan, { type: 'task.lostWork', level: 'error', message })));
      enqueue.assign({ losses: [] });
    }),

    spawnChildren: enqueueActions(({ context, enqueue }) => {
      const actors = Object.fromEntries(
        context.ledger.open.map(({ number }, index) => [number, `snapshot:${index}`]),
      );
      const collecting =
        context.plan.incoming.length > 0 ? freeSnapshotIds(Object.values(actors)).next().value : undefined;
      enqueue.assign({ actors, collecting });
      const cast = { ...context, actors, collecting };
      for (const id of spawnedIds(cast)) spawnFromLedger(enqueue, cast, id);
    }),

    stopChildren: enqueueActions(({ context, enqueue }) => {
      for (const id of spawnedIds(context)) enqueue.stopChild(id);
      enqueue.assign({ actors: {}, collecting: undefined, started: [], crashed: [] });
    }),

    noteCrash: enqueueActions(({ context, event, enqueue, self }) => {
      const id = 'actorId' in event ? event.actorId : '';
      const child = self.getSnapshot().children[id];
      if (child !== undefined) enqueue(() => stopOrphans(child));
      const crashed = spawnedIds(context).includes(id) ? [...context.crashed, id] : context.crashed;
      enqueue.assign({ crashed, crashes: context.crashes + 1 });
      const message = `its ${id} actor failed, and will be started again: ${messageOf(errorOf(event))}`;
      enqueue(reporting(taskNotice(context.plan, { type: 'task.error', level: 'error', message })));
    }),

    restartCrashed: enqueueActions(({ context, enqueue }) => {
      for (const id of context.crashed) {
        enqueue.stopChild(id);
        spawnFromLedger(enqueue, context, id);
      }
      enqueue.assign({ crashed: [] });
    }),

    followStop: enqueueActions(({ context, enqueue }) => {
      enqueue.assign({ ledger: { ...context.ledger, stopped: context.stopped }, shortLaunches: 0 });
      if (context.stopped)
        for (const number of context.started) tell(enqueue, context, number, { type: 'pause' });
    }),

    collect: enqueueActions(({ context, enqueue }) => {
      const { ledger, feeds } = collect(context);
      const actors = { ...context.actors };
      const freeIds = freeSnapshotIds([...Object.values(actors), context.collecting]);
      const [first, ...others] = ledger.open.slice(context.ledger.open.length);
      let collecting = context.collecting ?? '';
      if (first !== undefined) {
        actors[first.number] = collecting;
        enqueue.sendTo(collecting, { type: 'cut', snapshot: first });
        collecting = freeIds.next().value;
        spawnSnapshot(enqueue, context, collecting);
      }
      for (const snapshot of others) {
        const id = freeIds.next().value;
        actors[snapshot.number] = id;
        spawnSnapshot(enqueue, context, id, snapshot);
      }
      enqueue.assign({ ledger, feeds, actors, collecting });
      const filled = Object.entries(ledger.slots).map(([name, held]) => [name, held.length] as const);
      if (filled.some(([, count]) => count > 0))
        enqueue.sendTo(collecting, { type: 'filled', filled: Object.fromEntries(filled) });
      for (const [link, feed] of Object.entries(feeds)) {
        if (feed.arrivals.length === 0 && feed !== context.feeds[link])
          enqueue.sendTo(inputId(link), { type: 'more' });
      }
    }),

    cutRerun: enqueueActions(({ context, enqueue }) => {
      if (context.rerun === undefined) return;
      const { position } = context.rerun;
      const inputs = refitted(context.plan, context.rerun.inputs);
      adoptLedger(
        enqueue,
        context,
        withSnapshot({ ...context.ledger, inboxCursor: position }, { inputs, fresh: 1, rerun: true }),
      );
      enqueue.assign({ rerun: undefined });
      enqueue.sendTo(INTAKE, { type: 'more' });
    }),

    replaceObsolete: enqueueActions(({ context, enqueue }) => {
      const numbers = obsolete(context).map(({ number }) => number);
      for (const number of numbers) tell(enqueue, context, number, { type: 'replace' });
      enqueue.assign({ replacedBelow: context.saved.lastSnapshot });
    }),

    startNext: enqueueActions(({ context, enqueue }) => {
      const next = nextToStart(context);
      if (next === undefined) return;
      enqueue.assign({ started: [...context.started, next.number] });
      tell(enqueue, context, next.number, { type: 'start' });
    }),

    relayJobDone: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'job.done');
      tell(enqueue, context, event.job.snapshot.number, event);
    }),

    countFailure: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'snapshot.attemptFailed');
      enqueue.assign({ ledger: withFailedAttempt(context.ledger, event.number, event.failure) });
      const what = `snapshot ${event.number} will be tried again`;
      enqueue(reporting(failureNotice(context.plan, 'snapshot.retrying', what, event.failure)));
    }),

    commitOutcome: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'snapshot.finished');
      enqueue.assign({
        ledger: withOutcome(context.ledger, event.number, event.outcome),
        started: context.started.filter((number) => number !== event.number),
        ...(event.outcome.kind === 'succeeded' && {
          shortLaunches: -1,
          launchFailure: undefined,
          crashes: 0,
        }),
      });
      if (event.outcome.kind === 'succeeded')
        enqueue(reporting(successNotice(context.plan, event.number, event.outcome.run)));
      if (event.outcome.kind !== 'failed') return;
      const what = `snapshot ${event.number} is set aside`;
      enqueue(reporting(failureNotice(context.plan, 'snapshot.failed', what, event.outcome)));
    }),

    markSaved: enqueueActions(({ context, enqueue }, revision: number) => {
      const { saved: before, saving: saved } = context;
      enqueue.assign({ ...untroubled, saved, revision });
      for (const { number, failures } of saved.open) {
        if (failures > 0 && before.open.some((open) => open.number === number && open.failures < failures)) {
          tell(enqueue, context, number, { type: 'failure.saved' });
        }
      }
      const disposals = context.plan.spec.executor === undefined ? [] : disposalsBetween(before, saved);
      if (disposals.length > 0) enqueue.sendTo(COLLECTOR, { type: 'dispose', disposals });
    }),

    disposeOfLeftovers: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'collector.found');
      const others = event.tags.filter((tag) => !tag.startsWith(workerPrefix(context.writer)));
      enqueue.sendTo(COLLECTOR, { type: 'dispose', disposals: disposalsOf(others, context.saved) });
    }),

    release: enqueueActions(({ context, enqueue }, through: number) => {
      const released = Object.entries(context.actors).filter(([number]) => Number(number) <= through);
      // Each ends by itself, and a later snapshot takes its id. Stopping one would copy the whole list of children.
      for (const [, id] of released) enqueue.sendTo(id, { type: 'released' });
      enqueue.assign({
        ledger: withReleased(context.ledger, through),
        actors: without(context.actors, ...released.map(([number]) => number)),
        crashed: context.crashed.filter((id) => !released.some(([, gone]) => gone === id)),
      });
    }),

    endLaunch: enqueueActions(({ context, enqueue }, outcome: Outcome) => {
      adoptLedger(enqueue, context, withLaunchEnded(context.ledger, outcome));
      enqueue.assign({ shortLaunches: context.shortLaunches + 1 });
      if (outcome.kind !== 'failed') return;
      enqueue.assign({ launchFailure: outcome.reason });
      if (outcome.reason === context.launchFailure) return;
      enqueue(reporting(failureNotice(context.plan, 'executor.failed', 'the executor failed', outcome)));
    }),
  },
});
