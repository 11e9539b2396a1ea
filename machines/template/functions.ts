import { type ByteString, decode, encode, fromArray } from './bytes.ts';
import { TemplateFault } from './errors.ts';
import { escapeHtml, escapeJs, escapeQuery } from './escapes.ts';
import { checkSize } from './limits.ts';
import { print, printf, println } from './print.ts';
import {
  Byte,
  Complex,
  Dict,
  describe,
  integerOf,
  isNil,
  isTrue,
  List,
  type TemplateValue,
  typeOf,
} from './values.ts';

export type ReadUri = (uri: string, asText?: boolean) => Promise<Uint8Array>;

/** What a template may reach, and how it is held to account. */
export interface TemplateHost {
  readonly readUri: ReadUri;
  /** To print what is missing is an error, where Go prints `<no value>`. */
  readonly isStrict?: boolean;
  /** Without it, the function `secret` is refused. */
  readonly secret?: (name: string) => Promise<string>;
}

export const NO_SECRET_HERE = 'secret works only in the options of built-in types, and never in a fileName';

export interface Builtin {
  readonly least: number;
  readonly most: number;
  /** No argument after the first one of this truth is evaluated. */
  readonly stopsAt?: boolean;
  /** Steps beyond those for the size of its arguments and result. */
  cost?(args: readonly TemplateValue[]): number;
  call(args: readonly TemplateValue[], host: TemplateHost): TemplateValue | Promise<TemplateValue>;
}

export const NO_VALUE = '<no value>';

const exactly = (count: number, call: Builtin['call']): Builtin => ({ least: count, most: count, call });
const atLeast = (least: number, call: Builtin['call']): Builtin => ({ least, most: Infinity, call });
const logical = (stopsAt: boolean): Builtin => ({ ...atLeast(1, (args) => args.at(-1)), stopsAt });
const escaper = (escapeText: (text: ByteString) => ByteString): Builtin =>
  atLeast(0, (args) => escapeText(print(args.map((arg) => arg ?? NO_VALUE))));

export const FUNCTIONS: ReadonlyMap<string, Builtin> = new Map(
  Object.entries({
    and: logical(false),
    or: logical(true),
    not: exactly(1, ([value]) => !isTrue(value)),
    eq: atLeast(2, ([first, ...others]) => others.some((other) => equal(first, other))),
    ne: exactly(2, ([a, b]) => !equal(a, b)),
    lt: exactly(2, ([a, b]) => less(a, b)),
    le: exactly(2, ([a, b]) => less(a, b) || equal(a, b)),
    gt: exactly(2, ([a, b]) => !less(a, b) && !equal(a, b)),
    ge: exactly(2, ([a, b]) => !less(a, b)),
    len: exactly(1, ([value]) => BigInt(lengthOf(value))),
    index: atLeast(1, index),
    slice: { least: 1, most: 4, call: slice },
    print: atLeast(0, print),
    printf: {
      ...atLeast(1, ([layout, ...values]) => printf(stringOf(layout, 'the format'), values)),
      cost: ([layout]) => (typeof layout === 'string' ? layout.length / 2 : 0),
    },
    println: atLeast(0, println),
    html: escaper(escapeHtml),
    js: escaper(escapeJs),
    urlquery: escaper(escapeQuery),
    call: atLeast(1, ([value]) => {
      throw new TemplateFault(`cannot call ${describe(value)}`);
    }),
    readURI: exactly(1, async ([uri], { readUri }) => new List(await read(uri, readUri))),
    readURIAsText: exactly(1, async ([uri], { readUri }) => fromArray(await read(uri, readUri, true))),
    secret: exactly(1, async ([name], { secret }) => {
      if (secret === undefined) throw new TemplateFault(NO_SECRET_HERE);
      return encode(await secret(decode(stringOf(name, "a secret's name"))));
    }),
  }),
);

async function read(uri: TemplateValue, readUri: ReadUri, asText = false): Promise<Uint8Array> {
  const payload = await readUri(decode(stringOf(uri, 'the URI')), asText);
  checkSize(payload.length);
  return payload;
}

function stringOf(value: TemplateValue, role: string): ByteString {
  if (typeof value === 'string') return value;
  throw new TemplateFault(`${role} must be a string, not ${describe(value)}`);
}

function lengthOf(value: TemplateValue): number {
  if (typeof value === 'string' || value instanceof List) return value.length;
  if (value instanceof Dict) return value.keys.length;
  throw new TemplateFault(`${describe(value)} has no length`);
}

function position(value: TemplateValue, highest: number, within: ByteString | List): number {
  const integer = integerOf(value);
  if (integer === undefined)
    throw new TemplateFault(`cannot index ${describe(within)} with ${describe(value)}`);
  if (integer >= 0 && integer <= highest) return Number(integer);
  throw new TemplateFault(
    `index ${integer} is out of range for ${describe(within)} of length ${within.length}`,
  );
}

function index([first, ...keys]: readonly TemplateValue[]): TemplateValue {
  if (isNil(first)) throw new TemplateFault(`cannot index ${describe(first)}`);
  return keys.reduce<TemplateValue>((item, key) => {
    if (item instanceof Dict) return item.get(stringOf(key, "a map's key"));
    if (item instanceof List) return item.at(position(key, item.length - 1, item));
    if (typeof item === 'string')
      return new Byte(BigInt(item.charCodeAt(position(key, item.length - 1, item))));
    throw new TemplateFault(`cannot index ${describe(item)}`);
  }, first);
}

function slice([item, ...bounds]: readonly TemplateValue[]): TemplateValue {
  const isString = typeof item === 'string';
  if (!isString && !(item instanceof List)) throw new TemplateFault(`cannot slice ${describe(item)}`);
  if (isString && bounds.length === 3) throw new TemplateFault('a string is sliced with at most two indexes');
  const capacity = isString ? item.length : item.capacity;
  const [from = 0, to = item.length, max = capacity] = bounds.map((bound) => position(bound, capacity, item));
  if (from > to || to > max) throw new TemplateFault('the indexes of a slice must not decrease');
  return isString ? item.slice(from, to) : item.slice(from, to, max);
}

function incomparable(a: TemplateValue, b: TemplateValue): TemplateFault {
  return new TemplateFault(`cannot compare ${describe(a)} with ${describe(b)}`);
}

function equal(first: TemplateValue, second: TemplateValue): boolean {
  const [a, b] = [integerOf(first) ?? first, integerOf(second) ?? second];
  if (isNil(a) || isNil(b)) return isNil(a) && isNil(b);
  if (a instanceof Complex && b instanceof Complex) return a.real === b.real && a.imaginary === b.imaginary;
  if (typeof a === 'object' || typeOf(a) !== typeOf(b)) throw incomparable(first, second);
  return a === b;
}

function less(first: TemplateValue, second: TemplateValue): boolean {
  const [a, b] = [integerOf(first) ?? first, integerOf(second) ?? second];
  if (typeof a === 'bigint' && typeof b === 'bigint') return a < b;
  if (typeof a === 'number' && typeof b === 'number') return a < b;
  if (typeof a === 'string' && typeof b === 'string') return a < b;
  throw incomparable(first, second);
}
