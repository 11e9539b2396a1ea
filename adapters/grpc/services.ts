import { status } from '@grpc/grpc-js';
import type { ExecutorCalls } from '../../actors/ports/executor-services.ts';
import { fileView } from './file-view.ts';
import { millisecondsOf, quotedSnapshot, type Snapshot, snapshotMessage, type Time } from './messages.ts';
import { StatusError } from './statuses.ts';

const SCHEME = 'koalja-file';
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** `signal` aborts when the caller gives up or the listener closes. */
export type Method = (request: never, calls: ExecutorCalls, signal: AbortSignal) => Promise<object>;

async function next(
  { WaitTimeout }: { WaitTimeout: Time | null },
  calls: ExecutorCalls,
  signal: AbortSignal,
): Promise<object> {
  if (WaitTimeout === null) throw new StatusError(status.INVALID_ARGUMENT, 'WaitTimeout is required');
  const waiting = new AbortController();
  const stop = (): void => waiting.abort();
  const timer = setTimeout(stop, Math.min(Math.max(millisecondsOf(WaitTimeout), 0), LONGEST_TIMER_MS));
  signal.addEventListener('abort', stop);
  try {
    const snapshot = await calls.next(waiting.signal);
    signal.throwIfAborted();
    return snapshot ? { Snapshot: snapshotMessage(snapshot) } : { NoSnapshotYet: true };
  } finally {
    clearTimeout(timer);
  }
}

function noVolumes(): never {
  throw new StatusError(
    status.UNIMPLEMENTED,
    'Troupe mounts inputs and outputs itself: write below .outputs.NAME.mountPath, and read with CreateFileView',
  );
}

/** By the names in proto/. */
export const SERVICES: Readonly<Record<string, Readonly<Record<string, Method>>>> = {
  'task.SnapshotService': {
    Next: next,
    async Ack({ SnapshotID }: { SnapshotID: string }, calls) {
      await calls.ack(SnapshotID);
      return {};
    },
    async ExecuteTemplate(request: { Template: string; Snapshot: Snapshot | null }, calls) {
      const result = await calls.executeTemplate(request.Template, quotedSnapshot(request.Snapshot));
      // The encoder would take a string for base64.
      return { Result: typeof result === 'string' ? Buffer.from(result) : result };
    },
  },
  'task.OutputReadyNotifier': {
    async OutputReady(
      request: { OutputName: string; AnnotatedValueData: string; Snapshot: Snapshot | null },
      calls,
      signal,
    ) {
      const id = await calls.outputReady(
        request.OutputName,
        request.AnnotatedValueData,
        quotedSnapshot(request.Snapshot),
        signal,
      );
      return id === undefined ? {} : { Accepted: true, AnnotatedValueID: id };
    },
  },
  'task.OutputFileSystemService': {
    async CreateFileURI({ OutputName, LocalPath }: { OutputName: string; LocalPath: string }, calls) {
      return { URI: await calls.createFileUri({ output: OutputName }, LocalPath) };
    },
  },
  'fs.FileSystem': {
    CreateVolumeForWrite: noVolumes,
    CreateVolumeForRead: noVolumes,
    async CreateFileURI(
      request: { Scheme: string; VolumeName: string; VolumePath: string; LocalPath: string },
      calls,
    ) {
      if (request.Scheme !== '' && request.Scheme !== SCHEME) {
        throw new StatusError(status.INVALID_ARGUMENT, `Scheme must be ${SCHEME}, not ${request.Scheme}`);
      }
      const volume = { volumeName: request.VolumeName, volumePath: request.VolumePath };
      return { URI: await calls.createFileUri(volume, request.LocalPath) };
    },
    CreateFileView: ({ URI, Preview }: { URI: string; Preview: boolean }, calls, signal) =>
      fileView(calls.read(URI), Preview, signal),
  },
};
