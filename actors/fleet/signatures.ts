/** Each signature says what it is for and in which fleet, so that it serves nowhere else. */
import type { Signed } from '../../machines/fleet/records.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { FleetCipher, Signer } from '../ports/fleet-keys.ts';

type Purpose = 'desired state' | 'assignment' | 'request';

/** What came is not what the fleet's key last signed. It is no news, so nothing that runs is changed. */
export class Untrusted extends Unavailable {}

export function sign<Body extends { readonly fleet: string }>(
  signer: Signer,
  purpose: Purpose,
  body: Body,
): Signed {
  const text = JSON.stringify(body);
  return { text, signature: signer.sign(`troupe ${purpose}\n${text}`) };
}

export function verified<Body extends { readonly fleet: string }>(
  cipher: FleetCipher,
  { key, fleet }: { readonly key: string; readonly fleet: string },
  purpose: Purpose,
  { text, signature }: Signed,
): Body {
  if (typeof text !== 'string' || !cipher.verifies(key, `troupe ${purpose}\n${text}`, signature))
    throw new Untrusted(`the ${purpose} is not signed by the fleet's key`);
  const body = JSON.parse(text) as Body;
  if (body.fleet !== fleet) throw new Untrusted(`the ${purpose} was signed for the fleet ${body.fleet}`);
  return body;
}

/**
 * The agents of one pipeline's tasks are all its authors, and have nothing in common but NATS. Unless they are given
 * a key they sign with this, which anybody can derive. So it vouches for pipelines alone.
 */
export const commonSecret = (fleet: string): string => `the tasks of ${fleet}`;
