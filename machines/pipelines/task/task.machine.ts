/**
 * Owns one task's ledger. The tables in `decide.ts` change `ledger` at once, the `journal` region saves it in
 * groups, and whatever cannot be undone (starting, publishing, removing) waits until it shows in `saved`.
 * Parent: the pipeline, or a lease. Children: a snapshot for each that is open, an input for each link, the
 * intake, the collector, the publisher, and a pool or an executor if its runner has one.
 */
import { assertEvent, assign, enqueueActions, setup } from 'xstate';
import { asOutage, call } from '../../kit/call.ts';
import { decides } from '../../kit/decide.ts';
import { effect, outputIn } from '../../kit/effect.ts';
import { Corrupt, Fenced } from '../../kit/errors.ts';
import { type Notice, reporting } from '../../kit/events.ts';
import { certain } from '../../kit/invariant.ts';
import { without } from '../../kit/own.ts';
import { dismissed, supervise } from '../../kit/supervise.ts';
import type { TaskPlan } from '../plan.ts';
import { executorMachine } from '../runners/executor.machine.ts';
import { poolMachine, workerPrefix } from '../runners/pool.machine.ts';
import { callDelays, restartTiming } from '../settings.ts';
import { timeoutDelay } from '../snapshot/failures.ts';
import { snapshotMachine } from '../snapshot/snapshot.machine.ts';
import { caughtUp, lostWork } from './catching-up.ts';
import {
  adoptLedger,
  childName,
  COLLECTOR,
  freeSnapshotIds,
  INTAKE,
  inputId,
  send,
  spawnedIds,
  spawnFromLedger,
  spawnSnapshots,
  tell,
} from './children.ts';
import { collect, deadlineOf, hasRoom } from './collect.ts';
import { collectorMachine, disposalsBetween, disposalsOf } from './collector.machine.ts';
import type {
  Append,
  GroupOrder,
  GroupResults,
  Recovered,
  TaskContext,
  TaskEvent,
  TaskInput,
} from './context.ts';
import {
  awaitsGroup,
  collecting,
  journalRest,
  launching,
  mayGroup,
  nextGroup,
  nextInTurn,
  obsolete,
  publishable,
  publishing,
  starting,
} from './decide.ts';
import { inputMachine } from './input.machine.ts';
import { intakeMachine } from './intake.machine.ts';
import {
  cursorOf,
  emptyLedger,
  isUnfinished,
  launchTag,
  type OpenSnapshot,
  type Outcome,
  type Result,
  withFailedAttempt,
  withLaunchEnded,
  withOutcome,
  withReleased,
  withResults,
} from './ledger.ts';
import { failureNotice, setAsideNotice, successNotice, taskNotice } from './notices.ts';
import { publisherMachine } from './publisher.machine.ts';
import { type TaskRequest, withRequest } from './requests.ts';
import { resume } from './resume.ts';

function appendOf({ plan: { pipeline, task }, writer, revision, saving, saved }: TaskContext): Append {
  return { address: { pipeline, task }, writer, revision, ledger: saving, previous: saved };
}

function fits(facts: TaskContext, request: TaskRequest | undefined): boolean {
  return request !== undefined && (request.kind !== 'rerun' || hasRoom(facts));
}

const mayCollect = decides(collecting, 'collect');

