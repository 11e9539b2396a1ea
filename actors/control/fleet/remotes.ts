import { Refused } from '../../../machines/kit/errors.ts';
import { type AgentControl, REMOTE_METHODS, type RemoteControl } from '../../ports/agent.ts';
import type { RemoteTarget } from '../../ports/fleet-control.ts';

type Method = (request: { readonly on?: RemoteTarget }, signal?: AbortSignal) => unknown;

/** Passes each request that names a device on to that. */
export function withRemotes(
  local: AgentControl,
  remotes: ((target: RemoteTarget) => RemoteControl) | undefined,
): AgentControl {
  const routed = Object.keys(REMOTE_METHODS).map((name): [string, Method] => [
    name,
    ({ on, ...request }, signal) => {
      if (on && !remotes)
        throw new Refused(`this agent operates no fleet; name the hub of ${on.fleet} with --state-dir`);
      const control = on && remotes ? remotes(on) : local;
      return (control[name as keyof RemoteControl] as Method)(request, signal);
    },
  ]);
  return { ...local, ...Object.fromEntries(routed) };
}
