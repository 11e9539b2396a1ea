import { Corrupt } from '../../machines/kit/errors.ts';
import { parseUri } from '../../machines/pipelines/values/uri.ts';
import type { Payload } from '../../machines/pipelines/values/value.ts';
import type { Files } from '../ports/files.ts';
import type { Objects, PayloadCache } from '../ports/fleet.ts';

const MOST_REMEMBERED = 10_000;

export interface SharedFiles extends Files {
  /** Sees to it that the object store has this payload, and that no sweep takes it for a while. */
  share(uri: string, signal?: AbortSignal): Promise<void>;
}

/** Nothing for a payload that rides inside its URI. */
export function objectNameOf(uri: string): string | undefined {
  if (uri.startsWith('data:')) return undefined;
  const parsed = parseUri(uri);
  return parsed.scheme === 'data' || parsed.inline
    ? undefined
    : `${parsed.digest}${parsed.isDir ? '.tar' : ''}`;
}

/**
 * Files that every agent of a fleet can read. A payload is in the object store before its URI is given out, and is
 * fetched into the local store when it is first needed there. `sweep` clears only that cache.
 */
export function sharedFiles(
  cache: PayloadCache,
  objects: Objects,
  { now, graceMs }: { readonly now: () => number; readonly graceMs: number },
): SharedFiles {
  const sharedAt = new Map<string, number>();
  const fetching = new Map<string, Promise<void>>();

  async function share(uri: string, signal?: AbortSignal): Promise<void> {
    const name = objectNameOf(uri);
    const began = now();
    if (name === undefined || Math.abs(began - (sharedAt.get(name) ?? -Infinity)) < graceMs / 4) return;
    await objects.put(name, () => cache.read(uri, signal), signal);
    if (sharedAt.size >= MOST_REMEMBERED) sharedAt.clear();
    sharedAt.set(name, began);
  }

  async function shared(storing: Promise<Payload>, signal?: AbortSignal): Promise<Payload> {
    const payload = await storing;
    await share(payload.uri, signal);
    return payload;
  }

  /** Takes no signal, since several runs may be waiting for the one download. */
  function download(uri: string): Promise<void> {
    const name = objectNameOf(uri);
    if (name === undefined) return Promise.resolve();
    const under =
      fetching.get(uri) ?? cache.receive(uri, objects.read(name)).finally(() => fetching.delete(uri));
    fetching.set(uri, under);
    return under;
  }

  /** Does it once more, with fresh copies, if the cache lacks one of the payloads or has a damaged one. */
  async function mending<T>(uris: readonly string[], use: () => Promise<T>): Promise<T> {
    try {
      return await use();
    } catch (error) {
      if (!(error instanceof Corrupt)) throw error;
      for (const uri of uris) await download(uri);
      return use();
    }
  }

  /** Also marks it as used, which keeps it in the cache. */
  async function fetch(uri: string): Promise<void> {
    if (objectNameOf(uri) !== undefined) await mending([uri], () => cache.accept(uri));
  }

  async function using(uris: readonly string[], use: () => Promise<void>): Promise<void> {
    for (const uri of uris) await fetch(uri);
    await mending(uris, use);
  }

  return {
    ...cache,
    share,
    put: (bytes, options) => shared(cache.put(bytes, options), options?.signal),
    putSmall: (bytes, mediaType) => shared(cache.putSmall(bytes, mediaType)),
    accept: (uri) => shared(mending([uri], () => cache.accept(uri))),
    copyTo: (uri, path, signal) => using([uri], () => cache.copyTo(uri, path, signal)),
    async *read(uri, signal) {
      await fetch(uri);
      try {
        yield* cache.read(uri, signal);
      } catch (error) {
        // Some of the damaged bytes may be out already, so only the next read can gain from a fresh copy.
        if (error instanceof Corrupt) await download(uri);
        throw error;
      }
    },
    workspace(name) {
      const workspace = cache.workspace(name);
      return {
        ...workspace,
        stage: (layout, signal) =>
          using(
            layout.inputs.map(({ uri }) => uri),
            () => workspace.stage(layout, signal),
          ),
        store: (output, localPath, settled, signal) =>
          shared(workspace.store(output, localPath, settled, signal), signal),
      };
    },
  };
}
