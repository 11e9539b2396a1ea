import type { BigIntStats, Stats } from 'node:fs';
import { lstat, readdir, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import type { ManifestFile } from '../../actors/ports/manifests.ts';
import type { Source, SourceContents, SourceFile } from '../../actors/ports/source.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { beingWritten } from '../shared/disk/open-files.ts';
import { causeOf, readCapped } from '../shared/manifest-file.ts';
import { FolderWatcher, type Interest } from './watcher.ts';

const RESCAN_MS = 10_000;

/** Hidden files, and editors' locks and backups, are not manifests. */
const isManifestName: Interest = (name) => /^[^.#~].*\.(ya?ml|json)$/is.test(name);

/** Kubernetes updates a mounted ConfigMap by swapping this link. */
const isVolumeSwap: Interest = (name) => name === '..data';

const isMissing = (error: unknown): boolean => (error as NodeJS.ErrnoException).code === 'ENOENT';

type Completer = <File extends ManifestFile>(
  files: readonly File[],
  how: { isFolder: boolean },
) => Promise<File[]>;

function usedBy({ folder = '', companions = {} }: ManifestFile): string[] {
  return Object.keys(companions).map((from) => resolve(folder, from));
}

/** Tells which files a program has open for writing. That is slow, so it looks only at those that have changed. */
function writerFinder(): (paths: readonly string[]) => Promise<Set<string>> {
  /** When each file had last changed, of those that nobody was writing at the last look. */
  let finished = new Map<string, bigint>();
  return async (paths) => {
    const found = new Map<string, { name: string; stats: BigIntStats }>();
    for (const file of paths) {
      const target = await realpath(file).catch(() => file);
      const stats = await stat(target, { bigint: true }).catch(() => undefined);
      if (stats?.isFile()) found.set(file, { name: basename(target), stats });
    }
    const changed = [...found].filter(([file, { stats }]) => finished.get(file) !== stats.ctimeNs);
    const names = new Map(changed.map(([, { name, stats }]) => [name, stats]));
    const open = names.size > 0 ? await beingWritten(names) : new Set();
    const unfinished = new Set(changed.flatMap(([file, { name }]) => (open.has(name) ? file : [])));
    finished = new Map(
      [...found].flatMap(([file, { stats }]) => (unfinished.has(file) ? [] : [[file, stats.ctimeNs]])),
    );
    return unfinished;
  };
}

/** One manifest file, or the manifests directly inside one folder. */
export function pathSource(
  given: string,
  { rescanMs = RESCAN_MS, withCompanions }: { rescanMs?: number; withCompanions?: Completer } = {},
): Source {
  const path = resolve(given);
  let watcher: FolderWatcher | undefined;
  let linked: readonly string[] = [];
  let used: readonly string[] = [];
  const unfinishedManifests = writerFinder();
  const unfinishedCompanions = writerFinder();

  /** Every step of the way to the path is watched, since any of them may be a link that gets swapped. */
  function aim(): void {
    const interests = new Map<string, Interest[]>([[dirname(path), [isVolumeSwap]]]);
    interests.set(path, [isManifestName, isVolumeSwap]);
    for (const target of [path, ...linked, ...used]) {
      for (let step = target; dirname(step) !== step; step = dirname(step)) {
        const name = basename(step);
        const known = interests.get(dirname(step)) ?? [];
        known.push((entry) => entry === name);
        interests.set(dirname(step), known);
      }
    }
    watcher?.aim(interests);
  }

  async function readAll(
    paths: readonly string[],
    isFolder: boolean,
    signal: AbortSignal,
  ): Promise<SourceFile[]> {
    const unfinished = await unfinishedManifests(paths);
    const files: SourceFile[] = [];
    for (const file of paths) {
      const read = unfinished.has(file)
        ? { file, error: 'a program still has it open for writing' }
        : await readOne(file, signal);
      if (read) files.push(read);
    }
    return withCompanions ? completed(files, withCompanions, isFolder) : files;
  }

  /** A manifest is only as settled as the files that it uses. */
  async function completed(
    files: readonly SourceFile[],
    complete: Completer,
    isFolder: boolean,
  ): Promise<SourceFile[]> {
    const manifests = await complete(
      files.filter((file) => 'bytes' in file),
      { isFolder },
    );
    const named = manifests.flatMap(usedBy);
    used = [...named, ...(await Promise.all(named.map((file) => realpath(file).catch(() => file))))];
    const unfinished = await unfinishedCompanions(named);
    const result = new Map<string, SourceFile>();
    for (const manifest of manifests) {
      const { file } = manifest;
      const open = usedBy(manifest).find((each) => unfinished.has(each));
      const ages = await Promise.all(
        usedBy(manifest).map((each) => stat(each).then(unchangedForMs, () => Infinity)),
      );
      const settled = { ...manifest, unchangedForMs: Math.min(manifest.unchangedForMs ?? 0, ...ages) };
      result.set(file, open ? { file, error: `a program still has ${open} open for writing` } : settled);
    }
    return files.flatMap(
      (each) => result.get(each.file) ?? ('bytes' in each || named.includes(each.file) ? [] : each),
    );
  }

  async function contents(signal: AbortSignal): Promise<SourceContents> {
    const stats = await stat(path).catch((error: unknown) => {
      if (!isMissing(error)) throw error;
    });
    if (stats?.isDirectory()) {
      const names = (await readdir(path)).filter(isManifestName).sort();
      const files = await readAll(
        names.map((name) => join(path, name)),
        true,
        signal,
      );
      return { files, exhaustive: true, folder: identityOf(stats) };
    }
    const [file] = await readAll([path], false, signal);
    // A file is removed only if its folder is still there; a folder that is missing may just be unmounted.
    const folder = identityOf(await stat(dirname(path)));
    if (file) return { files: [file], exhaustive: true, folder };
    return {
      folder,
      files: [{ file: path, absent: true }],
      exhaustive: false,
      errors: ['there is no such file or folder'],
    };
  }

  return {
    name: path,
    local: true,
    pollMs: rescanMs,
    covers: (file) => file === path || (dirname(file) === path && isManifestName(basename(file))),
    watch(stirred) {
      const own = new FolderWatcher(stirred);
      watcher = own;
      return () => {
        own.close();
        if (watcher === own) watcher = undefined;
      };
    },
    async fetch(signal) {
      aim();
      try {
        const found = await contents(signal);
        const targets = await Promise.all(found.files.map(({ file }) => realpath(file).catch(() => file)));
        linked = targets.filter((target, index) => target !== found.files[index]?.file);
        aim();
        return found;
      } catch (cause) {
        throw new Unavailable(causeOf(cause), { cause });
      }
    },
  };
}

/** Nothing for a folder, or for a file that is not there. */
async function readOne(file: string, signal: AbortSignal): Promise<SourceFile | undefined> {
  try {
    const stats = await stat(file);
    if (stats.isDirectory()) return undefined;
    // Opening a pipe would wait for ever.
    if (!stats.isFile()) return { file, error: 'it is not a regular file' };
    const bytes = await readCapped(file, signal);
    return { file, folder: dirname(file), bytes, unchangedForMs: unchangedForMs(await stat(file)) };
  } catch (error) {
    signal.throwIfAborted();
    if (!isMissing(error)) return { file, error: causeOf(error) };
    const link = await lstat(file).catch(() => undefined);
    return link && { file, error: 'it is a link to something that does not exist' };
  }
}

/** Without the device's number, which can differ at each boot. */
const identityOf = ({ ino }: Stats): string => String(ino);

const unchangedForMs = ({ ctimeMs }: Stats): number => Date.now() - ctimeMs;
