/** NATS's keys and JWTs. Its own library signs in JavaScript, which takes a hundred times as long. */
import { createHash, sign } from 'node:crypto';
import { derivedKey, publicHalf } from '../../shared/keys.ts';

const BASE32 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';
const ROLES = { operator: 'O', account: 'A', user: 'U' };

export interface NatsKey {
  readonly role: keyof typeof ROLES;
  readonly id: string;
  readonly sign: (text: string) => string;
}

/** CRC-16/XMODEM. */
function checksum(bytes: Buffer): number {
  let sum = 0;
  for (const byte of bytes) {
    sum ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) sum = ((sum << 1) ^ (sum & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return sum;
}

export function natsKey(secret: string, role: NatsKey['role'], name: string): NatsKey {
  const pair = derivedKey(secret, `nats ${role} ${name}`);
  const body = Buffer.from([BASE32.indexOf(ROLES[role]) << 3, ...Buffer.from(publicHalf(pair), 'base64url')]);
  const sum = checksum(body);
  const bits = [...body, sum & 0xff, sum >> 8].map((byte) => byte.toString(2).padStart(8, '0')).join('');
  return {
    role,
    id: bits.replace(/.{5}/g, (digit) => BASE32[Number.parseInt(digit, 2)] ?? ''),
    sign: (text) => sign(null, Buffer.from(text), pair).toString('base64url'),
  };
}

/** It never expires, since a device's clock may be anywhere. Of two for one account, the server keeps the later. */
export function issue(issuer: NatsKey, subject: NatsKey, name: string, claims: object, issuedAt = 1): string {
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString('base64url');
  const body = {
    iat: issuedAt,
    iss: issuer.id,
    sub: subject.id,
    name,
    nats: { ...claims, type: subject.role, version: 2 },
  };
  const jti = createHash('sha256').update(JSON.stringify(body)).digest('hex');
  const text = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode({ jti, ...body })}`;
  return `${text}.${issuer.sign(text)}`;
}
