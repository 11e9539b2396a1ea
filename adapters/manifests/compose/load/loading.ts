/** What one load shares: its problems, what it has read, and the limits on its work. */
import { isAbsolute, join } from 'node:path';
import type { Problem } from '../../../../actors/ports/manifests.ts';
import { decode } from '../../decode.ts';
import { type FilePlace, type ItemOrigin, LoadFault, placeOf, refuse } from './item.ts';
import type { ProjectSource } from './source.ts';

const MOST_OF_A_SEVERITY = 50;
const FILE_LIMIT = 500;
const BYTE_LIMIT = 8 * 1024 * 1024;
/** A step is a visit to one value, or to 16 characters. */
const STEP_LIMIT = 1_500_000;

type Where = ItemOrigin | FilePlace;

/** Ends the load. Its cause is among the problems already. */
class Stopped extends Error {}

export class ProjectLoading {
  readonly problems: Problem[] = [];
  readonly #source: ProjectSource;
  readonly #variables = new Map<string, string | undefined>();
  readonly #files = new Map<string, string | { readonly error: string } | undefined>();
  readonly #said = new Set<string>();
  readonly #counts = { error: 0, warning: 0, note: 0 };
  #bytes = 0;
  #steps = 0;

  constructor(source: ProjectSource) {
    this.#source = source;
  }

  /** Gives nothing if there was any error. */
  run<Result>(load: () => Result): Result | undefined {
    try {
      return this.stage(() => this.attempt(load));
    } catch (error) {
      if (error instanceof Stopped) return undefined;
      throw error;
    }
  }

  /** Goes on only if `work` found no error, since later ones might merely follow from it. */
  stage<Result>(work: () => Result): Result {
    const result = work();
    if (this.#counts.error > 0) throw new Stopped();
    return result;
  }

  /** Notes a refusal and carries on, so that one load shows several. */
  attempt<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof LoadFault)) throw error;
      this.report('error', error.place, error.message);
      return undefined;
    }
  }

  /** Says each thing once: at each place, or in all for each `subject`. */
  report(severity: Problem['severity'], at: Where, message: string, subject?: string): void {
    if (this.#counts[severity] >= MOST_OF_A_SEVERITY || (subject && this.#said.has(subject))) return;
    const place = placeOf(at);
    const identity = subject ?? [place.file, place.line, place.column, message].join('\0');
    if (this.#said.has(identity)) {
      // A refusal costs far more than a visit, and aliases can repeat one without end.
      this.#steps += 100;
      return;
    }
    this.#said.add(identity);
    this.problems.push({ severity, ...place, message });
    if (++this.#counts[severity] === MOST_OF_A_SEVERITY && severity === 'error') throw new Stopped();
  }

  spend(at: Where, values: number, characters = 0): void {
    this.#steps += values + characters / 16;
    if (this.#steps <= STEP_LIMIT) return;
    this.#stop(at, 'the project grows past the limit through its variables, ranges, extends or includes');
  }

  readonly variable = (name: string): string | undefined => {
    if (!this.#variables.has(name)) this.#variables.set(name, this.#source.variable(name));
    return this.#variables.get(name);
  };

  /** A path as Compose takes it: an absolute one is left as it is, and `~x` is `~/x`. */
  path(at: ItemOrigin, written: string): string {
    if (isAbsolute(written)) return written;
    if (!written.startsWith('~')) return join(at.scope.folder, written, '.');
    const home = this.variable('HOME') || refuse(at, '"~" stands for the variable HOME, which is not set');
    return join(home, written.slice(1), '.');
  }

  /** Nothing if there is no such file. */
  text(path: string, unlessFolder = false): string | undefined {
    if (!this.#files.has(path)) this.#files.set(path, this.#read(path));
    const found = this.#files.get(path);
    if (typeof found !== 'object') return found;
    if (unlessFolder && /EISDIR|is a (folder|directory)/.test(found.error)) return undefined;
    return refuse({ file: path }, `the file cannot be read: ${found.error}`);
  }

  #read(file: string): string | { readonly error: string } | undefined {
    if (this.#files.size >= FILE_LIMIT)
      this.#stop({ file }, `the project passes the limit of ${FILE_LIMIT} files`);
    // The usual way to name no env file.
    if (file === '/dev/null') return '';
    const bytes = this.#source.read(file);
    if (bytes === undefined || 'error' in bytes) return bytes;
    const decoded = decode(bytes);
    if ('message' in decoded) this.#stop({ file, line: decoded.line }, decoded.message);
    this.#bytes += bytes.length;
    if (this.#bytes > BYTE_LIMIT)
      this.#stop({ file }, "the project's files pass the limit of 8 MiB together");
    return decoded.text;
  }

  #stop(at: Where, message: string): never {
    this.report('error', at, message);
    throw new Stopped();
  }
}
