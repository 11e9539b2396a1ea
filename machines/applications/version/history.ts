/** The versions that an application has had, and the one that a rollback returns to. */
import { NotFound, Refused } from '../../kit/errors.ts';
import type { ApplicationRecord, PastRelease, Release } from './record.ts';

export interface HistoryEntry {
  readonly version: string;
  /** As the manifest named them. */
  readonly images: readonly string[];
  readonly pins: readonly {
    readonly container: string;
    readonly imageId: string;
    readonly digest?: string;
  }[];
  /** ISO 8601. */
  readonly at?: string;
  readonly outcome: 'current' | NonNullable<PastRelease['outcome']>;
}

const outcomeOf = ({ outcome, good }: PastRelease): HistoryEntry['outcome'] =>
  outcome ?? (good ? 'superseded' : 'failed');

function entryOf(
  { version, spec, pins, at }: Release | PastRelease,
  outcome: HistoryEntry['outcome'],
): HistoryEntry {
  const images =
    spec?.containers.map(({ image }) => image) ?? pins.map(({ digest, imageId }) => digest ?? imageId);
  return {
    version,
    images: [...new Set(images)],
    pins: pins.map(({ container, imageId, digest }) => ({ container, imageId, digest })),
    at: at === undefined ? undefined : new Date(at).toISOString(),
    outcome,
  };
}

/** Oldest first. */
export function historyOf({ current, past = [] }: ApplicationRecord): HistoryEntry[] {
  const earlier = past.toReversed().map((each) => entryOf(each, outcomeOf(each)));
  return current ? [...earlier, entryOf(current, 'current')] : earlier;
}

/** The version that `to` is or begins, or else the last one before this that ran well. */
export function rollbackTarget(
  name: string,
  { current, past = [] }: ApplicationRecord,
  to?: string,
): Release {
  const others = past.filter(({ version }) => version !== current?.version);
  const all: readonly (Release | PastRelease)[] = current ? [current, ...others] : others;
  const exact = all.filter(({ version }) => version === to);
  const [found, rival] =
    to === undefined
      ? others.filter((each) => outcomeOf(each) === 'superseded').slice(0, 1)
      : exact.length > 0
        ? exact
        : all.filter(({ version }) => version.startsWith(to));
  const listed = `"troupe history ${name}" lists its versions`;
  if (!found)
    throw new NotFound(
      `${name} has ${to === undefined ? 'no earlier version that ran well' : `had no version ${to}`}; ${listed}`,
    );
  if (rival) throw new Refused(`several versions of ${name} begin with ${to}; ${listed}`);
  const { version, spec, pins } = found;
  if (!spec) throw new Refused(`the manifest of version ${version} is no longer kept; apply it again`);
  return { version, spec, pins };
}
