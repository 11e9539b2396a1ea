import { createHash } from 'node:crypto';
import { basename, dirname, relative } from 'node:path/posix';
import { type Held, INLINE_BYTES } from '../../actors/ports/files.ts';
import type { PayloadCache } from '../../actors/ports/fleet.ts';
import { Corrupt, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { OUTPUT_NAME } from '../../machines/pipelines/executors/staging.ts';
import {
  dataUri,
  type FileUri,
  fileUri,
  parseUri,
  safeLocalPath,
  uploadPath,
} from '../../machines/pipelines/values/uri.ts';
import type { Payload } from '../../machines/pipelines/values/value.ts';
import { staysInside } from '../shared/disk/tree.ts';
import {
  folderName,
  LONGEST_INLINE_URI,
  linkAmongValues,
  matcherOf,
  partsOf,
  tooLarge,
} from '../shared/payload-rules.ts';

type Node =
  | { kind: 'file'; bytes: Uint8Array; executable: boolean }
  | { kind: 'link'; target: string }
  | { kind: 'folder'; children: Map<string, Node> };

/** What a stand-in executor does to paths below a workspace's `inputsPath` and `outputsPath`. */
export interface FakeDisk {
  readBytes(path: string): Uint8Array;
  readText(path: string): string;
  /** The sorted names in a folder, or `undefined` if there is none. */
  list(path: string): string[] | undefined;
  /** Like `makeFolder` and `makeLink`, this makes missing parents. */
  write(path: string, content: string | Uint8Array, options?: { executable?: boolean }): void;
  makeFolder(path: string): void;
  makeLink(path: string, target: string): void;
}

export interface FakeFiles extends PayloadCache {
  readonly disk: FakeDisk;
  /** While set, whatever needs room rejects with `Unavailable`. */
  full: boolean;
  /** Alters a stored payload behind the store's back. */
  damage(uri: string): void;
  payloadCount(): number;
  /** A stored file's bytes, at once; nothing if it is missing. */
  peek(uri: string): Uint8Array | undefined;
}

const ABANDONED = 'abandoned';
const WORK = '/files/work';
const folder = (): Node & { kind: 'folder' } => ({ kind: 'folder', children: new Map() });
const keyOf = ({ digest, isDir, executable }: Omit<FileUri, 'scheme' | 'localPath'>): string =>
  `${digest}/${isDir}/${executable ?? false}`;
const sha256 = (content: string | Uint8Array): string => createHash('sha256').update(content).digest('hex');

/** A file store in memory, with no timer. Keep the same one across a simulated crash. */
export function fakeFiles({ now = (): number => 0, totalBytes = 2 ** 40 } = {}): FakeFiles {
  const root = folder();
  const payloads = new Map<string, { node: Node; storedAt: number }>();
  const heldLists = new Map<string, Held[]>();
  /** Those of the sweeps under way, which spare what is stored meanwhile even if the clock is set back. */
  const cutoffs = new Set<{ ms: number }>();

  function stamp(): number {
    for (const cutoff of cutoffs) cutoff.ms = Math.min(cutoff.ms, now());
    return now();
  }

  function find(path: string): Node | undefined {
    let node: Node | undefined = root;
    for (const part of partsOf(`./${path}`))
      node = node?.kind === 'folder' ? node.children.get(part) : undefined;
    return node;
  }

  function folderAt(path: string): Map<string, Node> {
    let { children } = root;
    for (const part of partsOf(`./${path}`)) {
      const child = children.get(part) ?? folder();
      if (child.kind !== 'folder') throw new Refused(`cannot write ${path}: a file is in the way`);
      children.set(part, child);
      children = child.children;
    }
    return children;
  }

  function place(path: string, node: Node): void {
    folderAt(dirname(path)).set(relative(dirname(path), path), node);
  }

  function needRoom(): void {
    if (files.full) throw new Unavailable('the disk that holds /files is full');
  }

  function keep(node: Node, localPath: (digest: string) => string): Payload {
    needRoom();
    const digest = digestOf(node);
    const executable = node.kind === 'file' && node.executable ? (true as const) : undefined;
    const key = { digest, isDir: node.kind === 'folder', executable };
    payloads.set(keyOf(key), { node: copyOf(node), storedAt: stamp() });
    return { uri: fileUri({ ...key, localPath: localPath(digest) }), size: sizeOf(node) };
  }

  function stored(uri: FileUri): { node: Node; storedAt: number } {
    const payload = payloads.get(keyOf(uri));
    if (!payload) throw new Corrupt(`the payload ${uri.digest} is missing from the file store`);
    return payload;
  }

  function fetch(uri: string): Node {
    const parsed = parseUri(uri);
    if (parsed.scheme === 'data') return { kind: 'file', bytes: parsed.bytes, executable: false };
    const { node } = stored(parsed);
    if (digestOf(node) !== parsed.digest)
      throw new Corrupt(`the payload ${parsed.digest} fails its checksum`);
    return copyOf(node);
  }

  const disk: FakeDisk = {
    readBytes(path) {
      const node = find(path);
      if (node?.kind !== 'file') throw new Error(`${path} is not a file`);
      return node.bytes.slice();
    },
    readText: (path) => Buffer.from(disk.readBytes(path)).toString(),
    list(path) {
      const node = find(path);
      return node?.kind === 'folder' ? [...node.children.keys()].sort() : undefined;
    },
    write: (path, content, { executable = false } = {}) =>
      place(path, { kind: 'file', bytes: new Uint8Array(Buffer.from(content)), executable }),
    makeFolder: (path) => void folderAt(path),
    makeLink: (path, target) => place(path, { kind: 'link', target }),
  };

  const files: FakeFiles = {
    disk,
    full: false,
    payloadCount: () => payloads.size,
    peek(uri) {
      const parsed = parseUri(uri);
      if (parsed.scheme === 'data') return parsed.bytes;
      const node = payloads.get(keyOf(parsed))?.node;
      return node?.kind === 'file' ? node.bytes : undefined;
    },
    damage(uri) {
      const payload = stored(parseUri(uri) as FileUri);
      payload.node = {
        kind: 'file',
        bytes: new Uint8Array(Buffer.from(`damaged ${uri}`)),
        executable: false,
      };
    },

    async put(bytes, { maxBytes = Number.POSITIVE_INFINITY, signal } = {}) {
      const chunks: Buffer[] = [];
      let size = 0;
      signal?.throwIfAborted();
      for await (const chunk of bytes) {
        signal?.throwIfAborted();
        size += chunk.length;
        if (size > maxBytes) throw tooLarge(maxBytes);
        chunks.push(Buffer.from(chunk));
      }
      return keep(
        { kind: 'file', bytes: new Uint8Array(Buffer.concat(chunks)), executable: false },
        uploadPath,
      );
    },

    async putSmall(bytes, mediaType) {
      const uri = bytes.length <= INLINE_BYTES ? dataUri(bytes, mediaType) : undefined;
      return uri && uri.length <= LONGEST_INLINE_URI ? { uri, size: bytes.length } : files.put([bytes]);
    },

    async accept(uri) {
      const parsed = parseUri(uri);
      if (parsed.scheme === 'data') {
        const size = parsed.bytes.length;
        return size <= INLINE_BYTES && uri.length <= LONGEST_INLINE_URI
          ? { uri, size }
          : files.put([parsed.bytes]);
      }
      const payload = stored(parsed);
      payload.storedAt = stamp();
      return { uri, size: sizeOf(payload.node) };
    },

    async receive(uri, bytes) {
      const key = parseUri(uri);
      if (key.scheme === 'data') return;
      const chunks: Uint8Array[] = [];
      for await (const chunk of bytes) chunks.push(Buffer.from(chunk));
      const whole = new Uint8Array(Buffer.concat(chunks));
      const node: Node | undefined = key.isDir
        ? await unpacked(whole).catch(() => undefined)
        : { kind: 'file', bytes: whole, executable: key.executable === true };
      if (node === undefined || digestOf(node) !== key.digest)
        throw new Corrupt(`the payload ${key.digest} arrived damaged`);
      keep(node, uploadPath);
    },

    async *read(uri, signal) {
      signal?.throwIfAborted();
      const node = fetch(uri);
      if (node.kind === 'file') yield node.bytes;
      else yield* archiveOf(node);
    },

    async copyTo(uri, path, signal) {
      signal?.throwIfAborted();
      needRoom();
      if (disk.list(path)?.length)
        throw new Refused(`cannot write ${path}: another file or folder is in the way`);
      place(path, fetch(uri));
    },

    workspace(name) {
      const inputsPath = `${WORK}/${folderName(name)}/inputs`;
      const outputsPath = `${WORK}/${name}/outputs`;
      return {
        inputsPath,
        outputsPath,
        rootPath: `${WORK}/${name}/root`,
        volumesPath: '/volumes',
        async furnish(mounts) {
          for (const { path, contents, executable } of mounts.files)
            disk.write(`${WORK}/${name}/root${path}`, contents, { executable });
          for (const { source, target } of mounts.volumes)
            disk.makeLink(`${WORK}/${name}/root${target}`, source);
        },
        async stage({ inputs, folders = [], outputs }, signal) {
          signal?.throwIfAborted();
          needRoom();
          heldLists.delete(name);
          folderAt(`${WORK}/${name}`).delete(ABANDONED);
          place(inputsPath, folder());
          place(outputsPath, folder());
          for (const each of folders) place(`${inputsPath}/${folderName(each)}`, folder());
          const staged = inputs.map(({ path, uri }) => [partsOf(path).join('/'), fetch(uri)] as const);
          for (const [path, node] of staged) place(`${inputsPath}/${path}`, node);
          for (const output of outputs) place(`${outputsPath}/${folderName(output)}`, folder());
        },
        async store(output, localPath, _settled, signal) {
          signal?.throwIfAborted();
          let label = '';
          let node = find(outputsPath);
          for (const part of [folderName(output), ...partsOf(localPath)]) {
            label += label ? `/${part}` : part;
            node = node?.kind === 'folder' ? node.children.get(part) : undefined;
            if (node?.kind === 'link') throw new Refused(`"${label}" is a symbolic link`);
          }
          if (!node) throw new NotFound(`"${label}" does not exist`);
          for (const [path, entry] of below(node)) {
            if (entry.kind === 'link' && !staysInside(entry.target, partsOf(path).length - 1)) {
              throw new Refused(`"${label}/${path}" is a symbolic link which may lead out of its folder`);
            }
          }
          return keep(node, () => safeLocalPath(localPath));
        },
        async storeEach(output, glob, _settled, take, signal) {
          const matches = await matcherOf(glob);
          for (const [path, node] of below(find(`${outputsPath}/${folderName(output)}`) ?? folder())) {
            signal?.throwIfAborted();
            if (
              node.kind === 'link' &&
              (matches(path) || !staysInside(node.target, partsOf(path).length - 1))
            )
              throw linkAmongValues(`${output}/${path}`);
            if (node.kind === 'file' && matches(path))
              await take({ ...keep(node, () => OUTPUT_NAME), name: path });
          }
        },
        holdsFiles: async (output) => Boolean(disk.list(`${outputsPath}/${folderName(output)}`)?.length),
        async hold(entries) {
          needRoom();
          folderAt(`${WORK}/${name}`);
          const list = heldLists.get(name) ?? [];
          heldLists.set(name, list);
          for (const entry of entries) list.push({ ...entry });
          return list.length - entries.length;
        },
        async *held() {
          yield* heldLists.get(name) ?? [];
        },
        async abandon() {
          if (find(`${WORK}/${name}`)) place(`${WORK}/${name}/${ABANDONED}`, folder());
        },
        isAbandoned: async () => find(`${WORK}/${name}/${ABANDONED}`) !== undefined,
        async writtenBytes() {
          const held = new Map(heldLists.get(name)?.map(({ uri, size }) => [uri, size]));
          return [...held.values()].reduce((sum, size) => sum + size, sizeOf(find(outputsPath) ?? folder()));
        },
      };
    },
    workspaces: async () => disk.list(WORK) ?? [],
    async removeWorkspace(name) {
      folderAt(WORK).delete(folderName(name));
      heldLists.delete(name);
    },

    async sweep(needed, graceMs) {
      const cutoff = { ms: now() - graceMs };
      const heldUris = (): string[] => [...heldLists.values()].flat().map(({ uri }) => uri);
      const uris = heldUris();
      cutoffs.add(cutoff);
      try {
        for await (const uri of needed) uris.push(uri);
      } finally {
        cutoffs.delete(cutoff);
      }
      const digests = new Set([...uris, ...heldUris()].map((uri) => /[0-9a-f]{64}/.exec(uri)?.[0]));
      const result = { removed: 0, freedBytes: 0 };
      for (const [key, { node, storedAt }] of payloads) {
        if (storedAt >= cutoff.ms || digests.has(key.slice(0, 64))) continue;
        payloads.delete(key);
        result.removed += 1;
        result.freedBytes += sizeOf(node);
      }
      return result;
    },

    async space() {
      const used = [...payloads.values()].reduce((sum, { node }) => sum + sizeOf(node), 0);
      return { freeBytes: files.full ? 0 : Math.max(0, totalBytes - used), totalBytes };
    },
  };
  return files;
}

function copyOf(node: Node): Node {
  if (node.kind === 'folder')
    return { ...node, children: new Map([...node.children].map(([name, child]) => [name, copyOf(child)])) };
  return node.kind === 'file' ? { ...node, bytes: new Uint8Array(node.bytes) } : node;
}

function* below(node: Node, prefix = ''): Generator<[string, Node]> {
  if (node.kind !== 'folder') return;
  const children = [...node.children].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  for (const [name, child] of children) {
    yield [prefix + name, child];
    yield* below(child, `${prefix}${name}/`);
  }
}

function digestOf(top: Node): string {
  if (top.kind === 'file') return sha256(top.bytes);
  const lines = [...below(top)].map(([path, node]) => {
    if (node.kind === 'file') return [node.executable ? 'executable' : 'file', path, sha256(node.bytes)];
    return [node.kind, path, node.kind === 'link' ? node.target : ''];
  });
  return sha256(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
}

function sizeOf(node: Node): number {
  if (node.kind === 'folder')
    return [...node.children.values()].reduce((sum, child) => sum + sizeOf(child), 0);
  return node.kind === 'file' ? node.bytes.length : 0;
}

async function unpacked(archive: Uint8Array): Promise<Node> {
  const entries = (await import('tar-stream')).default.extract();
  const top = folder();
  const folders = new Map([['.', top]]);
  entries.end(Buffer.from(archive));
  for await (const entry of entries) {
    const { name, type, linkname, mode } = entry.header;
    const chunks: Uint8Array[] = [];
    for await (const chunk of entry as AsyncIterable<Uint8Array>) chunks.push(chunk);
    const file: Node = {
      kind: 'file',
      bytes: new Uint8Array(Buffer.concat(chunks)),
      executable: (mode & 0o100) !== 0,
    };
    const node: Node = type === 'directory' ? folder() : linkname ? { kind: 'link', target: linkname } : file;
    if (node.kind === 'folder') folders.set(name.slice(0, -1), node);
    folders.get(dirname(name))?.children.set(basename(name), node);
  }
  return top;
}

async function* archiveOf(top: Node): AsyncGenerator<Uint8Array> {
  const pack = (await import('tar-stream')).default.pack();
  const mtime = new Date(0);
  for (const [name, node] of below(top)) {
    if (node.kind === 'folder') pack.entry({ name: `${name}/`, type: 'directory', mtime }, '');
    else if (node.kind === 'link') pack.entry({ name, type: 'symlink', linkname: node.target, mtime }, '');
    else pack.entry({ name, mode: node.executable ? 0o755 : 0o644, mtime }, Buffer.from(node.bytes));
  }
  pack.finalize();
  yield* pack as AsyncIterable<Uint8Array>;
}
