/** How a fleet's desired state is changed: drafted on the newest one, signed, and swapped in. */
import { secretUses } from '../../../machines/applications/version/version.ts';
import { keyOf, type Manifest } from '../../../machines/desired/identity.ts';
import { digestIn, fileName, unpackManifest } from '../../../machines/fleet/files.ts';
import {
  type DesiredState,
  emptyState,
  type FleetEntry,
  pipelineEntry,
  SIGNED_FORMAT,
} from '../../../machines/fleet/records.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { own } from '../../../machines/kit/own.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';
import type { Environment } from '../../ports/environment.ts';
import type { Signer } from '../../ports/fleet-keys.ts';
import type { Links } from '../../ports/links.ts';
import type { ManifestDocument, ManifestReader } from '../../ports/manifests.ts';
import type { Roster } from '../devices/roster.ts';
import { commonSecret, sign, Untrusted } from '../signatures.ts';
import { type Desired, fileKey, filesNamedIn, type ReadState } from './desired.ts';
import { MissingFile } from './files.ts';

/** What it takes to change a fleet's desired state. No agent need be running. */
export interface Editor {
  readonly desired: Desired;
  readonly roster: Roster;
  readonly links: Links;
  readonly reader: ManifestReader;
  /** Task types that run inside the fleet's agents, beside the built-in ones. */
  readonly ownTypes?: readonly string[];
  readonly environment: Pick<Environment, 'now' | 'sha256'>;
  /** The agent of one task signs with the common key, unless it has another. */
  readonly role?: 'hub' | 'task' | undefined;
  /** Of a hub that was restored, and has not been resumed. */
  readonly isHeld?: boolean;
}

export const heldReason = (fleet: string): string =>
  `the hub was restored from a backup, and gives devices nothing until "troupe fleet resume ${fleet}"`;

/** A version that is no longer wanted. */
export interface PastEntry {
  readonly entry: FleetEntry;
  readonly outcome: 'superseded' | 'failed' | 'aborted' | 'rolled-back';
  readonly reason?: string | undefined;
}

/** How often a change is drafted again because someone else was quicker. */
export const MOST_DRAFTS = 50;

/** Stand in for a device's variables, and are the same wherever a change is made. */
export const ANY_DEVICE = {
  SYNPSE_DEVICE_NAME: 'device',
  SYNPSE_DEVICE_HOSTNAME: 'device',
  SYNPSE_DEVICE_ARCH: 'amd64',
  SYNPSE_DEVICE_IP: '192.0.2.1',
};

/** One try at a change: the files that it adds, and those that it reads. */
export class Drafting {
  readonly editor: Editor;
  readonly signal: AbortSignal | undefined;
  readonly serial: number;
  readonly added = new Map<string, string>();
  /** For the user. */
  readonly remarks: string[] = [];

  constructor(editor: Editor, after: number, signal?: AbortSignal) {
    this.editor = editor;
    this.signal = signal;
    this.serial = Math.max(after + 1, Math.floor(editor.environment.now()));
  }

  get at(): string {
    return new Date(this.editor.environment.now()).toISOString();
  }

  /** Gives its name: that in `state`, if that has it. It is stored in either case, which mends one that was lost. */
  add(text: string, state?: DesiredState): string {
    const digest = this.editor.environment.sha256(text);
    const name =
      (state && filesNamedIn(state).find((each) => digestIn(each) === digest)) ??
      fileName(digest, this.serial);
    this.added.set(name, text);
    return name;
  }

  async read(name: string): Promise<string> {
    return this.added.get(name) ?? this.editor.desired.files.get(name, this.signal);
  }

  async documentOf({ key, file }: FleetEntry): Promise<ManifestDocument | undefined> {
    const { reader, desired } = this.editor;
    const manifest = { file: `fleet:${desired.store.name}/${key}`, ...unpackManifest(await this.read(file)) };
    return (await reader.read(manifest, ANY_DEVICE)).documents.find(({ spec }) => keyOf(spec) === key);
  }

  /** Newest first. A list that is lost or altered must not stand in the way of the next version. */
  async pastOf({ histories }: DesiredState, key: string): Promise<PastEntry[]> {
    const name = own(histories, key);
    try {
      return name === undefined ? [] : (JSON.parse(await this.read(name)) as PastEntry[]);
    } catch (error) {
      if (error instanceof MissingFile || error instanceof Untrusted) return [];
      throw error;
    }
  }
}

export interface FleetDraft<Answer> {
  /** Absent if nothing is to be stored. */
  readonly next?: DesiredState | undefined;
  /** The pipelines that change. */
  readonly opened?: readonly PipelineSpec[];
  readonly answer: Answer;
}

/** What an entry says of where an application runs and what it needs. */
export function placementOf(spec: Manifest | undefined): Pick<FleetEntry, 'scheduling' | 'secrets'> {
  if (spec?.kind !== 'Application') return {};
  const written = spec.containers.flatMap(({ secrets }) =>
    secrets.filter(({ password }) => password !== undefined),
  );
  const names = secretUses(spec).map(({ name }) => name);
  for (const { name } of written) names.splice(names.indexOf(name), 1);
  return { scheduling: spec.scheduling, secrets: names.length > 0 ? [...new Set(names)] : undefined };
}

/** An unsigned state holds its files itself, and its entries say less. */
async function readyToSign(drafting: Drafting, state: DesiredState): Promise<DesiredState> {
  const entries: FleetEntry[] = [];
  for (const entry of state.entries) {
    const file = drafting.add(await drafting.read(entry.file));
    entries.push({ ...entry, file, ...placementOf((await drafting.documentOf(entry))?.spec) });
  }
  return { ...state, entries };
}

