/** Paths and files beside a manifest. */
import { resolve } from 'node:path';
import type { Companion } from '../../actors/ports/manifests.ts';
import { own } from '../../machines/kit/own.ts';
import { quote } from '../shared/suggest.ts';
import type { Report } from './report.ts';
import type { Path } from './tree.ts';

const NO_FOLDER = 'this manifest does not come from a file, so it has no folder';

/** The source of a mount, with `./` and `../` spelled out. */
export function sourceOf(written: string, path: Path, report: Report): string | undefined {
  const { folder } = report.beside;
  const isRelative = written.startsWith('.');
  if (isRelative && folder === undefined)
    return report.error(path, `${NO_FOLDER} for ${quote(written)} to start at; write an absolute path`);
  const whole = isRelative ? resolve(folder ?? '', written) : written;
  return isRelative && whole.includes(':')
    ? report.error(path, `${quote(whole)} cannot be mounted, as it holds ":"`)
    : whole;
}

/** `instead` says where its text can stand when there is no folder. */
export function companionOf(
  from: string,
  instead: string,
  path: Path,
  report: Report,
): Exclude<Companion, { error: string }> | undefined {
  const { companions = {}, folder } = report.beside;
  const found = own(companions, from) ?? {
    error:
      folder === undefined
        ? `${NO_FOLDER}; write the text under "${instead}"`
        : 'its path must hold no variable',
  };
  return 'error' in found ? report.error(path, `cannot read ${quote(from)}: ${found.error}`) : found;
}
