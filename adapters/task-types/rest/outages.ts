/** Tells a server that is away, or asks for time, from a request that has failed. */
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Address } from '../../../actors/ports/runtime.ts';
import { Postponed } from '../../../machines/kit/errors.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { retryAfterMs } from '../../shared/retry-after.ts';
import type { RestRequest } from './request.ts';

/** Too many requests, and what a proxy says of a server that it cannot reach. From 521 on they are Cloudflare's. */
const BUSY = [429, 502, 503, 504, 521, 522, 523];
const UNREACHABLE = [
  'ECONNREFUSED',
  'EHOSTUNREACH',
  'EHOSTDOWN',
  'ENETUNREACH',
  'ENETDOWN',
  'EADDRNOTAVAIL',
  'ETIMEDOUT',
];
const SHORTEST_WAIT_MS = 1000;
/** A server that wants more can say so again. */
const LONGEST_WAIT_MS = 60 * 60_000;
const HANG_UP_WAIT_MS = 1000;
/** About 20 s. */
const MOST_HANG_UPS = 12;

export function waitFor({ url }: RestRequest, reason: string, waitMs = SHORTEST_WAIT_MS): Postponed {
  return new Postponed(`waits for ${url.origin}: ${reason}`, waitMs);
}

/** A server that runs may hang up because it is overloaded, or because of this very request. */
export function hungUp(message: string): Postponed {
  return new Postponed(message, SHORTEST_WAIT_MS, MOST_HANG_UPS);
}

export function outageInAnswer(
  request: RestRequest,
  { statusCode = 0, headers }: IncomingMessage,
  status: string,
): Postponed | undefined {
  const askedMs = statusCode >= 400 ? retryAfterMs(headers) : undefined;
  if (askedMs === undefined)
    return BUSY.includes(statusCode) ? waitFor(request, `it answers ${status}`) : undefined;
  const waitMs = Math.min(LONGEST_WAIT_MS, Math.max(SHORTEST_WAIT_MS, askedMs));
  const reason = `it answers ${status}, and is asked again after ${Math.ceil(waitMs / 1000)} s (Retry-After)`;
  return waitFor(request, reason, waitMs);
}

/** Why no server is there, if that is what the error means. */
export function absenceIn(error: unknown, host: string): string | undefined {
  if (hasCode(error, 'ENOTFOUND'))
    return `no host named ${host} is known; if that is mistyped, mend the option "url"`;
  if (hasCode(error, 'EAI_AGAIN', 'EAI_FAIL')) return `no name server answers for ${host}`;
  return hasCode(error, ...UNREACHABLE) ? (error as Error).message : undefined;
}

/** A proxy in front of a port that nobody listens on accepts, and then hangs up unasked. A server would wait. */
export async function isAway(server: Address): Promise<boolean> {
  const socket = connect(server).resume();
  try {
    await once(socket, 'close', { signal: AbortSignal.timeout(HANG_UP_WAIT_MS) });
    return true;
  } catch (outcome) {
    return !hasCode(outcome, 'ABORT_ERR') || socket.connecting;
  } finally {
    socket.destroy();
  }
}
