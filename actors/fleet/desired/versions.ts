/** How one version of an application takes another's place in a fleet, and the history that this leaves. */
import { isMeant, isUnderWay } from '../../../machines/fleet/assignment.ts';
import type { DesiredState, FleetEntry, Rollout } from '../../../machines/fleet/records.ts';
import { standingOf } from '../../../machines/fleet/reports.ts';
import { ended, newRollout, rolloutOf, withRollout } from '../../../machines/fleet/rollouts/stages.ts';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import type { FleetVersion } from '../../ports/fleet-control.ts';
import { change, Drafting, type Editor, type PastEntry, readToEdit } from './editor.ts';

const REMEMBERED = 10;

export const applicationKey = (name: string): string => `application/${name.toLowerCase()}`;
export const entryOf = ({ entries }: DesiredState, key: string): FleetEntry | undefined =>
  entries.find((entry) => entry.key === key);
const versionOf = ({ digest }: FleetEntry): string => digest.slice(0, 12);

async function remembering(drafting: Drafting, state: DesiredState, past: PastEntry): Promise<DesiredState> {
  const { key } = past.entry;
  const all = [past, ...(await drafting.pastOf(state, key))];
  // A run of failures must not push out the version to go back to.
  const good = all.find(({ outcome }) => outcome === 'superseded');
  const kept = all.filter((each, index) => index < REMEMBERED || each === good);
  return { ...state, histories: { ...state.histories, [key]: drafting.add(JSON.stringify(kept)) } };
}

/** Makes it what every device wants. */
export async function withEntry(
  drafting: Drafting,
  state: DesiredState,
  entry: FleetEntry,
  how: Omit<PastEntry, 'entry'> = { outcome: 'superseded' },
): Promise<DesiredState> {
  const before = entryOf(state, entry.key);
  const entries = before
    ? state.entries.map((each) => (each === before ? entry : each))
    : [...state.entries, entry];
  const next = { ...state, entries, removed: state.removed.filter((key) => key !== entry.key) };
  const isReplaced = before?.kind === 'Application' && before.digest !== entry.digest;
  return isReplaced ? remembering(drafting, next, { entry: before, ...how }) : next;
}

/** Stores the rollout's next step. One that has ended leaves its candidate as the entry, or else in the history. */
export async function withStep(
  drafting: Drafting,
  before: DesiredState,
  rollout: Rollout,
): Promise<DesiredState> {
  const { candidate: entry, state, reason } = rollout;
  const next = withRollout(before, rollout);
  if (isUnderWay(rollout)) return next;
  if (state === 'completed') return withEntry(drafting, next, entry);
  return remembering(drafting, next, { entry, outcome: state === 'failed' ? state : 'aborted', reason });
}

export async function withoutRollout(
  drafting: Drafting,
  state: DesiredState,
  key: string,
  how: 'aborted' | 'superseded',
): Promise<DesiredState> {
  const rollout = rolloutOf(state, key);
  const reason = how === 'aborted' ? 'aborted by the user' : 'a later change took its place';
  return rollout && isUnderWay(rollout) ? withStep(drafting, state, ended(rollout, how, reason)) : state;
}

function mustKnow(state: DesiredState | undefined, name: string): asserts state is DesiredState {
  const key = applicationKey(name);
  if (!state || !(entryOf(state, key) ?? rolloutOf(state, key)))
    throw new NotFound(`the fleet has no application named "${name}"`);
}

export async function fleetHistory(
  editor: Editor,
  name: string,
  signal?: AbortSignal,
): Promise<FleetVersion[]> {
  const { item: state } = await readToEdit(editor, signal);
  mustKnow(state, name);
  const key = applicationKey(name);
  const reading = new Drafting(editor, 0, signal);
  const [current, rollout] = [entryOf(state, key), rolloutOf(state, key)];
  const all: (Pick<FleetVersion, 'outcome' | 'reason'> & { entry: FleetEntry })[] = await reading.pastOf(
    state,
    key,
  );
  if (current) all.push({ entry: current, outcome: 'current' });
  if (rollout && isUnderWay(rollout)) all.push({ entry: rollout.candidate, outcome: 'rolling-out' });
  const versions: FleetVersion[] = [];
  for (const { entry, outcome, reason } of all.sort((a, b) => a.entry.revision - b.entry.revision)) {
    const spec = (await reading.documentOf(entry))?.spec;
    const images =
      spec?.kind === 'Application' ? [...new Set(spec.containers.map(({ image }) => image))] : [];
    versions.push({
      version: versionOf(entry),
      revision: entry.revision,
      images,
      at: entry.at,
      outcome,
      reason,
    });
  }
  return versions;
}

function lastGood(past: readonly PastEntry[], current: FleetEntry | undefined): FleetEntry | undefined {
  const givenUp = new Set([current?.digest]);
  for (const { entry, outcome } of past) {
    if (outcome === 'superseded' && !givenUp.has(entry.digest)) return entry;
    if (outcome === 'rolled-back') givenUp.add(entry.digest);
  }
  return undefined;
}

