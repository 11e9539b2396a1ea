/** Puts manifests into a fleet's desired state, and takes names out of it. */
import { keyOf, titleOf } from '../../../machines/desired/identity.ts';
import { isUnderWay } from '../../../machines/fleet/assignment.ts';
import { digestIn, unpackManifest } from '../../../machines/fleet/files.ts';
import { type DesiredState, type FleetEntry, objectionToOpening } from '../../../machines/fleet/records.ts';
import { newRollout, rolloutOf, withRollout } from '../../../machines/fleet/rollouts/stages.ts';
import { binaryText } from '../../../machines/kit/base64.ts';
import { without } from '../../../machines/kit/own.ts';
import { lossesOf } from '../../../machines/pipelines/changes.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { holdingsOf } from '../../pipelines/pipeline.effects.ts';
import type { ManifestDocument, Problem } from '../../ports/manifests.ts';
import { type Drafting, placementOf } from './editor.ts';
import { entryOf, withEntry, withoutRollout } from './versions.ts';

const REMEMBERED_DELETIONS = 256;

/** A manifest, and the fleet's file that it is kept in. */
export interface Candidate {
  readonly document: ManifestDocument;
  readonly file: string;
}

interface Revision {
  readonly given?: readonly Candidate[];
  readonly removed?: readonly string[];
  /** Keys that get a new revision even if they have not changed. */
  readonly again?: ReadonlySet<string>;
  readonly dropData?: boolean | undefined;
  readonly isUnstaged?: boolean;
}

export function errorAt({ file, line, spec }: ManifestDocument, message: string): Problem {
  return { severity: 'error', file, line, document: spec.name, message };
}

/** What the fleet runs, or is on its way to. */
export function newestOf(state: DesiredState, key: string): FleetEntry | undefined {
  const rollout = rolloutOf(state, key);
  return rollout && isUnderWay(rollout) ? rollout.candidate : entryOf(state, key);
}

export function withoutKeys(state: DesiredState, keys: readonly string[]): DesiredState {
  return {
    ...state,
    entries: state.entries.filter(({ key }) => !keys.includes(key)),
    rollouts: state.rollouts.filter(({ candidate }) => !keys.includes(candidate.key)),
    histories: without(state.histories, ...keys),
    removed: [...new Set([...keys, ...state.removed])].slice(0, Math.max(keys.length, REMEMBERED_DELETIONS)),
  };
}

/** The stored pipelines and task types, which a change to either must fit. */
async function storedTypesAndPipelines(
  drafting: Drafting,
  { entries }: DesiredState,
  except: ReadonlySet<string>,
): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const entry of entries.filter(({ kind, key }) => kind !== 'Application' && !except.has(key))) {
    const document = await drafting.documentOf(entry);
    if (document !== undefined) candidates.push({ document, file: entry.file });
  }
  return candidates;
}

/** Gives the least revision that it may have, since the data may have outlived a desired state that was lost. */
async function vetPipeline(
  { editor: { links, desired }, signal }: Drafting,
  spec: PipelineSpec,
  dropData: boolean | undefined,
): Promise<{ least: number; objection?: string | undefined }> {
  const stored = await links.find(spec.name, signal);
  const least = (stored?.spec.fleet?.revision ?? 0) + 1;
  const objection = objectionToOpening(stored?.spec, {
    ...spec,
    fleet: { name: desired.store.name, revision: least },
  });
  if (objection !== undefined || !stored || dropData) return { least, objection };
  const losses = lossesOf(stored.spec, spec, await holdingsOf(stored, signal));
  if (losses.length === 0) return { least };
  return {
    least,
    objection: `this change to ${titleOf(spec)} would drop data: ${losses.join('; ')}. To allow that, add --drop-data`,
  };
}

/** A pipeline changes with its task types. `next` is `state` itself if nothing changes. */
export async function revise(
  drafting: Drafting,
  state: DesiredState,
  { given = [], removed = [], again, dropData, isUnstaged }: Revision,
): Promise<{ next: DesiredState; opened: PipelineSpec[]; problems: Problem[] }> {
  const { reader, environment, ownTypes, role } = drafting.editor;
  const replaced = new Set([...removed, ...given.map(({ document }) => keyOf(document.spec))]);
  const all = [...(await storedTypesAndPipelines(drafting, state, replaced)), ...given];
  const types = all.flatMap(({ document: { spec } }) => (spec.kind === 'TaskExecutor' ? [spec] : []));

  const problems: Problem[] = [];
  const changed: { entry: Omit<FleetEntry, 'revision'>; spec: ManifestDocument['spec'] }[] = [];
  let revision = state.revision + 1;
  for (const { document, file } of all) {
    const resolved = await reader.resolve(document, types, ownTypes);
    problems.push(...resolved.problems);
    const spec = resolved.documents[0]?.spec;
    if (spec === undefined) continue;
    const key = keyOf(spec);
    const before = newestOf(state, key);
    if (before && before.name !== spec.name)
      problems.push(errorAt(document, `${titleOf(before)} exists, and names must differ in more than case`));
    // What a variable stands for is known only on a device, so any change to such a file may matter.
    const varies =
      spec.kind === 'Application' &&
      (spec.compose ?? binaryText(unpackManifest(await drafting.read(file)).bytes).includes('${'));
    const digest = environment.sha256(JSON.stringify([spec, varies && digestIn(file)]));
    const isRepeated = again?.has(key) && before === entryOf(state, key);
    if (digest === before?.digest && !isRepeated) continue;
    const { kind, name } = spec;
    changed.push({
      spec,
      entry: {
        key,
        kind,
        name,
        digest,
        file,
        stopped: before?.stopped,
        at: drafting.at,
        ...placementOf(spec),
      },
    });
    if (spec.kind === 'Application' && spec.rollout && !isUnstaged && !state.hasHub && role !== 'hub')
      problems.push(
        errorAt(
          document,
          `"rollout" needs a hub to drive it: run "troupe fleet serve ${state.fleet} --nats URL" where the fleet's key is`,
        ),
      );
    if (spec.kind !== 'Pipeline') continue;
    const { least, objection } = await vetPipeline(drafting, spec, dropData);
    revision = Math.max(revision, least);
    if (objection !== undefined) problems.push(errorAt(document, objection));
  }
  if (changed.length + removed.length === 0) return { next: state, opened: [], problems };

  let next = withoutKeys({ ...state, revision }, removed);
  const opened: PipelineSpec[] = [];
  for (const { entry: unnumbered, spec } of changed) {
    const entry = { ...unnumbered, revision };
    const policy =
      spec.kind === 'Application' &&
      !isUnstaged &&
      entry.digest !== entryOf(next, entry.key)?.digest &&
      spec.rollout;
    next = await withoutRollout(drafting, next, entry.key, 'superseded');
    next = policy ? withRollout(next, newRollout(entry, policy)) : await withEntry(drafting, next, entry);
    if (spec.kind === 'Pipeline') opened.push({ ...spec, fleet: { name: state.fleet, revision } });
  }
  return { next, opened, problems };
}
