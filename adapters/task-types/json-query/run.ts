import { printParseErrorCode, visit } from 'jsonc-parser';
import type { BuiltInType } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { decodedText } from '../../../machines/kit/text.ts';
import { bytesIn, filesOfFirstInput, labelOf, requiredOption } from '../context.ts';

/** The document is parsed in memory, and the agent does nothing else meanwhile. */
const LARGEST_MIB = 32;
const DEEPEST = 1000;

export const jsonQuery: BuiltInType = {
  kind: 'step',
  async run(context) {
    const query = requiredOption(context, 'query');
    for (const value of filesOfFirstInput(context)) {
      if (value.size > LARGEST_MIB * 2 ** 20) {
        throw new Refused(`the value ${value.id} is larger than JSONQuery's limit of ${LARGEST_MIB} MiB`);
      }
      const selected = select(textOf(await bytesIn(value, context), labelOf(value)), query);
      await context.emit(selected, { parent: value.id });
    }
  },
};

function textOf(bytes: Uint8Array, label: string): string {
  try {
    return decodedText(bytes, label);
  } catch (error) {
    throw error instanceof TypeError ? new Refused('the input is not JSON: it is not UTF-8 text') : error;
  }
}

/** The part of a JSON text that the query names, exactly as it was written. */
function select(json: string, query: string): string {
  const pieces = query
    .split('.')
    .map((piece) => piece.trim())
    .filter((piece) => piece !== '');
  if (pieces.length === 0) forEachChild(json, () => {});
  return pieces.reduce((text, piece, index) => {
    const place = index === 0 ? 'the document' : `.${pieces.slice(0, index).join('.')}`;
    return descend(
      text,
      piece,
      (problem) => new Refused(`the query "${query}" finds nothing: ${place} ${problem}`),
    );
  }, json);
}

function descend(json: string, piece: string, failure: (problem: string) => Error): string {
  const [, from, to] = /^\[\s*(\d+)\s*(?::\s*(\d+)\s*)?\]$/.exec(piece) ?? [];
  const [first, last] = from === undefined ? [piece, piece] : [Number(from), Number(to ?? from)];
  let start: number | undefined;
  let end: number | undefined;
  let count = 0;
  forEachChild(json, (key, childStart, childEnd) => {
    count += 1;
    if (key === first) start ??= childStart;
    if (key === last) end ??= childEnd;
  });
  const opening = json.trimStart()[0];
  if (from === undefined && opening !== '{') throw failure('is not an object');
  if (from !== undefined && opening !== '[') throw failure('is not an array');
  if (first > last) throw failure(`cannot be read backwards, as ${piece} asks`);
  if (start === undefined || end === undefined) {
    throw failure(from === undefined ? `has no key "${piece}"` : `has a length of ${count}, so no ${piece}`);
  }
  return to === undefined ? json.slice(start, end) : `[${json.slice(start, end)}]`;
}

/** Checks the whole text, and says where each member or element of its top level lies. */
function forEachChild(json: string, found: (key: string | number, start: number, end: number) => void): void {
  let depth = 0;
  let index = 0;
  let property: string | undefined;
  let start = 0;
  const begin = (offset: number): void => {
    if (depth === 1) start = offset;
    if (++depth > DEEPEST)
      throw new Refused(`the input is nested deeper than JSONQuery's limit of ${DEEPEST}`);
  };
  const end = (offset: number, length: number): void => {
    if (--depth === 1) found(property ?? index++, start, offset + length);
  };
  visit(
    json,
    {
      onObjectBegin: begin,
      onArrayBegin: begin,
      onObjectEnd: end,
      onArrayEnd: end,
      onObjectProperty(name) {
        if (depth === 1) property = name;
      },
      onLiteralValue(_value, offset, length) {
        begin(offset);
        end(offset, length);
      },
      onError(code, _offset, _length, line, column) {
        const problem = printParseErrorCode(code)
          .replace(/\B[A-Z]/g, ' $&')
          .toLowerCase();
        throw new Refused(`the input is not JSON: ${problem} at line ${line + 1}, column ${column + 1}`);
      },
    },
    { disallowComments: true },
  );
}
