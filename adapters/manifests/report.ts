import type { Beside, Problem, SourcePosition } from '../../actors/ports/manifests.ts';
import { quote } from '../shared/suggest.ts';
import type { Path } from './tree.ts';

/** Enough to act on; a generated file could otherwise give millions. */
const MOST_OF_A_SEVERITY = 50;

/** Collects the problems of one document. */
export class Report {
  readonly problems: Problem[] = [];
  readonly place: (path: Path) => SourcePosition;
  /** What lies beside the document's file. */
  readonly beside: Beside;
  readonly #about: Pick<Problem, 'file' | 'document'>;
  readonly #counts = { error: 0, warning: 0, note: 0 };

  constructor(
    about: Pick<Problem, 'file' | 'document'>,
    place: (path: Path) => SourcePosition,
    beside: Beside = {},
  ) {
    this.beside = beside;
    this.#about = about;
    this.place = place;
  }

  get failed(): boolean {
    return this.#counts.error > 0;
  }

  /** Further errors would be dropped, so looking for them is wasted. */
  get full(): boolean {
    return this.#counts.error >= MOST_OF_A_SEVERITY;
  }

  /** Gives `undefined`, to stand for the value that could not be read. */
  error(path: Path, message: string): undefined {
    this.add('error', path, message);
  }

  warn(path: Path, message: string): void {
    this.add('warning', path, message);
  }

  note(path: Path, message: string): void {
    this.add('note', path, message);
  }

  /** Refuses each item of the list at `path` whose `field` an earlier one has too. */
  unique<Field extends string>(
    path: Path,
    items: readonly Readonly<Record<Field, string>>[],
    field: Field,
    fold: (text: string) => string = (text) => text,
  ): void {
    const first = new Map<string, number>();
    items.forEach((item, index) => {
      const earlier = first.get(fold(item[field]));
      if (earlier === undefined) return void first.set(fold(item[field]), index);
      const { line } = this.place([...path, earlier, field]);
      this.error([...path, index, field], `${quote(item[field])} is already used on line ${line}`);
    });
  }

  /** Takes the problems of a part that was read by itself. */
  adopt({ problems }: Report): void {
    for (const problem of problems)
      if (this.#counts[problem.severity]++ < MOST_OF_A_SEVERITY) this.problems.push(problem);
  }

  add(severity: Problem['severity'], path: Path, message: string): void {
    if (this.#counts[severity]++ >= MOST_OF_A_SEVERITY) return;
    this.problems.push({ severity, ...this.#about, ...this.place(path), message });
  }
}
