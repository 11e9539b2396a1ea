/** Hashing and copying, done in one pass so that the digest is that of the very bytes that were copied. */
import { createHash } from 'node:crypto';
import { type FileHandle, link, lstat, symlink, unlink } from 'node:fs/promises';
import { type Maker } from './basics.ts';
import { flushAll } from './flush.ts';
import { entriesOf, isExecutable, type Opened, type TreeEntry } from './tree.ts';

export const CHUNK_BYTES = 256 * 1024;

export interface FileContent {
  readonly digest: string;
  readonly size: number;
}

export interface CopyPlan {
  readonly maker: Maker;
  readonly flush: boolean;
  readonly writable?: boolean;
  /** Sees each file before it is read, and throws to refuse it. */
  readonly admit?: (file: Opened) => void;
  /** Whether the copy of this file may be a hard link to it. */
  readonly mayLink?: (file: Opened) => boolean;
  readonly signal?: AbortSignal;
}

export function sha256(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex');
}

/** A folder's digest is the SHA-256 of one line of JSON for each entry, in the order of `entriesOf`. */
export class FolderHash {
  readonly #hash = createHash('sha256');
  #size = 0;

  add(entry: TreeEntry, content?: FileContent): void {
    const kind = entry.kind === 'file' && isExecutable(entry.file) ? 'executable' : entry.kind;
    const detail = entry.kind === 'link' ? entry.target : (content?.digest ?? '');
    this.#hash.update(`${JSON.stringify([kind, entry.path, detail])}\n`);
    this.#size += content?.size ?? 0;
  }

  finish(): FileContent {
    return { digest: this.#hash.digest('hex'), size: this.#size };
  }
}

/**
 * The bytes that a file had when it was opened, so a writer cannot keep us reading for ever. With `reuse`, a chunk
 * is good only until the next one.
 */
export async function* chunksOf(file: Opened, reuse: boolean, signal?: AbortSignal): AsyncGenerator<Buffer> {
  let buffer: Buffer | undefined;
  for (let position = 0; position < file.stats.size; ) {
    signal?.throwIfAborted();
    const length = Math.min(CHUNK_BYTES, file.stats.size - position);
    if (!reuse || buffer === undefined) buffer = Buffer.allocUnsafe(length);
    const { bytesRead } = await file.handle.read(buffer, 0, length, position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

async function hashFile(file: Opened, signal?: AbortSignal, copy?: FileHandle): Promise<FileContent> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of chunksOf(file, true, signal)) {
    hash.update(chunk);
    size += chunk.length;
    await copy?.writeFile(chunk);
  }
  return { digest: hash.digest('hex'), size };
}

export async function hashOf(source: Opened, label: string, signal?: AbortSignal): Promise<FileContent> {
  if (source.stats.isFile()) return hashFile(source, signal);
  const hash = new FolderHash();
  for await (const entry of entriesOf(source, label)) {
    hash.add(entry, entry.kind === 'file' ? await hashFile(entry.file, signal) : undefined);
  }
  return hash.finish();
}

/** Copies a file or folder to a new path that only we can write to. */
export async function copy(source: Opened, label: string, to: string, plan: CopyPlan): Promise<FileContent> {
  if (source.stats.isFile()) return copyFile(source, to, plan);
  const hash = new FolderHash();
  // Flushed together at the end, and not one by one.
  const written = [to];
  const unflushed = { ...plan, flush: false };
  await plan.maker.folder(to, 0o755);
  for await (const entry of entriesOf(source, label)) {
    plan.signal?.throwIfAborted();
    const path = `${to}/${entry.path}`;
    if (entry.kind === 'link') await symlink(entry.target, path);
    if (entry.kind === 'folder') await plan.maker.folder(path, 0o755);
    if (entry.kind !== 'link' && plan.flush) written.push(path);
    hash.add(entry, entry.kind === 'file' ? await copyFile(entry.file, path, unflushed) : undefined);
  }
  if (plan.flush) await flushAll(written);
  return hash.finish();
}

async function copyFile(file: Opened, to: string, plan: CopyPlan): Promise<FileContent> {
  plan.admit?.(file);
  const mode = (isExecutable(file) ? 0o555 : 0o444) | (plan.writable ? 0o200 : 0);
  if (plan.mayLink?.(file) && (await linked(file, to))) {
    if ((file.stats.mode & 0o7777) !== mode) await file.handle.chmod(mode);
    if (plan.flush) await file.handle.sync();
    return hashFile(file, plan.signal);
  }
  return plan.maker.file(to, mode, plan.flush, (target) => hashFile(file, plan.signal, target));
}

/** False if the file system makes no such link, or if the name no longer leads to the file that we hold. */
async function linked(file: Opened, to: string): Promise<boolean> {
  try {
    await link(file.via, to);
  } catch {
    return false;
  }
  if ((await lstat(to)).ino === file.stats.ino) return true;
  await unlink(to);
  return false;
}
