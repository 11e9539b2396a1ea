import { createHash } from 'node:crypto';
import { basename, dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pack } from 'tar-stream';
import { unlockAll } from '../shared/locked-folders.ts';
import { getJson } from './client/client.ts';
import { type Engine, type StreamRequest, tolerate } from './engine/engine.ts';

const EMPTY_IMAGE = 'localhost/troupe-empty';

function foldersArchive(names: readonly string[]): NodeJS.ReadableStream {
  const archive = pack();
  for (const name of names) archive.entry({ name, type: 'directory', mode: 0o777 });
  archive.finalize();
  return Readable.from(archive, { objectMode: false });
}

/**
 * Opens the folders that a container made as another user. The engine sets a folder's mode when it unpacks an archive
 * over it, also in a container that never runs, so this needs no program and no registry.
 */
export async function unlockFolder(engine: Engine, folder: string, signal?: AbortSignal): Promise<void> {
  const what = `unlock ${folder}`;
  const call = { what, signal };
  const name = `troupe-unlock-${createHash('sha256').update(folder).digest('hex').slice(0, 12)}`;
  const upload = (request: StreamRequest): Promise<string> =>
    engine.scoped(signal, async (scope) => text(await engine.open({ what }, scope, request)));

  const image = await engine
    .call(call, (docker, abortSignal) => getJson<object>(docker, `/images/${EMPTY_IMAGE}/json`, abortSignal))
    .catch(tolerate(404));
  if (!image) {
    const query = { fromSrc: '-', repo: EMPTY_IMAGE };
    await upload({ method: 'POST', path: '/images/create', query, file: foldersArchive(['mnt']) });
  }
  const body = {
    Image: EMPTY_IMAGE,
    Entrypoint: ['/troupe-runs-nothing'],
    HostConfig: { NetworkMode: 'none', Mounts: [{ Type: 'bind', Source: dirname(folder), Target: '/mnt' }] },
  };
  await engine
    .call(call, (docker, abortSignal) =>
      docker.createContainer({ _query: { name }, _body: body, abortSignal } as never),
    )
    .catch(tolerate(409));
  try {
    await unlockAll(folder, async (locked) => {
      const file = foldersArchive(locked.map(({ path }) => join(basename(folder), path)));
      await upload({ method: 'PUT', path: `/containers/${name}/archive`, query: { path: '/mnt' }, file });
    });
  } finally {
    await engine.call(call, (docker, abortSignal) => docker.getContainer(name).remove({ abortSignal }));
  }
}
