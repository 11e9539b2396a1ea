/**
 * A command to a device. The operator asks for a challenge, opens a session with it, and then pulls the answer as
 * JSON lines. So no clock is trusted, nothing can be replayed, and a slow reader holds up the device's writing.
 */
import type { RemoteControl } from '../../actors/ports/agent.ts';
import type { SentFailure } from '../shared/failures.ts';

export type RemoteStep =
  | {
      readonly do: 'open';
      readonly method: keyof RemoteControl;
      readonly request: object;
      readonly revision: number;
    }
  | { readonly do: 'pull' | 'close' }
  /** Without bytes, it is the end of the input. */
  | { readonly do: 'input'; readonly base64?: string };

/** What is signed. `count` rises within a session. */
export type RemoteMessage = RemoteStep & {
  readonly fleet: string;
  readonly device: string;
  readonly challenge: string;
  readonly count: number;
};

export type RemoteLine =
  { readonly item?: unknown } | { readonly failure: SentFailure } | { readonly done: true };

/** The longest that a device holds a request before it says that there is nothing yet. */
export const HOLD_MS = 5000;
export const PIECE_BYTES = 64 * 1024;
