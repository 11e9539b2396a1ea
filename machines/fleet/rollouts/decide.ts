/** What a rollout does next. */
import type { Table } from '../../kit/decide.ts';

/** What one look at the rollout and its devices showed. */
export interface StageView {
  readonly state: 'active' | 'paused' | 'over';
  readonly step: number;
  readonly lost: number;
  /** Names the first device on which the version has failed, and why. */
  readonly failure?: string | undefined;
  /** How many devices the present stage has, and how many of those run the version. */
  readonly trying: number;
  readonly running: number;
  /** Names the first that answers and does not run it yet, and why. */
  readonly behind?: string | undefined;
  readonly silent: readonly string[];
  /** Between stages: the devices for the next one, and how many others are still to get it and do not answer. */
  readonly next: readonly string[];
  readonly missing: number;
  /** No stage has passed, and some device that may yet come would run it. */
  readonly isUnproven: boolean;
  /** How long it waited for answers. */
  readonly waitedMs: number;
}

export const PAUSED = 'paused by the user';

export const NO_VIEW: StageView = {
  state: 'active',
  step: 0,
  lost: 0,
  trying: 0,
  running: 0,
  silent: [],
  next: [],
  missing: 0,
  isUnproven: false,
  waitedMs: 0,
};

/** Time in the present stage, counted in looks, so that an outage or a step of the clock does not count. */
export interface StageTimes {
  readonly updating: number;
  readonly doubting: number;
  readonly soaking: number;
}

export interface RolloutFacts {
  readonly view: StageView;
  readonly spent: StageTimes;
  readonly limits: StageTimes;
}

export type RolloutAction =
  'end' | 'revert' | 'pause' | 'update' | 'doubt' | 'drop' | 'soak' | 'pass' | 'admit' | 'wait' | 'settle';

export const isUp = ({ spent, limits }: RolloutFacts, phase: keyof StageTimes): boolean =>
  spent[phase] >= limits[phase];

export const someOf = (names: readonly string[], most = 5): string =>
  names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');

export const staging: Table<RolloutFacts, RolloutAction> = {
  name: 'staging',
  question: 'What does the rollout do next?',
  rows: [
    {
      when: 'it was ended or replaced',
      holds: ({ view }) => view.state === 'over',
      action: 'end',
      reason: 'it is over',
    },
    {
      when: 'the version has failed on a device',
      holds: ({ view }) => view.failure !== undefined,
      action: 'revert',
      reason: '{failure}',
    },
    {
      when: 'it is paused',
      holds: ({ view }) => view.state === 'paused',
      action: 'pause',
      reason: PAUSED,
    },
    {
      when: 'a device is behind at the deadline',
      holds: (facts) => facts.view.behind !== undefined && isUp(facts, 'updating'),
      action: 'revert',
      reason: 'it did not come to run within the deadline on {behind}',
    },
    {
      when: 'a device is behind',
      holds: ({ view }) => view.behind !== undefined,
      action: 'update',
      reason: 'waits for {behind}',
    },
    {
      when: 'a device of the stage has just fallen silent',
      holds: (facts) => facts.view.silent.length > 0 && !isUp(facts, 'doubting'),
      action: 'doubt',
      reason: 'waits a moment for an answer from {silent}',
    },
    {
      when: 'a whole stage is silent for the second time',
      holds: ({ view }) => view.silent.length > 0 && view.silent.length === view.trying && view.lost > 0,
      action: 'revert',
      reason: 'twice, all the devices that were given it fell silent; last {silent}',
    },
    {
      when: 'a device of the stage stays silent',
      holds: ({ view }) => view.silent.length > 0,
      action: 'drop',
      reason: 'goes on without {silent}',
    },
    {
      when: 'the stage runs, and its soak is not over',
      holds: (facts) => facts.view.running > 0 && !isUp(facts, 'soaking'),
      action: 'soak',
      reason: 'soaks for {left} s more',
    },
    {
      when: 'the stage has devices',
      holds: ({ view }) => view.trying > 0,
      action: 'pass',
      reason: 'the stage has passed',
    },
    {
      when: 'devices answer that lack it',
      holds: ({ view }) => view.next.length > 0,
      action: 'admit',
      reason: 'gives it to {next}',
    },
    {
      when: 'the others have only just been missed',
      holds: (facts) => facts.view.missing > 0 && !isUp(facts, 'doubting'),
      action: 'doubt',
      reason: 'waits a moment for devices that do not answer',
    },
    {
      when: 'no device has tried it',
      holds: ({ view }) => view.isUnproven,
      action: 'wait',
      reason: 'waits for a device to try it on',
    },
  ],
  otherwise: { action: 'settle', reason: 'every device that is online runs it' },
  blanks: {
    failure: ({ view }) => view.failure,
    behind: ({ view }) => view.behind,
    silent: ({ view }) => someOf(view.silent),
    next: ({ view }) => someOf(view.next),
    left: ({ spent, limits }) => Math.ceil((limits.soaking - spent.soaking) / 1000),
  },
};
