import type { ExecutorServices } from '../../actors/ports/executor-services.ts';

/** gRPC and the proto files load with the first listener, so an agent that needs none never pays for them. */
export function grpcExecutorServices(): ExecutorServices {
  return {
    async listen(host, port, calls, gate) {
      const { listen } = await import('./listener.ts');
      return listen(host, port, calls, gate);
    },
  };
}
