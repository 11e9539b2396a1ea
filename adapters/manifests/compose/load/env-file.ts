/** Env files by Compose's rules. They hold passwords, so no message quotes any part of one. */
import { interpolate } from './interpolate.ts';
import type { VariableLookup } from './item.ts';

const TEXT_LIMIT = 8 * 1024 * 1024;

export interface EnvFileOptions {
  /** As `format: raw`: no quotes, no comments after a value, and no variables. */
  readonly raw?: boolean;
  /** What earlier files have set. Values may refer to it, after `lookup` and the file's own lines. */
  readonly earlier?: VariableLookup;
  /** Told of each variable that a value refers to in vain. The name may be part of a password. */
  readonly onUnset?: (name: string, line: number) => void;
}

export interface EnvFileFault {
  readonly message: string;
  readonly line: number;
}

/** `text` has LF line ends and no byte-order mark, as `decode` gives it. */
export function parseEnvFile(
  text: string,
  lookup: VariableLookup,
  { raw, earlier, onUnset }: EnvFileOptions = {},
): Map<string, string> | EnvFileFault {
  const values = new Map<string, string>();
  const known: VariableLookup = (name) => lookup(name) ?? values.get(name) ?? earlier?.(name);
  let [at, line, size] = [0, 1, 0];
  while (at < text.length) {
    const statement = (raw ? rawStatement : nextStatement)(text, at);
    if (typeof statement === 'string') return { message: statement, line };
    const { name, template, end } = statement;
    let { value } = statement;
    if (template !== undefined) {
      const result = interpolate(template, known);
      if ('error' in result) return { message: result.error, line };
      for (const unset of result.unset) onUnset?.(unset, line);
      value = result.text;
    }
    if (name !== undefined) {
      value ??= lookup(name);
      if (value !== undefined) values.set(name, value);
    }
    size += value?.length ?? 0;
    if (size > TEXT_LIMIT) return { message: 'the values pass the limit of 8 MiB together', line };
    for (; at < end; at++) if (text[at] === '\n') line++;
  }
  return values;
}

/** With a name alone, it passes that variable on. With no name, it is a blank or a comment. */
interface Statement {
  readonly name?: string;
  readonly value?: string;
  readonly template?: string;
  readonly end: number;
}

function lineEnd(text: string, from: number): number {
  const end = text.indexOf('\n', from);
  return end < 0 ? text.length : end;
}

/** Where a sticky pattern's match at `from` ends. */
function past(pattern: RegExp, text: string, from: number): number {
  pattern.lastIndex = from;
  return pattern.test(text) ? pattern.lastIndex : from;
}

function blank(text: string, from: number): Statement | undefined {
  const end = past(/\s+|#[^\n]*/y, text, from);
  return end > from ? { end } : undefined;
}

function rawStatement(text: string, from: number): Statement | string {
  const nothing = blank(text, from);
  if (nothing) return nothing;
  const end = lineEnd(text, from);
  const [name = '', ...rest] = text.slice(from, end).split('=');
  if (name === '') return 'a name must stand before "="';
  if (/[ \t]/.test(name)) return 'a name cannot hold a space';
  return { name, value: rest.length > 0 ? rest.join('=') : undefined, end };
}

function nextStatement(text: string, from: number): Statement | string {
  const nothing = blank(text, from);
  if (nothing) return nothing;
  const start = past(/export[ \t\n\f]+/y, text, from);
  const after = past(/[\p{L}\p{N}_.[\]\t\v\f \u0085\u00a0-]*/uy, text, start);
  const name = text.slice(start, after).trim();
  const separator = text[after] ?? '\n';
  if (!'=:\n'.includes(separator))
    return 'write NAME=value, with a name of letters, digits, "_", "." and "-"';
  if (name.includes(' ')) return 'a name cannot hold a space';
  if (separator === '\n') return { name, end: after };

  const first = past(/[\t\v\f \u0085\u00a0]*/y, text, after + 1);
  const mark = text[first];
  if (mark !== '"' && mark !== "'") {
    const end = lineEnd(text, first);
    const [unquoted = ''] = text.slice(first, end).split(' #', 1);
    return { name, template: unquoted.trimEnd(), end };
  }
  let last = first + 1;
  while (last < text.length && text[last] !== mark) last += text[last] === '\\' ? 2 : 1;
  if (last >= text.length) return 'a quote that opens here is never closed';
  const [inner, end] = [text.slice(first + 1, last), last + 1];
  if (mark === '"') return { name, template: inner.replaceAll(/\\(0\d{0,3}|.)/gs, unescaped), end };
  return { name, value: inner.replaceAll(/\\./gs, (pair) => (pair === "\\'" ? "'" : pair)), end };
}

const ESCAPES = new Map(
  Object.entries({
    a: '\x07',
    b: '\b',
    f: '\f',
    n: '\n',
    r: '\r',
    t: '\t',
    v: '\v',
    $: '$$',
    '"': '"',
    '\\': '\\',
  }),
);

function unescaped(whole: string, code: string): string {
  if (/^0[0-3][0-7]{2}$/.test(code)) return String.fromCharCode(Number.parseInt(code, 8));
  return code.startsWith('0') ? `\\${code.slice(1)}` : (ESCAPES.get(code) ?? whole);
}
