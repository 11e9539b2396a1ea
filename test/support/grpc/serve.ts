import type { ExecutorCalls, Gate, OfferedSnapshot } from '../../../actors/ports/executor-services.ts';
import { grpcExecutorServices } from '../../../adapters/grpc/index.ts';
import type { Scope } from '../suite.ts';

export const SNAPSHOT: OfferedSnapshot = {
  id: 's7',
  inputs: {
    src: [
      {
        id: 'v1',
        task: 'drop',
        output: 'out',
        uri: 'data:,hi',
        size: 2,
        createdAt: '2026-01-02T03:04:05.678Z',
      },
    ],
  },
};

/** A listener whose calls are recorded in `seen`, unless `overrides` replaces them. */
export async function serve(
  scope: Scope,
  overrides: Partial<ExecutorCalls> = {},
  port = 0,
  gate: Gate = async () => true,
) {
  const seen: unknown[][] = [];
  const recorded =
    <T>(name: string, answer: T) =>
    async (...args: unknown[]) => {
      seen.push([name, ...args.filter((arg) => !(arg instanceof AbortSignal))]);
      return answer;
    };
  const listener = await grpcExecutorServices().listen(
    '127.0.0.1',
    port,
    {
      next: async () => SNAPSHOT,
      ack: recorded('ack', undefined),
      executeTemplate: recorded('executeTemplate', 'résultat'),
      outputReady: recorded('outputReady', 'v2'),
      createFileUri: recorded('createFileUri', 'koalja-file://n/v#f'),
      async *read(uri) {
        yield Buffer.from(uri, 'latin1');
      },
      ...overrides,
    },
    gate,
  );
  scope.defer(() => listener.close());
  return { listener, seen, address: `127.0.0.1:${listener.port}` };
}
