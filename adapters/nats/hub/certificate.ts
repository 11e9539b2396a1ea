/**
 * The certificate of a hub's own NATS. Devices trust this very one, at whichever address, so it follows from the
 * fleet's key alone and is valid at every date.
 */
import { createPublicKey, sign, X509Certificate } from 'node:crypto';
import { derivedKey } from '../../shared/keys.ts';

export const HUB_NAME = 'hub.troupe.invalid';

function der(tag: number, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size =
    length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const TAG = {
  integer: 0x02,
  bits: 0x03,
  octets: 0x04,
  id: 0x06,
  text: 0x0c,
  utcTime: 0x17,
  time: 0x18,
  list: 0x30,
  set: 0x31,
};
const list = (...parts: Buffer[]): Buffer => der(TAG.list, ...parts);
const id = (hex: string): Buffer => der(TAG.id, Buffer.from(hex, 'hex'));
const integer = (value: number): Buffer => der(TAG.integer, Buffer.from([value]));

export function hubCertificate(secret: string): { cert: string; key: string } {
  const pair = derivedKey(secret, 'tls');
  const ed25519 = list(id('2b6570'));
  const commonName = list(der(TAG.set, list(id('550403'), der(TAG.text, HUB_NAME))));
  const alternativeName = list(id('551d11'), der(TAG.octets, list(der(0x82, HUB_NAME))));
  const [version3, serial] = [der(0xa0, integer(2)), integer(1)];
  const validity = list(der(TAG.utcTime, '500101000000Z'), der(TAG.time, '99991231235959Z'));
  const publicKey = createPublicKey(pair).export({ format: 'der', type: 'spki' });
  const body = list(
    version3,
    serial,
    ed25519,
    commonName,
    validity,
    commonName,
    publicKey,
    der(0xa3, list(alternativeName)),
  );
  const whole = list(body, ed25519, der(TAG.bits, Buffer.from([0]), sign(null, body, pair)));
  return {
    cert: new X509Certificate(whole).toString(),
    key: pair.export({ format: 'pem', type: 'pkcs8' }).toString(),
  };
}
