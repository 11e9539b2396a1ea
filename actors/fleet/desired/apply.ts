import { compare } from '../../../machines/desired/differences.ts';
import { keyOf, type Manifest, titleOf } from '../../../machines/desired/identity.ts';
import { isMeant } from '../../../machines/fleet/assignment.ts';
import { packManifest } from '../../../machines/fleet/files.ts';
import type { DesiredState, FleetEntry } from '../../../machines/fleet/records.ts';
import { someOf } from '../../../machines/fleet/rollouts/decide.ts';
import { hasLabels } from '../../../machines/fleet/rollouts/stages.ts';
import { toBase64 } from '../../../machines/kit/base64.ts';
import type { ApplyOptions } from '../../ports/desired.ts';
import type { DeviceStatus, FleetApplied, FleetChange } from '../../ports/fleet-control.ts';
import { type ManifestDocument, type ManifestFile, type Problem, strictly } from '../../ports/manifests.ts';
import { DELETED_HERE } from '../devices/presence.ts';
import { ANY_DEVICE, change, type Drafting, type Editor, heldReason } from './editor.ts';
import { errorAt, newestOf, revise } from './revise.ts';
import { entryOf } from './versions.ts';

/** A manifest, and the text of the fleet's file that is to hold it. */
interface Given {
  readonly document: ManifestDocument;
  readonly text: string;
}

const hasError = (problems: readonly Problem[]): boolean =>
  problems.some(({ severity }) => severity === 'error');

function mountsSomething(spec: Manifest): boolean {
  const owners = spec.kind === 'Pipeline' ? spec.tasks : spec.kind === 'TaskExecutor' ? [spec] : [];
  return owners.some(({ executor }) => executor?.files ?? executor?.options.volumes);
}

/** What an application would need of the machine on which it was applied. An absolute path is the device's own. */
function homebound(document: ManifestDocument, { folder, bytes }: ManifestFile): Problem[] {
  const { spec } = document;
  const written = new TextDecoder().decode(bytes);
  return (spec.kind === 'Application' ? spec.containers : []).flatMap(({ name, build, options }) => {
    const sources = [
      ...(options.volumes ?? []).map((each) => each.split(':')[0]),
      ...(options.mounts ?? []).map(({ source }) => source),
    ];
    const local = sources.find(
      (source = '') =>
        folder !== undefined && `${source}/`.startsWith(`${folder}/`) && !written.includes(source),
    );
    return [
      build &&
        `${name} has "build", and a fleet builds nothing. Build the image, push it to a registry, and name it under "image" alone`,
      local &&
        `${name} mounts ${local}, which only this machine has. Files of up to 512 KiB travel under "files" or "configs"; put more into the image or a volume`,
    ].flatMap((message) => (message ? errorAt(document, message) : []));
  });
}

async function readAll(
  { reader }: Editor,
  files: readonly ManifestFile[],
): Promise<{ given: Map<string, Given>; found: Problem[] }> {
  const given = new Map<string, Given>();
  const found: Problem[] = [];
  for (const each of new Map(files.map((file) => [file.file, file])).values()) {
    // With `companions` given, no agent looks for a file on its own disk.
    const place = { folder: each.folder, companions: each.companions ?? {}, project: each.project };
    const { documents, problems } = await reader.read({ ...each, ...place }, ANY_DEVICE);
    const needsPlace =
      each.project !== undefined ||
      Object.keys(place.companions).length > 0 ||
      documents.some(({ spec }) => mountsSomething(spec));
    const text = packManifest(toBase64(each.bytes), needsPlace ? place : undefined);
    found.push(...problems, ...documents.flatMap((one) => homebound(one, each)));
    for (const document of documents) {
      const twin = given.get(keyOf(document.spec))?.document;
      if (twin)
        found.push(
          errorAt(document, `${titleOf(twin.spec)} is already declared in ${twin.file}:${twin.line}`),
        );
      else given.set(keyOf(document.spec), { document, text });
    }
  }
  if (given.size === 0 && !hasError(found)) {
    const message = 'holds no application, pipeline or TaskExecutor';
    found.push(...files.map(({ file }): Problem => ({ severity: 'error', file, message })));
  }
  return { given, found };
}

