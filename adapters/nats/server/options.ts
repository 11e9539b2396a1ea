import type { NatsOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { externalServer } from './external.ts';
import type { NatsServer } from './server.ts';

/** JetStream's own limit. */
const MOST_REPLICAS = 5;

/** The server that these options name, if they name one. Throws `Refused` if they do not fit together. */
export function namedServer(options: NatsOptions & { readonly sync?: boolean }): NatsServer | undefined {
  const { nats, sync, replicas = 1, natsUser: user, natsPassword: password, natsToken: token } = options;
  const { natsCreds: credentialsFile, natsCa: caFile, natsCert: certFile, natsKey: keyFile } = options;
  const tls = (caFile ?? certFile ?? keyFile) === undefined ? undefined : { caFile, certFile, keyFile };
  const logins = [credentialsFile, user ?? password, token].filter((login) => login !== undefined);
  if (!nats) {
    if (tls || logins.length > 0 || replicas > 1)
      throw new Refused('NATS credentials, TLS files and --replicas need --nats');
    return undefined;
  }
  if (replicas > MOST_REPLICAS) throw new Refused(`--replicas is at most ${MOST_REPLICAS}`);
  if (logins.length + Number(nats.includes('@')) > 1)
    throw new Refused('give NATS only one of: a login in the URL, --nats-creds, --nats-user, --nats-token');
  if ((user === undefined) !== (password === undefined))
    throw new Refused('--nats-user and --nats-password go together');
  if ((certFile === undefined) !== (keyFile === undefined))
    throw new Refused('--nats-cert and --nats-key go together');
  return externalServer({ urls: [nats], sync, user, password, token, credentialsFile, tls });
}
