import type { AgentControl } from '../../actors/ports/agent.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { errorOf, failureOf, LONGEST_MESSAGE, type SentFailure } from '../shared/failures.ts';

/**
 * The control socket speaks HTTP. A request is `POST /v1/METHOD` with a JSON body; one with bytes has its JSON in the
 * query and those as its body. The answer is JSON lines, or bytes for `read`. Its outcome comes last, in a
 * trailer, so that an answer which breaks off can never pass for a whole one.
 */
export const PREFIX = '/v1/';
export const OUTCOME = 'troupe-outcome';

type Shape<Method> = Method extends (...parameters: never[]) => Promise<unknown> ? 'call' : 'stream';

export const METHODS: { readonly [Name in keyof AgentControl]: Shape<AgentControl[Name]> } = {
  status: 'call',
  events: 'stream',
  why: 'call',
  logs: 'stream',
  apply: 'call',
  settled: 'call',
  delete: 'call',
  down: 'call',
  stop: 'call',
  start: 'call',
  restart: 'call',
  history: 'call',
  rollback: 'call',
  update: 'call',
  exec: 'stream',
  resize: 'call',
  stats: 'call',
  setSecret: 'call',
  removeSecret: 'call',
  secrets: 'call',
  push: 'call',
  pushAll: 'stream',
  drained: 'call',
  flush: 'call',
  values: 'stream',
  value: 'call',
  read: 'stream',
  lineage: 'stream',
  replay: 'call',
  replayStale: 'call',
  failed: 'stream',
  retry: 'call',
  discard: 'call',
  retryEach: 'stream',
  discardEach: 'stream',
  retryAll: 'call',
  discardAll: 'call',
  repair: 'call',
  nats: 'call',
  fleetApply: 'call',
  fleetDelete: 'call',
  fleetStatus: 'call',
  fleetProgress: 'call',
  fleetHistory: 'call',
  fleetRollback: 'call',
  fleetRollout: 'call',
  fleetExport: 'call',
  fleetImport: 'call',
  fleetEnrol: 'call',
  fleetLabel: 'call',
  fleetRevoke: 'call',
  fleetResume: 'call',
  fleetSetSecret: 'call',
  fleetRemoveSecret: 'call',
  fleetSecrets: 'call',
  inspector: 'call',
  supportBundle: 'stream',
};

/** Requests carry manifests and secrets as bytes, which JSON lacks. */
export function encodeRequest(request: unknown): string {
  return JSON.stringify(request, function (this: Record<string, unknown>, key, converted: unknown) {
    const value = this[key];
    return value instanceof Uint8Array ? { $base64: Buffer.from(value).toString('base64') } : converted;
  });
}

export function decodeRequest(text: string): object {
  try {
    const request: unknown = JSON.parse(text, (_, value: { $base64?: unknown } | null) =>
      typeof value?.$base64 === 'string' ? Buffer.from(value.$base64, 'base64') : value,
    );
    if (typeof request === 'object' && request !== null) return request;
  } catch {
    // The parser's message would quote the text, which may hold a secret.
  }
  throw new Refused('the request is not a JSON object');
}

/** Room for the longest message when each character takes six bytes in JSON, and then base64. */
export const MAX_HEADER_BYTES = LONGEST_MESSAGE * 10;

export function encodeFailure(error: unknown): string {
  return Buffer.from(JSON.stringify(failureOf(error))).toString('base64');
}

export function decodeFailure(outcome: string): Error {
  return errorOf(JSON.parse(Buffer.from(outcome, 'base64').toString()) as SentFailure);
}
