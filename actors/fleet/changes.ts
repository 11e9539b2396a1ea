import { fromBase64, toBase64 } from '../../machines/kit/base64.ts';
import { keyOf, titleOf } from '../../machines/desired/identity.ts';
import {
  type DesiredState,
  FLEET_FORMAT,
  type FleetEntry,
  objectionToOpening,
  pipelineEntry,
} from '../../machines/fleet/records.ts';
import { NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { lossesOf } from '../../machines/pipelines/changes.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import { holdingsOf } from '../pipelines/pipeline.effects.ts';
import type { Applied, ApplyOptions, Declared } from '../ports/desired.ts';
import type { Environment } from '../ports/environment.ts';
import type { Links } from '../ports/links.ts';
import {
  type Beside,
  type Manifest,
  type ManifestDocument,
  type ManifestFile,
  type ManifestReader,
  type Problem,
  strictly,
} from '../ports/manifests.ts';
import type { Desired } from './desired.ts';

/** What it takes to change a fleet's desired state. No agent need be running. */
export interface Editor {
  readonly desired: Desired;
  readonly links: Links;
  readonly reader: ManifestReader;
  /** Task types that run inside the fleet's agents, beside the built-in ones. */
  readonly ownTypes?: readonly string[];
  readonly environment: Pick<Environment, 'now' | 'random' | 'sha256'>;
}

/** How often a change is drafted again because someone else was quicker. */
const MOST_ATTEMPTS = 50;

/** Stand in for a device's variables, and are the same wherever a change is made. */
const ANY_DEVICE = {
  SYNPSE_DEVICE_NAME: 'device',
  SYNPSE_DEVICE_HOSTNAME: 'device',
  SYNPSE_DEVICE_ARCH: 'amd64',
  SYNPSE_DEVICE_IP: '192.0.2.1',
};

interface Draft<Answer> {
  /** Absent if nothing is to be stored. */
  readonly next?: DesiredState;
  /** The pipelines that change. */
  readonly opened?: readonly PipelineSpec[];
  readonly answer: Answer;
}

/** A manifest, and the file that it is kept in. */
interface Candidate {
  readonly document: ManifestDocument;
  readonly file: string;
}

const hasError = (problems: readonly Problem[]): boolean =>
  problems.some(({ severity }) => severity === 'error');

function errorAt({ file, line, spec }: ManifestDocument, message: string): Problem {
  return { severity: 'error', file, line, document: spec.name, message };
}

function mountsSomething(spec: Manifest): boolean {
  const owners = spec.kind === 'Pipeline' ? spec.tasks : spec.kind === 'TaskExecutor' ? [spec] : [];
  return owners.some(({ executor }) => executor?.files ?? executor?.options.volumes);
}

/** What an application would need of the machine on which it was applied. */
function homebound(document: ManifestDocument, folder: string | undefined): Problem[] {
  const { spec } = document;
  return (spec.kind === 'Application' ? spec.containers : []).flatMap(({ name, build, options }) => {
    const sources = [
      ...(options.volumes ?? []).map((each) => each.split(':')[0]),
      ...(options.mounts ?? []).map(({ source }) => source),
    ];
    const local = sources.find((source) => folder !== undefined && `${source}/`.startsWith(`${folder}/`));
    return [
      build &&
        `${name} has "build", and a fleet builds nothing. Build the image, push it to a registry, and name it under "image" alone`,
      local &&
        `${name} mounts ${local}, which only this machine has. Files of up to 512 KiB travel under "files" or "configs"; put more into the image or a volume`,
    ].flatMap((message) => (message ? errorAt(document, message) : []));
  });
}

async function change<Answer>(
  { desired, links, environment }: Editor,
  signal: AbortSignal | undefined,
  draft: (state: DesiredState) => Promise<Draft<Answer>>,
): Promise<Answer> {
  for (let attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
    const { revision, item } = await desired.read(signal);
    const origin = environment.sha256(`${environment.now()} ${environment.random()}`).slice(0, 16);
    const state = item ?? { format: FLEET_FORMAT, origin, revision: 0, entries: [], files: {} };
    const { next, opened = [], answer } = await draft(state);
    if (next === undefined) return answer;
    if (!(await desired.swap(revision, withoutUnusedFiles(next), signal))) continue;
    // At once, so that no value gathers where the check for losses found none. Each agent does it too.
    for (const spec of opened) {
      await links.open(spec, signal).catch(async (error: unknown) => {
        const now = pipelineEntry((await desired.read(signal)).item, spec.name);
        if (now?.revision === spec.fleet?.revision) throw error;
      });
    }
    return answer;
  }
  throw new Unavailable(`the desired state of the fleet ${desired.store.name} keeps changing`);
}

function withoutUnusedFiles(state: DesiredState): DesiredState {
  const used = new Set(state.entries.map(({ file }) => file));
  return {
    ...state,
    files: Object.fromEntries(Object.entries(state.files).filter(([file]) => used.has(file))),
    beside:
      state.beside && Object.fromEntries(Object.entries(state.beside).filter(([file]) => used.has(file))),
  };
}

/** The stored pipelines and task types, which a change to either must fit. */
async function storedTypesAndPipelines(
  { reader, desired }: Editor,
  state: DesiredState,
): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const { key, file } of state.entries.filter(({ kind }) => kind !== 'Application')) {
    const bytes = fromBase64(state.files[file] ?? '');
    const { documents } = await reader.read(
      { file: `fleet:${desired.store.name}/${key}`, bytes, ...state.beside?.[file] },
      {},
    );
    const document = documents.find(({ spec }) => keyOf(spec) === key);
    if (document !== undefined) candidates.push({ document, file });
  }
  return candidates;
}

