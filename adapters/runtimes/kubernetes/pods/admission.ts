/** Adds to a Pod what its namespace turns out to demand. What the manifest says is never changed. */
import type { V1Container, V1Pod } from '@kubernetes/client-node';
import { parseQuantity } from '../../../shared/units.ts';

export type Amounts = Readonly<Record<'memory' | 'cpu' | 'ephemeral-storage', string>>;

export interface Demands {
  readonly requests: Amounts;
  readonly limits: Amounts;
}

export interface Amended {
  readonly pod: V1Pod;
  /** Completes "a Pod gets ...". */
  readonly gets: string;
}

/** The user that images commonly have for running as nobody in particular. */
export const NOT_ROOT = 65_532;
const LOW_PORTS = { name: 'net.ipv4.ip_unprivileged_port_start', value: '0' };

/** As the agent's user, so that the agent can read and remove all that it writes. */
function restrict(pod: V1Pod, container: V1Container): string {
  const [user, group] = [process.getuid?.() || NOT_ROOT, process.getgid?.() || NOT_ROOT];
  const own = (container.securityContext ??= {});
  own.runAsNonRoot ??= true;
  own.runAsUser ??= user;
  own.runAsGroup ??= group;
  own.allowPrivilegeEscalation ??= false;
  own.seccompProfile ??= { type: 'RuntimeDefault' };
  own.capabilities = { add: own.capabilities?.add, drop: ['ALL'] };
  const sysctls = pod.spec?.securityContext?.sysctls;
  // A server that was written for root may still listen on port 80, as it may on Docker.
  if (!pod.spec?.hostNetwork && !sysctls?.some(({ name }) => name === LOW_PORTS.name))
    sysctls?.push(LOW_PORTS);
  return `no capabilities, and the user ${user} unless it names one, since Pod Security is "restricted" here`;
}

function allot(container: V1Container, said: string, defaults: Demands): string {
  const { requests = {}, limits = {} } = (container.resources ??= {});
  const given: string[] = [];
  for (const [, kind, name] of said.matchAll(/(limits\.)?(memory|cpu|ephemeral-storage)\b/g)) {
    const resource = name as keyof Amounts;
    // A limit alone counts as the request too.
    if (limits[resource] !== undefined) continue;
    const request = (requests[resource] ??= defaults.requests[resource]);
    if (kind === undefined) given.push(`a request of ${request} ${resource}`);
    else {
      const usual = defaults.limits[resource];
      const isMore = (parseQuantity(String(request)) ?? 0) > (parseQuantity(usual) ?? 0);
      given.push(`a limit of ${(limits[resource] = isMore ? request : usual)} ${resource}`);
    }
  }
  Object.assign(container.resources, { requests, limits });
  return `${given.join(' and ')} unless it names its own, since a quota demands that`;
}

/** Nothing if the refusal is about something else, or about what the manifest says. */
export function amended(refused: V1Pod, said: string, defaults: Demands): Amended | undefined {
  const pod = structuredClone(refused);
  const [container] = pod.spec?.containers ?? [];
  const missing = /failed quota: \S+ must specify (.*)/.exec(said)?.[1];
  if (!container || !(missing || said.includes('violates PodSecurity "restricted'))) return undefined;
  const gets = missing ? allot(container, missing, defaults) : restrict(pod, container);
  return JSON.stringify(pod) === JSON.stringify(refused) ? undefined : { pod, gets };
}
