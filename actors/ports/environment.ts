import type { Notice } from '../../machines/kit/events.ts';

/** What every actor may ask of the agent around it. A simulator replaces all of it. */
export interface Environment {
  /** The agent's `--name`, which is the `troupe.agent` label. */
  readonly agentName: string;
  /** Changes when the machine restarts. What was not flushed under another one may be lost. */
  readonly bootId: string;
  /** Milliseconds since 1970, for stamping records. Never for measuring a wait. */
  now(): number;
  /** From 0 up to 1. */
  random(): number;
  /** SHA-256 in hexadecimal. */
  sha256(text: string): string;
  /** Logs it and, unless its level is `debug`, keeps it as an event. Never throws. */
  report(notice: Notice): void;
}
