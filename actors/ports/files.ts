import type { Payload } from '../../machines/pipelines/values/value.ts';

/** The most bytes that ride inside a `data:` URI. */
export const INLINE_BYTES = 1024;

export type Bytes = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** A payload that an executor published, waiting for its snapshot to commit. */
export interface Held extends Payload {
  readonly output: string;
}

/** The private folders of one run. Opening the same name again finds what is already there. */
export interface Workspace {
  /** Host path. Holds `NAME/INDEX/LOCAL_PATH` for each staged input. */
  readonly inputsPath: string;
  /** Host path. Holds one folder for each output. */
  readonly outputsPath: string;
  /** Host path. For a run on the host, it holds what a container would have mounted. */
  readonly rootPath: string;
  /** Host path, which all workspaces share. Holds a folder for each named volume of runs on the host. */
  readonly volumesPath: string;
  /**
   * Puts files, and links to volumes, at their absolute paths below `rootPath`. A volume's `source` is a path or
   * a name, and is made if it is missing. One that is read-only is `Refused` then.
   */
  furnish(mounts: {
    readonly files: readonly {
      readonly path: string;
      readonly contents: Uint8Array;
      readonly executable?: boolean;
    }[];
    readonly volumes: readonly {
      readonly source: string;
      readonly target: string;
      readonly readOnly: boolean;
    }[];
  }): Promise<void>;
  /**
   * Starts afresh: puts each payload at its path below `inputsPath`, after checking its checksum, and makes
   * an empty folder, which any user can write to, for each output. `copy` is for a run that no read-only
   * mount keeps from its inputs.
   */
  stage(
    layout: {
      readonly inputs: readonly { readonly path: string; readonly uri: string }[];
      /** Made below `inputsPath` even if no payload goes into them. */
      readonly folders?: readonly string[];
      readonly outputs: readonly string[];
      readonly copy: boolean;
    },
    signal?: AbortSignal,
  ): Promise<void>;
  /**
   * Stores the file or folder at `localPath` of an output's folder and leaves it there, so that this can be
   * repeated. `NotFound` if it is absent; `Refused` if it is, or holds, a way out of that folder or a special
   * file. `settled` says that the executor has ended, so nothing can change the file any more:
   * never true under a warm worker, whose container lives on. It spares a copy of a large file.
   */
  store(output: string, localPath: string, settled: boolean, signal?: AbortSignal): Promise<Payload>;
  /**
   * Stores in the same way each file below an output's folder whose path matches, and gives it to `take` with that
   * path as its name, in the order of the names' bytes. A link that matches, or may lead out, is `Refused`.
   */
  storeEach(
    output: string,
    glob: string,
    settled: boolean,
    take: (payload: Payload) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<void>;
  /** Whether anything is in an output's folder. */
  holdsFiles(output: string): Promise<boolean>;
  /** Adds these to the run's held list, which survives a crash, and gives the index of the first. */
  hold(entries: readonly Held[]): Promise<number>;
  /** The held list, in order. */
  held(): AsyncIterable<Held>;
  /** Notes, so that it survives a crash, that what the run leaves is no result. It holds until the next `stage`. */
  abandon(): Promise<void>;
  isAbandoned(): Promise<boolean>;
  /** The room that the run's outputs take on the disk, with the payloads on its held list. */
  writtenBytes(): Promise<number>;
}

export interface DiskSpace {
  readonly freeBytes: number;
  readonly totalBytes: number;
}

/**
 * The content-addressed payload store. Every method takes both `data:` and `koalja-file:` URIs, and streams.
 * A full or failing disk rejects with `Unavailable`, a missing or altered payload with `Corrupt`.
 */
export interface Files {
  /** Stores a file. Past `maxBytes` it refuses, and keeps nothing. */
  put(
    bytes: Bytes,
    options?: { readonly maxBytes?: number; readonly signal?: AbortSignal },
  ): Promise<Payload>;
  /** A `data:` URI for up to 1 KiB, and a stored file for more. */
  putSmall(bytes: Uint8Array, mediaType: string): Promise<Payload>;
  /** Vets a URI from an executor and gives its payload; a long `data:` URI becomes a stored file. */
  accept(uri: string): Promise<Payload>;
  /** A file's bytes, or a folder as a tar archive. Fails at the end if the checksum is wrong. */
  read(uri: string, signal?: AbortSignal): AsyncIterable<Uint8Array>;
  /** Copies a file or folder to a host path, where it appears whole or not at all. */
  copyTo(uri: string, path: string, signal?: AbortSignal): Promise<void>;

  workspace(name: string): Workspace;
  workspaces(): Promise<string[]>;
  removeWorkspace(name: string): Promise<void>;

  /**
   * Removes the payloads that `needed` does not name, apart from those on a held list and those stored (or
   * stored again) less than `graceMs` before the sweep began or during it. Removes nothing if `needed` fails.
   */
  sweep(needed: AsyncIterable<string>, graceMs: number): Promise<{ removed: number; freedBytes: number }>;
  space(): Promise<DiskSpace>;
}

export async function bytesOf(chunks: Bytes): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  const whole = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

/** A short stream becomes a `data:` URI. A long one is stored without being held in memory. */
export async function payloadOf(
  files: Files,
  chunks: AsyncIterable<Uint8Array>,
  mediaType: string,
  options: Parameters<Files['put']>[1],
): Promise<Payload> {
  const iterator = chunks[Symbol.asyncIterator]();
  const head: Uint8Array[] = [];
  for (let size = 0; size <= INLINE_BYTES; ) {
    const next = await iterator.next();
    if (next.done) return files.putSmall(await bytesOf(head), mediaType);
    head.push(next.value);
    size += next.value.length;
  }
  async function* whole(): AsyncGenerator<Uint8Array> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return files.put(whole(), options);
}
