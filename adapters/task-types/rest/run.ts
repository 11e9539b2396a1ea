import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { isIP, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { payloadOf } from '../../../actors/ports/files.ts';
import type { Address } from '../../../actors/ports/runtime.ts';
import type { WholeStepRun, BuiltInType } from '../../../actors/ports/task-types.ts';
import { messageOf, Postponed, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { CutShort, contentOf } from './body.ts';
import { excerptOf } from './excerpt.ts';
import { absenceIn, hungUp, isAway, outageInAnswer, waitFor } from './outages.ts';
import { REDIRECTS, redirected } from './redirects.ts';
import { describe, type RestRequest, renderRequest } from './request.ts';

const DEFAULT_TIMEOUT_MS = 60_000;
const CONNECT_TIMEOUT_MS = 10_000;
const MOST_REDIRECTS = 10;
const LARGEST_BODY = 16 * 2 ** 30;

interface Call extends Pick<WholeStepRun, 'conceal' | 'files' | 'resolve' | 'signal'> {
  readonly timeoutMs: number;
  readonly onSend: (request: RestRequest, server: Address) => void;
}

export const rest: BuiltInType = {
  kind: 'step',
  async run(context) {
    const request = await renderRequest(context);
    const timeoutMs = context.spec.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const call = new AbortController();
    const abort = (): void => call.abort();
    const timer = setTimeout(abort, Math.min(timeoutMs, 2 ** 31 - 1));
    context.signal.addEventListener('abort', abort);
    let last: Parameters<Call['onSend']> | undefined;
    const onSend: Call['onSend'] = (...sent) => {
      last = sent;
    };
    let payload: Payload;
    try {
      context.signal.throwIfAborted();
      payload = await fetchPayload(request, { ...context, timeoutMs, onSend, signal: call.signal });
    } catch (error) {
      context.signal.throwIfAborted();
      if (!call.signal.aborted) throw error;
      // A link that dies under a request says nothing.
      if (last && (await isAway(last[1]))) throw waitFor(last[0], 'it fell silent, and takes no connection');
      throw new Refused(
        `${describe(request)} took over ${timeoutMs / 1000} s; the task's "timeout" sets this limit`,
      );
    } finally {
      clearTimeout(timer);
      context.signal.removeEventListener('abort', abort);
    }
    await context.emit([payload]);
  },
};

async function fetchPayload(first: RestRequest, call: Call): Promise<Payload> {
  const patientUntil = performance.now() + call.timeoutMs / 4;
  let request = first;
  for (let redirects = 0; redirects <= MOST_REDIRECTS; ) {
    try {
      const outcome = await exchange(request, call);
      if ('uri' in outcome) return outcome;
      request = outcome;
      redirects += 1;
    } catch (error) {
      // To start over after a 303 would send again what the server has accepted, so first ask for its result again.
      const wasAccepted = request.method !== first.method;
      if (!(wasAccepted && error instanceof Postponed && performance.now() + error.waitMs < patientUntil))
        throw error;
      await sleep(error.waitMs, undefined, { signal: call.signal });
    }
  }
  throw new Refused(`${describe(first)} was redirected more than ${MOST_REDIRECTS} times`);
}

/** Gives the answer's content, or the request that it redirects to. */
async function exchange(request: RestRequest, call: Call): Promise<Payload | RestRequest> {
  const { url } = request;
  const port = Number(url.port || (url.protocol === 'https:' ? 443 : 80));
  const named = { host: url.hostname.replace(/^\[|\]$/g, ''), port };
  const service = await call.resolve(named);
  const server = service ?? named;
  call.onSend(request, server);
  const response = await send(request, named.host, server, call).catch(async (error: unknown) => {
    call.signal.throwIfAborted();
    throw await unanswered(request, error, server, service !== undefined);
  });
  try {
    const { statusCode = 0, headers } = response;
    if (REDIRECTS.includes(statusCode) && headers.location !== undefined)
      return redirected(request, statusCode, headers.location);
    if (statusCode < 200 || statusCode > 299) throw await rejection(request, response, call);
    return await payloadOf(
      call.files,
      contentOf(response, `the answer to ${describe(request)}`),
      headers['content-type'] || 'text/plain',
      { maxBytes: LARGEST_BODY, signal: call.signal },
    );
  } catch (error) {
    if (error instanceof CutShort && !call.signal.aborted && (await isAway(server)))
      throw waitFor(request, 'its answer was cut short');
    throw error;
  } finally {
    response.destroy();
  }
}

function send(
  { url, method, headers, body }: RestRequest,
  name: string,
  { host, port }: Address,
  { signal, timeoutMs }: Call,
): Promise<IncomingMessage> {
  return new Promise((answered, failed) => {
    (url.protocol === 'https:' ? https : http)
      .request(
        url,
        {
          hostname: host,
          port,
          method,
          signal,
          servername: isIP(name) ? undefined : name,
          // A kept connection can be closed under a request, which would cost an attempt.
          agent: false,
          headers: {
            host: url.host,
            ...Object.fromEntries(
              [...headers].map(([header, all]) => [header, all.length > 1 ? [...all] : all[0]]),
            ),
            ...(body.length > 0 ? { 'content-length': body.length } : {}),
          },
        },
        answered,
      )
      // Well before the attempt's time is up, so that a host that is switched off shows as an outage.
      .on('socket', (socket) => limitConnecting(socket, Math.min(CONNECT_TIMEOUT_MS, timeoutMs / 2)))
      .on('error', failed)
      .on('close', () => failed(new Error('the connection closed without an answer')))
      .end(body);
  });
}

function limitConnecting(socket: Socket, limitMs: number): void {
  const giveUp = (): void => {
    if (socket.connecting)
      socket.destroy(
        Object.assign(new Error(`no connection within ${limitMs / 1000} s`), { code: 'ETIMEDOUT' }),
      );
  };
  // Timers come before I/O, so a busy agent would miss a connection that has been made.
  const timer = setTimeout(() => setImmediate(giveUp), limitMs);
  socket.once('close', () => clearTimeout(timer));
}

async function unanswered(
  request: RestRequest,
  error: unknown,
  server: Address,
  isService: boolean,
): Promise<Error> {
  const cause: unknown = error instanceof AggregateError ? error.errors[0] : error;
  const wasReset = hasCode(cause, 'ECONNRESET', 'EPIPE', 'ECONNABORTED');
  const absence =
    wasReset && (await isAway(server)) ? 'it hangs up on every connection' : absenceIn(cause, server.host);
  if (absence !== undefined) {
    return isService
      ? new Unavailable(`the service ${request.url.host} is not accepting connections yet`, { cause })
      : waitFor(request, absence);
  }
  const message = `${describe(request)} failed: ${messageOf(cause)}`;
  return wasReset && !isService ? hungUp(message) : new Refused(message, { cause });
}

async function rejection(request: RestRequest, response: IncomingMessage, { conceal }: Call): Promise<Error> {
  const { statusCode = 0 } = response;
  const status = `${statusCode} ${http.STATUS_CODES[statusCode] ?? ''}`.trim();
  const advice = request.withheldAt
    ? `; the task's credentials stayed with ${request.withheldAt}, so put the new address in the option "url"`
    : '';
  const outage = outageInAnswer(request, response, status);
  if (outage) return outage;
  const excerpt = await excerptOf(request, response, conceal);
  return new Refused(`${describe(request)} was answered with ${status}${excerpt && `: ${excerpt}`}${advice}`);
}
