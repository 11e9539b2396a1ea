import { Refused } from '../kit/errors.ts';

/** A template that cannot be parsed or rendered. Lines and columns count from 1. */
export class TemplateError extends Refused {
  override readonly name = 'TemplateError';
  readonly line: number;
  readonly column: number;

  constructor(
    readonly reason: string,
    source: string,
    readonly offset: number,
  ) {
    const lines = source.slice(0, offset).split('\n');
    const column = Array.from(lines.at(-1) ?? '').length + 1;
    super(`template line ${lines.length}, column ${column}: ${reason}`);
    this.line = lines.length;
    this.column = column;
  }
}

/** A fault found by code that does not know its place in the template; the caller adds that. */
export class TemplateFault extends Error {}