export const taskMachine = setup({
  types: { input: {} as TaskInput, context: {} as TaskContext, events: {} as TaskEvent },
  actors: {
    readJournal: effect<TaskPlan, Recovered>(),
    appendToJournal: effect<Append, number>(),
    runGroup: effect<GroupOrder, GroupResults>(),
    exposeService: effect<TaskPlan>(),
    abandonRuns: effect<TaskPlan>(),
    input: inputMachine,
    intake: intakeMachine,
    snapshot: snapshotMachine,
    executor: executorMachine,
    publisher: publisherMachine,
    collector: collectorMachine,
    pool: poolMachine,
  },
  guards: {
    isFenced: ({ event }) => 'error' in event && event.error instanceof Fenced,
    journalLostEntries: ({ event }) => 'error' in event && event.error instanceof Corrupt,
    // Waiting for what can still be admitted and cut, and for a group's results, puts all of it into one append.
    readyToSave: ({ context }) =>
      context.ledger !== context.saved && !mayCollect({ context }) && !awaitsGroup(context),
    stopChanged: ({ context }) => context.stopped !== context.ledger.stopped,
    requestFits: ({ context }) => fits(context, context.requests?.[0]),
    needsNoRest: ({ context }) => journalRest(context) === 0,
    policyHasDeadline: ({ context }) => deadlineOf(context) !== undefined,
    deadlineMoved: ({ context }) => deadlineOf(context) !== context.wakeAt,
    hasService: ({ context: { plan } }) =>
      plan.spec.servicePorts.length > 0 && plan.spec.executor !== undefined,
  },
  actions: {
    report: (_: unknown, _notice: Notice): void => {},
    /** Assigns `now`. */
    readClock: (): void => {},

    wake: assign({ awakeSince: ({ context }) => context.now }),

    reportLosses: enqueueActions(({ context: { plan, losses }, enqueue }) => {
      for (const message of losses)
        enqueue(reporting(taskNotice(plan, { type: 'task.lostWork', level: 'error', message })));
      enqueue.assign({ losses: [] });
    }),

    spawnChildren: enqueueActions(({ context, enqueue }) => {
      const freeIds = freeSnapshotIds([]);
      const actors = Object.fromEntries(
        context.ledger.open.map(({ number }) => [number, freeIds.next().value]),
      );
      const collecting = context.plan.incoming.length > 0 ? freeIds.next().value : undefined;
      enqueue.assign({ actors, collecting });
      const cast = { ...context, actors, collecting };
      for (const id of spawnedIds(cast)) spawnFromLedger(enqueue, cast, id);
    }),

    stopChildren: enqueueActions(({ context, enqueue }) => {
      for (const id of spawnedIds(context)) enqueue.stopChild(id);
      enqueue.assign({
        actors: {},
        collecting: undefined,
        started: [],
        group: undefined,
        groupedThrough: undefined,
        crashes: {},
      });
    }),

    restartChild: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'child.due');
      const { id } = event;
      if (id === 'publisher' || id === 'executor') enqueue.raise({ type: `${id}.restart` });
      else spawnFromLedger(enqueue, context, id);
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
      const cut = ledger.open.slice(context.ledger.open.length);
      // The collecting actor goes to the first that will run.
      const first = cut.find(isUnfinished);
      let collecting = certain(context.collecting);
      const spawned: [string, OpenSnapshot?][] = [];
      if (first !== undefined) {
        actors[first.number] = collecting;
        send(enqueue, context, collecting, { type: 'cut', snapshot: first });
        collecting = freeIds.next().value;
        spawned.push([collecting]);
      }
      for (const snapshot of cut.filter((each) => each !== first)) {
        const id = freeIds.next().value;
        actors[snapshot.number] = id;
        spawned.push([id, snapshot]);
        const { number, outcome } = snapshot;
        if (outcome?.kind === 'failed') enqueue(reporting(setAsideNotice(context.plan, number, outcome)));
      }
      enqueue.assign({ ledger, feeds, actors, collecting });
      if (spawned.length > 0) spawnSnapshots(enqueue, context, spawned);
      const filled = Object.entries(ledger.slots).map(([name, held]) => [name, held.length] as const);
      if (filled.some(([, count]) => count > 0))
        send(enqueue, context, collecting, { type: 'filled', filled: Object.fromEntries(filled) });
      for (const [link, feed] of Object.entries(feeds)) {
        if (feed.arrivals.length === 0 && feed !== context.feeds[link])
          send(enqueue, context, inputId(link), { type: 'more', after: cursorOf(ledger, link) });
      }
    }),

    followRequest: enqueueActions(({ context, enqueue }) => {
      const requests = [...certain(context.requests)];
      let { ledger } = context;
      do ledger = withRequest(context.plan, ledger, certain(requests.shift()));
      while (requests[0]?.kind === 'rerun' && fits({ ...context, ledger }, requests[0]));
      adoptLedger(enqueue, context, ledger);
      enqueue.assign({ requests });
      if (requests.length === 0) send(enqueue, context, INTAKE, { type: 'more' });
    }),

    replaceObsolete: enqueueActions(({ context, enqueue }) => {
      for (const { number } of obsolete(context)) tell(enqueue, context, number, { type: 'replace' });
      enqueue.assign({ replacedBelow: context.saved.lastSnapshot });
    }),

    startNext: enqueueActions(({ context, enqueue }) => {
      const { number } = certain(nextInTurn(context));
      enqueue.assign({ started: [...context.started, number] });
      tell(enqueue, context, number, { type: 'start' });
    }),

    startGroup: enqueueActions(({ context, enqueue }) => {
      const group = nextGroup(context);
      const numbers = group.map(({ number }) => number);
      enqueue.assign({ group, groupedThrough: numbers.at(-1), started: [...context.started, ...numbers] });
      for (const number of numbers) tell(enqueue, context, number, { type: 'group' });
    }),

    commitGroup: enqueueActions(({ context, event, enqueue }) => {
      const given = new Map('output' in event ? outputIn<GroupResults>(event) : []);
      const results = new Map<number, Result>();
      const grouped = new Set(certain(context.group).map(({ number }) => number));
      for (const number of grouped) {
        const result = given.get(number);
        if (result === undefined) tell(enqueue, context, number, { type: 'ungroup' });
        else results.set(number, result);
      }
      enqueue.assign({
        ledger: withResults(context.ledger, results),
        started: context.started.filter((number) => !grouped.has(number)),
        group: undefined,
      });
      for (const [number, { run }] of results) enqueue(reporting(successNotice(context.plan, number, run)));
    }),

    noteArrivals: assign(({ context, event }) => {
      assertEvent(event, 'input.read');
      const { link, arrivals } = event;
      const feed = {
        arrivals,
        caughtUp: arrivals.length === 0,
        isFull: arrivals.length >= context.settings.batchSize,
      };
      return { feeds: { ...context.feeds, [link]: feed } };
    }),

    moveInboxCursor: assign(({ context, event }) => {
      assertEvent(event, 'intake.moved');
      return { ledger: { ...context.ledger, inboxCursor: event.through } };
    }),

    noteRequests: assign(({ event }) => {
      assertEvent(event, 'intake.requests');
      return { requests: event.requests };
    }),

    notePause: assign(({ context, event }) => {
      assertEvent(event, 'snapshot.paused');
      return { started: context.started.filter((number) => number !== event.number) };
    }),

    countFailure: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'snapshot.attemptFailed');
      enqueue.assign({ ledger: withFailedAttempt(context.ledger, event.number, event.failure) });
      const what = `snapshot ${event.number} will be tried again`;
      enqueue(reporting(failureNotice(context.plan, 'snapshot.retrying', what, event.failure)));
    }),

    commitOutcome: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'snapshot.finished');
      const { number, outcome } = event;
      enqueue.assign({
        ledger: withOutcome(context.ledger, number, outcome),
        started: context.started.filter((other) => other !== number),
        ...(outcome.kind === 'succeeded' && { shortLaunches: -1, launchFailure: undefined }),
      });
      if (outcome.kind === 'succeeded') enqueue(reporting(successNotice(context.plan, number, outcome.run)));
      if (outcome.kind !== 'failed') return;
      enqueue(reporting(setAsideNotice(context.plan, number, outcome)));
    }),

    markSaved: enqueueActions(({ context, event, enqueue }) => {
      const revision = outputIn<number>(event);
      const { saved: before, saving: saved } = context;
      enqueue.assign({ saved, revision });
      for (const { number, failures } of saved.open) {
        if (failures > 0 && before.open.some((open) => open.number === number && open.failures < failures))
          tell(enqueue, context, number, { type: 'failure.saved' });
      }
      const disposals = context.plan.spec.executor === undefined ? [] : disposalsBetween(before, saved);
      if (disposals.length > 0) send(enqueue, context, COLLECTOR, { type: 'dispose', disposals });
    }),

    disposeOfLeftovers: enqueueActions(({ context, event, enqueue }) => {
      assertEvent(event, 'collector.found');
      const others = event.tags.filter((tag) => !tag.startsWith(workerPrefix(context.writer)));
      send(enqueue, context, COLLECTOR, { type: 'dispose', disposals: disposalsOf(others, context.saved) });
    }),

    release: enqueueActions(({ context, event, enqueue }) => {
      const { through } = outputIn<{ through: number }>(event);
      const released = Object.entries(context.actors).filter(([number]) => Number(number) <= through);
      // Each ends by itself, and a later snapshot takes its id. Stopping one would copy the whole list of children.
      for (const [, id] of released) send(enqueue, context, id, { type: 'released' });
      enqueue.assign({
        ledger: withReleased(context.ledger, through),
        actors: without(context.actors, ...released.map(([number]) => number)),
        crashes: dismissed(context, ...released.map(([, id]) => id)),
      });
    }),

    askExecutorToEnd: enqueueActions(({ context, enqueue }) =>
      send(enqueue, context, 'executor', { type: 'end' }),
    ),
    noteStableLaunch: assign({ shortLaunches: -1, launchFailure: undefined }),

    endLaunch: enqueueActions(({ context, event, enqueue }) => {
      const outcome = outputIn<Outcome>(event);
      adoptLedger(enqueue, context, withLaunchEnded(context.ledger, outcome));
      enqueue.assign({ shortLaunches: context.shortLaunches + 1 });
      if (outcome.kind !== 'failed') return;
      enqueue.assign({ launchFailure: outcome.reason });
      if (outcome.reason === context.launchFailure) return;
      enqueue(reporting(failureNotice(context.plan, 'executor.failed', 'the executor failed', outcome)));
    }),
  },
  delays: {
    ...callDelays,
    linger: ({ context }) => journalRest(context),
    policyDeadline: ({ context }) => timeoutDelay(Math.max(0, certain(context.wakeAt) - context.now)),
    serviceBackoff: ({ context }) => context.settings.outageLongestMs,
  },
}).createMachine({
  id: 'task',
  description:
    'Owns a ledger. It decides at once, and does nothing irreversible until the journal holds the cause.',
  context: ({ input }) => ({
    ...input,
    writer: '',
    revision: 0,
    ledger: emptyLedger,
    saving: emptyLedger,
    saved: emptyLedger,
    losses: [],
    feeds: {},
    now: 0,
    started: [],
    replacedBelow: 0,
    actors: {},
    shortLaunches: 0,
    crashes: {},
  }),
  on: {
    stop: { actions: assign({ stopped: true }) },
    start: { actions: assign({ stopped: false }) },
    drain: { actions: assign({ draining: true }) },
  },
  initial: 'recovering',
  states: {
    recovering: {
      initial: 'reading',
      states: {
        reading: call({
          src: 'readJournal',
          input: ({ context }) => context.plan,
          onDone: {
            target: 'claiming',
            actions: assign(({ context: { plan, stopped }, event: { output } }) => ({
              writer: output.writer,
              isPure: output.isPure,
              revision: output.revision,
              saved: output.ledger,
              saving: resume(plan, caughtUp(output.ledger, output.traces), output.ends, stopped),
              losses: lostWork(output.ledger, output.traces),
            })),
          },
          onRefused: asOutage,
        }),
        claiming: call({
          description: 'This append fences whoever owned the task before.',
          id: 'claim',
          src: 'appendToJournal',
          input: ({ context }) => appendOf(context),
          onDone: {
            target: '#task.active',
            actions: [
              assign(({ context: { saving }, event }) => ({
                outage: undefined,
                revision: event.output,
                ledger: saving,
                saved: saving,
              })),
              'reportLosses',
            ],
          },
          onRefused: asOutage,
          retryFrom: '#task.recovering.reading',
        }),
      },
    },

    active: {
      type: 'parallel',
      entry: ['readClock', 'wake', 'spawnChildren'],
      exit: 'stopChildren',
      on: supervise({
        timing: (context: TaskContext) => restartTiming(context),
        notice: (context, id, reason) =>
          taskNotice(context.plan, {
            type: 'task.error',
            level: 'error',
            message: `its ${childName(context, id)} actor failed, and will be started again: ${reason}`,
          }),
        onDue: { actions: 'restartChild' },
      }),
      states: {
        scheduling: {
          description: 'After each event, does the first of these that applies, until none does.',
          always: [
            { guard: 'stopChanged', actions: ['readClock', 'wake', 'followStop'] },
            { guard: decides(starting, 'replace'), actions: 'replaceObsolete' },
            { guard: decides(starting, 'start'), actions: 'startNext' },
            { guard: 'requestFits', actions: 'followRequest' },
            { guard: mayCollect, actions: 'collect' },
          ],
          on: {
            'input.read': { actions: ['readClock', 'noteArrivals'] },
            'intake.moved': { actions: 'moveInboxCursor' },
            'intake.requests': { actions: ['readClock', 'noteRequests'] },
            'snapshot.attemptFailed': { actions: 'countFailure' },
            'snapshot.finished': { actions: 'commitOutcome' },
            'snapshot.paused': { actions: 'notePause' },
            'collector.found': { actions: 'disposeOfLeftovers' },
          },
        },

        group: {
          initial: 'none',
          states: {
            none: { always: { guard: mayGroup, target: 'running', actions: 'startGroup' } },
            running: call({
              description: 'Only a short cut: a snapshot that gets no result here is attempted by itself.',
              src: 'runGroup',
              input: ({ context: { plan, group } }) => ({ plan, snapshots: certain(group) }),
              onDone: { target: 'none', actions: 'commitGroup' },
              otherwise: { target: 'none', actions: 'commitGroup' },
            }),
          },
        },

        timer: {
          initial: 'off',
          states: {
            off: { always: { guard: 'policyHasDeadline', target: 'set' } },
            set: {
              entry: [assign({ wakeAt: ({ context }) => deadlineOf(context) }), 'readClock'],
              always: { guard: 'deadlineMoved', target: 'off' },
              after: { policyDeadline: { target: 'off', actions: 'readClock' } },
            },
          },
        },

        journal: {
          initial: 'saved',
          states: {
            saved: {
              always: {
                guard: 'readyToSave',
                target: 'appending',
                actions: assign({ saving: ({ context }) => context.ledger }),
              },
            },
            appending: call({
              description: 'A refusal, as of a full store, holds the task up until its cause is mended.',
              src: 'appendToJournal',
              input: ({ context }) => appendOf(context),
              onDone: {
                target: 'resting',
                actions: 'markSaved',
              },
              onError: [
                { guard: 'isFenced', target: '#task.superseded' },
                { guard: 'journalLostEntries', target: '#task.recovering' },
              ],
              onRefused: asOutage,
            }),
            resting: { always: { guard: 'needsNoRest', target: 'saved' }, after: { linger: 'saved' } },
          },
        },

        publishing: {
          initial: 'idle',
          states: {
            idle: { always: { guard: decides(publishing, 'publish'), target: 'busy' } },
            busy: {
              invoke: {
                id: 'publisher',
                src: 'publisher',
                input: ({ context }) => ({
                  address: { pipeline: context.plan.pipeline, task: context.plan.task },
                  snapshots: publishable(context),
                  settings: context.settings,
                }),
                onDone: {
                  target: 'idle',
                  actions: 'release',
                },
              },
              on: { 'publisher.restart': 'idle' },
            },
          },
        },

        executor: {
          initial: 'off',
          states: {
            off: { always: { guard: decides(launching, 'launch'), target: 'launched' } },
            launched: {
              invoke: {
                id: 'executor',
                src: 'executor',
                input: ({ context: { plan, settings, saved, shortLaunches } }) => ({
                  plan,
                  settings,
                  shortLaunches,
                  tag: launchTag(saved),
                }),
                onDone: {
                  target: 'off',
                  actions: 'endLaunch',
                },
              },
              on: { 'executor.restart': 'off' },
              initial: 'wanted',
              states: {
                wanted: {
                  always: { guard: decides(launching, 'end'), target: 'ending' },
                  on: { 'executor.hung': 'ending', 'executor.stable': { actions: 'noteStableLaunch' } },
                },
                ending: { entry: 'askExecutorToEnd' },
              },
            },
          },
        },

        service: {
          initial: 'none',
          states: {
            none: { always: { guard: 'hasService', target: 'exposed' } },
            exposed: call({
              entry: assign({ serviceOutage: undefined }),
              src: 'exposeService',
              input: ({ context }) => context.plan,
              deadline: false,
              outage: 'serviceOutage',
              backoff: 'serviceBackoff',
              onRefused: asOutage,
            }),
          },
        },
      },
    },

    superseded: {
      description:
        'Another agent owns the task. The fence keeps the results of our runs out; we only remove them.',
      entry: {
        type: 'report',
        params: ({ context }) =>
          taskNotice(context.plan, {
            type: 'task.superseded',
            level: 'warn',
            message: 'another agent has taken it over',
          }),
      },
      initial: 'abandoning',
      states: {
        abandoning: call({
          src: 'abandonRuns',
          input: ({ context }) => context.plan,
          onDone: 'idle',
          onRefused: asOutage,
        }),
        idle: {},
      },
    },
  },
});
