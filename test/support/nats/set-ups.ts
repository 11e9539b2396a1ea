import { headers } from 'nats';
import type { LinksWorld } from '../../contracts/links.ts';
import { freePorts, type NatsServer, startNats } from '../rig-nats.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';
import { linksTo, plainClient } from './helpers.ts';

export const OLDEST = 'nats-server-2.9';
export const NEWEST = 'nats-server-newest';

/** The lines that put every client in an account with these JetStream limits. */
export const accountWith = (limits: string): string =>
  `accounts { A { jetstream { ${limits} }, users: [{ user: a, password: a }] } }\nno_auth_user: a`;

/** A hub with the domain `hub`, and a leaf node that has `ownDomain`, or else uses the hub's JetStream. */
export async function startHubAndLeaf(
  scope: Scope,
  program: string,
  { ownDomain = '', remote = '' } = {},
): Promise<{ hub: NatsServer; leaf: NatsServer; joined(): Promise<void> }> {
  const [port] = await freePorts(1);
  const hub = await startNats(scope, {
    program,
    config: `server_name: hub\njetstream { domain: hub }\nleafnodes { listen: "127.0.0.1:${port}" }`,
  });
  const leaf = await startNats(scope, {
    program,
    jetstream: ownDomain !== '',
    config: [
      'server_name: leaf',
      ownDomain ? `jetstream { domain: ${ownDomain} }` : 'default_js_domain { "$G": hub }',
      `leafnodes { remotes: [{ url: "nats://127.0.0.1:${port}", ${remote} }] }`,
    ].join('\n'),
  });
  const client = await plainClient(scope, leaf.url);
  const joined = async () => {
    await until(() => client.request('$JS.hub.API.INFO'), { what: 'the leaf node to join its hub' });
  };
  await joined();
  return { hub, leaf, joined };
}

export function worldOn(scope: Scope, server: NatsServer, isBack = async () => {}): LinksWorld {
  return {
    agent: () => linksTo(scope, server.url, { addMs: 500 }),
    async send(subject, bytes, given = {}) {
      const sent = headers();
      for (const [name, text] of Object.entries(given)) sent.set(name, text);
      await (await plainClient(scope, server.url)).jetstream().publish(subject, bytes, { headers: sent });
    },
    beginOutage: () => server.kill(),
    endOutage: () => server.start().then(isBack),
  };
}
