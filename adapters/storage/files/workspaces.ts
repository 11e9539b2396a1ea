import { existsSync, lstatSync } from 'node:fs';
import { mkdir, readdir, rm, rmdir, statfs, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { Held, Workspace } from '../../../actors/ports/files.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { OUTPUT_NAME } from '../../../machines/pipelines/executors/staging.ts';
import { fileUri, parseUri, safeLocalPath } from '../../../machines/pipelines/values/uri.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { hasCode, ignoring } from '../../shared/disk/basics.ts';
import { CHUNK_BYTES, chunksOf, copy } from '../../shared/disk/content.ts';
import { flush } from '../../shared/disk/flush.ts';
import { entriesOf, isExecutable, type Opened, within } from '../../shared/disk/tree.ts';
import { usedBytes } from '../../shared/disk/usage.ts';
import { folderName, linkAmongValues, matcherOf, partsOf } from '../../shared/payload-rules.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { appendHeld, type HeldExtent, readHeld } from './held.ts';
import { inlinePayload, locate } from './inline.ts';
import type { StoreLayout } from './layout.ts';
import type { PayloadKey, Payloads } from './payloads.ts';
import {
  attempt,
  emptyOutputs,
  emptyWorkspace,
  holdsOnly,
  QUICK_FILES,
  readOutput,
  type Staged,
  swapInputs,
} from './small-files.ts';
import { Spares } from './spares.ts';

type Staging = Parameters<Workspace['stage']>[0];

export class Workspaces {
  readonly #layout: StoreLayout;
  readonly #payloads: Payloads;
  readonly #turns = new Turns();
  readonly #heldExtents = new Map<string, HeldExtent>();
  /**
   * Those staged for a container. A host process, in contrast, can change its inputs, and may leave a child behind
   * that still has an output open.
   */
  readonly #confined = new Set<string>();
  /** What was last put among the inputs of each, unless it has held outputs since. */
  readonly #restageable = new Map<string, Staged>();
  readonly #spares: Spares;
  readonly #inlineBytes: number;

  constructor(layout: StoreLayout, payloads: Payloads, inlineBytes: number) {
    this.#inlineBytes = inlineBytes;
    this.#layout = layout;
    this.#payloads = payloads;
    this.#spares = new Spares(layout);
  }

  pathsOf(name: string): Record<'root' | 'inputs' | 'outputs' | 'held' | 'abandoned', string> {
    const root = `${this.#layout.work}/${folderName(name)}`;
    return {
      root,
      inputs: `${root}/inputs`,
      outputs: `${root}/outputs`,
      held: `${root}/held.jsonl`,
      abandoned: `${root}/abandoned`,
    };
  }

  async names(): Promise<string[]> {
    return (await readdir(this.#layout.work)).sort();
  }

  stage(name: string, staging: Staging, signal?: AbortSignal): Promise<void> {
    const paths = this.pathsOf(name);
    return this.#turns.take(name, async () => {
      signal?.throwIfAborted();
      if (attempt(() => this.#stageQuickly(name, staging))) return;
      await this.#startAfresh(name);
      const staged = await this.#stageInputs(paths.inputs, staging, signal).catch(async (error: unknown) => {
        await this.#empty(paths.inputs).catch(() => {});
        throw error;
      });
      for (const output of staging.outputs) {
        await this.#layout.maker.folder(join(paths.outputs, folderName(output)), 0o777);
      }
      this.#note(name, staging, staged);
    });
  }

  #note(name: string, { copy: isOnHost }: Staging, staged: Staged): void {
    this.#restageable.set(name, staged);
    if (isOnHost) this.#confined.delete(name);
    else this.#confined.add(name);
  }

  /** Stages a few small files in new folders, or over those of the last run. */
  #stageQuickly(name: string, staging: Staging): true | undefined {
    if (staging.inputs.length > QUICK_FILES) return undefined;
    const { root, inputs, outputs } = this.pathsOf(name);
    const folders = new Set([
      inputs,
      ...(staging.folders ?? []).map((each) => `${inputs}/${folderName(each)}`),
    ]);
    const files = new Map<string, Uint8Array>();
    for (const input of staging.inputs) {
      const payload = locate(parseUri(input.uri));
      const bytes = 'digest' in payload ? this.#payloads.readQuickly(payload) : payload;
      if (bytes === undefined) return undefined;
      let path = inputs;
      for (const part of partsOf(input.path)) {
        folders.add(path);
        path = `${path}/${part}`;
      }
      files.set(path, bytes);
    }
    const { maker } = this.#layout;
    const outputNames = staging.outputs.map(folderName);
    let before = this.#restageable.get(name);
    if (before === undefined) {
      if (existsSync(root)) return undefined;
      this.#forget(name);
      before = staging.copy ? this.#spares.take(root) : undefined;
      if (before === undefined) for (const folder of [root, outputs]) maker.folderNow(folder, 0o755);
      else if (!holdsOnly(before) || !emptyOutputs(outputs, [])) return undefined;
      for (const output of outputNames) maker.folderNow(`${outputs}/${output}`, 0o777);
    } else {
      // A host process may have added to its inputs, or changed them.
      if (!this.#confined.has(name) && !holdsOnly(before)) return undefined;
      if (!emptyOutputs(outputs, outputNames)) return undefined;
    }
    this.#note(name, staging, swapInputs(maker, before, folders, files));
    return true;
  }

  store(
    name: string,
    output: string,
    localPath: string,
    settled: boolean,
    signal?: AbortSignal,
  ): Promise<Payload> {
    const parts = [folderName(output), ...partsOf(localPath)];
    const [folder, file = '', deeper] = parts;
    const small =
      this.#inlineBytes > 0 && deeper === undefined && !signal?.aborted
        ? attempt(() => readOutput(`${this.pathsOf(name).outputs}/${folder}`, file, this.#inlineBytes))
        : undefined;
    if (small) return Promise.resolve(inlinePayload(small, () => safeLocalPath(localPath)));
    return within(this.pathsOf(name).outputs, parts, async (source) => {
      signal?.throwIfAborted();
      const { size, ...key } = await this.#take(
        source,
        parts.join('/'),
        settled && this.#confined.has(name),
        signal,
      );
      return { uri: fileUri({ ...key, localPath: safeLocalPath(localPath) }), size };
    });
  }

  async storeEach(
    name: string,
    { output, glob, settled }: { output: string; glob: string; settled: boolean },
    take: (payload: Payload) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void> {
    const matches = await matcherOf(glob);
    const untouchable = settled && this.#confined.has(name);
    await within(this.pathsOf(name).outputs, [folderName(output)], async (folder) => {
      for await (const entry of entriesOf(folder, output)) {
        signal?.throwIfAborted();
        if (entry.kind === 'folder' || !matches(entry.path)) continue;
        const label = `${output}/${entry.path}`;
        if (entry.kind === 'link') throw linkAmongValues(label);
        const { file } = entry;
        if (this.#inlineBytes > 0 && file.stats.size <= this.#inlineBytes && !isExecutable(file)) {
          const { buffer, bytesRead } = await file.handle.read({
            buffer: Buffer.alloc(file.stats.size),
            position: 0,
          });
          await take({
            ...inlinePayload(buffer.subarray(0, bytesRead), () => OUTPUT_NAME),
            name: entry.path,
          });
          continue;
        }
        const { size, ...key } = await this.#take(file, label, untouchable, signal);
        await take({ uri: fileUri({ ...key, localPath: OUTPUT_NAME }), size, name: entry.path });
      }
    });
  }

  async holdsFiles(name: string, output: string): Promise<boolean> {
    const folder = `${this.pathsOf(name).outputs}/${folderName(output)}`;
    return ((await readdir(folder).catch(ignoring('ENOENT', 'ENOTDIR'))) ?? []).length > 0;
  }

  hold(name: string, entries: readonly Held[]): Promise<number> {
    const paths = this.pathsOf(name);
    const { sync, work } = this.#layout;
    return this.#turns.take(name, async () => {
      this.#restageable.delete(name);
      const known = this.#heldExtents.get(name);
      this.#heldExtents.delete(name);
      if (known === undefined) await mkdir(paths.root, 0o755).catch(ignoring('EEXIST'));
      const extent = await appendHeld(paths.held, entries, known, sync);
      if (known === undefined && sync) await Promise.all([paths.root, work].map(flush));
      this.#heldExtents.set(name, extent);
      return extent.count - entries.length;
    });
  }

  held(name: string): AsyncIterable<Held> {
    return readHeld(this.pathsOf(name).held);
  }

  abandon(name: string): Promise<void> {
    return this.#turns.take(name, async () => {
      this.#restageable.delete(name);
      await writeFile(this.pathsOf(name).abandoned, '').catch(ignoring('ENOENT'));
    });
  }

  async isAbandoned(name: string): Promise<boolean> {
    return lstatSync(this.pathsOf(name).abandoned, { throwIfNoEntry: false }) !== undefined;
  }

  async writtenBytes(name: string): Promise<number> {
    const stored = new Map<string, number>();
    for await (const { uri, size } of this.held(name)) {
      const payload = locate(parseUri(uri));
      if ('digest' in payload) stored.set(payload.digest, size);
    }
    return [...stored.values()].reduce(
      (sum, size) => sum + size,
      await usedBytes(this.pathsOf(name).outputs),
    );
  }

  remove(name: string): Promise<void> {
    const { root, outputs } = this.pathsOf(name);
    return this.#turns.take(name, async () => {
      const staged = this.#restageable.get(name);
      const isOnHost = !this.#confined.has(name);
      this.#forget(name);
      const emptied = staged && attempt(() => emptyWorkspace(root, outputs, staged));
      if (staged === undefined || emptied === undefined) return this.#layout.discard(root);
      try {
        // Not in place: a file system may wait for the disk as it frees a folder's block.
        for (const folder of emptied) await rmdir(folder);
        // An output's folder is never used again, since a child that the run left behind may still write there.
        if (isOnHost && this.#spares.keep(root, staged)) return;
        for (const folder of [root, outputs, ...staged.folders].toReversed()) await rmdir(folder);
      } catch {
        await this.#layout.discard(root);
      }
    });
  }

  #forget(name: string): void {
    this.#heldExtents.delete(name);
    this.#confined.delete(name);
    this.#restageable.delete(name);
  }

  /** Empties the two folders rather than replacing them, since a warm worker has them mounted. */
  async #startAfresh(name: string): Promise<void> {
    const paths = this.pathsOf(name);
    this.#forget(name);
    if (!(await this.#made(paths.root))) {
      await rm(paths.held, { force: true });
      await rm(paths.abandoned, { force: true });
      if (this.#layout.sync) await flush(paths.root);
    }
    for (const folder of [paths.inputs, paths.outputs]) {
      if (!(await this.#made(folder))) await this.#empty(folder);
    }
  }

  /** False if the folder was there already. */
  async #made(folder: string): Promise<boolean> {
    try {
      await this.#layout.maker.folder(folder, 0o755);
      return true;
    } catch (error) {
      if (hasCode(error, 'EEXIST')) return false;
      throw error;
    }
  }

  async #empty(folder: string): Promise<void> {
    for (const name of await readdir(folder)) await this.#layout.discard(join(folder, name));
  }

  async #stageInputs(root: string, staging: Staging, signal?: AbortSignal): Promise<Staged> {
    const { maker } = this.#layout;
    const folders = new Set([root]);
    const files: string[] = [];
    for (const name of staging.folders ?? []) {
      const path = `${root}/${folderName(name)}`;
      await maker.folder(path, 0o755);
      folders.add(path);
    }
    for (const input of staging.inputs) {
      const payload = locate(parseUri(input.uri));
      let path = root;
      for (const part of partsOf(input.path)) {
        if (!folders.has(path)) await maker.folder(path, 0o755);
        folders.add(path);
        path = `${path}/${part}`;
      }
      // Small files are written in place, so the rest of the agent needs a turn now and then.
      if (files.push(path) % QUICK_FILES === 0) await setImmediate();
      signal?.throwIfAborted();
      if (!('digest' in payload)) maker.readOnlyNow(path, payload);
      else
        await this.#payloads.copyOut(payload, path, {
          maker,
          flush: false,
          mayLink: () => !staging.copy,
          signal,
        });
    }
    return { folders, files };
  }

  async #take(
    source: Opened,
    label: string,
    untouchable: boolean,
    signal?: AbortSignal,
  ): Promise<PayloadKey & { size: number }> {
    const isDir = source.stats.isDirectory();
    const executable = !isDir && isExecutable(source) ? true : undefined;
    if (!isDir && source.stats.size <= CHUNK_BYTES) {
      const chunks: Buffer[] = [];
      for await (const chunk of chunksOf(source, false)) chunks.push(chunk);
      const bytes = Buffer.concat(chunks);
      return {
        digest: await this.#payloads.addBytes(bytes, executable),
        isDir,
        executable,
        size: bytes.length,
      };
    }
    const { maker, sync, root } = this.#layout;
    const disk = await statfs(root);
    const admit = ({ stats }: Opened): void => {
      // Copying it would fill the disk, which counts as an outage and is tried again for ever.
      if (disk.blocks > 0 && stats.size > disk.blocks * disk.bsize) {
        throw new Refused(
          `${JSON.stringify(label)} is or holds a sparse file that is larger than the whole disk`,
        );
      }
    };
    // Whoever owns a file, or has another name for it, could change it later.
    const mayLink = ({ stats }: Opened): boolean =>
      untouchable && stats.nlink === 1 && stats.uid === process.geteuid?.();
    return this.#layout.withTemporary(async (temporary) => {
      const { digest, size } = await copy(source, label, temporary, {
        maker,
        flush: sync,
        admit,
        mayLink,
        signal,
      });
      const key: PayloadKey = { digest, isDir, executable };
      await this.#payloads.add(temporary, key);
      return { ...key, size };
    });
  }
}
