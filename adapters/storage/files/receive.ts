import { symlink } from 'node:fs/promises';
import { dirname } from 'node:path/posix';
import { pipeline } from 'node:stream/promises';
import { Corrupt, messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { FileUri } from '../../../machines/pipelines/values/uri.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { hashOf } from '../../shared/disk/content.ts';
import { flush } from '../../shared/disk/flush.ts';
import { openPlain } from '../../shared/disk/tree.ts';
import type { StoreLayout } from './layout.ts';
import type { Payloads } from './payloads.ts';
import { CallerFailure } from './upload.ts';

type Chunks = AsyncIterable<Uint8Array>;

function writeFile(
  { maker, sync }: StoreLayout,
  path: string,
  executable: boolean,
  bytes: Chunks,
): Promise<void> {
  return maker.file(path, executable ? 0o555 : 0o444, sync, async (file) => {
    for await (const chunk of bytes) await file.writeFile(chunk);
  });
}

/** Every entry must lie directly in a folder that the archive itself made, so none is written through a link. */
async function unpack(layout: StoreLayout, root: string, archive: Chunks): Promise<void> {
  const entries = (await import('tar-stream')).default.extract();
  const folders = new Set([root]);
  await layout.maker.folder(root, 0o755);
  const feeding = pipeline(archive, entries);
  // Its failure also ends the loop below.
  feeding.catch(() => {});
  for await (const entry of entries) {
    const { name, type, linkname, mode } = entry.header;
    const path = `${root}/${name.replace(/\/$/, '')}`;
    if (!folders.has(dirname(path)) || /\/\.{0,2}$/.test(path))
      throw new Refused(`${JSON.stringify(name)} has no place in it`);
    if (type === 'file') {
      await writeFile(layout, path, (mode & 0o100) !== 0, entry as Chunks);
      continue;
    }
    if (type === 'symlink' && linkname) await symlink(linkname, path);
    else if (type === 'directory') await layout.maker.folder(path, 0o755).then(() => folders.add(path));
    else throw new Refused(`${JSON.stringify(name)} is no file, folder or link`);
    entry.resume();
  }
  await feeding;
  if (layout.sync) for (const folder of folders) await flush(folder);
}

/** Stores a file's bytes or a folder's archive, if they are what the URI names. */
export function receive(layout: StoreLayout, payloads: Payloads, key: FileUri, bytes: Chunks): Promise<void> {
  return layout.withTemporary(async (temporary) => {
    try {
      await (key.isDir
        ? unpack(layout, temporary, bytes)
        : writeFile(layout, temporary, key.executable === true, bytes));
      const source = await openPlain(temporary, 'payload');
      const { digest } = await hashOf(source, 'payload').finally(() => source.handle.close());
      if (digest !== key.digest) throw new Refused('it fails its checksum');
    } catch (error) {
      const isDisks =
        error instanceof Error && 'syscall' in error && !hasCode(error, 'EEXIST', 'ENAMETOOLONG');
      if (error instanceof CallerFailure || isDisks) throw error;
      throw new Corrupt(`the payload ${key.digest} arrived damaged: ${messageOf(error)}`);
    }
    await payloads.add(temporary, key);
  });
}