/** The signer for the fleet's key, which is made if the fleet has none yet. */
export async function signerOf(
  { desired, roster, role }: Editor,
  key: string | undefined,
  remarks: string[] = [],
): Promise<Signer> {
  const { keyring, store } = desired;
  const secret = await keyring.secret();
  const mine = secret === undefined ? undefined : keyring.cipher.signer(secret);
  if (mine && (key ?? mine.key) === mine.key) return mine;
  if (key === undefined && role !== 'task') await roster.refresh();
  // After a loss, only the devices know that the fleet has one.
  const wanted = key ?? roster.devices().find((device) => device.key !== undefined)?.key;
  if (wanted === desired.commonKey || (wanted === undefined && role === 'task'))
    return keyring.cipher.signer(commonSecret(store.name));
  if (wanted !== undefined)
    throw new Refused(
      `the fleet ${store.name} obeys the key ${wanted}, and ${keyring.place} ${mine ? 'holds another' : 'does not exist'}. ` +
        'Give this command where that key is, or name a copy of its file with --fleet-key',
    );
  const created = keyring.cipher.signer(await keyring.create());
  remarks.push(
    `the fleet's key is new, in ${keyring.place}. Keep a copy: only who has it can change the fleet`,
  );
  return created;
}

async function filesKeptBy(drafting: Drafting, state: DesiredState): Promise<Set<string>> {
  const pasts = await Promise.all(Object.keys(state.histories).map((key) => drafting.pastOf(state, key)));
  return new Set([...filesNamedIn(state), ...pasts.flat().map(({ entry }) => entry.file)]);
}

/** Answers whether it took the place of `before`. */
export async function commit(
  drafting: Drafting,
  before: ReadState,
  draft: DesiredState,
  signer: Signer,
): Promise<boolean> {
  const { editor, signal, serial } = drafting;
  const { desired, role } = editor;
  const { files } = desired.store;
  const next: DesiredState = { ...draft, serial, ...(role === 'hub' && { hasHub: true }) };
  const had = before.signed && before.item ? await filesKeptBy(drafting, before.item) : new Set<string>();
  const kept = await filesKeptBy(drafting, next);
  for (const [name, text] of drafting.added) if (kept.has(name)) await files.put(fileKey(name), text, signal);
  const signed = { format: SIGNED_FORMAT, key: signer.key, ...sign(signer, 'desired state', next) };
  if (!(await desired.swap(before.revision, signed, signal))) return false;
  await desired.trust.note({ key: signer.key, serial }, true);
  // A file that stays costs only its room.
  for (const name of had) if (!kept.has(name)) await files.delete(fileKey(name), signal).catch(() => {});
  return true;
}

export function keepsChanging({ desired }: Editor): Unavailable {
  return new Unavailable(`the desired state of the fleet ${desired.store.name} keeps changing`);
}

/** Says what to do about a state that cannot be trusted. */
export function readToEdit({ desired }: Editor, signal?: AbortSignal): Promise<ReadState> {
  return desired.read(signal).catch((error: unknown) => {
    if (!(error instanceof Untrusted)) throw error;
    const { name } = desired.store;
    throw new Refused(
      `${error.message}. Devices keep what they run. Go on with "troupe fleet import ${name} FILE" or "troupe fleet reset ${name}"`,
    );
  });
}

/** `isSigned` is false for a state that is absent, or that an earlier release stored. */
export async function change<Answer>(
  editor: Editor,
  signal: AbortSignal | undefined,
  draft: (state: DesiredState, drafting: Drafting, isSigned: boolean) => Promise<FleetDraft<Answer>>,
): Promise<{ answer: Answer; remarks: readonly string[] }> {
  const { desired, links } = editor;
  const remarks = new Set<string>();
  for (let attempt = 0; attempt < MOST_DRAFTS; attempt++) {
    const before = await readToEdit(editor, signal);
    const seen = await desired.trust.seen();
    const found = before.item ?? emptyState(desired.store.name);
    const drafting = new Drafting(editor, Math.max(found.serial, seen?.serial ?? 0), signal);
    const state = before.signed ? found : await readyToSign(drafting, found);
    const { next, opened = [], answer } = await draft(state, drafting, before.signed !== undefined);
    if (next === undefined) return { answer, remarks: [] };
    if (before.item === undefined && seen?.serial)
      remarks.add(
        'NATS had lost the desired state. Devices keep what they run; apply the rest again, or import it',
      );
    const signer = await signerOf(editor, before.signed?.key ?? seen?.key, drafting.remarks);
    for (const remark of drafting.remarks) remarks.add(remark);
    if (signer.key === desired.commonKey && next.entries.some(({ kind }) => kind === 'Application'))
      throw new Refused(
        `the agents of ${desired.store.name} have no key of their own, so they run no application`,
      );
    if (!(await commit(drafting, before, next, signer))) continue;
    // At once, so that no value gathers where the check for losses found none. Each agent does it too.
    for (const spec of opened) {
      await links.open(spec, signal).catch(async (error: unknown) => {
        const now = pipelineEntry((await desired.read(signal)).item, spec.name);
        if (now?.revision === spec.fleet?.revision) throw error;
      });
    }
    return { answer, remarks: [...remarks] };
  }
  throw keepsChanging(editor);
}
