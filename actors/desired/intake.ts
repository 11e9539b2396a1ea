import { binaryText } from '../../machines/kit/base64.ts';
import { type Catalog, isDisplaced, type SourceView, withFolder } from '../../machines/desired/catalog.ts';
import { keyOf } from '../../machines/desired/identity.ts';
import type { Stir } from '../../machines/desired/source.machine.ts';
import type { ManifestFile } from '../ports/manifests.ts';
import type { FleetPart, Source, SourceContents, SourceFile } from '../ports/source.ts';
import type { SourcesDeps } from './deps.ts';
import { besideFleet, partOf } from './on-fleet.ts';
import { plan, type ReadFile } from './plan.ts';
import type { DesiredStore } from './store.ts';

const ABSENT = 'absent';
const NO_NEWS: ReadFile = { digest: '', documents: [], whole: false, problems: [] };
const DISPLACED =
  'the folder that held the manifests is gone, as when a disk is not mounted. ' +
  'What they declared is kept until it is back, or until "troupe delete"';

export async function readFile(
  deps: SourcesDeps,
  store: DesiredStore,
  file: ManifestFile & { readonly part?: FleetPart },
): Promise<ReadFile> {
  const reading = await deps.reader.read(file, store.variables);
  const own = deps.fleet === undefined ? reading : besideFleet(reading, deps.fleet);
  const { documents, problems } = file.part ? partOf(reading, file.part) : own;
  const whole = problems.every(({ severity }) => severity !== 'error');
  return { digest: digestOf(deps, file), documents, problems, whole };
}

function digestOf({ environment }: SourcesDeps, file: SourceFile): string {
  if (!('bytes' in file)) return 'error' in file ? `error: ${file.error}` : ABSENT;
  const companions = file.companions
    ? JSON.stringify(file.companions) + (JSON.stringify(file.project) ?? '')
    : '';
  return environment.sha256(binaryText(file.bytes) + (file.part?.fleet.revision ?? '') + companions);
}

/** Carries what one source holds into the store. */
export class Intake {
  readonly source: Source;
  readonly #deps: SourcesDeps;
  readonly #store: DesiredStore;
  readonly #settleMs: number;
  #fetched?: SourceContents;
  /** Each file's digest at the fetch before; nothing before the first. */
  #seen?: Map<string, string>;
  /** The digests of the files that wait for one more look. */
  #doubted = new Map<string, string>();

  constructor(source: Source, deps: SourcesDeps, store: DesiredStore, settleMs: number) {
    this.source = source;
    this.#deps = deps;
    this.#store = store;
    this.#settleMs = settleMs;
  }

  async fetch(signal: AbortSignal): Promise<void> {
    const contents = await this.source.fetch(signal);
    if (!signal.aborted) this.#fetched = contents;
  }

  /** A fetch that began before this file was applied must not undo the apply. */
  saw(file: string, digest: string): void {
    this.#seen?.set(file, digest);
  }

