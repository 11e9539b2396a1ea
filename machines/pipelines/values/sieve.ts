/** A Bloom filter over values' names and keys, as text. It is stored, so its hashes must never change. */
import type { Traits } from './value.ts';

const BITS_PER_TERM = 12;
const PROBES = 8;
/** Each character holds six bits, above that of "0". */
const CHAR_BITS = 6;
const ZERO = 48;

/** A name counts by its last part, as it does for a pattern without a slash. */
export function termsOf({ name, keys = {} }: Traits): string[] {
  const terms = Object.entries(keys).map(([key, text]) => `${key}=${text}`);
  return name === undefined ? terms : [...terms, `/${name.split('/').findLast(Boolean)}`];
}

function mixed(hash: number): number {
  const once = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}

export function hashOf(term: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < term.length; at++) hash = Math.imul(hash ^ term.charCodeAt(at), 0x01000193);
  return hash;
}

function bitsOf(hash: number, chars: number): number[] {
  const bits: number[] = [];
  for (let probe = 0; probe < PROBES; probe++)
    bits.push(mixed(hash + probe * 0x9e3779b9) % (chars * CHAR_BITS));
  return bits;
}

export function sieveOf(hashes: ReadonlySet<number>): string {
  const cells = new Uint8Array(1 + (hashes.size * BITS_PER_TERM) / CHAR_BITS);
  for (const hash of hashes)
    for (const bit of bitsOf(hash, cells.length)) {
      const at = Math.floor(bit / CHAR_BITS);
      cells[at] = (cells[at] ?? 0) | (1 << (bit % CHAR_BITS));
    }
  return Array.from(cells, (cell) => String.fromCharCode(ZERO + cell)).join('');
}

/** False only if no value that went into the sieve has all of this name and these keys. */
export function mayHold(sieve: string, traits: Traits): boolean {
  const isSet = (bit: number): boolean =>
    ((sieve.charCodeAt(Math.floor(bit / CHAR_BITS)) - ZERO) & (1 << (bit % CHAR_BITS))) !== 0;
  return termsOf(traits).every((term) => bitsOf(hashOf(term), sieve.length).every(isSet));
}
