import type { Absence } from '../ancestry/descent.ts';
import type { InputSpec } from '../spec.ts';
import type { SnapshotContents } from '../values/value.ts';
import type { Entrant, HeldValues } from './held/held.ts';
import type { Slots } from './slots.ts';

/** A policy's state, which the ledger stores. */
export interface Holding {
  readonly slots: Slots;
  readonly held?: HeldValues;
  /** How many values gave way to a newer one before they were in any snapshot. */
  readonly replaced?: number;
}

export interface PolicyMoment {
  /** Every value that came before this time has been admitted. A timer counts by it, so a backlog is no silence. */
  time(): number;
  /** When the task last began to read. Until those before it have had time to follow, silence says nothing. */
  readonly awakeSince: number;
  /** The most values that may be held. */
  readonly limit: number;
}

export interface Cut extends SnapshotContents {
  /** How many of its values are in their first snapshot. */
  readonly fresh: number;
  readonly left: Holding;
  /** Why its values are set aside, and do not run. */
  readonly refusal?: string;
  /** More may yet come that belongs with them. */
  readonly unmatched?: true;
  /** Nothing more will come, and they are not whole. */
  readonly partial?: true;
  /** It has no values, and only passes on that none will come of it. */
  readonly absent?: Absence;
}

export interface Deadline {
  readonly at: number;
  /** Otherwise it sets values aside. */
  readonly startsRun: boolean;
}

/**
 * Which values make a snapshot of one task. It is pure: the time is handed in. The task makes every cut that is
 * possible before it admits the next value, unless that cut `isShort`.
 */
export interface Policy {
  /** All that decides how it sorts values into its rows. Empty if it has none. */
  readonly shape: string;
  /** While it holds nothing, so many values in a row make a snapshot, and need not be admitted one by one. */
  readonly cutsEvery?: number;
  /** While this is false, the links into that slot are not read. */
  accepts(state: Holding, slot: InputSpec): boolean;
  admit(state: Holding, entrant: Entrant, now: number): Holding;
  /** The next cut, if one is possible. Asking is cheap, and making it need not be. */
  nextCut(state: Holding, moment: PolicyMoment): (() => Cut) | undefined;
  /** Whether the next cut would take more values if they were there. */
  isShort?(state: Holding): boolean;
  /** When a cut becomes possible with no further value. The task wakes for it. */
  deadline?(state: Holding, moment: PolicyMoment): Deadline | undefined;
  /** What it keeps of stored slots, which another policy may have filled. */
  resume(slots: Slots): Slots;
  /** How many values each short slot still needs, for `why`. */
  lacking(state: Holding): { input: string; count: number }[];
  /** What each of its groups waits for, the longest waiting first. */
  waiting?(state: Holding): Iterable<string>;
}

export interface PolicyTask {
  /** Without those that are kept. */
  readonly inputs: readonly InputSpec[];
}

/** One that `snapshotPolicy` can name. */
export interface SnapshotPolicy {
  /** Why an input's lengths do not suit it, for the manifest's reader. */
  flawOf?(input: InputSpec): string | undefined;
  create(task: PolicyTask): Policy;
}