/** What the fleet's devices, as they are, make of a manifest. */
function objectionsTo(
  document: ManifestDocument,
  devices: readonly DeviceStatus[],
  { role }: Editor,
): Problem[] {
  const { spec } = document;
  if (spec.kind === 'Pipeline' && role === 'hub' && devices.every(({ enrolled }) => enrolled))
    return [
      errorAt(
        document,
        'enrolled devices share no tasks. To run a pipeline on the hub, apply it without --fleet; a device runs those that it is given itself',
      ),
    ];
  const canary = spec.kind === 'Application' && spec.rollout?.canary;
  if (typeof canary !== 'object' || devices.some((device) => hasLabels(device, canary))) return [];
  return [
    {
      ...errorAt(document, "no device has the canary's labels, so any one will be the canary"),
      severity: 'warning',
    },
  ];
}

async function changeOf(
  drafting: Drafting,
  state: DesiredState,
  entry: FleetEntry,
  isStaged: boolean,
  diff?: boolean,
): Promise<FleetChange> {
  const { key, kind, name, revision } = entry;
  const was = newestOf(state, key);
  const change = was === undefined ? 'created' : was.revision === revision ? 'unchanged' : 'changed';
  const settled = entryOf(state, key);
  const devices = change === 'unchanged' ? [] : drafting.editor.roster.devices();
  const only = (one?: FleetEntry, other?: FleetEntry): string[] =>
    devices.filter((device) => isMeant(one, device) && !isMeant(other, device)).map((device) => device.name);
  const [starts, stops] = [only(entry, settled), only(settled, entry)];
  const [before, after] =
    diff && was && change === 'changed'
      ? [await drafting.documentOf(was), await drafting.documentOf(entry)]
      : [];
  return {
    kind,
    name,
    change,
    revision,
    ...(isStaged && { staged: true }),
    ...(starts.length > 0 && { starts }),
    ...(stops.length > 0 && { stops }),
    ...(before && after && compare(before.spec, after.spec)),
  };
}

export async function applyToFleet(
  editor: Editor,
  files: readonly ManifestFile[],
  { dryRun = false, dropData, strict, diff }: ApplyOptions,
  signal?: AbortSignal,
): Promise<FleetApplied> {
  const judged = (problems: readonly Problem[]): readonly Problem[] =>
    strict ? strictly(problems) : problems;
  const { given, found } = await readAll(editor, files);
  if (hasError(judged(found))) return { ok: false, changes: [], problems: judged(found), revision: 0 };
  await editor.roster.refresh(signal);
  const devices = editor.roster.devices();
  found.push(...[...given.values()].flatMap(({ document }) => objectionsTo(document, devices, editor)));
  // A device listens to the fleet again about a name that was deleted on it, once that has a new revision.
  const errors = new Set(devices.flatMap((device) => device.errors));
  const again = new Set(
    [...given].flatMap(([key, { document }]) =>
      errors.has(`${titleOf(document.spec)} ${DELETED_HERE}`) ? key : [],
    ),
  );

  // Devices refuse a state that is older than one they have seen, until it is signed anew.
  const ahead = devices.flatMap(({ name, online, refusesState }) => (online && refusesState ? name : []));

  const { answer, remarks } = await change<FleetApplied>(
    editor,
    signal,
    async (state, drafting, isSigned) => {
      const candidates = [...given.values()].map(({ document, text }) => ({
        document,
        file: drafting.add(text, state),
      }));
      const { next, opened, ...revised } = await revise(drafting, state, {
        given: candidates,
        again,
        dropData,
        // Devices outside a stage would get the backup's version.
        isUnstaged: editor.isHeld === true,
      });
      const problems = judged([...found, ...revised.problems]);
      if (hasError(problems))
        return { answer: { ok: false, changes: [], problems, revision: state.revision } };
      const changes: FleetChange[] = [];
      for (const key of new Set([...next.entries.map((entry) => entry.key), ...given.keys()])) {
        const entry = newestOf(next, key);
        if (entry && (given.has(key) || entry !== newestOf(state, key)))
          changes.push(await changeOf(drafting, state, entry, entry !== entryOf(next, key), diff));
      }
      const answer = { ok: true, changes, problems, revision: (dryRun ? state : next).revision };
      return dryRun || (next === state && isSigned && ahead.length === 0)
        ? { answer }
        : { next, opened, answer };
    },
  );
  const fleet = editor.desired.store.name;
  const warnings = [
    ...remarks,
    ...(editor.isHeld ? [`${heldReason(fleet)}. Then they get this without stages`] : []),
    ...(ahead.length > 0
      ? [
          `a later desired state than this one was seen on ${someOf(ahead)}, so an apply changes there whatever differs, also what it calls unchanged`,
        ]
      : []),
  ];
  return {
    ...answer,
    problems: [
      ...answer.problems,
      ...warnings.map((message): Problem => ({ severity: 'warning', file: `fleet:${fleet}`, message })),
    ],
  };
}