/** The state with these manifests put in and those keys taken out. A pipeline changes with its task types. */
async function revise(
  editor: Editor,
  state: DesiredState,
  given: readonly Candidate[],
  { removed = [], dropData = false }: { readonly removed?: readonly string[]; readonly dropData?: boolean },
  signal: AbortSignal | undefined,
): Promise<{ next: DesiredState; opened: PipelineSpec[]; problems: Problem[] }> {
  const { reader, links, environment, desired } = editor;
  const all = new Map(
    [...(await storedTypesAndPipelines(editor, state)), ...given].map((each) => [
      keyOf(each.document.spec),
      each,
    ]),
  );
  const entries = new Map(state.entries.map((entry) => [entry.key, entry]));
  for (const key of removed) for (const map of [all, entries]) map.delete(key);
  const types = [...all.values()].flatMap(({ document: { spec } }) =>
    spec.kind === 'TaskExecutor' ? [spec] : [],
  );

  const problems: Problem[] = [];
  const changed: Omit<FleetEntry, 'revision'>[] = [];
  const pipelines: PipelineSpec[] = [];
  let revision = state.revision + 1;
  for (const [key, { document, file }] of all) {
    const resolved = await reader.resolve(document, types, editor.ownTypes);
    problems.push(...resolved.problems);
    const spec = resolved.documents[0]?.spec;
    const before = entries.get(key);
    if (spec === undefined) continue;
    if (before && before.name !== spec.name)
      problems.push(errorAt(document, `${titleOf(before)} exists, and names must differ in more than case`));
    // What a variable stands for is known only on a device, so any change to such a file may matter.
    const varies =
      spec.kind === 'Application' && (spec.compose ?? atob(state.files[file] ?? '').includes('${'));
    const digest = environment.sha256(JSON.stringify([spec, varies && file]));
    if (digest === before?.digest) continue;
    changed.push({ ...before, key, kind: spec.kind, name: spec.name, digest, file });
    if (spec.kind !== 'Pipeline') continue;

    const stored = await links.find(spec.name, signal);
    // The data may have outlived a desired state that was lost.
    revision = Math.max(revision, (stored?.spec.fleet?.revision ?? 0) + 1);
    const objection = objectionToOpening(stored?.spec, {
      ...spec,
      fleet: { name: desired.store.name, revision },
    });
    const losses = stored && !dropData ? lossesOf(stored.spec, spec, await holdingsOf(stored, signal)) : [];
    if (objection !== undefined) problems.push(errorAt(document, objection));
    else if (losses.length > 0) {
      const message = `this change to ${titleOf(spec)} would drop data: ${losses.join('; ')}. To allow that, add --drop-data`;
      problems.push(errorAt(document, message));
    }
    pipelines.push(spec);
  }
  for (const entry of changed) entries.set(entry.key, { ...entry, revision });
  const isSame = changed.length + removed.length === 0;
  return {
    next: isSame ? state : { ...state, revision, entries: [...entries.values()] },
    opened: pipelines.map((spec) => ({ ...spec, fleet: { name: desired.store.name, revision } })),
    problems,
  };
}

