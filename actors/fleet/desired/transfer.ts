/** Takes a fleet's desired state out of NATS, and puts one in that NATS has lost or that cannot be trusted. */
import { keyOf } from '../../../machines/desired/identity.ts';
import { unpackManifest } from '../../../machines/fleet/files.ts';
import { checked, type DesiredState, emptyState, type SignedState } from '../../../machines/fleet/records.ts';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import type { FleetExport } from '../../ports/fleet-control.ts';
import { describeProblem } from '../../ports/manifests.ts';
import { ANY_DEVICE, commit, Drafting, type Editor, keepsChanging, MOST_DRAFTS, signerOf } from './editor.ts';
import { type Candidate, revise } from './revise.ts';

const EXPORT_FORMAT = 1;

/** Also gives one that is older than what was seen, since that is how a restore from a backup is made to count. */
export async function exportFleet({ desired }: Editor, signal?: AbortSignal): Promise<FleetExport> {
  const { item: stored } = await desired.readUnchecked(signal);
  const isOurs = stored && 'key' in stored && stored.key === (await desired.trust.seen())?.key;
  const state = isOurs ? desired.opened(stored) : (await desired.read(signal)).item;
  if (state === undefined)
    throw new NotFound(`NATS holds no desired state of the fleet ${desired.store.name}`);
  const files: Record<string, string> = {};
  for (const { file } of state.entries) files[file] = await desired.files.get(file, signal);
  return {
    format: EXPORT_FORMAT,
    fleet: state.fleet,
    revision: state.revision,
    entries: state.entries,
    files,
  };
}

async function candidatesIn(drafting: Drafting, { entries, files }: FleetExport): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  for (const { key, file } of entries) {
    const text = own(files, file) ?? '';
    const { documents, problems } = await drafting.editor.reader.read(
      { file: key, ...unpackManifest(text) },
      ANY_DEVICE,
    );
    const document = documents.find(({ spec }) => keyOf(spec) === key);
    if (document === undefined)
      throw new Refused(
        `the export is damaged: ${problems[0] ? describeProblem(problems[0]) : `it lacks ${key}`}`,
      );
    candidates.push({ document, file: drafting.add(text) });
  }
  return candidates;
}

function openedOrEmpty({ desired }: Editor, stored: SignedState | undefined, key: string): DesiredState {
  try {
    if (stored?.key === key) return desired.opened(stored);
  } catch {
    // It has been altered, which is a reason to import.
  }
  return emptyState(desired.store.name);
}

/** Every entry is wanted at once, without stages. Devices keep what it lacks. */
export async function importFleet(
  editor: Editor,
  given: FleetExport | undefined,
  force: boolean,
  signal?: AbortSignal,
): Promise<{ revision: number; key: string }> {
  const { desired, links } = editor;
  const { keyring } = desired;
  checked(given, 'The export', EXPORT_FORMAT);
  for (let attempt = 0; attempt < MOST_DRAFTS; attempt++) {
    const { revision: slot, item } = await desired.readUnchecked(signal);
    const stored = item && 'key' in item ? item : undefined;
    const seen = await desired.trust.seen();
    const signer = force
      ? keyring.cipher.signer((await keyring.secret()) ?? (await keyring.create()))
      : await signerOf(editor, seen?.key ?? stored?.key);
    const { serial, revision, removed, hasHub } = openedOrEmpty(editor, stored, signer.key);
    const drafting = new Drafting(editor, Math.max(serial, seen?.serial ?? 0), signal);
    const base = {
      ...emptyState(desired.store.name),
      removed,
      hasHub,
      revision: Math.max(revision, given?.revision ?? 0),
    };
    const candidates = given ? await candidatesIn(drafting, given) : [];
    const { next, opened, problems } = await revise(drafting, base, { given: candidates, isUnstaged: true });
    const problem = problems.find(({ severity }) => severity === 'error');
    if (problem) throw new Refused(describeProblem(problem));
    const entries = next.entries.map((entry) => ({
      ...entry,
      stopped: given?.entries.find(({ key }) => key === entry.key)?.stopped,
    }));
    if (!(await commit(drafting, { revision: slot, item: undefined }, { ...next, entries }, signer)))
      continue;
    for (const spec of opened) await links.open(spec, signal);
    return { revision: next.revision, key: signer.key };
  }
  throw keepsChanging(editor);
}
