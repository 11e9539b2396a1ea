import { Refused } from '../../machines/kit/errors.ts';

/** Room for `INLINE_BYTES` percent-encoded, and a media type. */
export const LONGEST_INLINE_URI = 4096;

/** The parts of a path that stays below the folder that it is relative to. */
export function partsOf(path: string): string[] {
  const parts = path.split('/').filter((part) => part !== '' && part !== '.');
  if (path.startsWith('/') || path.includes('\0') || parts.includes('..')) {
    throw new Refused(`the path ${JSON.stringify(path)} must be relative and stay inside its folder`);
  }
  return parts;
}

export function folderName(name: string): string {
  if (partsOf(name)[0] !== name) throw new Refused(`${JSON.stringify(name)} cannot name a folder`);
  return name;
}

export function tooLarge(maxBytes: number): Refused {
  return new Refused(`the file is larger than the upload limit of ${maxBytes} bytes`);
}

/** Once loaded it takes no real time, which a simulated clock would not wait for. */
let globs: Promise<{ default: typeof import('picomatch') }> | undefined;

export async function matcherOf(glob: string): Promise<(path: string) => boolean> {
  // A wildcard is to match a line break in a name too.
  return (await (globs ??= import('picomatch'))).default(glob, { flags: 's' });
}

export function linkAmongValues(label: string): Refused {
  return new Refused(`${JSON.stringify(label)} is a symbolic link; write a file there`);
}
