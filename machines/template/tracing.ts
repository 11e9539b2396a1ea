/** Follows text from outside through a template's functions, so that whoever prints it can keep it text. */
import type { ByteString } from './bytes.ts';
import { show } from './format.ts';
import { Dict, List, Struct, type TemplateValue } from './values.ts';

/** A run of a template's output. */
export interface Piece {
  readonly text: ByteString;
  /** `written` stands between the actions, `outside` is a name or a key, and all else is `printed`. */
  readonly origin: 'written' | 'printed' | 'outside' | 'secret';
  /** The function that has just escaped it, and what it was before. */
  readonly escaped?: { readonly by: string; readonly from: ByteString };
}

export class Traced {
  constructor(
    readonly value: TemplateValue,
    /** Together they are the value as it prints. */
    readonly pieces: readonly Piece[],
  ) {}
}

export type MaybeTraced = TemplateValue | Traced;

export const ESCAPERS = ['html', 'js', 'urlquery'];
export const PRINTERS = ['print', 'printf', 'println'];
/** No byte has these codes. */
const PLACEHOLDER = /\u0100(\d+)\u0101/;
const MOST_PIECES = 256;

export function untraced(held: MaybeTraced): TemplateValue {
  return held instanceof Traced ? held.value : held;
}

function whole(value: TemplateValue, origin: Piece['origin'], escaped?: Piece['escaped']): Traced {
  return new Traced(value, [{ text: show(value), origin, escaped }]);
}

export function entryOf(owner: TemplateValue, key: TemplateValue, value: TemplateValue): MaybeTraced {
  return owner instanceof Dict && typeof key === 'string' && owner.outside.has(key)
    ? whole(value, 'outside')
    : value;
}

/** A map or a list may hold a name anywhere. */
function originOf(held: MaybeTraced): 'outside' | 'secret' | undefined {
  if (held instanceof Traced)
    return held.pieces.some(({ origin }) => origin === 'outside') ? 'outside' : 'secret';
  return held instanceof Dict || held instanceof Struct || (held instanceof List && !held.holdsBytes)
    ? 'outside'
    : undefined;
}

export function piecesOf(held: MaybeTraced): readonly Piece[] {
  return held instanceof Traced ? held.pieces : [{ text: show(held), origin: originOf(held) ?? 'printed' }];
}

function spell(pieces: readonly Piece[], printed: ByteString): boolean {
  const length = pieces.reduce((sum, { text }) => sum + text.length, 0);
  return length === printed.length && pieces.map(({ text }) => text).join('') === printed;
}

/** The result of the function `name`, with what is known of its origin. `again` calls it with other arguments. */
export async function tracedResult(
  name: string,
  args: readonly MaybeTraced[],
  result: TemplateValue,
  again: (values: readonly TemplateValue[]) => TemplateValue | Promise<TemplateValue>,
): Promise<MaybeTraced> {
  if (name === 'secret') return whole(result, 'secret');
  if (name === 'and' || name === 'or') return args.at(-1);
  const [first] = args;
  if (name === 'index' || name === 'slice') {
    if (first instanceof Traced) return whole(result, originOf(first) ?? 'outside');
    if (name === 'slice') return result;
    // A byte of a name, as `index .keys "k" 0` gives, is as much from outside as the name.
    const values = args.map(untraced);
    for (let last = values.length - 1; last >= Math.max(1, values.length - 2); last--) {
      const entry = entryOf(await again(values.slice(0, last)), values[last], result);
      if (entry instanceof Traced) return entry;
    }
    return result;
  }
  if (!ESCAPERS.includes(name) && !PRINTERS.includes(name)) return result;
  const origins = args.map(originOf);
  const origin = origins.includes('outside') ? 'outside' : origins.find(Boolean);
  if (origin === undefined) return result;
  if (ESCAPERS.includes(name))
    return whole(result, origin, args.length === 1 ? { by: name, from: show(untraced(first)) } : undefined);
  // Printing placeholders shows which parts of the result are the format's own, unless it pads or cuts them.
  const standIns = args.map((arg, index) => (origins[index] ? `\u0100${index}\u0101` : untraced(arg)));
  const pieces = show(await again(standIns))
    .split(PLACEHOLDER)
    .flatMap((text, index): readonly Piece[] =>
      index % 2 === 0 ? [{ text, origin: 'printed' }] : piecesOf(args[Number(text)]),
    );
  const isExact = pieces.length < MOST_PIECES && spell(pieces, show(result));
  return isExact ? new Traced(result, pieces) : whole(result, origin);
}
