import type { ApplicationSpec } from '../applications/spec.ts';
import type { Beside } from './beside.ts';
import { keyOf, type Manifest, titleOf } from './identity.ts';

export const CATALOG_VERSION = 2;
export const DEVICE_ADDRESS = 'SYNPSE_DEVICE_IP';

/** A valid document, and where it was written. */
export interface Written {
  readonly file: string;
  readonly line: number;
  readonly spec: Manifest;
}

/** Who has a name, and what they said. */
export interface Entry {
  readonly key: string;
  /** Absent when it was applied. */
  readonly source?: string;
  /** Of the file's bytes. */
  readonly digest: string;
  readonly document: Written;
  /** What the agent was told: the latest `document` that could be used, with its task types filled in. */
  readonly declared?: Manifest;
  readonly dropData?: boolean;
  /** Those of earlier versions stay, for a rollback. */
  readonly passwords?: Readonly<Record<string, string>>;
}

/** The user deleted this name, and the file is not listened to about it for as long as it has this digest. */
export interface Hold {
  readonly key: string;
  readonly source?: string;
  readonly file: string;
  readonly digest: string;
}

/** It is read again when the device's variables are no longer those of this digest. */
export interface AppliedFile {
  readonly base64: string;
  readonly beside: Beside;
  readonly variables: string;
}

/** The desired state. It is stored as one record, so that a change to many names is whole or absent. */
export interface Catalog {
  readonly version: number;
  /** False from a fresh start until every source has been read without an error. */
  readonly complete: boolean;
  /** The device's last known address, for a boot without a network. */
  readonly address?: string;
  /** By source: the folder in which it last had files. */
  readonly folders?: Readonly<Record<string, string>>;
  readonly entries: readonly Entry[];
  readonly holds: readonly Hold[];
  /** By digest, the files from which applications were applied. */
  readonly files?: Readonly<Record<string, AppliedFile>>;
}

export interface FileView {
  readonly digest: string;
  readonly documents: readonly Written[];
  /** It was read without an error, so what it does not declare it no longer wants. */
  readonly whole: boolean;
}

export interface SourceView<File extends FileView = FileView> {
  readonly files: ReadonlyMap<string, File>;
  /** Whether a file that is not among `files` has been removed. */
  readonly exhaustive: boolean;
}

/** The latest news from each source of this run, by its name. One not yet read has an empty view. */
export type SourceSurvey<File extends FileView = FileView> = ReadonlyMap<string, SourceView<File>>;

/** A claim to a name. */
export type Offer = Pick<Entry, 'key' | 'source' | 'digest' | 'document'>;

export interface Reconciled {
  readonly catalog: Catalog;
  /** Offers that lost to the one who has the name. */
  readonly conflicts: readonly { readonly offer: Offer; readonly incumbent: Entry }[];
  /** Offers that a delete overruled. */
  readonly held: readonly Offer[];
}

/** An agent that knows only version 1 would run some applications in no order, or without their networks and files. */
export function versionNeeded({ entries }: Pick<Catalog, 'entries'>): number {
  const isNew = ({ compose, containers, execs }: ApplicationSpec): boolean =>
    compose === true ||
    [...containers, ...execs].some(({ dependsOn, job, schedule }) => dependsOn ?? job ?? schedule) ||
    containers.some(({ files, options }) => options.networks ?? files.some((file) => 'base64' in file));
  return entries.some(({ document: { spec } }) => spec.kind === 'Application' && isNew(spec))
    ? CATALOG_VERSION
    : 1;
}

export const offerOf = (document: Written, digest: string, source: string | undefined): Offer => ({
  key: keyOf(document.spec),
  source,
  digest,
  document,
});

function offersOf(survey: SourceSurvey): Offer[] {
  return [...survey].flatMap(([source, { files }]) =>
    [...files.values()].flatMap(({ digest, documents }) =>
      documents.map((document) => offerOf(document, digest, source)),
    ),
  );
}

const holdOf = ({ key, source, digest, document }: Offer): Hold => ({
  key,
  source,
  file: document.file,
  digest,
});
const idOf = ({ key, file, digest }: Hold): string => JSON.stringify([key, file, digest]);

/** Gives each name to one file. No news never changes an entry. */
export function reconcile(catalog: Catalog, survey: SourceSurvey): Reconciled {
  const holds = catalog.holds.filter((hold) => stillHolds(hold, survey));
  const heldIds = new Set(holds.map(idOf));
  const isHeld = (offer: Offer): boolean => heldIds.has(idOf(holdOf(offer)));
  const offers = offersOf(survey);
  const heard = offers.filter((offer) => !isHeld(offer));

  const entries = new Map(catalog.entries.map((entry) => [entry.key, entry]));
  const abandoned = new Set(
    catalog.entries.filter((entry) => isAbandoned(entry, survey)).map(({ key }) => key),
  );
  const conflicts: Reconciled['conflicts'][number][] = [];
  const isOwners = ({ key, document }: Offer): boolean => entries.get(key)?.document.file === document.file;

  for (const offer of [...heard.filter(isOwners), ...heard.filter((other) => !isOwners(other))]) {
    const incumbent = entries.get(offer.key);
    if (!incumbent || abandoned.delete(offer.key) || isOwners(offer) || yields(incumbent, offer, survey)) {
      entries.set(offer.key, take(incumbent, offer));
    } else {
      conflicts.push({ offer, incumbent });
    }
  }
  for (const key of abandoned) entries.delete(key);

  const complete =
    catalog.complete ||
    [...survey.values()].every(
      ({ files, exhaustive }) => exhaustive && [...files.values()].every(({ whole }) => whole),
    );
  return {
    catalog: { ...catalog, complete, entries: [...entries.values()], holds },
    conflicts,
    held: offers.filter(isHeld),
  };
}