  /** Takes the files of the last fetch that have come to rest, and says what the others are doing. */
  merge(): Promise<Stir> {
    const fetched = this.#fetched;
    this.#fetched = undefined;
    const { name } = this.source;
    const store = this.#store;
    return store.inTurn(async () => {
      const before = store.plan.survey.get(name);
      if (!fetched || !before || store.closed) return 'none';
      const { catalog: stored, survey } = store.plan;
      const { folder } = fetched;
      const isEmpty = fetched.files.every((file) => 'absent' in file);
      const kept = keptFiles(stored, name, fetched);
      const contents: SourceContents =
        isEmpty && isDisplaced(stored, name, folder)
          ? { files: [], exhaustive: false, errors: [...(fetched.errors ?? []), DISPLACED] }
          : { ...fetched, files: [...fetched.files, ...kept] };
      const catalog = isEmpty || folder === undefined ? stored : withFolder(stored, survey, name, folder);
      const { view, stir } = await this.#look(contents, before);
      const refused = contents.secrets
        ? await store.vault.follow(name, contents.secrets, kept.length > 0)
        : [];
      if (!sameView(before, view) || catalog !== stored)
        await store.commit(await plan(this.#deps, catalog, new Map(survey).set(name, view)));
      const errors = [...(contents.errors ?? []), ...refused];
      store.remark(
        name,
        errors.map((message) => ({ severity: 'error', file: name, message })),
      );
      contents.taken?.();
      return stir;
    });
  }

  async #look(
    contents: SourceContents,
    before: SourceView<ReadFile>,
  ): Promise<{ view: SourceView<ReadFile>; stir: Stir }> {
    const seen = this.#seen;
    const digests = new Map(contents.files.map((file) => [file.file, digestOf(this.#deps, file)]));
    const files = new Map<string, ReadFile>();
    const stirs = new Set<Stir>();
    const doubted = this.#doubted;
    this.#doubted = new Map();

    for (const file of contents.files) {
      const digest = digests.get(file.file);
      const known = before.files.get(file.file);
      const restedBefore = !seen && (!('bytes' in file) || (file.unchangedForMs ?? 0) >= this.#settleMs);
      if (this.source.local && !restedBefore && seen?.get(file.file) !== digest) {
        stirs.add(digest === ABSENT ? 'removing' : 'writing');
        files.set(file.file, known ?? NO_NEWS);
        continue;
      }
      const read = known && known.digest === digest ? known : await this.#read(file);
      // A file that lost a document may have been cut short, so it waits as long as one that is gone.
      const isDoubtful = this.source.local && known !== undefined && losesDocument(known, read);
      if (isDoubtful && doubted.get(file.file) !== digest) {
        this.#doubted.set(file.file, read.digest);
        stirs.add('removing');
        files.set(file.file, known);
      } else {
        files.set(file.file, read);
      }
    }
    for (const [file, known] of before.files) {
      if (digests.has(file)) continue;
      const justGone = this.source.local && (!seen || seen.has(file));
      if (justGone && contents.exhaustive) stirs.add('removing');
      if (justGone || !contents.exhaustive) files.set(file, known);
    }
    // A name may be moving to a file that is still being written, so nothing is given up before all is quiet.
    const exhaustive = contents.exhaustive && stirs.size === 0;
    // Only a whole listing shows a file to be gone, and that takes two in a row.
    this.#seen = contents.exhaustive ? digests : new Map([...(seen ?? []), ...digests]);
    const stir = stirs.has('removing') ? 'removing' : stirs.has('writing') ? 'writing' : 'none';
    return { view: { files, exhaustive }, stir };
  }

  async #read(file: SourceFile): Promise<ReadFile> {
    if ('bytes' in file) return readFile(this.#deps, this.#store, file);
    const digest = digestOf(this.#deps, file);
    if ('absent' in file) return { ...NO_NEWS, digest, whole: true };
    return { ...NO_NEWS, digest, problems: [{ severity: 'error', file: file.file, message: file.error }] };
  }
}

function keptFiles({ entries }: Catalog, source: string, { files, keeps }: SourceContents): SourceFile[] {
  const listed = new Set(files.map(({ file }) => file));
  return entries.flatMap(({ source: owner, document: { file } }) => {
    const error = owner === source && !listed.has(file) ? keeps?.(file) : undefined;
    return error === undefined ? [] : { file, error };
  });
}

function losesDocument(before: ReadFile, after: ReadFile): boolean {
  const kept = new Set(after.documents.map(({ spec }) => keyOf(spec)));
  return (
    after.whole && after.digest !== ABSENT && before.documents.some(({ spec }) => !kept.has(keyOf(spec)))
  );
}

function sameView(a: SourceView<ReadFile>, b: SourceView<ReadFile>): boolean {
  return (
    a.exhaustive === b.exhaustive &&
    a.files.size === b.files.size &&
    [...a.files].every(([name, file]) => b.files.get(name) === file)
  );
}
