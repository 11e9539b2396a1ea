import { get } from 'node:http';
import { connect } from 'node:net';
import type { Address } from '../../../actors/ports/runtime.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import type { Probe } from '../../../machines/workloads/workload.ts';
import { cancelled, childController, duration } from './signals.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';

/** What is wrong, or nothing. */
export type ProbeResult = string | undefined;

export const PROBE_OUTPUT_KEPT = 500;
const EXITED = 'the command exited with code';

/** A check that outlasts `timeoutMs` has failed. Its signal aborts when it is over, either way. */
export async function checkWithin(
  timeoutMs: number,
  signals: (AbortSignal | undefined)[],
  check: (signal: AbortSignal) => Promise<ProbeResult>,
): Promise<ProbeResult> {
  const scope = childController(...signals);
  const late = new Error(`no answer within ${duration(timeoutMs)}`);
  const timer = setTimeout(() => scope.abort(late), timeoutMs);
  try {
    scope.signal.throwIfAborted();
    return await orAbort(check(scope.signal), scope.signal);
  } catch (error) {
    if (error === late) return late.message;
    throw error;
  } finally {
    clearTimeout(timer);
    scope.abort(cancelled());
  }
}

export function commandVerdict(exitCode: number, output: string): ProbeResult {
  if (exitCode === 0) return undefined;
  const said = output.trim();
  return `${EXITED} ${exitCode}${said && `: ${said}`}`;
}

export function isExit(verdict: string): boolean {
  return verdict.startsWith(EXITED);
}

export function dial(
  { host, port }: Address,
  probe: Exclude<Probe, { kind: 'command' }>,
  signal: AbortSignal,
): Promise<ProbeResult> {
  return new Promise<ProbeResult>((resolve, reject) => {
    if (probe.kind === 'tcp') {
      connect({ host, port, signal }, () => resolve(undefined)).on('error', reject);
      return;
    }
    const path = probe.path.replace(/^\/?/, '/').replace(/[^!-~]+/g, encodeURIComponent);
    get({ host, port, path, signal, agent: false }, (response) => {
      const status = response.statusCode ?? 0;
      response.destroy();
      resolve(status >= 200 && status < 400 ? undefined : `GET ${probe.path} answered ${status}`);
    }).on('error', reject);
  }).catch((error: unknown) => `port ${probe.port}: ${messageOf(error)}`);
}
