/** What the agent keeps in its state folder. */
import type { AgentEvent } from '../../machines/kit/events.ts';

/**
 * Small JSON documents that outlive the agent, by any text as key. A write is whole or absent, whatever
 * happens; on a full disk it rejects with `Unavailable` and the earlier document stays.
 */
export interface Records<T> {
  all(): Promise<ReadonlyMap<string, T>>;
  get(key: string): Promise<T | undefined>;
  put(key: string, record: T): Promise<void>;
  delete(key: string): Promise<void>;
}

/** The newest events, kept across restarts. */
export interface EventLog {
  /** Never throws. */
  add(event: AgentEvent): void;
  /** Oldest first. With `follow` it goes on until `signal` aborts; a reader that falls too far behind skips ahead. */
  read(options: { readonly follow?: boolean }, signal: AbortSignal): AsyncIterable<AgentEvent>;
}

export type SecretType = 'Environment' | 'File';

export interface Secret {
  /** Without a type it serves as either. */
  readonly type?: SecretType;
  readonly value: Uint8Array;
}

export interface Secrets {
  get(name: string): Promise<Secret | undefined>;
}
