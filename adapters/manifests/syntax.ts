import { getHeapStatistics } from 'node:v8';
import {
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  Parser,
  type ParsedNode,
  type Tags,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import type { Leaf, Mapping, MappingField, Tree } from './tree.ts';

const NESTING_LIMIT = 64;
/** Values that aliases may add to one file. */
const ALIAS_LIMIT = 100_000;
/** Characters that aliases may add to one file. */
const ALIAS_TEXT_LIMIT = 4 * 1024 * 1024;
/** The parser needs some hundreds of bytes for each, so the size limit alone does not bound its memory. */
const TOKEN_LIMIT = 500_000;
/** On a small heap fewer fit, and running out would end the agent. */
const TOKENS_THAT_FIT = Math.floor(getHeapStatistics().heap_size_limit / 1500);
/** So much of a file that is past that limit is still parsed, for faults that say more. */
const TOKENS_SAMPLED = 20_000;
/** How far from a syntax error its usual causes are looked for, in characters. */
const NEARBY = 2000;
/** Only a document's first syntax error is shown, but the library builds every one. */
const FAULT_LIMIT = 2000;
const TOO_DEEP = `this is nested deeper than the limit of ${NESTING_LIMIT} levels`;

export class SyntaxFault extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** Each document of a YAML or JSON text, or what is wrong with it. Of local tags, only `tags` may stand in it. */
export function* parseDocuments(text: string, tags: readonly string[] = []): Generator<Tree | SyntaxFault> {
  const customTags = tags.flatMap(
    (tag): Tags => [
      { tag, resolve: (source: string) => source },
      { tag, collection: 'map' },
      { tag, collection: 'seq' },
    ],
  );
  // Duplicate keys are found while expanding: the library's own check takes quadratic time.
  const composer = new Composer({
    schema: 'core',
    merge: false,
    uniqueKeys: false,
    resolveKnownTags: false,
    customTags,
  });
  const budget = { values: ALIAS_LIMIT, characters: ALIAS_TEXT_LIMIT };
  const countFault = limitFaults(composer);
  try {
    for (const document of composer.compose(tokens(text, countFault))) yield treeOf(document, text, budget);
  } catch (error) {
    if (!(error instanceof SyntaxFault)) throw error;
    yield error;
  }
}

/** The library has no option for this, so its private error handler is wrapped. */
function limitFaults(composer: Composer): (offset: number) => void {
  type Handler = (at: number | number[] | { offset: number }, ...rest: unknown[]) => void;
  const hooked = composer as unknown as { onError: Handler };
  const { onError } = hooked;
  let faults = 0;
  let first: number | undefined;
  const count = (offset: number): void => {
    first ??= offset;
    if (++faults > FAULT_LIMIT)
      throw new SyntaxFault(first, 'invalid YAML: too many syntax errors, starting here');
  };
  hooked.onError = (at, ...rest) => {
    count(typeof at === 'number' ? at : Array.isArray(at) ? (at[0] ?? 0) : at.offset);
    onError(at, ...rest);
  };
  return count;
}

/** Checks the limits while parsing, before a huge or deep file has cost much. */
function* tokens(text: string, countFault: (offset: number) => void): Generator<CST.Token> {
  const parser = new Parser();
  const excess = excessIn(text);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === 'error') countFault(token.offset);
      yield token;
    }
    if (parser.stack.length > NESTING_LIMIT + 2) throw new SyntaxFault(parser.offset, TOO_DEEP);
    if (excess !== undefined && ++count > TOKENS_SAMPLED) throw excess;
  }
  yield* parser.end();
}

/** Counting tokens takes no memory. */
function excessIn(text: string): SyntaxFault | undefined {
  // The lexer adds at most one marker for each token of the text.
  if (text.length < Math.min(TOKEN_LIMIT, TOKENS_THAT_FIT) / 2) return undefined;
  let [count, offset] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    if (lexeme === CST.SCALAR) continue;
    if (lexeme !== CST.DOCUMENT && lexeme !== CST.FLOW_END) offset += lexeme.length;
    if (++count > TOKEN_LIMIT)
      return new SyntaxFault(offset, 'the file passes the limit of 500,000 YAML tokens; split it');
  }
  if (count <= TOKENS_THAT_FIT) return undefined;
  return new SyntaxFault(
    0,
    `the file has ${count} YAML tokens, and Node's heap has room for ${TOKENS_THAT_FIT}; split it, or raise --max-old-space-size`,
  );
}

interface Budget {
  values: number;
  characters: number;
}

function treeOf(document: Document.Parsed, text: string, budget: Budget): Tree | SyntaxFault {
  const fault = document.errors[0] ?? document.warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
  if (fault) return new SyntaxFault(fault.pos[0], explain(fault, text));
  try {
    return expand(document.contents, document.range[0], budget);
  } catch (error) {
    if (error instanceof SyntaxFault) return error;
    throw error;
  }
}

