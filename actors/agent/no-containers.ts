import { Refused } from '../../machines/kit/errors.ts';
import type { Runtime } from '../ports/runtime.ts';

/** What applications get for containers under `--runtime process`: a container's command never runs on the host. */
export function noContainers(): Runtime {
  const refuse = (): Promise<never> =>
    Promise.reject(
      new Refused(
        'spec.containers needs a container runtime, and this agent has --runtime process. Use spec.execs, or --runtime docker',
      ),
    );
  const nothing = async (): Promise<undefined> => undefined;
  return {
    kind: 'none',
    isolated: true,
    ensureImage: refuse,
    create: refuse,
    start: refuse,
    probe: refuse,
    addressOf: refuse,
    agentHost: refuse,
    expose: refuse,
    removeImage: async () => false,
    stop: nothing,
    remove: nothing,
    tidy: nothing,
    inspect: nothing,
    wait: nothing,
    close: nothing,
    list: async () => [],
    async *logs() {},
    watch(_labels, listener) {
      listener({ type: 'connected' });
      return () => {};
    },
  };
}
