import type { Inputs } from '../../machines/pipelines/values/value.ts';
import type { Connection } from './runtime.ts';

export interface OfferedSnapshot {
  readonly id: string;
  readonly inputs: Inputs;
}

/** A snapshot as an executor sends it back. */
export interface QuotedSnapshot {
  readonly id: string;
  readonly inputs: Readonly<Record<string, readonly { readonly id: string; readonly uri: string }[]>>;
}

/** What one run's executor may ask of the agent. `Refused` and `Unavailable` reach it as gRPC statuses. */
export interface ExecutorCalls {
  /** Waits for a snapshot until `signal` aborts, then resolves with nothing. */
  next(signal: AbortSignal): Promise<OfferedSnapshot | undefined>;
  ack(snapshotId: string): Promise<void>;
  executeTemplate(template: string, snapshot: QuotedSnapshot | undefined): Promise<string | Uint8Array>;
  /** The value's id, or nothing when the output is full and the executor must try again. `signal` aborts if it stops waiting. */
  outputReady(
    output: string,
    uri: string,
    snapshot: QuotedSnapshot | undefined,
    signal?: AbortSignal,
  ): Promise<string | undefined>;
  /** `output` comes from `task.CreateFileURI`; `volume` is what `fs.CreateFileURI` has in its place. */
  createFileUri(
    where: { readonly output: string } | { readonly volumeName: string; readonly volumePath: string },
    localPath: string,
  ): Promise<string>;
  read(uri: string): AsyncIterable<Uint8Array>;
}

/** Whether to serve a connection. After `Unavailable` it is kept waiting, and the question is asked again. */
export type Gate = (connection: Connection) => Promise<boolean>;

export interface Listener {
  readonly port: number;
  close(): Promise<void>;
}

/** Koalja's gRPC services. Its calls carry no identity, so each run gets a listener of its own. */
export interface ExecutorServices {
  /** Port 0 picks a free one. Rejects with `Refused` if the port is taken. */
  listen(host: string, port: number, calls: ExecutorCalls, gate: Gate): Promise<Listener>;
}
