import { createPrivateKey, createPublicKey, hkdfSync, type KeyObject } from 'node:crypto';

/** What PKCS #8 puts before the 32 bytes of each kind of key. */
const PKCS8 = { Ed25519: '302e020100300506032b657004220420', X25519: '302e020100300506032b656e04220420' };
type Curve = keyof typeof PKCS8;

export function derivedBytes(secret: string | Buffer, purpose: string, length = 32): Buffer {
  return Buffer.from(hkdfSync('sha256', secret, 'troupe', purpose, length));
}

/** The same secret and purpose always give the same key, and tell nothing of any other. */
export function derivedKey(secret: string, purpose: string, curve: Curve = 'Ed25519'): KeyObject {
  const key = Buffer.concat([Buffer.from(PKCS8[curve], 'hex'), derivedBytes(secret, purpose)]);
  return createPrivateKey({ key, format: 'der', type: 'pkcs8' });
}

/** In base64url. */
export function publicHalf(key: KeyObject): string {
  return createPublicKey(key).export({ format: 'jwk' }).x ?? '';
}

export function publicKeyOf(x: string, crv: Curve = 'Ed25519'): KeyObject {
  return createPublicKey({ key: { kty: 'OKP', crv, x }, format: 'jwk' });
}
