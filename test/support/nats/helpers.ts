import { type ConnectionOptions, connect, type NatsConnection } from 'nats';
import {
  externalServer,
  type NatsLinks,
  type NatsLinksOptions,
  type NatsServer,
  natsLinks,
} from '../../../adapters/nats/index.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import type { Scope } from '../suite.ts';

/** Links to a URL or a server, which keep their notices and notice an outage quickly. */
export function linksTo(
  scope: Scope,
  server: string | NatsServer,
  options: Partial<NatsLinksOptions> = {},
): NatsLinks & { notices: Notice[] } {
  const notices: Notice[] = [];
  const links = natsLinks({
    server: typeof server === 'string' ? externalServer({ urls: [server], sync: false }) : server,
    report: (notice) => notices.push(notice),
    outageMs: 300,
    reconnectMs: 50,
    domainsMs: 10,
    ...options,
  });
  scope.defer(() => links.close());
  return { ...links, notices };
}

export async function plainClient(
  scope: Scope,
  url: string,
  options: ConnectionOptions = {},
): Promise<NatsConnection> {
  const client = await connect({ servers: url, maxReconnectAttempts: -1, reconnectTimeWait: 50, ...options });
  scope.defer(() => client.close());
  return client;
}

/** Repeats a call while it is unavailable, as the agent does. Any other error is a failure. */
export async function persist<T>(call: () => Promise<T>): Promise<T> {
  for (const giveUpAt = performance.now() + 45_000; ; ) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof Unavailable) || performance.now() > giveUpAt) throw error;
      await new Promise((resolve) => setTimeout(resolve, 5));
    }
  }
}