/** Whether a source that shows no files looks at another folder than the one which held what it declared. */
export function isDisplaced(catalog: Catalog, source: string, folder: string | undefined): boolean {
  const known = catalog.folders?.[source];
  return known !== undefined && known !== folder && catalog.entries.some((entry) => entry.source === source);
}

/** Notes where a source has files, and forgets the sources that nothing comes from any more. */
export function withFolder(catalog: Catalog, survey: SourceSurvey, source: string, folder: string): Catalog {
  if (catalog.folders?.[source] === folder) return catalog;
  const kept = Object.entries(catalog.folders ?? {}).filter(
    ([name]) => survey.has(name) || catalog.entries.some((entry) => entry.source === name),
  );
  return { ...catalog, folders: { ...Object.fromEntries(kept), [source]: folder } };
}

function stillHolds({ source = '', file, digest }: Hold, survey: SourceSurvey): boolean {
  const view = survey.get(source);
  const now = view?.files.get(file);
  if (!now) return view !== undefined && !view.exhaustive;
  return now.digest === digest || !(now.whole || now.documents.length > 0);
}

function isAbandoned({ key, source, document }: Entry, survey: SourceSurvey): boolean {
  const view = source === undefined ? undefined : survey.get(source);
  const file = view?.files.get(document.file);
  if (!file) return view?.exhaustive ?? false;
  return file.whole && !file.documents.some(({ spec }) => keyOf(spec) === key);
}

/** A path that is no longer watched gives way to any file, and an applied manifest to one that says the same. */
function yields({ source, document }: Entry, offer: Offer, survey: SourceSurvey): boolean {
  return source === undefined ? sameManifest(document.spec, offer.document.spec) : !survey.has(source);
}

function take(incumbent: Entry | undefined, offer: Offer): Entry {
  const before = incumbent?.document.spec;
  const spec = before && sameManifest(before, offer.document.spec) ? before : offer.document.spec;
  return { ...incumbent, ...offer, document: { ...offer.document, spec } };
}

/** A new address from DHCP is no reason to replace containers that merely inherit it. */
function sameManifest(a: Manifest, b: Manifest): boolean {
  const withoutAddress = (key: string, value: unknown): unknown =>
    key === 'env' && Array.isArray(value)
      ? (value as { name: string }[]).filter(({ name }) => name !== DEVICE_ADDRESS)
      : value;
  return a === b || JSON.stringify(a, withoutAddress) === JSON.stringify(b, withoutAddress);
}

/** Why `apply` may not have this name, if it may not. Saying what is already so is always allowed. */
export function objectionTo(
  offer: Offer,
  incumbent: Entry | undefined,
  survey: SourceSurvey,
): string | undefined {
  if (!incumbent || incumbent.document.file === offer.document.file) return undefined;
  const { spec, file } = incumbent.document;
  if (spec.name !== offer.document.spec.name)
    return `${titleOf(spec)} exists, and names must differ in more than case`;
  if (!isWatched(incumbent, survey) || sameManifest(spec, offer.document.spec)) return undefined;
  return `${titleOf(spec)} is declared by ${file}, which the agent follows; change it there, or first run "troupe delete ${spec.name}"`;
}

const isWatched = ({ source }: Entry, survey: SourceSurvey): boolean =>
  source !== undefined && survey.has(source);

/** Gives these names to the applied documents, against which `objectionTo` found nothing. */
export function applied(catalog: Catalog, offers: readonly Offer[], survey: SourceSurvey): Catalog {
  const entries = new Map(catalog.entries.map((entry) => [entry.key, entry]));
  for (const offer of offers) {
    const incumbent = entries.get(offer.key);
    const isCopy =
      incumbent && isWatched(incumbent, survey) && incumbent.document.file !== offer.document.file;
    if (!isCopy) entries.set(offer.key, take(incumbent, offer));
  }
  const released = new Set(offers.map((offer) => idOf(holdOf(offer))));
  const holds = catalog.holds.filter((hold) => !released.has(idOf(hold)));
  return { ...catalog, entries: [...entries.values()], holds };
}

/** Withdraws these names, and overrules every source that offers them now. */
export function deleted(catalog: Catalog, keys: ReadonlySet<string>, survey: SourceSurvey): Catalog {
  const claims = [...catalog.entries.filter((entry) => isWatched(entry, survey)), ...offersOf(survey)];
  const holds = [...catalog.holds, ...claims.filter(({ key }) => keys.has(key)).map(holdOf)];
  return {
    ...catalog,
    entries: catalog.entries.filter(({ key }) => !keys.has(key)),
    holds: [...new Map(holds.map((hold) => [idOf(hold), hold])).values()],
  };
}
