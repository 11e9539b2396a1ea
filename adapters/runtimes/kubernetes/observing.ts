/** Logs, addresses and probes of Pods. */
import type { Address, LogRequest } from '../../../actors/ports/runtime.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { Probe } from '../../../machines/workloads/workload.ts';
import { checkWithin, isExit, dial, type ProbeResult } from '../shared/probes.ts';
import { PODS, tolerate } from './api/api.ts';
import { execute } from './api/sockets.ts';
import type { Parts } from './lifecycle.ts';
import { CONTAINER } from './names.ts';
import { hasStarted, nameOf, workloadOf } from './pods/pod-state.ts';

type Eyes = Pick<Parts, 'api' | 'pods'>;

export async function* readLogs(
  { api, pods }: Eyes,
  id: string,
  { tail, follow, since, timestamps }: LogRequest,
  signal?: AbortSignal,
): AsyncGenerator<string> {
  try {
    const pod = await pods.find(id, signal);
    if (!pod || !hasStarted(pod)) return;
    const name = nameOf(pod);
    const query = { container: CONTAINER, tailLines: tail, follow, sinceTime: since, timestamps };
    yield* api.lines({
      what: `read the log of ${name}`,
      kind: PODS,
      name,
      subresource: 'log',
      query,
      signal,
    });
  } catch (error) {
    // 400: the Pod ended without ever having a container.
    if (!(follow && (signal?.aborted || api.closed.aborted))) tolerate(400, 404)(error);
  }
}

export async function addressOf(
  { pods }: Eyes,
  id: string,
  port: number,
  signal?: AbortSignal,
): Promise<Address> {
  const pod = await pods.find(id, signal);
  const host = pod && workloadOf(pod).state === 'running' && pod.status?.podIP;
  if (!host) throw new Unavailable(`${id} is not running`);
  return { host, port };
}

export async function probePod(
  eyes: Eyes,
  id: string,
  probe: Probe,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<ProbeResult> {
  // Asked afresh before a command: an API server that has gone silent must not pass for a sick workload.
  const pod = await (probe.kind === 'command' ? eyes.pods.fetch(id, signal) : eyes.pods.find(id, signal));
  if (!pod || workloadOf(pod).state !== 'running') return 'it is not running';
  if (probe.kind === 'command') return runCheck(eyes, nameOf(pod), probe.command, timeoutMs, signal);
  const address = await addressOf(eyes, id, probe.port, signal);
  return checkWithin(timeoutMs, [signal, eyes.api.closed], (over) => dial(address, probe, over));
}

/**
 * The API server takes a command whether or not it reaches the node. So a check that has no exit code counts only if
 * the kubelet answers, and the check then ends in that way again.
 */
async function runCheck(
  { api }: Eyes,
  name: string,
  command: readonly string[],
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<ProbeResult> {
  const check = (): Promise<ProbeResult> =>
    checkWithin(timeoutMs, [signal, api.closed], (over) => execute(api, name, command, over));
  const verdict = await check();
  if (verdict === undefined || isExit(verdict)) return verdict;
  const query = { container: CONTAINER, tailLines: 0 };
  const call = { what: `reach the node of ${name}`, kind: PODS, name, subresource: 'log', query, signal };
  try {
    for await (const _ of api.lines(call)) break;
  } catch (error) {
    tolerate(400, 404)(error);
    return 'it is not running';
  }
  return check();
}
