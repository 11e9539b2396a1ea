/** What a task decides, as tables. Nothing here changes anything: the chart acts on the answers. */
import { decides, type Table } from '../../kit/decide.ts';
import { counted } from '../changes.ts';
import { policyOf } from '../policies/index.ts';
import { runnerOf } from '../runners/index.ts';
import { type Collecting, concurrencyOf, hasRoom, isGroupable, lookaheadOf, nextStep } from './collect.ts';
import { type FinishedSnapshot, isUnfinished, type Ledger, type OpenSnapshot } from './ledger.ts';
import type { TaskRequest } from './requests.ts';

export interface TaskFacts extends Collecting {
  /** What the journal holds. Nothing is started, published or removed on the strength of `ledger` alone. */
  readonly saved: Ledger;
  /** What the user wants, which the ledger follows. */
  readonly stopped: boolean;
  /** Read from its inbox, and not yet followed. */
  readonly requests?: readonly TaskRequest[];
  /** The unfinished snapshots that were told to start. */
  readonly started: readonly number[];
  /** Those of them that share the call which is under way. */
  readonly group?: readonly OpenSnapshot[];
  /** The last snapshot that has been in a group. None is in a second one. */
  readonly groupedThrough?: number;
  /** Every snapshot below this number was told to give way. */
  readonly replacedBelow: number;
  /** The task is about to move to another agent, so no further run starts here. */
  readonly draining?: boolean;
}

const STOCKED_LINGERS = 6;
const MOST_NAMED = 16;

/** The oldest snapshot that is neither finished nor started. */
export function nextInTurn({ ledger, started }: TaskFacts): OpenSnapshot | undefined {
  const isStarted = new Set(started);
  return ledger.open.find((open) => isUnfinished(open) && !isStarted.has(open.number));
}

function isNextGroupable(facts: TaskFacts): boolean {
  const next = facts.isPure ? nextInTurn(facts) : undefined;
  return next !== undefined && next.number > (facts.groupedThrough ?? 0) && isGroupable(facts, next);
}

/** The snapshots from the next in turn on that can share a call. */
export function nextGroup(facts: TaskFacts): OpenSnapshot[] {
  const { ledger, settings } = facts;
  const started = new Set(facts.started);
  const waiting = ledger.open.filter((open) => isUnfinished(open) && !started.has(open.number));
  const end = waiting.findIndex((open) => !isGroupable(facts, open));
  return waiting.slice(0, Math.min(settings.groupSize, end < 0 ? Infinity : end));
}

/** The unfinished snapshots that a newer one, safely in the journal, makes obsolete. */
export function obsolete({ plan, ledger, saved, replacedBelow }: TaskFacts): OpenSnapshot[] {
  if (!runnerOf(plan).runsUntilReplaced) return [];
  return ledger.open.filter(
    (open) => isUnfinished(open) && open.number >= replacedBelow && open.number < saved.lastSnapshot,
  );
}

function isJournalled({ saved }: TaskFacts, next: OpenSnapshot | undefined): boolean {
  return saved.open.some(({ number, failures }) => number === next?.number && failures === next.failures);
}

export function runsOf({ plan, started }: TaskFacts): string {
  const more = started.length > MOST_NAMED ? ` and ${started.length - MOST_NAMED} more` : '';
  const numbers = started.slice(0, MOST_NAMED).join(', ');
  return `${runnerOf(plan).asksForSnapshots ? 'offers' : 'runs'} snapshot ${numbers}${more}`;
}

function lacking({ plan, ledger }: TaskFacts): string {
  const short = policyOf(plan)
    .lacking(ledger)
    .map(({ input, count }) => {
      const feeders = plan.incoming
        .filter(({ to }) => to.input === input)
        .map(({ from }) => `${from.task}/${from.output}`);
      return `${counted(count, 'more value')} on its input ${input} (from ${feeders.join(', ')})`;
    });
  return short.length > 0 ? short.join(' and ') : 'a new value on any input';
}

export const collecting: Table<TaskFacts, 'wait' | 'collect'> = {
  name: 'collecting',
  question: 'Does it take values from its links, and cut snapshots?',
  rows: [
    { when: 'The task is stopped', holds: ({ ledger }) => ledger.stopped, action: 'wait', reason: 'stopped' },
    {
      // Waiting until half the lookahead is used up makes for few, large steps.
      when: 'Over half its lookahead of snapshots wait for their turn',
      holds: (facts) =>
        facts.ledger.open.filter(isUnfinished).length > concurrencyOf(facts.plan) + lookaheadOf(facts) / 2,
      action: 'wait',
      reason: 'has enough snapshots waiting for their turn',
    },
    {
      when: 'Its policy allows no cut, and no link has a value that it takes',
      holds: (facts) => nextStep(facts) === undefined,
      action: 'wait',
      reason: 'waits for {values}',
    },
    {
      when: 'Its ledger is full of snapshots that are not published yet',
      holds: (facts) => !hasRoom(facts),
      action: 'wait',
      reason: 'waits until earlier snapshots are published',
    },
  ],
  otherwise: { action: 'collect', reason: 'collects values' },
  blanks: { values: lacking },
};

