import type { AgentEvent } from '../../machines/kit/events.ts';

/** The newest events, kept across restarts. */
export interface EventLog {
  /** Never throws. */
  add(event: AgentEvent): void;
  /** Oldest first. With `follow` it goes on until `signal` aborts; a reader that falls too far behind skips ahead. */
  read(options: { readonly follow?: boolean }, signal: AbortSignal): AsyncIterable<AgentEvent>;
}
