import { createActor } from 'xstate';
import { type PrivateServerOptions, privateServer } from '../../../adapters/nats/index.ts';

/** A private server with no agent around it: its branch is a root. */
export function ownServer(options: PrivateServerOptions) {
  const server = privateServer(options);
  const actor = createActor(server.logic, { input: server.input }).start();
  server.control(() => actor);
  return {
    ...server,
    close() {
      actor.stop();
      return server.close();
    },
  };
}
