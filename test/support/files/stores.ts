import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { Files } from '../../../actors/ports/files.ts';
import type { FakeDisk } from '../../../adapters/memory/files.ts';
import { fileStore } from '../../../adapters/storage/files/index.ts';
import { type FileUri, parseUri } from '../../../machines/pipelines/values/uri.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

export const realDisk: FakeDisk = {
  readBytes: (path) => readFileSync(path),
  readText: (path) => readFileSync(path, 'utf8'),
  list: (path) => (existsSync(path) ? readdirSync(path).sort() : undefined),
  makeFolder: (path) => void mkdirSync(path, { recursive: true }),
  write(path, content, { executable = false } = {}) {
    realDisk.makeFolder(dirname(path));
    writeFileSync(path, content, { mode: executable ? 0o755 : 0o644 });
  },
  makeLink(path, target) {
    realDisk.makeFolder(dirname(path));
    symlinkSync(target, path);
  },
};

/** A store on disk, with a clock that the test moves and a folder outside it. */
export function realStore(scope: Scope, { sync = false, folder = tempDir(scope) } = {}) {
  const clock = { now: Date.now() };
  const reopen = () => fileStore({ folder, sync, now: () => clock.now });
  const pathOf = (uri: string) => {
    const { digest, isDir, executable } = parseUri(uri) as FileUri;
    return join(folder, 'payloads', digest.slice(0, 2), digest + (isDir ? '.d' : executable ? '.x' : ''));
  };
  const damage = (uri: string) => {
    const path = pathOf(uri);
    if (path.endsWith('.d')) return writeFileSync(join(path, 'intruder'), '');
    chmodSync(path, 0o644);
    writeFileSync(path, '\0\0', { flag: 'r+' });
  };
  return { files: reopen(), reopen, folder, clock, pathOf, damage, disk: realDisk, outside: tempDir(scope) };
}

export async function textOf(files: Files, uri: string): Promise<string> {
  return (await buffer(files.read(uri))).toString();
}

/** A staged workspace with the one output `out`, and the path at which an executor would write it. */
export async function run(files: Files, name = 'run', inputs: Record<string, string> = {}, copy = false) {
  const workspace = files.workspace(name);
  const staged = Object.entries(inputs).map(([path, uri]) => ({ path, uri }));
  await workspace.stage({ inputs: staged, outputs: ['out'], copy });
  return { workspace, output: `${workspace.outputsPath}/out/output` };
}

export async function* listed<T>(...items: T[]): AsyncGenerator<T> {
  yield* items;
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}
