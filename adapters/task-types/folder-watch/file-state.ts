/** What is kept of a file's status. The whole of it weighs over a kilobyte, and a folder can hold very many. */
import type { BigIntStats } from 'node:fs';

export interface FileState {
  /** Changes whenever the file may have, and so says when to read it again. */
  readonly state: string;
  /** When its inode was made, which tells it from a later one of the same number. */
  readonly born: string;
  readonly dev: bigint;
}

/** Joined, since a template would keep its pieces apart in memory. */
export function stateOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return [ino, size, mtimeNs, ctimeNs].join('/');
}

export function fileStateOf(stats: BigIntStats): FileState {
  return { state: stateOf(stats), born: `${stats.birthtimeNs}`, dev: stats.dev };
}

export function fieldsOf(state: string): Pick<BigIntStats, 'ino' | 'size' | 'mtimeNs' | 'ctimeNs'> {
  const [ino = 0n, size = 0n, mtimeNs = 0n, ctimeNs = 0n] = state.split('/').map(BigInt);
  return { ino, size, mtimeNs, ctimeNs };
}

/** The part of a state that a rename leaves alone. */
export function inodeIn(state: string): string {
  return state.slice(0, state.lastIndexOf('/'));
}