/** The library's messages may quote the text, which may be a password, so only harmless ones pass. */
function explain({ code, message, pos: [offset] }: YAMLError, whole: string): string {
  const start = whole.lastIndexOf('\n', offset) + 1;
  const text = whole.slice(Math.max(0, start - NEARBY), offset + NEARBY);
  const line = whole.slice(start, start + NEARBY);
  if (/^(<{7}|={7}|>{7})/m.test(text)) return 'the file holds the markers of a merge conflict';
  if (code === 'TAB_AS_INDENT' || /^ *\t/.test(line)) return 'YAML is indented with spaces, not tabs';
  if (/(^ *|[:-])\u00a0/m.test(text)) return 'the file holds no-break spaces where YAML needs plain ones';
  if (/^```/m.test(text)) return 'the file holds a Markdown code fence; remove the lines with ```';
  switch (code) {
    case 'TAG_RESOLVE_FAILED':
      return 'YAML tags are not supported; quote a value that starts with "!"';
    case 'BAD_DQ_ESCAPE':
      return 'unknown escape between double quotes; double the backslash or use single quotes';
    case 'BAD_SCALAR_START':
      return 'a value that starts with this character must be quoted';
    case 'BLOCK_AS_IMPLICIT_KEY':
      return 'invalid YAML: check the indentation, and quote a value that contains ": "';
    case 'BAD_INDENT':
    case 'MISSING_CHAR':
    case 'MULTILINE_IMPLICIT_KEY':
      return `invalid YAML: ${message.charAt(0).toLowerCase()}${message.slice(1)}`;
    default:
      return 'invalid YAML: check the indentation, and quote a value that starts with a symbol';
  }
}

interface Measured {
  readonly tree: Tree;
  readonly values: number;
  readonly characters: number;
  readonly depth: number;
}

/** An alias shares its anchor's tree, and is charged what it would cost spelled out. */
function expand(root: ParsedNode | null, start: number, budget: Budget): Tree {
  const anchors = new Map<string, Measured>();

  function visit(node: ParsedNode | null, offset: number): Measured {
    if (isAlias(node)) return follow(node.source, node.range[0]);
    const measured = build(node, node?.range[0] ?? offset);
    if (measured.depth > NESTING_LIMIT) throw new SyntaxFault(measured.tree.offset, TOO_DEEP);
    if (node?.anchor) anchors.set(node.anchor, measured);
    return measured;
  }

  function follow(anchor: string, offset: number): Measured {
    const target = anchors.get(anchor);
    if (!target) {
      throw new SyntaxFault(
        offset,
        'no anchor before this alias has its name; quote a value that starts with "*"',
      );
    }
    budget.values -= target.values;
    budget.characters -= target.characters;
    if (budget.values < 0 || budget.characters < 0) {
      throw new SyntaxFault(offset, 'aliases expand past the limit of 100,000 values or 4 MiB');
    }
    return target;
  }

  function build(node: ParsedNode | null, offset: number): Measured {
    if (isMap(node)) return mapping(node, offset);
    if (isSeq(node)) {
      const items = node.items.map((item) => visit(item, offset));
      return around({ kind: 'list', offset, tag: node.tag, items: items.map(({ tree }) => tree) }, items);
    }
    const value = (isScalar(node) ? node.value : null) as Leaf['value'];
    const text = isScalar(node) ? node.source : '';
    const quoted = isScalar(node) && node.type !== 'PLAIN';
    const tree: Leaf = { kind: 'leaf', offset, tag: node?.tag, text, value, quoted };
    return { tree, values: 1, characters: text.length, depth: 0 };
  }

  function mapping(node: YAMLMap.Parsed, offset: number): Measured {
    const fields = new Map<string, MappingField>();
    const merged: Mapping[] = [];
    const parts: Measured[] = [];
    for (const pair of node.items) {
      const name = visit(pair.key, offset);
      const key = name.tree;
      if (key.kind !== 'leaf') {
        throw new SyntaxFault(key.offset, 'a key must be text; quote a value that starts with "{{"');
      }
      const value = visit(pair.value, key.offset);
      parts.push(name, value);
      if (key.text === '<<' && isScalar(pair.key) && pair.key.type === 'PLAIN') {
        for (const source of value.tree.kind === 'list' ? value.tree.items : [value.tree]) {
          if (source.kind !== 'mapping')
            throw new SyntaxFault(key.offset, 'only maps can be merged with "<<"');
          merged.push(source);
        }
      } else if (fields.has(key.text)) {
        const hint = node === root ? '; put "---" between documents' : '';
        throw new SyntaxFault(
          key.offset,
          `the key "${key.text.slice(0, 60)}" stands twice in this map${hint}`,
        );
      } else {
        fields.set(key.text, { offset: key.offset, key, value: value.tree });
      }
    }
    for (const source of merged) {
      for (const [key, field] of source.fields) {
        const own = fields.get(key);
        if (!own?.hidden) fields.set(key, own ? { ...own, hidden: field.value } : field);
      }
    }
    return around({ kind: 'mapping', offset, tag: node.tag, fields }, parts);
  }

  return visit(root, start).tree;
}

function around(tree: Tree, parts: readonly Measured[]): Measured {
  return {
    tree,
    values: parts.reduce((sum, part) => sum + part.values, 1),
    characters: parts.reduce((sum, part) => sum + part.characters, 0),
    depth: parts.reduce((deepest, part) => Math.max(deepest, part.depth), 0) + 1,
  };
}

export function lineFinder(text: string): (offset: number) => { line: number; column: number } {
  const lines = new LineCounter();
  lines.addNewLine(0);
  for (const { index } of text.matchAll(/\n/g)) lines.addNewLine(index + 1);
  return (offset) => {
    const { line, col } = lines.linePos(offset);
    return { line, column: col };
  };
}
