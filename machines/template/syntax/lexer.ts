import { TemplateError } from '../errors.ts';

export type TokenKind =
  | 'text'
  | 'open'
  | 'close'
  | 'space'
  | 'word'
  | 'field'
  | 'dot'
  | 'variable'
  | 'number'
  | 'character'
  | 'string'
  | 'symbol'
  | 'eof';

export interface Token {
  readonly kind: TokenKind;
  readonly text: string;
  readonly at: number;
}

const SPACE = ' \t\r\n';
const OPEN = /\{\{(?:-[ \t\r\n])?/y;
const CLOSE = /(?:[ \t\r\n]-)?\}\}/y;
const LETTER = /[\p{L}\p{Nd}_]/uy;
const AFTER_NAME = /[ \t\r\n.,|:()]|\}\}|$/y;
const NUMBER = String.raw`(?:0[xX][\da-fA-F_]*(?:\.[\da-fA-F_]*)?(?:[pP][+-]?[\d_]*)?|0[oO][0-7_]*(?:\.[0-7_]*)?|0[bB][01_]*(?:\.[01_]*)?|[\d_]*(?:\.[\d_]*)?(?:[eE][+-]?[\d_]*)?)i?`;

/** Tried in order. */
const PATTERNS: readonly (readonly [TokenKind, RegExp])[] = [
  ['space', /[ \t\r\n]+(?!-\}\})/y],
  ['symbol', /:=|[=|(),]/y],
  ['string', /"(?:[^"\\\n]|\\[^\n])*"|`[^`]*`/y],
  ['character', /'(?:[^'\\\n]|\\[^\n])*'/y],
  ['number', new RegExp(String.raw`(?=[+\-\d]|\.\d)[+-]?${NUMBER}(?:[+-]${NUMBER})?`, 'y')],
  ['variable', /\$[\p{L}\p{Nd}_]*/uy],
  ['field', /\.[\p{L}\p{Nd}_]+/uy],
  ['dot', /\./y],
  ['word', /[\p{L}\p{Nd}_]+/uy],
];
const NAMES: ReadonlySet<TokenKind> = new Set(['variable', 'field', 'dot', 'word']);

/** Splits a template into tokens. Comments, and the space that trim markers remove, leave none. */
export function lex(source: string): Token[] {
  const tokens: Token[] = [];
  let at = 0;

  const match = (pattern: RegExp): string | undefined => {
    pattern.lastIndex = at;
    return pattern.exec(source)?.[0];
  };
  const emit = (kind: TokenKind, text: string): void => {
    tokens.push({ kind, text, at });
    at += text.length;
  };
  const fail = (reason: string, where = at): never => {
    throw new TemplateError(reason, source, where);
  };
  const here = (): string => String.fromCodePoint(source.codePointAt(at) ?? 0);

  function comment(start: number): string {
    const end = source.indexOf('*/', at + 2);
    if (end < 0) fail('this comment is never closed', start);
    at = end + 2;
    const close = match(CLOSE) ?? fail('}} must follow the end of a comment directly');
    at += close.length;
    return close;
  }

  function action(start: number): string {
    tokens.push({ kind: 'open', text: '{{', at: start });
    for (;;) {
      const close = match(CLOSE);
      if (close !== undefined) {
        emit('close', close);
        return close;
      }
      if (at === source.length) fail('this {{ is never closed', start);
      token();
    }
  }

  function token(): void {
    for (const [kind, pattern] of PATTERNS) {
      const text = match(pattern);
      if (text === undefined) continue;
      emit(kind, text);
      if (kind === 'number' && match(LETTER)) fail(`${text}${here()} is not a number`, at - text.length);
      if (NAMES.has(kind) && match(AFTER_NAME) === undefined) {
        const hint =
          kind === 'field' && here() === '-' ? '; read a name with hyphens as index MAP "a-b"' : '';
        fail(`unexpected ${JSON.stringify(here())} after ${text}${hint}`);
      }
      return;
    }
    fail('"\'`'.includes(here()) ? 'this quote is never closed' : `unexpected ${JSON.stringify(here())}`);
  }

  while (at < source.length) {
    const found = source.indexOf('{{', at);
    const start = found < 0 ? source.length : found;
    const from = at;
    at = start;
    const open = match(OPEN) ?? '';
    let to = start;
    while (open.length > 2 && to > from && SPACE.includes(source.charAt(to - 1))) to--;
    if (to > from) tokens.push({ kind: 'text', text: source.slice(from, to), at: from });
    if (found < 0) break;
    at += open.length;
    const close = source.startsWith('/*', at) ? comment(start) : action(start);
    while (close.length > 2 && at < source.length && SPACE.includes(source.charAt(at))) at++;
  }
  emit('eof', '');
  return tokens;
}
