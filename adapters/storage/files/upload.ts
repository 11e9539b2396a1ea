import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import type { Bytes } from '../../../actors/ports/files.ts';
import { fileUri, uploadPath } from '../../../machines/pipelines/values/uri.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { CHUNK_BYTES } from '../../shared/disk/content.ts';
import { tooLarge } from '../../shared/payload-rules.ts';
import { inlinePayload } from './inline.ts';
import type { StoreLayout } from './layout.ts';
import type { Payloads } from './payloads.ts';

function stored(digest: string, size: number): Payload {
  return { uri: fileUri({ digest, isDir: false, localPath: uploadPath(digest) }), size };
}

/** Stores a stream of bytes as a file. */
export async function upload(
  layout: StoreLayout,
  payloads: Payloads,
  bytes: Bytes,
  { maxBytes, inlineBytes, signal }: { maxBytes: number; inlineBytes: number; signal?: AbortSignal },
): Promise<Payload> {
  const small = async (whole: Uint8Array): Promise<Payload> =>
    inlineBytes > 0 && whole.length <= inlineBytes
      ? inlinePayload(whole, uploadPath)
      : stored(await payloads.addBytes(whole), whole.length);
  // Bytes that are at hand in one piece need no block, which is large enough to hasten garbage collection.
  const only = Array.isArray(bytes) && bytes.length === 1 ? (bytes[0] as Uint8Array) : undefined;
  if (only && only.length < CHUNK_BYTES && only.length <= maxBytes && !signal?.aborted) return small(only);

  const blocks = blocksOf(fromCaller(bytes, signal), maxBytes);
  try {
    const first = (await blocks.next()).value ?? Buffer.alloc(0);
    if (first.length < CHUNK_BYTES) return await small(first);
    return await layout.withTemporary(async (temporary) => {
      const hash = createHash('sha256');
      let size = 0;
      await layout.maker.file(temporary, 0o444, layout.sync, async (file) => {
        for (let block: Buffer | void = first; block; block = (await blocks.next()).value) {
          hash.update(block);
          size += block.length;
          await file.writeFile(block);
        }
      });
      const digest = hash.digest('hex');
      await payloads.add(temporary, { digest, isDir: false });
      return stored(digest, size);
    });
  } finally {
    await blocks.return();
  }
}

/** Regroups chunks of any size into full blocks and a last short one. All share one buffer. */
async function* blocksOf(bytes: Bytes, maxBytes: number): AsyncGenerator<Buffer, void> {
  const block = Buffer.allocUnsafe(CHUNK_BYTES);
  let filled = 0;
  let size = 0;
  for await (const chunk of bytes) {
    size += chunk.length;
    if (size > maxBytes) throw tooLarge(maxBytes);
    for (let taken = 0; taken < chunk.length; ) {
      const piece = chunk.subarray(taken, taken + CHUNK_BYTES - filled);
      block.set(piece, filled);
      taken += piece.length;
      filled = (filled + piece.length) % CHUNK_BYTES;
      if (filled === 0) yield block;
    }
  }
  if (filled > 0) yield block.subarray(0, filled);
}

/** Carries an error of the caller's own stream past the code that blames the disk for failed system calls. */
export class CallerFailure extends Error {}

/** The same items, but an abort ends the wait for one that never comes. */
export async function* fromCaller<T>(
  items: AsyncIterable<T> | Iterable<T>,
  signal?: AbortSignal,
): AsyncGenerator<T> {
  const iterator = (async function* () {
    yield* items;
  })();
  let interrupt: (reason: unknown) => void = () => {};
  const onAbort = (): void => interrupt(signal?.reason);
  // The uploads of one push share a signal.
  if (signal) setMaxListeners(0, signal);
  signal?.addEventListener('abort', onAbort);
  try {
    for (;;) {
      signal?.throwIfAborted();
      const next = await new Promise<IteratorResult<T>>((resolve, reject) => {
        interrupt = reject;
        iterator.next().then(resolve, reject);
      });
      if (next.done) return;
      yield next.value;
    }
  } catch (cause) {
    throw new CallerFailure('the stream failed', { cause });
  } finally {
    signal?.removeEventListener('abort', onAbort);
    // Not awaited: a stalled stream would hold us up.
    iterator.return().catch(() => {});
  }
}
