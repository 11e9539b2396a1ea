/** A glob over paths below the watched folder, whose `{captures}` become keys. */
import picomatch from 'picomatch';
import { Refused } from '../../../machines/kit/errors.ts';
import type { Keys } from '../../../machines/pipelines/values/value.ts';
import { patternFault, withCaptures } from './captures.ts';
import { isLitter, isLitterFolder } from './litter.ts';

/** No glob gives it a meaning, and no pattern holds it. */
const PLACE = '\uE000';

type Matches = (name: string) => boolean;

export class PathPattern {
  readonly #text: string;
  readonly #regex: RegExp;
  readonly #segments: readonly Matches[];
  /** What each folder on the way must match. Any may follow the last, down to `#deepest`. */
  readonly #way: readonly Matches[];
  readonly #deepest: number;

  constructor(written: string) {
    const fault = patternFault(written);
    if (fault !== undefined) throw new Refused(`the option "pattern": ${fault}`);
    this.#text = written.replace(/^(\.\/)+/, '');
    this.#regex = regexOf(this.#text);
    const globs = withCaptures(this.#text, () => '*\0')
      .replace(/\**\*\0(\*\0?)*/g, '*')
      .split('/');
    this.#segments = globs.map((glob) => (glob === '' ? () => false : picomatch(glob)));
    const endless = globs.findIndex((glob) => glob.includes('**'));
    const isSplitWrongly = /^!|[{([][^})\]]*\//.test(globs.join('/'));
    this.#way = isSplitWrongly ? [] : this.#segments.slice(0, endless < 0 ? -1 : endless);
    this.#deepest = endless < 0 ? globs.length - 1 : Infinity;
  }

  /** Whether the file at this relative path is wanted. */
  takes(path: string): boolean {
    const folder = path.slice(0, path.lastIndexOf('/') + 1);
    const matches = (name: string): boolean =>
      folder + name === this.#text || this.#regex.test(folder + name);
    const name = path.slice(folder.length);
    return matches(name) && !isLitter(name, matches);
  }

  /** Whether a wanted file may lie in this folder, given that it may in the one above. */
  enters(path: string): boolean {
    const names = path.split('/');
    const name = names.at(-1) ?? '';
    if (names.length > this.#deepest || this.#way[names.length - 1]?.(name) === false) return false;
    return !isLitterFolder(name) || this.#segments.some((glob) => glob(name) && !isLitterFolder(name, glob));
  }

  keysOf(path: string): Keys {
    return { ...this.#regex.exec(path)?.groups };
  }
}

function regexOf(pattern: string): RegExp {
  const names: string[] = [];
  const glob = withCaptures(pattern, (name) => `${PLACE}${names.push(name) - 1}${PLACE}`);
  const named = new Set<string>();
  // The shortcut for a glob without a slash would escape the marks of the captures.
  const { source: marked } = picomatch.makeRe(glob, { fastpaths: names.length === 0 });
  const source = marked.replace(/\uE000(\d+)\uE000/g, (_, index: string) => {
    const name = names[Number(index)] ?? '';
    if (named.has(name)) return `\\k<${name}>`;
    named.add(name);
    return `(?<${name}>[^/]+)`;
  });
  return new RegExp(source, 's');
}
