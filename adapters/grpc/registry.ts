import {
  type Client,
  credentials,
  makeGenericClientConstructor,
  type ServiceDefinition,
} from '@grpc/grpc-js';
import type { TaskRegistry } from '../../actors/ports/fleet.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { loadDefinitions } from './definitions.ts';

const DEADLINE_MS = 10_000;

export interface RegistryOptions {
  readonly task: string;
  /** What this agent calls itself. */
  readonly uri: string;
  /** Each is `host:port`. */
  readonly registryAddress?: string | undefined;
  readonly statisticsAddress?: string | undefined;
}

type Method = (
  request: object,
  options: { deadline: number },
  done: (error: Error | null) => void,
) => { cancel(): void };

/** A client of Koalja's `AgentRegistry` and `StatisticsSink`. */
export function koaljaRegistry({
  task,
  uri,
  ...addresses
}: RegistryOptions): TaskRegistry & { close(): void } {
  const definitions = loadDefinitions(['pipeline.proto', 'tracking.proto']);
  const clients: Client[] = [];

  function caller(address: string | undefined, service: string, method: string) {
    if (address === undefined) return (): Promise<void> => Promise.resolve();
    const Service = makeGenericClientConstructor(definitions[service] as ServiceDefinition, service);
    // The chart does the waiting between attempts, so the channel must not add minutes of its own.
    const client = new Service(address, credentials.createInsecure(), {
      'grpc.max_reconnect_backoff_ms': 2000,
    });
    clients.push(client);
    return (request: object, signal: AbortSignal): Promise<void> =>
      new Promise((resolve, reject) => {
        const cancel = (): void => call.cancel();
        const call = (client[method] as Method).call(
          client,
          request,
          { deadline: Date.now() + DEADLINE_MS },
          (error) => {
            signal.removeEventListener('abort', cancel);
            if (error) reject(new Unavailable(`${method} at ${address}: ${error.message}`));
            else resolve();
          },
        );
        signal.addEventListener('abort', cancel);
      });
  }

  const register = caller(addresses.registryAddress, 'pipeline.AgentRegistry', 'RegisterTask');
  const publish = caller(addresses.statisticsAddress, 'tracking.StatisticsSink', 'PublishTaskStatistics');
  return {
    register: (signal) => register({ TaskName: task, URI: uri }, signal),
    publish: ({ inputs, outputs, waiting, inProgress, succeeded, failed }, signal) =>
      publish(
        {
          name: task,
          uri,
          inputs: inputs.map((input) => ({
            name: input.name,
            annotatedvalues_received: input.received,
            annotatedvalues_in_progress: input.inProgress,
            annotatedvalues_processed: input.processed,
          })),
          outputs: outputs.map(({ name, published }) => ({ name, annotatedvalues_published: published })),
          snapshots_waiting: waiting,
          snapshots_in_progress: inProgress,
          snapshots_succeeded: succeeded,
          snapshots_failed: failed,
        },
        signal,
      ),
    close() {
      for (const client of clients) client.close();
    },
  };
}
