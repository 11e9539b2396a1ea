/** A fleet's files are text. Each is named by its digest, so the signature on the desired state covers it. */
import type { Beside } from '../desired/beside.ts';
import { fromBase64 } from '../kit/base64.ts';

/** With the serial, a name that has gone out of use never returns, so a late removal harms nothing. */
export const fileName = (digest: string, serial: number): string => `${digest}-${serial}`;

export const digestIn = (name: string): string => name.replace(/-.*/, '');

export function packManifest(base64: string, beside: Beside | undefined): string {
  return base64 + (beside ? JSON.stringify(beside) : '');
}

export function unpackManifest(text: string): Beside & { readonly bytes: Uint8Array } {
  const end = text.includes('{') ? text.indexOf('{') : text.length;
  return { ...(JSON.parse(text.slice(end) || '{}') as Beside), bytes: fromBase64(text.slice(0, end)) };
}
