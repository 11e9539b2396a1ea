import { setTimeout as sleep } from 'node:timers/promises';
import type { Session } from './dial.ts';

const PAUSES_MS = [250, 1000];

/**
 * While a cluster elects a stream's leader, as for every new stream, nothing takes its messages and calls about it
 * go unanswered. This repeats a request that ended with the given kind of error.
 */
export async function throughElection<T>(
  { isCluster, client }: Session,
  kind: new (message: string) => Error,
  request: () => Promise<T>,
): Promise<T> {
  for (const pauseMs of isCluster ? PAUSES_MS : []) {
    try {
      return await request();
    } catch (error) {
      if (!(error instanceof kind) || client.isClosed()) throw error;
      await sleep(pauseMs);
    }
  }
  return request();
}