export async function applyToFleet(
  editor: Editor,
  files: readonly ManifestFile[],
  { dryRun = false, dropData, strict }: ApplyOptions,
  signal?: AbortSignal,
): Promise<Applied & { revision: number }> {
  const given = new Map<string, Candidate>();
  const texts: Record<string, string> = {};
  const beside: Record<string, Beside> = {};
  const found: Problem[] = [];
  for (const each of new Map(files.map((file) => [file.file, file])).values()) {
    const text = toBase64(each.bytes);
    // With `companions` given, no agent looks for a file on its own disk.
    const place = { folder: each.folder, companions: each.companions ?? {}, project: each.project };
    const { documents, problems } = await editor.reader.read({ ...each, ...place }, ANY_DEVICE);
    const needsPlace =
      each.project !== undefined ||
      Object.keys(place.companions).length > 0 ||
      documents.some(({ spec }) => mountsSomething(spec));
    const file = editor.environment.sha256(needsPlace ? text + JSON.stringify(place) : text);
    texts[file] = text;
    if (needsPlace) beside[file] = place;
    found.push(
      ...(strict ? strictly(problems) : problems),
      ...documents.flatMap((one) => homebound(one, each.folder)),
    );
    for (const document of documents) {
      const twin = given.get(keyOf(document.spec))?.document;
      if (twin)
        found.push(
          errorAt(document, `${titleOf(twin.spec)} is already declared in ${twin.file}:${twin.line}`),
        );
      else given.set(keyOf(document.spec), { document, file });
    }
  }
  if (given.size === 0 && !hasError(found)) {
    const message = 'holds no application, pipeline or TaskExecutor';
    found.push(...files.map(({ file }): Problem => ({ severity: 'error', file, message })));
  }
  if (hasError(found)) return { ok: false, changes: [], problems: found, revision: 0 };

  return change<Applied & { revision: number }>(editor, signal, async (before) => {
    const state = {
      ...before,
      files: { ...before.files, ...texts },
      beside: { ...before.beside, ...beside },
    };
    const { next, opened, ...revised } = await revise(
      editor,
      state,
      [...given.values()],
      { dropData },
      signal,
    );
    const problems = [...found, ...revised.problems];
    if (hasError(problems)) return { answer: { ok: false, changes: [], problems, revision: state.revision } };
    const changes = next.entries.flatMap((entry): Applied['changes'] => {
      const was = state.entries.find(({ key }) => key === entry.key);
      const change = was === undefined ? 'created' : was === entry ? 'unchanged' : 'changed';
      return given.has(entry.key) || was !== entry ? [{ kind: entry.kind, name: entry.name, change }] : [];
    });
    const answer = { ok: true, changes, problems, revision: (dryRun ? state : next).revision };
    return dryRun || next === state ? { answer } : { next, opened, answer };
  });
}

export async function deleteFromFleet(
  editor: Editor,
  name: string,
  purge: boolean,
  signal?: AbortSignal,
): Promise<{ deleted: Declared[]; purged: boolean }> {
  const { links, desired } = editor;
  const fleet = desired.store.name;
  const deleted = await change<Declared[]>(editor, signal, async (state) => {
    const named = state.entries.filter((entry) => entry.name === name);
    if (named.length === 0) return { answer: [] };
    const removed = named.map(({ key }) => key);
    const { next, opened, problems } = await revise(editor, state, [], { removed }, signal);
    const broken = problems.find(({ severity }) => severity === 'error');
    if (broken) throw new Refused(`${name} cannot go, because of ${broken.document}: ${broken.message}`);
    return { next, opened, answer: named.map(({ kind }) => ({ kind, name })) };
  });
  const purged = purge && (await links.find(name, signal))?.spec.fleet?.name === fleet;
  if (purged) await links.purge(name, signal);
  if (deleted.length > 0 || purged) return { deleted, purged };
  throw new NotFound(
    `the fleet has nothing named "${name}"; "troupe status --fleet ${fleet}" lists what it has`,
  );
}

/** A restart gives the pipeline a new revision, for which every agent starts its tasks afresh. */
export function operateOnFleet(
  editor: Editor,
  name: string,
  verb: 'stop' | 'start' | 'restart',
): Promise<void> {
  return change<void>(editor, undefined, (state) => {
    const entry = pipelineEntry(state, name);
    if (entry === undefined) throw new NotFound(`the fleet has no pipeline named ${JSON.stringify(name)}`);
    const revision = state.revision + 1;
    const edited = {
      ...entry,
      stopped: verb === 'stop',
      revision: verb === 'restart' ? revision : entry.revision,
    };
    const entries = state.entries.map((each) => (each === entry ? edited : each));
    return Promise.resolve({ next: { ...state, revision, entries }, answer: undefined });
  });
}
