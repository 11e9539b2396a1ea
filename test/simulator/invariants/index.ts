import { stagesHold } from '../rollouts/invariants.ts';
import { applicationsConverge, jobsComeFirst, oneVersion, onlyTheLatestStarts } from './applications.ts';
import { tasksAreShared } from './fleet.ts';
import type { Invariant } from './invariant.ts';
import { journalComesFirst } from './journal.ts';
import { noActorFails, nothingLeaks, payloadsStay } from './leaks.ts';
import { exactlyOnce } from './results.ts';

export const ROLLOUT_INVARIANTS: readonly Invariant[] = [oneVersion, stagesHold, noActorFails];

export const INVARIANTS: readonly Invariant[] = [
  oneVersion,
  jobsComeFirst,
  onlyTheLatestStarts,
  applicationsConverge,
  exactlyOnce,
  journalComesFirst,
  tasksAreShared,
  payloadsStay,
  noActorFails,
  nothingLeaks,
];
