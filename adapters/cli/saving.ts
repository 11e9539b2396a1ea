/** Writes values into a folder under their names. A name is anyone's text, and the folder may hold anything. */
import { createHash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import * as fs from 'node:fs/promises';
import { dirname, extname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { AgentControl } from '../../actors/ports/agent.ts';
import type { ShownValue } from '../../actors/ports/control.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { parseUri } from '../../machines/pipelines/values/uri.ts';
import { makeFolders } from '../shared/disk/basics.ts';

/** Leaves room for an id in the 255 bytes of a file's name. */
const PART_BYTES = 200;
const LONGEST_EXTENSION = 16;

export interface SavedValue {
  readonly id: string;
  readonly path: string;
}

function split(part: string): [stem: string, extension: string] {
  const extension = Buffer.byteLength(extname(part)) > LONGEST_EXTENSION ? '' : extname(part);
  return [part.slice(0, part.length - extension.length), extension];
}

function shortened(part: string): string {
  const [stem, extension] = split(part);
  const { read } = new TextEncoder().encodeInto(stem, new Uint8Array(PART_BYTES - LONGEST_EXTENSION));
  return Buffer.byteLength(part) > PART_BYTES ? stem.slice(0, read) + extension : part;
}

function partsOf(name = ''): string[] {
  return name
    .split('/')
    .filter((part) => part !== '' && part !== '.')
    .map((part) => shortened(part.replace(/^\.\.$|\p{Cc}/gu, '_')));
}

/** Where a part of a name may go, in the order of choice. */
function* placesFor(folder: string, part: string, id: string): Generator<string, never> {
  const [stem, extension] = split(part);
  yield join(folder, part);
  for (let n = 1; ; n++) yield join(folder, `${stem}.${id}${n > 1 ? `.${n}` : ''}${extension}`);
}

function statsOf(path: string): Promise<Stats | undefined> {
  return fs.lstat(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== 'ENOENT') throw error;
    return undefined;
  });
}

/** Of a file, its SHA-256. It follows no link. */
async function fingerprintOf(path: string): Promise<string> {
  const stats = await fs.lstat(path);
  const hash = createHash('sha256');
  if (stats.isFile()) {
    for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) hash.update(chunk);
    return hash.digest('hex');
  }
  if (!stats.isDirectory()) return stats.isSymbolicLink() ? `link ${await fs.readlink(path)}` : 'special';
  for (const name of (await fs.readdir(path)).sort())
    hash.update(JSON.stringify([name, await fingerprintOf(join(path, name))]));
  return `folder ${hash.digest('hex')}`;
}

async function unpack(archive: AsyncIterable<Uint8Array>, root: string): Promise<void> {
  const entries = (await import('tar-stream')).default.extract();
  const folders = new Set([root]);
  await fs.mkdir(root);
  const feeding = pipeline(archive, entries);
  // Its failure also ends the loop below.
  feeding.catch(() => {});
  for await (const entry of entries) {
    const { name, type, linkname, mode } = entry.header;
    const path = join(root, name.replace(/\/$/, ''));
    if (!folders.has(dirname(path))) throw new Refused(`${JSON.stringify(name)} has no place in its folder`);
    if (type === 'directory') await fs.mkdir(path).then(() => folders.add(path));
    else if (type === 'symlink') await fs.symlink(linkname ?? '', path);
    else
      await fs.writeFile(path, entry as AsyncIterable<Uint8Array>, {
        flag: 'wx',
        mode: mode & 0o100 ? 0o777 : 0o666,
      });
    entry.resume();
  }
  await feeding;
}

/** False if something else got there first. A folder, or a disk without hard links, can only be renamed. */
function moveIn(draft: string, path: string): Promise<boolean> {
  return fs.link(draft, path).then(
    () => true,
    async ({ code }: NodeJS.ErrnoException) => code !== 'EEXIST' && fs.rename(draft, path).then(() => true),
  );
}

/** So that after a replay the name goes to the result that counts. */
async function newestFirstByName(
  values: AsyncIterable<ShownValue> | Iterable<ShownValue>,
): Promise<ShownValue[]> {
  const byName = new Map<string, ShownValue[]>();
  for await (const value of values) {
    const namesakes = byName.get(value.name ?? value.id) ?? [];
    byName.set(value.name ?? value.id, namesakes);
    namesakes.push(value);
  }
  return [...byName.values()].flatMap((namesakes) => namesakes.reverse());
}

/** Each appears whole or not at all. One that is there already stays, and one whose name is taken gets its id in it. */
export async function* saveValues(
  agent: Pick<AgentControl, 'read'>,
  values: AsyncIterable<ShownValue> | Iterable<ShownValue>,
  root: string,
  signal?: AbortSignal,
): AsyncGenerator<SavedValue> {
  const taken = new Set<string>();

  async function folderFor(parts: readonly string[], id: string): Promise<string> {
    let folder = root;
    await makeFolders(root);
    for (const part of parts) {
      for (folder of placesFor(folder, part, id)) {
        const stats = await statsOf(folder);
        if (stats === undefined) await makeFolders(folder);
        if (stats === undefined || (stats.isDirectory() && !taken.has(folder))) break;
      }
    }
    return folder;
  }

  async function save({ id, name, uri }: ShownValue): Promise<string> {
    const parts = partsOf(name);
    const folder = await folderFor(parts.slice(0, -1), id);
    const payload = parseUri(uri);
    const stored = payload.scheme === 'koalja-file' ? payload : undefined;
    const draft = join(folder, `.troupe-${process.pid}-${id}`);
    let fetching: Promise<string> | undefined;
    const fetched = (): Promise<string> =>
      (fetching ??= (
        stored?.isDir
          ? unpack(agent.read({ id }, signal), draft)
          : fs.writeFile(draft, agent.read({ id }, signal), {
              flag: 'wx',
              mode: stored?.executable ? 0o777 : 0o666,
            })
      ).then(() => draft));
    const isAt = async (path: string): Promise<boolean> =>
      (await fingerprintOf(path)) ===
      (stored?.isDir === false ? stored.digest : await fingerprintOf(await fetched()));
    try {
      for (const places = placesFor(folder, parts.at(-1) ?? id, id); ; ) {
        const path = places.next().value;
        if (taken.has(path)) continue;
        if (!(await statsOf(path)) && (await moveIn(await fetched(), path))) return path;
        if (await isAt(path)) return path;
      }
    } finally {
      await fs.rm(draft, { recursive: true, force: true });
    }
  }

  for (const value of await newestFirstByName(values)) {
    const path = await save(value).catch((cause: unknown) => {
      throw new Refused(`cannot write the value ${value.id} into ${root}: ${messageOf(cause)}`, { cause });
    });
    taken.add(path);
    yield { id: value.id, path };
  }
}
