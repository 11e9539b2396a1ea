import { type ByteString, decode, encode, fromArray } from './bytes.ts';
import { TemplateFault } from './errors.ts';
import { LIMITS } from './limits.ts';

/**
 * A Go value: `bigint` is an int and `number` a float64. `null` is a nil, such as a missing key gives;
 * `undefined` is "no value", which is what a nil turns into at the end of a command.
 */
export type TemplateValue =
  undefined | null | boolean | bigint | number | ByteString | Byte | Complex | List | Dict | Struct;

export class Byte {
  constructor(readonly value: bigint) {}
}

export class Complex {
  constructor(
    readonly real: number,
    readonly imaginary: number,
  ) {}
}

/** In a template's data, a map's entry that a value's sender chose, as its name is. */
export class OutsideText {
  constructor(readonly text: string) {}
}

type Fields = Readonly<Record<string, unknown>>;

/** A Go slice: a window on its items, which `slice` may widen again up to its capacity. */
export class List {
  constructor(
    private readonly items: readonly TemplateValue[] | Uint8Array,
    private readonly start = 0,
    readonly length = items.length,
    readonly capacity = length,
  ) {}

  at(index: number): TemplateValue {
    const item = this.items[this.start + index];
    return this.holdsBytes ? new Byte(BigInt(item as number)) : item;
  }

  slice(from: number, to: number, max = this.capacity): List {
    return new List(this.items, this.start + from, to - from, max - from);
  }

  get holdsBytes(): boolean {
    return this.items instanceof Uint8Array;
  }

  bytes(): ByteString {
    return fromArray((this.items as Uint8Array).subarray(this.start, this.start + this.length));
  }
}

const NONE: ReadonlySet<ByteString> = new Set();

/** A Go map with string keys. */
export class Dict {
  /** In Go's order. */
  readonly keys: readonly ByteString[];
  readonly outside: ReadonlySet<ByteString> = NONE;
  private readonly entries: ReadonlyMap<ByteString, TemplateValue>;

  constructor(
    entries: Fields,
    readonly holdsStrings = false,
    depth = 0,
  ) {
    this.entries = entriesOf(entries, depth);
    this.keys = [...this.entries.keys()].sort();
    const outside = Object.keys(entries).filter((key) => entries[key] instanceof OutsideText);
    if (outside.length > 0) this.outside = new Set(outside.map(encode));
  }

  get(key: ByteString): TemplateValue {
    return this.entries.get(key) ?? (this.holdsStrings ? '' : null);
  }
}

export class Struct {
  /** In declared order. */
  readonly keys: readonly ByteString[];
  private readonly fields: ReadonlyMap<ByteString, TemplateValue>;

  constructor(fields: Fields) {
    this.fields = entriesOf(fields, 0);
    this.keys = [...this.fields.keys()];
  }

  get(key: ByteString): TemplateValue {
    if (this.fields.has(key)) return this.fields.get(key);
    throw new TemplateFault(decode(`there is no field ${key}; the fields are ${this.keys.join(', ')}`));
  }
}

function entriesOf(fields: Fields, depth: number): Map<ByteString, TemplateValue> {
  return new Map(Object.entries(fields).map(([key, data]) => [encode(key), valueOf(data, depth + 1)]));
}

/** Converts the caller's data once, so that no step's cost depends on its size. */
export function valueOf(data: unknown, depth = 0): TemplateValue {
  if (depth > LIMITS.depth)
    throw new TemplateFault(`the data's nesting exceeds the limit of ${LIMITS.depth}`);
  if (typeof data === 'string') return encode(data);
  if (typeof data === 'number') return Number.isSafeInteger(data) ? BigInt(data) : data;
  if (typeof data === 'boolean' || typeof data === 'bigint') return data;
  if (typeof data !== 'object' || data === null) return null;
  if (data instanceof Struct || data instanceof Dict) return data;
  if (data instanceof OutsideText) return encode(data.text);
  if (data instanceof Uint8Array) return new List(data);
  if (Array.isArray(data)) return new List(data.map((item) => valueOf(item, depth + 1)));
  return new Dict(data as Fields, false, depth);
}

/** For data that many renderings share: its maps are converted now, and not for each of them. */
export function preparedData(data: object): object {
  const isMap = (field: unknown): boolean =>
    typeof field === 'object' && !Array.isArray(field) && !(field instanceof OutsideText);
  return Object.fromEntries(
    Object.entries(data).map(([key, field]) => [key, isMap(field) ? valueOf(field) : field]),
  );
}

export function isNil(value: TemplateValue): value is null | undefined {
  return value === null || value === undefined;
}

export function integerOf(value: TemplateValue): bigint | undefined {
  if (value instanceof Byte) return value.value;
  return typeof value === 'bigint' ? value : undefined;
}

export function isTrue(value: TemplateValue): boolean {
  if (value instanceof Byte) return value.value !== 0n;
  if (value instanceof Complex) return value.real !== 0 || value.imaginary !== 0;
  if (value instanceof List) return value.length > 0;
  if (value instanceof Dict) return value.keys.length > 0;
  return Boolean(value);
}

/** Go's name for the type. */
export function typeOf(value: TemplateValue): string {
  if (isNil(value)) return '<nil>';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value === 'bigint') return 'int';
  if (typeof value === 'number') return 'float64';
  if (typeof value === 'string') return 'string';
  if (value instanceof Byte) return 'uint8';
  if (value instanceof Complex) return 'complex128';
  if (value instanceof List) return value.holdsBytes ? '[]uint8' : '[]interface {}';
  if (value instanceof Dict) return value.holdsStrings ? 'map[string]string' : 'map[string]interface {}';
  return 'struct';
}

/** The type in words, for errors. */
export function describe(value: TemplateValue): string {
  if (isNil(value)) return 'a missing value';
  if (value instanceof List) return 'a list';
  if (value instanceof Dict) return 'a map';
  return typeof value === 'bigint' ? 'an int' : `a ${typeOf(value)}`;
}
