import { existsSync, realpathSync, statfsSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { INLINE_BYTES } from '../../../actors/ports/files.ts';
import type { PayloadCache } from '../../../actors/ports/fleet.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { dataUri, parseUri } from '../../../machines/pipelines/values/uri.ts';
import { asOutage, hasCode } from '../../shared/disk/basics.ts';
import { flush, makeLastingFolder } from '../../shared/disk/flush.ts';
import { removeTree } from '../../shared/disk/tree.ts';
import { LONGEST_INLINE_URI } from '../../shared/payload-rules.ts';
import { furnish } from './furnish.ts';
import { locate } from './inline.ts';
import { StoreLayout, uniqueName } from './layout.ts';
import { Payloads } from './payloads.ts';
import { receive } from './receive.ts';
import { sweep } from './sweep.ts';
import { CallerFailure, fromCaller, upload } from './upload.ts';
import { Workspaces } from './workspaces.ts';

export interface FileStoreOptions {
  /** Made on first use. */
  readonly folder: string;
  /** Unless false, what is said to be stored has been flushed to the disk. */
  readonly sync?: boolean;
  /** Files of up to this size are not stored, but ride in their URI. Without it, none does. */
  readonly inlineBytes?: number;
  readonly now?: () => number;
  /** Makes a folder removable that holds folders of other users. */
  readonly unlock?: (folder: string) => Promise<void>;
}

export const defaultFileSettings = { inlineBytes: 512 };

export function fileStore({
  folder,
  sync = true,
  inlineBytes = 0,
  now = Date.now,
  unlock,
}: FileStoreOptions): PayloadCache {
  const layout = new StoreLayout(withoutLinks(resolve(folder)), sync, unlock);
  const payloads = new Payloads(layout, now);
  const workspaces = new Workspaces(layout, payloads, inlineBytes);
  const volumesPath = join(dirname(layout.root), 'volumes');
  let opening: Promise<void> | undefined;

  function opened(): Promise<void> {
    opening ??= layout
      .prepare()
      .then(() => payloads.recover())
      .catch((error: unknown) => {
        opening = undefined;
        throw error;
      });
    return opening;
  }

  function explained(error: unknown): unknown {
    if (error instanceof CallerFailure) return error.cause;
    // One of our folders has gone; the next call makes it again.
    if (hasCode(error, 'ENOENT')) opening = undefined;
    return asOutage(error, layout.root);
  }

  async function onDisk<T>(work: () => Promise<T>): Promise<T> {
    try {
      await opened();
      return await work();
    } catch (error) {
      throw explained(error);
    }
  }

  async function* streamed<T>(items: () => AsyncIterable<T>): AsyncGenerator<T> {
    try {
      await opened();
      yield* items();
    } catch (error) {
      throw explained(error);
    }
  }

  const files: PayloadCache = {
    put: (bytes, { maxBytes = Number.POSITIVE_INFINITY, signal } = {}) =>
      onDisk(() => upload(layout, payloads, bytes, { maxBytes, inlineBytes, signal })),

    async putSmall(bytes, mediaType) {
      const uri = bytes.length <= INLINE_BYTES ? dataUri(bytes, mediaType) : undefined;
      return uri && uri.length <= LONGEST_INLINE_URI ? { uri, size: bytes.length } : files.put([bytes]);
    },

    async accept(uri) {
      const payload = locate(parseUri(uri));
      if ('digest' in payload) return { uri, size: await onDisk(() => payloads.renew(payload)) };
      const size = payload.length;
      return size <= INLINE_BYTES && uri.length <= LONGEST_INLINE_URI ? { uri, size } : files.put([payload]);
    },

    async receive(uri, bytes) {
      const payload = locate(parseUri(uri));
      if ('digest' in payload) await onDisk(() => receive(layout, payloads, payload, fromCaller(bytes)));
    },

    async *read(uri, signal) {
      signal?.throwIfAborted();
      const payload = locate(parseUri(uri));
      if (!('digest' in payload)) yield payload;
      else yield* streamed(() => payloads.read(payload, signal));
    },

    async copyTo(uri, path, signal) {
      signal?.throwIfAborted();
      const payload = locate(parseUri(uri));
      await onDisk(async () => {});
      const { maker } = layout;
      const parent = withoutLinks(dirname(resolve(path)));
      const partial = join(parent, `.troupe-${uniqueName()}`);
      try {
        await makeLastingFolder(parent);
        if (!('digest' in payload)) await maker.file(partial, 0o644, sync, (file) => file.writeFile(payload));
        else await payloads.copyOut(payload, partial, { maker, flush: sync, writable: true, signal });
        await rename(partial, path);
        if (sync) await flush(parent);
      } catch (error) {
        await removeTree(partial).catch(() => {});
        if (!hasCode(error, 'ENOTEMPTY', 'EEXIST', 'EISDIR', 'ENOTDIR')) throw asOutage(error, parent);
        throw new Refused(`cannot write ${path}: another file or folder is in the way`, { cause: error });
      }
    },

    workspace(name) {
      const { inputs, outputs, root } = workspaces.pathsOf(name);
      const host = { rootPath: `${root}/root`, volumesPath };
      return {
        rootPath: host.rootPath,
        volumesPath,
        furnish: (mounts) => onDisk(() => layout.discard(host.rootPath).then(() => furnish(host, mounts))),
        inputsPath: inputs,
        outputsPath: outputs,
        stage: (staging, signal) => onDisk(() => workspaces.stage(name, staging, signal)),
        store: (output, localPath, settled, signal) =>
          onDisk(() => workspaces.store(name, output, localPath, settled, signal)),
        storeEach: (output, glob, settled, take, signal) =>
          onDisk(() => workspaces.storeEach(name, { output, glob, settled }, take, signal)),
        holdsFiles: (output) => onDisk(() => workspaces.holdsFiles(name, output)),
        hold: (entries) => onDisk(() => workspaces.hold(name, entries)),
        held: () => streamed(() => workspaces.held(name)),
        abandon: () => onDisk(() => workspaces.abandon(name)),
        isAbandoned: () => onDisk(() => workspaces.isAbandoned(name)),
        writtenBytes: () => onDisk(() => workspaces.writtenBytes(name)),
      };
    },
    workspaces: () => onDisk(() => workspaces.names()),
    removeWorkspace: (name) => onDisk(() => workspaces.remove(name)),

    sweep: (needed, graceMs) =>
      payloads.withCutoff(graceMs, (cutoff) =>
        onDisk(async () => {
          await layout.tidy();
          await layout.removeLeftovers();
          await payloads.recover();
          return sweep(payloads, workspaces, fromCaller(needed), cutoff);
        }),
      ),

    space: () =>
      onDisk(async () => {
        const { bavail, blocks, bsize } = statfsSync(layout.root);
        return { freeBytes: bavail * bsize, totalBytes: blocks * bsize };
      }),
  };
  return files;
}

/** The store follows no symbolic link, so those on the way to it are resolved once. */
function withoutLinks(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(withoutLinks(dirname(path)), basename(path));
}