export const starting: Table<TaskFacts, 'wait' | 'start' | 'group' | 'replace'> = {
  name: 'starting',
  question:
    'Does it start a snapshot? The run may then still wait: for a run slot, its image, or the backoff after a failed attempt.',
  rows: [
    {
      when: 'Under `Restart`, a newer snapshot than one that is unfinished is in the journal',
      holds: (facts) => obsolete(facts).length > 0,
      action: 'replace',
      reason: 'ends its run, to make way for a newer snapshot',
    },
    { when: 'The task is stopped', holds: ({ ledger }) => ledger.stopped, action: 'wait', reason: 'stopped' },
    {
      when: 'The task is about to move to another agent',
      holds: ({ draining }) => draining === true,
      action: 'wait',
      reason: 'moves to another agent',
    },
    {
      when: 'The call for a group of snapshots is under way',
      holds: ({ group }) => group !== undefined,
      action: 'wait',
      reason: '{runs}',
    },
    {
      when: 'Next is the first attempt at a small snapshot, and its type reaches nothing outside. That can be undone, so it need not be in the journal',
      holds: isNextGroupable,
      action: 'group',
      reason: 'starts a group from snapshot {next} on',
    },
    {
      when: 'As many snapshots are started as its `concurrency` allows',
      holds: ({ plan, started }) => started.length >= concurrencyOf(plan),
      action: 'wait',
      reason: '{runs}',
    },
    {
      when: 'No snapshot is cut and waiting. The table `collecting` says why',
      holds: (facts) => nextInTurn(facts) === undefined,
      action: 'wait',
      reason: 'has no snapshot to start',
    },
    {
      when: 'The oldest waiting snapshot is being replaced',
      holds: (facts) => (nextInTurn(facts)?.number ?? 0) < facts.replacedBelow,
      action: 'wait',
      reason: 'waits until the run of snapshot {next} is gone',
    },
    {
      when: 'Its cut, or its last failure, is not in the journal yet',
      holds: (facts) => !isJournalled(facts, nextInTurn(facts)),
      action: 'wait',
      reason: 'waits until snapshot {next} is in its journal',
    },
  ],
  otherwise: { action: 'start', reason: 'starts snapshot {next}' },
  blanks: { runs: runsOf, next: (facts) => nextInTurn(facts)?.number },
};

export const mayGroup = decides(starting, 'group');

export const publishing: Table<TaskFacts, 'wait' | 'publish'> = {
  name: 'publishing',
  question:
    'Does it publish a result, or set a failure aside? A full link then makes the publisher wait; a stop does not.',
  rows: [
    {
      when: 'Its oldest unpublished snapshot has not yet succeeded, failed for good or been replaced. Later results wait, to keep the order',
      holds: ({ ledger }) => ledger.open[0]?.outcome === undefined,
      action: 'wait',
      reason: 'has no result whose turn has come',
    },
    {
      when: "That snapshot's outcome is not in the journal yet",
      holds: ({ ledger, saved }) =>
        !saved.open.some((open) => open.number === ledger.open[0]?.number && !isUnfinished(open)),
      action: 'wait',
      reason: 'waits until the outcome of snapshot {oldest} is in its journal',
    },
  ],
  otherwise: { action: 'publish', reason: 'publishes snapshot {oldest}' },
  blanks: { oldest: ({ ledger }) => ledger.open[0]?.number },
};

export const launching: Table<TaskFacts, 'wait' | 'launch' | 'end'> = {
  name: 'launching',
  question: 'Does its long-lived executor run?',
  rows: [
    {
      when: 'It is neither a `Custom` task nor a built-in source',
      holds: ({ plan }) => runnerOf(plan).executor === undefined,
      action: 'wait',
      reason: 'waits for values from outside',
    },
    {
      when: 'The task is stopped, and no snapshot is on offer',
      holds: ({ stopped, started }) => stopped && started.length === 0,
      action: 'end',
      reason: 'stopped',
    },
    { when: 'The task is stopped', holds: ({ stopped }) => stopped, action: 'wait', reason: 'stopped' },
    {
      when: 'The end of the last launch is not in the journal yet',
      holds: ({ saved, ledger }) => saved.launch !== ledger.launch,
      action: 'wait',
      reason: 'waits until the end of its last launch is in its journal',
    },
    {
      when: 'It is a source, and its ledger is full of results that are not published yet',
      holds: (facts) => facts.plan.incoming.length === 0 && !hasRoom(facts),
      action: 'wait',
      reason: 'waits until earlier results are published',
    },
  ],
  otherwise: { action: 'launch', reason: 'is a source, and runs' },
};

/** Whether the next append may as well wait for a group's results, since no earlier result waits for it. */
export function awaitsGroup(facts: TaskFacts): boolean {
  const { group, ledger, saved } = facts;
  if (group === undefined && !mayGroup({ context: facts })) return false;
  const journalled = new Set(saved.open.filter((open) => !isUnfinished(open)).map(({ number }) => number));
  return ledger.open.every((open) => (open.outcome ? journalled.has(open.number) : open.failures === 0));
}

/**
 * How long the journal rests after an append, so that the next one is larger. A lone snapshot has nothing to wait
 * for, and a group is large already. While enough journalled snapshots wait for their turn, no run waits for the
 * journal, so it can rest for longer.
 */
export function journalRest(facts: TaskFacts): number {
  const { settings, ledger, saved, started } = facts;
  const newest = ledger.open.at(-1);
  const isGrouped = newest !== undefined && isGroupable(facts, newest);
  if (isGrouped || (ledger.open.length <= 1 && ledger.held === undefined && facts.plan.incoming.length > 0))
    return 0;
  const journalled = ledger.open.filter((open) => isUnfinished(open) && open.number <= saved.lastSnapshot);
  const isStocked = journalled.length - started.length >= settings.lookahead / 2;
  return isStocked ? settings.lingerMs * STOCKED_LINGERS : settings.lingerMs;
}

/** The committed snapshots that no unfinished one precedes. */
export function publishable({ ledger, saved }: TaskFacts): FinishedSnapshot[] {
  const first = ledger.open[0]?.number ?? Infinity;
  const ready: FinishedSnapshot[] = [];
  for (const snapshot of saved.open) {
    if (snapshot.number < first) continue;
    if (isUnfinished(snapshot)) break;
    ready.push(snapshot as FinishedSnapshot);
  }
  return ready;
}
