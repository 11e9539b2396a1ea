import { Refused } from '../../../machines/kit/errors.ts';

/** A release line of nats-server, such as `2.10`. Its store's form can change from one line to the next. */
export type Line = string;

export const OLDEST: Line = '2.9';
/** The first that can flush a write before it acknowledges it. */
export const FIRST_TO_SYNC: Line = '2.10';

/** The oldest that its makers still mend. */
export const MAINTAINED: Line = '2.14';

export function lineOf(version: string): Line | undefined {
  return /\d+\.\d+(?=\.\d)/.exec(version)?.[0];
}

export function isAtLeast(line: Line, least: Line): boolean {
  return line.localeCompare(least, 'en', { numeric: true }) >= 0;
}

export function newer(one: Line, other: Line): Line {
  return isAtLeast(one, other) ? one : other;
}

export function canSync(version: string): boolean {
  return isAtLeast(lineOf(version) ?? OLDEST, FIRST_TO_SYNC);
}

/**
 * A write that is over an account's limit uses up a sequence before 2.10.11. After that, and until these releases,
 * it leaves the stream expecting one that it never stored.
 */
export function keepsLimits(version: string): boolean {
  return isAtLeast(version, lineOf(version) === '2.11' ? '2.11.12' : '2.12.4');
}

export function tooOldToSync(version: string): Refused {
  return new Refused(
    `--sync needs nats-server ${FIRST_TO_SYNC} or later, and this one is ${version}: it cannot flush each ` +
      'write to disk. Upgrade it, or run without --sync',
  );
}
