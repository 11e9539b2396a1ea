import { type ByteString, firstRunes } from './bytes.ts';
import { type Directive, format, show } from './format.ts';
import { checkSize } from './limits.ts';
import { integerOf, isNil, type TemplateValue, typeOf } from './values.ts';

/** Go's own bound on a width or precision. */
const WIDEST = 1_000_000;

function concat(
  values: readonly TemplateValue[],
  piece: (value: TemplateValue, index: number) => ByteString,
): ByteString {
  let out = '';
  for (const [index, value] of values.entries()) {
    out += piece(value, index);
    checkSize(out.length);
  }
  return out;
}

export function print(values: readonly TemplateValue[]): ByteString {
  return concat(values, (value, index) => {
    const spaced = index > 0 && typeof value !== 'string' && typeof values[index - 1] !== 'string';
    return (spaced ? ' ' : '') + show(value);
  });
}

export function println(values: readonly TemplateValue[]): ByteString {
  return `${concat(values, (value, index) => (index > 0 ? ' ' : '') + show(value))}\n`;
}

/** As in Go, a mistake in the layout is written into the result rather than thrown. */
export function printf(layout: ByteString, values: readonly TemplateValue[]): ByteString {
  return new Printer(layout, values).run();
}

class Printer {
  private out = '';
  private at = 0;
  private argument = 0;
  private reordered = false;
  private badIndex = false;
  private readonly lastBracket: number;

  constructor(
    private readonly layout: ByteString,
    private readonly values: readonly TemplateValue[],
  ) {
    this.lastBracket = layout.lastIndexOf(']');
  }

  run(): ByteString {
    for (;;) {
      this.out += this.take(/[^%]*/y);
      if (!this.take(/%/y)) break;
      const formatted = this.directive();
      this.out += formatted;
      checkSize(this.out.length);
    }
    const extra = this.reordered ? [] : this.values.slice(this.argument);
    if (extra.length === 0) return this.out;
    const listed = concat(
      extra,
      (value, index) => `${index > 0 ? ', ' : ''}${isNil(value) ? '' : `${typeOf(value)}=`}${show(value)}`,
    );
    return `${this.out}%!(EXTRA ${listed})`;
  }

  private directive(): ByteString {
    this.badIndex = false;
    const flags = this.take(/[#0+\- ]*/y);
    let left = flags.includes('-');
    let width: number | undefined;
    let precision: number | undefined;

    let indexed = this.index();
    if (this.take(/\*/y)) {
      width = this.star();
      if (width === undefined) this.out += '%!(BADWIDTH)';
      else if (width < 0) [width, left] = [-width, true];
      indexed = false;
    } else {
      width = this.number();
      if (indexed && width !== undefined) this.badIndex = true;
    }
    if (this.take(/\.(?!$)/y)) {
      if (indexed) this.badIndex = true;
      indexed = this.index();
      if (this.take(/\*/y)) {
        precision = this.star();
        if (precision !== undefined && precision < 0) precision = undefined;
        if (precision === undefined) this.out += '%!(BADPREC)';
        indexed = false;
      } else precision = this.number() ?? 0;
    }
    if (!indexed) this.index();

    const [verb] = firstRunes(this.layout.slice(this.at), 1);
    if (verb === undefined) return '%!(NOVERB)';
    this.at += verb.length;
    if (verb === '%') return '%';
    if (this.badIndex) return `%!${verb}(BADINDEX)`;
    if (this.argument >= this.values.length) return `%!${verb}(MISSING)`;
    const [plus, sharp] = [flags.includes('+'), flags.includes('#')];
    const how: Directive = {
      verb,
      width,
      precision,
      left,
      zero: flags.includes('0'),
      space: flags.includes(' '),
      ...('vw'.includes(verb) ? { fieldNames: plus, goSyntax: sharp } : { plus, sharp }),
    };
    return format(this.values[this.argument++], how);
  }

  /** Reads `[n]`, which chooses the next argument. */
  private index(): boolean {
    const written = this.take(this.at < this.lastBracket ? /\[(?=[^]{2})[^\]]*\]|\[/y : /\[/y);
    if (written === '') return false;
    this.reordered = true;
    const isNumber = /^\[\d+\]$/.test(written);
    const position = Number(written.slice(1, -1));
    if (isNumber && position >= 1 && position <= this.values.length) this.argument = position - 1;
    else this.badIndex = true;
    return isNumber;
  }

  private star(): number | undefined {
    if (this.argument >= this.values.length) return undefined;
    const value = integerOf(this.values[this.argument++]);
    return value !== undefined && Math.abs(Number(value)) <= WIDEST ? Number(value) : undefined;
  }

  private number(): number | undefined {
    const digits = this.take(/\d*/y);
    if (digits === '') return undefined;
    if (Number(digits.slice(0, -1)) <= WIDEST) return Number(digits);
    this.at = this.layout.length;
    return undefined;
  }

  private take(pattern: RegExp): ByteString {
    pattern.lastIndex = this.at;
    const taken = pattern.exec(this.layout)?.[0] ?? '';
    this.at += taken.length;
    return taken;
  }
}
