import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { type handleUnaryCall, Server, ServerCredentials, type ServiceDefinition } from '@grpc/grpc-js';
import type { ExecutorCalls, Gate, Listener } from '../../actors/ports/executor-services.ts';
import { messageOf, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { loadDefinitions } from './definitions.ts';
import { reflectionServices } from './reflection.ts';
import { type Method, SERVICES } from './services.ts';
import { statusOf } from './statuses.ts';

/** How long a closing listener lets answers under way reach their callers. */
const CLOSE_GRACE_MS = 1000;
/** A Pod can call before Kubernetes has published its address. */
const ASK_AGAIN_MS = 100;

const OPTIONS = {
  'grpc.enable_channelz': 0,
  'grpc.max_receive_message_length': 4 * 1024 * 1024,
  'grpc.max_concurrent_streams': 64,
};

const definitions = loadDefinitions(['task.proto', 'fs.proto']);
const reflection = reflectionServices(definitions, Object.keys(SERVICES));

function unary(
  method: Method,
  calls: ExecutorCalls,
  open: Set<AbortController>,
): handleUnaryCall<unknown, object> {
  return (call, reply) => {
    const controller = new AbortController();
    open.add(controller);
    call.once('cancelled', () => controller.abort());
    new Promise<object>((resolve) => resolve(method(call.request as never, calls, controller.signal)))
      .then((response) => reply(null, response))
      .catch((error: unknown) => reply(statusOf(error)))
      .finally(() => open.delete(controller));
  };
}

async function passes(gate: Gate, socket: Socket): Promise<boolean> {
  const connection = {
    from: { host: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 },
    to: { host: socket.localAddress ?? '', port: socket.localPort ?? 0 },
  };
  while (!socket.destroyed) {
    try {
      return await gate(connection);
    } catch (error) {
      if (!(error instanceof Unavailable)) return false;
      await sleep(ASK_AGAIN_MS);
    }
  }
  return false;
}

export async function listen(
  host: string,
  port: number,
  calls: ExecutorCalls,
  gate: Gate,
): Promise<Listener> {
  const open = new Set<AbortController>();
  const server = new Server(OPTIONS);
  for (const service of reflection) server.addService(...service);
  for (const [name, methods] of Object.entries(SERVICES)) {
    const handlers = Object.entries(methods).map(
      ([key, method]) => [key, unary(method, calls, open)] as const,
    );
    server.addService(definitions[name] as ServiceDefinition, Object.fromEntries(handlers));
  }

  // The socket is ours: gRPC's own binding prints its failures, and cannot drop a client that says nothing.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const sockets = new Set<Socket>();
  const tcp = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
    socket.on('error', () => {});
    void passes(gate, socket).then((mayEnter) =>
      mayEnter && tcp.listening && !socket.destroyed ? injector.injectConnection(socket) : socket.destroy(),
    );
  });
  try {
    await once(tcp.listen(port, host), 'listening');
  } catch (error) {
    server.forceShutdown();
    throw new Refused(`cannot serve an executor on ${host}, port ${port}: ${messageOf(error)}`, {
      cause: error,
    });
  }
  // A connection that could not be accepted is the client's to retry; unheard, it would end the agent.
  tcp.on('error', () => {});

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => tcp.close(resolve));
    for (const controller of open) controller.abort(new Unavailable('this run is over'));
    server.tryShutdown(() => {});
    const deadline = setTimeout(() => {
      for (const socket of sockets) socket.destroy();
    }, CLOSE_GRACE_MS);
    await closed;
    clearTimeout(deadline);
    server.forceShutdown();
  }

  let closing: Promise<void> | undefined;
  return { port: (tcp.address() as AddressInfo).port, close: () => (closing ??= close()) };
}
