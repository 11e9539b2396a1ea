import {
  createCipheriv,
  createDecipheriv,
  createHash,
  diffieHellman,
  type KeyObject,
  randomBytes,
  sign,
  verify,
} from 'node:crypto';
import type { FleetCipher } from '../../actors/ports/fleet-keys.ts';
import { Corrupt } from '../../machines/kit/errors.ts';
import { derivedBytes, derivedKey, publicHalf, publicKeyOf } from '../shared/keys.ts';

const TAG_BYTES = 16;
const sealingPair = (secret: string): KeyObject => derivedKey(secret, 'sealing', 'X25519');

function keyAndNonce(privateKey: KeyObject, other: string, sender: string): [key: Buffer, nonce: Buffer] {
  const bytes = derivedBytes(
    diffieHellman({ privateKey, publicKey: publicKeyOf(other, 'X25519') }),
    `sealed by ${sender}`,
    44,
  );
  return [bytes.subarray(0, 32), bytes.subarray(32)];
}

/** Ed25519 signs. X25519, HKDF-SHA256 and AES-256-GCM seal. */
export const fleetCipher: FleetCipher = {
  random: () => randomBytes(32).toString('base64url'),

  signer(secret) {
    const pair = derivedKey(secret, 'signing');
    // In hexadecimal, since a flag's value must not start with "-".
    return {
      key: Buffer.from(publicHalf(pair), 'base64url').toString('hex'),
      sign: (text) => sign(null, Buffer.from(text), pair).toString('base64url'),
    };
  },

  verifies(key, text, signature) {
    try {
      return verify(
        null,
        Buffer.from(text),
        publicKeyOf(Buffer.from(key, 'hex').toString('base64url')),
        Buffer.from(signature, 'base64url'),
      );
    } catch {
      return false;
    }
  },

  sealingKey: (secret) => publicHalf(sealingPair(secret)),

  seal(ownSecret, key, label, bytes) {
    // The throwaway key follows from all that is sealed, so it is never used for two different messages.
    const digest = createHash('sha256')
      .update(JSON.stringify([key, label]))
      .update(bytes)
      .digest('hex');
    const throwaway = derivedKey(ownSecret, `throwaway ${digest}`, 'X25519');
    const sender = publicHalf(throwaway);
    const cipher = createCipheriv('aes-256-gcm', ...keyAndNonce(throwaway, key, sender)).setAAD(
      Buffer.from(label),
    );
    return `${sender}.${Buffer.concat([cipher.update(bytes), cipher.final(), cipher.getAuthTag()]).toString('base64')}`;
  },

  unseal(secret, label, sealed) {
    const [sender = '', base64 = ''] = sealed.split('.');
    const bytes = Buffer.from(base64, 'base64');
    try {
      const decipher = createDecipheriv('aes-256-gcm', ...keyAndNonce(sealingPair(secret), sender, sender), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAAD(Buffer.from(label)).setAuthTag(bytes.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(0, -TAG_BYTES)), decipher.final()]);
    } catch {
      throw new Corrupt(`the secret "${label}" was not sealed for this device`);
    }
  },
};
