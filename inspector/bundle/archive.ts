/** A support bundle is a `.tar.gz` of text files in one folder, so that it can be read before it is sent. */
import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import tar from 'tar-stream';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { checkHeader, startOf } from '../recorder/recordings.ts';

export const RECORDING = 'recording.jsonl';
const FOLDER = 'troupe-support/';
const MOST_BYTES = 256 * 1024 * 1024;

export type BundleFile = readonly [name: string, text: string];

export async function* packed(files: AsyncIterable<BundleFile>): AsyncGenerator<Uint8Array> {
  const archive = tar.pack();
  const zipped = createGzip();
  // Its failure also ends the reading below.
  pipeline(archive, zipped).catch(() => {});
  async function fill(): Promise<void> {
    for await (const [name, text] of files)
      await new Promise<void>((resolve, reject) => {
        archive.entry({ name: FOLDER + name, mode: 0o600 }, text, (error) =>
          error ? reject(error) : resolve(),
        );
      });
    archive.finalize();
  }
  fill().catch((error: unknown) => zipped.destroy(error as Error));
  yield* zipped as AsyncIterable<Buffer>;
}

export async function isBundle(path: string): Promise<boolean> {
  const start = await startOf(path).catch(() => undefined);
  return start?.[0] === 0x1f && start[1] === 0x8b;
}

/** Its files by name. They stay in memory, so no name in it ever becomes a path. */
export async function openBundle(path: string): Promise<Map<string, Buffer>> {
  const files = new Map<string, Buffer>();
  const entries = tar.extract();
  const feeding = pipeline(createReadStream(path), createGunzip(), entries);
  feeding.catch(() => {});
  try {
    let bytes = 0;
    for await (const entry of entries) {
      const { name, type, size } = entry.header;
      if (!`${name}/`.startsWith(FOLDER)) throw new Error(`it holds ${JSON.stringify(name)}`);
      if ((bytes += size + 512) > MOST_BYTES) throw new Error('it holds over 256 MiB');
      if (type === 'file') files.set(name.slice(FOLDER.length), await buffer(Readable.from(entry)));
      else entry.resume();
    }
    await feeding;
  } catch (cause) {
    throw new Refused(`${path} is not a whole support bundle: ${messageOf(cause)}`, { cause });
  }
  const recording = files.get(RECORDING);
  if (recording === undefined)
    throw new Refused(`${path} is not a whole support bundle: it has no ${RECORDING}`);
  if (recording.length > 0) checkHeader(path, recording);
  return files;
}
