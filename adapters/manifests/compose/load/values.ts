/** The shapes that recur all over a Compose file. */
import { hint } from '../../../shared/suggest.ts';
import { splitCommand } from './command.ts';
import { fieldsOf, type Item, type ItemValue, isList, isText, refuse, textOf } from './item.ts';
import { readDecimal, readDuration, readInteger, readSize } from './quantities.ts';
import { type ItemShape, mustBe } from './shape.ts';

type Shapes = Readonly<Record<string, ItemShape>>;

export const always = (): boolean => true;
const isNumber = ({ value }: Item): boolean => typeof value === 'number';
const isTextOrNumber = (item: Item): boolean => typeof item.value !== 'boolean';

export const kept = (shape: ItemShape): ItemShape => ({ ...shape, kept: true });
/** An empty override of this is an error, where that of most keys changes nothing. */
export const neverEmpty = (shape: ItemShape): ItemShape => ({
  ...shape,
  replaced: (base, override) => override.value === null || shape.replaced?.(base, override) === true,
});
export const orNull = (shape: ItemShape): ItemShape => ({ ...shape, nullable: true });
export const list = (items: ItemShape, more?: Partial<ItemShape>): ItemShape => ({
  wanted: 'a list',
  items,
  ...more,
});
export const mapOf = (each: ItemShape, more?: Partial<ItemShape>): ItemShape => ({
  wanted: 'a map',
  each,
  ...more,
});
export const record = (fields: Shapes, more?: Partial<ItemShape>): ItemShape => ({
  wanted: 'a map',
  fields: new Map(Object.entries(fields)),
  ...more,
});
/** The same shape for each of some keys, which spaces separate. */
export const all = (shape: ItemShape, keys: string): Shapes =>
  Object.fromEntries(keys.split(' ').map((key) => [key, shape]));

export const text: ItemShape = { wanted: 'text', accepts: isText };
export const textOrNumber: ItemShape = {
  wanted: 'text or a number',
  accepts: isTextOrNumber,
  read: (item) => textOf(item),
};
export const path: ItemShape = { ...text, read: (item, loading) => loading.path(item.at, textOf(item)) };
export const matching = (pattern: RegExp, wanted: string): ItemShape => ({
  wanted,
  accepts: (item) => isText(item) && pattern.test(item.value),
});

export function oneOf(...words: readonly string[]): ItemShape {
  const long = (item: Item): Item =>
    !isText(item) || words.includes(item.value)
      ? item
      : refuse(item.at, `Compose has no such value${hint(item.value, words)}`);
  return { wanted: `one of ${words.join(', ')}`, long, accepts: isText };
}

/** Text is converted, since a variable can give nothing else. */
function converted(
  wanted: string,
  convert: (text: string) => ItemValue | undefined,
  accepts: (item: Item) => boolean,
): ItemShape {
  const long = (item: Item): Item =>
    isText(item) ? { at: item.at, value: convert(item.value) ?? mustBe(item, wanted) } : item;
  return { wanted, long, accepts };
}

export const flag = converted(
  'true or false',
  (word) => (/^(true|y|yes|on)$/i.test(word) ? true : /^(false|n|no|off)$/i.test(word) ? false : undefined),
  ({ value }) => typeof value === 'boolean',
);
export const decimal = converted('a number', readDecimal, isNumber);
export const integer = converted('a whole number', readInteger, ({ value }) => Number.isInteger(value));
/** Compose takes a fraction here, and cuts it. */
export const truncated: ItemShape = {
  ...integer,
  accepts: isNumber,
  read: ({ value }) => Math.trunc(Number(value)),
};

export function between(least: number, most: number, shape = integer): ItemShape {
  return {
    ...shape,
    wanted:
      most === Infinity ? `a whole number, ${least} or more` : `a whole number from ${least} to ${most}`,
    accepts: (item) =>
      shape.accepts?.(item) === true && Number(item.value) >= least && Number(item.value) <= most,
  };
}
export const count = kept(between(0, Infinity));

const DURATION = 'a duration with its unit, such as 30s or 1m30s';
export const duration: ItemShape = {
  wanted: DURATION,
  kept: true,
  accepts: isText,
  read: (item) => readDuration(textOf(item)) ?? mustBe(item, DURATION),
};

const SIZE = 'a size, such as 512m or 1.5gb';
export const size: ItemShape = {
  wanted: SIZE,
  accepts: isTextOrNumber,
  read: (item, loading) => {
    if (!isNumber(item) || item.printed === undefined) return readSize(textOf(item)) ?? mustBe(item, SIZE);
    loading.report('warning', item.at, 'Compose ignores a size that is written as a fraction with no unit');
    return 0;
  },
};
export const wholeSize: ItemShape = {
  ...size,
  accepts: (item) => isText(item) || Number.isInteger(item.value),
};

export const texts = list(text);
/** A repeat is an error in some lists, and dropped in others. */
export const uniqueTexts = list(text, { unique: true });
export const textSet = list(text, { identity: (item) => textOf(item) });
export const oneOrMore = (shape: ItemShape): ItemShape => ({
  ...shape,
  wanted: 'text or a list',
  long: (item) => (isText(item) ? { at: item.at, value: [item] } : item),
});

/** A map that may be written as a list, each item of which gives a key and its value. */
export function listed(
  each: ItemShape,
  entry: (text: string, item: Item) => [string, Item],
  unique = false,
): ItemShape {
  const long = (item: Item): Item => {
    const unnamed = fieldsOf(item).get('');
    if (unnamed) refuse(unnamed.at, 'a key cannot be empty');
    if (!isList(item.value)) return item;
    const fields = new Map<string, Item>();
    for (const written of item.value) {
      const [key, field] = entry(isText(written) ? written.value : mustBe(written, 'text'), written);
      if (unique && fields.has(key)) refuse(written.at, 'this stands twice in the list');
      fields.set(key, field);
    }
    return { at: item.at, value: fields };
  };
  return { wanted: 'a map or a list', each, long };
}

export function assignment(written: string, { at }: Item): [string, Item] {
  const equals = written.indexOf('=');
  return equals < 0
    ? [written, { at, value: null }]
    : [written.slice(0, equals), { at, value: written.slice(equals + 1) }];
}

export const scalar: ItemShape = {
  wanted: 'text, a number, true or false',
  nullable: true,
  accepts: always,
  replaced: always,
  read: (item) => textOf(item),
};
export const labels = listed(scalar, assignment);
/** A name with no value stays `null`, to be looked up later. */
export const variables = listed(
  { ...scalar, read: (item) => (item.value === null ? null : textOf(item)) },
  (written, item) => {
    const entry = assignment(written, item);
    return /\s/.test(entry[0].slice(-1)) ? refuse(item.at, "a variable's name cannot end in a space") : entry;
  },
);
export const options = mapOf(textOrNumber);

export const command: ItemShape = {
  ...text,
  wanted: 'text or a list',
  items: text,
  nullable: true,
  kept: true,
  replaced: always,
  read: ({ at, value }, loading) => {
    if (typeof value !== 'string') return null;
    loading.spend(at, value.length / 4);
    const split = splitCommand(value);
    if ('error' in split) return refuse(at, split.error);
    if (split.cutAt) {
      const operator = (at.template ?? value).includes(split.cutAt) ? `"${split.cutAt}"` : 'shell operator';
      const advice = 'no shell reads it; quote it, or run the whole with sh -c';
      loading.report(
        'warning',
        at,
        `the command ends at its unquoted ${operator}, as in Compose, since ${advice}`,
      );
    }
    return split.words.map((word) => ({ at, value: word }));
  },
};
