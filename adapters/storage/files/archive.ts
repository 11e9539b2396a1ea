import { createHash } from 'node:crypto';
import { chunksOf, type FileContent, FolderHash } from '../../shared/disk/content.ts';
import { entriesOf, isExecutable, type Opened } from '../../shared/disk/tree.ts';

/** Gives a file's bytes or a folder's tar archive, and lets `check` see the digest before the last chunk. */
export async function* bytesOf(
  source: Opened,
  check: (digest: string) => void,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array, void> {
  if (source.stats.isDirectory()) return yield* archiveOf(source, check, signal);
  const hash = createHash('sha256');
  let previous: Buffer | undefined;
  for await (const chunk of chunksOf(source, false, signal)) {
    hash.update(chunk);
    if (previous) yield previous;
    previous = chunk;
  }
  check(hash.digest('hex'));
  if (previous) yield previous;
}

async function* archiveOf(
  folder: Opened,
  check: (digest: string) => void,
  signal?: AbortSignal,
): AsyncGenerator<Uint8Array, void> {
  const pack = (await import('tar-stream')).default.pack();
  // A fixed time, so that one folder always gives the same archive.
  const mtime = new Date(0);

  function add(header: Parameters<typeof pack.entry>[0], body?: AsyncIterable<Buffer>): Promise<void> {
    return new Promise((resolve, reject) => {
      const done = (error?: Error | null): void => (error ? reject(error) : resolve());
      const sink = body ? pack.entry({ ...header, mtime }, done) : pack.entry({ ...header, mtime }, '', done);
      sink.on('error', reject);
      if (body) pour(body, sink).catch(reject);
    });
  }

  async function addFile(name: string, file: Opened): Promise<FileContent> {
    const hash = createHash('sha256');
    const { size } = file.stats;
    async function* body(): AsyncGenerator<Buffer> {
      for await (const chunk of chunksOf(file, false, signal)) {
        hash.update(chunk);
        yield chunk;
      }
    }
    await add({ name, size, mode: isExecutable(file) ? 0o755 : 0o644 }, body());
    return { digest: hash.digest('hex'), size };
  }

  async function fill(): Promise<void> {
    const hash = new FolderHash();
    for await (const entry of entriesOf(folder, 'payload')) {
      signal?.throwIfAborted();
      if (entry.kind === 'folder') await add({ name: `${entry.path}/`, type: 'directory' });
      if (entry.kind === 'link') await add({ name: entry.path, type: 'symlink', linkname: entry.target });
      hash.add(entry, entry.kind === 'file' ? await addFile(entry.path, entry.file) : undefined);
    }
    check(hash.finish().digest);
    pack.finalize();
  }

  const filling = fill().catch((error: Error) => pack.destroy(error));
  try {
    yield* pack as AsyncIterable<Uint8Array>;
  } finally {
    pack.destroy();
    await filling;
  }
}

async function pour(chunks: AsyncIterable<Buffer>, sink: NodeJS.WritableStream): Promise<void> {
  let resume = (): void => {};
  let closed = false;
  sink.on('drain', () => resume());
  sink.on('close', () => {
    closed = true;
    resume();
  });
  for await (const chunk of chunks) {
    if (closed) throw new Error('the archive is no longer being read');
    if (!sink.write(chunk)) await new Promise<void>((resolve) => (resume = resolve));
  }
  sink.end();
}
