/**
 * A hub's operator, accounts and users in NATS, all derived from the fleet's key. The devices' account has no
 * JetStream and imports nothing, so no request or reply subject of theirs can reach a stream.
 */
import { branchOf } from '../fleet/line.ts';
import type { ServerAddress } from '../server/server.ts';
import { issue, type NatsKey, natsKey } from './jwt.ts';

/** `storage` is only for a NATS of the user's own. A hub's own keeps its streams in another server. */
export type AccountName = 'system' | 'devices' | 'storage';

const UNLIMITED = { subs: -1, data: -1, payload: -1 };
const LIMITS = { ...UNLIMITED, conn: -1, leaf: 0, imports: -1, exports: -1, wildcards: true };
const JETSTREAM = { mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
const MOST_SUBSCRIPTIONS = 16;

const operatorKey = (secret: string): NatsKey => natsKey(secret, 'operator', 'fleet');
const accountKey = (secret: string, name: AccountName): NatsKey => natsKey(secret, 'account', name);
export const deviceKey = (deviceSecret: string): NatsKey => natsKey(deviceSecret, 'user', 'device');

export function accountJwt(secret: string, name: AccountName, revoked?: readonly string[]): string {
  const now = Math.floor(Date.now() / 1000);
  const limits = { ...LIMITS, ...(name === 'storage' && JETSTREAM) };
  const revocations = revoked && Object.fromEntries(revoked.map((user) => [user, now]));
  return issue(operatorKey(secret), accountKey(secret, name), name, { limits, revocations }, revoked && now);
}

export function hubLogin(secret: string, account: AccountName): NonNullable<ServerAddress['login']> {
  const user = natsKey(secret, 'user', account);
  return { jwt: issue(accountKey(secret, account), user, 'hub', UNLIMITED), sign: user.sign };
}

export function deviceJwt(secret: string, fleet: string, device: string, user: NatsKey): string {
  const only = (side: 'hub' | 'device'): object => ({ allow: [`${branchOf(side, fleet, device)}.>`] });
  return issue(accountKey(secret, 'devices'), user, device, {
    ...UNLIMITED,
    subs: MOST_SUBSCRIPTIONS,
    pub: only('hub'),
    sub: only('device'),
  });
}

/** It holds no secret. Only a `full` resolver takes a revocation without dropping other clients. */
export function accountsConfig(secret: string, accounts: readonly AccountName[], jwtFolder: string): string {
  const operator = operatorKey(secret);
  const system = accountKey(secret, 'system').id;
  return [
    `operator: "${issue(operator, operator, 'troupe', { system_account: system })}"`,
    `system_account: "${system}"`,
    `resolver { type: full, dir: ${JSON.stringify(jwtFolder)} }`,
    'resolver_preload {',
    ...accounts.map((name) => `  ${accountKey(secret, name).id}: "${accountJwt(secret, name)}"`),
    '}',
    '',
  ].join('\n');
}