function chosen(entries: readonly FleetEntry[], name: string, to: string): FleetEntry | undefined {
  const found = entries.find(({ revision }) => String(revision) === to);
  const [first, ...others] = entries.filter((entry) => versionOf(entry).startsWith(to));
  if (found || others.every(({ digest }) => digest === first?.digest)) return found ?? first;
  throw new Refused(`several versions of ${name} begin with ${to}`);
}

/** During a rollout, the version to go back to is the one that the rest of the fleet still runs. */
export async function rollBackFleet(
  editor: Editor,
  name: string,
  to: string | undefined,
  signal?: AbortSignal,
): Promise<Pick<FleetVersion, 'version' | 'revision'>> {
  const key = applicationKey(name);
  const { answer } = await change(editor, signal, async (before, drafting) => {
    mustKnow(before, name);
    const [current, past] = [entryOf(before, key), await drafting.pastOf(before, key)];
    const state = await withoutRollout(drafting, before, key, 'aborted');
    const usual = state === before ? lastGood(past, current) : current;
    const target =
      to === undefined
        ? usual
        : chosen([...(current ? [current] : []), ...past.map(({ entry }) => entry)], name, to);
    if (target === undefined)
      throw new NotFound(
        `${name} has ${to === undefined ? 'no earlier version that ran well' : `had no version ${to}`}; ` +
          `"troupe history --fleet ${before.fleet} ${name}" lists its versions`,
      );
    const tries =
      target.digest === current?.digest ? [] : past.filter((each) => each.entry.digest === target.digest);
    if (tries.length > 0 && tries.every(({ outcome }) => outcome === 'failed'))
      throw new Refused(
        `revision ${target.revision} of ${name} failed (${tries[0]?.reason}), and a rollback has no stages. To try it again, apply it`,
      );
    const revision = before.revision + 1;
    const entry = target.digest === current?.digest ? current : { ...target, revision, at: drafting.at };
    const next = await withEntry(drafting, { ...state, revision }, entry, { outcome: 'rolled-back' });
    const isSame = entry === current && state === before;
    return {
      next: isSame ? undefined : next,
      answer: { version: versionOf(entry), revision: entry.revision },
    };
  });
  return answer;
}

export async function steerRollout(
  editor: Editor,
  name: string,
  verb: 'pause' | 'resume' | 'abort',
  signal?: AbortSignal,
): Promise<void> {
  const key = applicationKey(name);
  await change(editor, signal, async (state, drafting) => {
    mustKnow(state, name);
    const rollout = rolloutOf(state, key);
    if (!rollout || !isUnderWay(rollout)) throw new Refused(`no rollout of ${name} is under way`);
    const next =
      verb === 'abort'
        ? await withoutRollout(drafting, state, key, 'aborted')
        : withRollout(state, { ...rollout, state: verb === 'pause' ? 'paused' : 'active' });
    return { next, answer: undefined };
  });
}

/** Why every device that is online has gone back from this entry by itself, if all have. */
function rejectionOf({ roster }: Editor, entry: FleetEntry): string | undefined {
  let reason: string | undefined;
  for (const device of roster.devices()) {
    if (!device.online || !isMeant(entry, device)) continue;
    const standing = standingOf(device, entry, undefined);
    if (standing.kind !== 'rolled-back' && standing.kind !== 'aside') return undefined;
    if (standing.kind === 'rolled-back')
      reason ??= `every device rolled it back. ${device.name}: ${standing.reason}`;
  }
  return reason;
}

/** Otherwise a new device would get that version, with none to go back to. Gives a sentence for each. */
export async function takeBackRejected(
  editor: Editor,
  known: DesiredState,
  signal?: AbortSignal,
): Promise<string[]> {
  const taken: string[] = [];
  for (const entry of known.entries) {
    const reason = entry.kind === 'Application' ? rejectionOf(editor, entry) : undefined;
    if (reason === undefined) continue;
    const { answer } = await change(editor, signal, async (state, drafting) => {
      const target = lastGood(await drafting.pastOf(state, entry.key), entry);
      const rollout = rolloutOf(state, entry.key);
      if (
        !target ||
        entryOf(state, entry.key)?.revision !== entry.revision ||
        (rollout && isUnderWay(rollout))
      )
        return { answer: false };
      const revision = state.revision + 1;
      const failed = withRollout({ ...state, revision }, ended(newRollout(entry), 'failed', reason));
      return {
        next: await withEntry(
          drafting,
          failed,
          { ...target, revision, at: drafting.at },
          { outcome: 'failed', reason },
        ),
        answer: true,
      };
    });
    if (answer) taken.push(`revision ${entry.revision} of ${entry.name} is no longer wanted: ${reason}`);
  }
  return taken;
}
