import { z } from 'zod';
import { hint, nearest, quote } from '../shared/suggest.ts';
import type { Report } from './report.ts';
import { isNothing, type Leaf, type Mapping, type Path, plain, type Tree } from './tree.ts';

/** Rewrites a value's text before it is read, as `${VAR}` does. */
export type Rewrite = (text: string, path: Path) => string;

// A map, so that "constructor" is not a boolean.
const BOOLEANS = new Map([
  ...['true', 'yes', 'on'].map((word) => [word, true] as const),
  ...['false', 'no', 'off'].map((word) => [word, false] as const),
]);

/** Ignoring a misspelling of one would change every device at once. */
const SAFEGUARDS = new Set(['rollout']);

/** Compose's keys whose spelling is far from ours. */
const COMPOSE_WORDS = new Map(
  Object.entries({
    container_name: 'name',
    environment: 'env',
    restart: 'restartPolicy',
    working_dir: 'workDir',
    mem_limit: 'memoryHardLimit',
    pull_policy: 'forcePull',
    configs: 'files',
    tmpfs: 'mount',
    test: 'command',
    services: 'containers',
  }),
);

/**
 * Reads a tree as its schema expects: a value is text, a number or a boolean because its field is, whether
 * or not it was quoted. The schema then checks ranges and forms. Only the value of an enum is ever quoted.
 */
export function conform<Schema extends z.ZodType>(
  tree: Tree,
  schema: Schema,
  report: Report,
  rewrite: Rewrite = (text) => text,
): z.output<Schema> | undefined {
  function read(node: Tree, wrapped: z.core.$ZodType, path: Path): unknown {
    const type = unwrap(wrapped);
    if (report.full) return undefined;
    if (type instanceof z.ZodUnknown) return plain(node);
    if (type instanceof z.ZodUnion) {
      const fits = type.options.find((option) => kindOf(option) === node.kind);
      return read(node, fits ?? type.options[0] ?? z.unknown(), path);
    }
    if (isNothing(node))
      return report.error(
        path,
        `has no value; fill it in${takesEmpty(wrapped) ? ', or write "" for empty text' : ''}`,
      );
    if (node.kind !== kindOf(type)) return report.error(path, mismatch(type, node));
    if (node.kind === 'leaf') return readLeaf(node, type, path);
    if (node.kind === 'list') {
      return node.items.map((item, index) => read(item, (type as z.ZodArray).element, [...path, index]));
    }
    if (type instanceof z.ZodObject) return readFields(node, type, path);
    const { valueType } = type as z.ZodRecord;
    return Object.fromEntries(
      [...node.fields].map(([key, { value }]) => {
        if (key === '__proto__') report.error([...path, key], 'this key is reserved');
        return [key, read(value, valueType, [...path, key])];
      }),
    );
  }

  function readLeaf(leaf: Leaf, type: z.core.$ZodType, path: Path): unknown {
    const text = rewrite(leaf.text, path);
    if (/^[“„‘].*[”“’]$/.test(leaf.text) && path.at(-1) !== 'description') {
      report.warn(path, 'its curly quotes are read as part of the value; YAML quotes are straight');
    }
    if (type instanceof z.ZodNumber) {
      return wholeNumber(text) ?? report.error(path, 'must be a whole number');
    }
    if (type instanceof z.ZodBoolean) {
      return BOOLEANS.get(text.trim().toLowerCase()) ?? report.error(path, 'must be true or false');
    }
    if (type instanceof z.ZodEnum) {
      const options = type.options.map(String);
      if (!options.includes(text))
        report.error(path, `${quote(text)} is not valid here${hint(text, options)}`);
    }
    return text;
  }

  function readFields(node: Mapping, type: z.ZodObject, path: Path): unknown {
    const shape = new Map<string, z.ZodType>(Object.entries(type.shape));
    const absent = [...shape.keys()].filter((key) => !node.fields.has(key));
    const missing = new Set(absent.filter((key) => isRequired(shape.get(key))));
    const fields: [string, unknown][] = [];
    for (const [key, { value }] of node.fields) {
      const field = shape.get(key);
      const at = [...path, key];
      if (field) {
        if (isNothing(value) && field instanceof z.ZodOptional && field.unwrap() instanceof z.ZodNullable) {
          report.warn(at, 'has no value; read as empty text');
          fields.push([key, null]);
        } else if (isRequired(field) || !isLeftOut(value, field)) {
          fields.push([key, read(value, field, at)]);
        }
      } else if (type.def.catchall instanceof z.ZodUnknown) {
        fields.push([key, plain(value)]);
      } else if (!key.startsWith('x-')) {
        const ours = COMPOSE_WORDS.get(key);
        const meant = ours !== undefined && shape.has(ours) ? ours : nearest(key, absent);
        const isStrict = type.def.catchall !== undefined;
        const otherwise = isStrict ? `; there are ${[...shape.keys()].join(', ')}` : ', ignored';
        const message = `unknown field${meant === undefined ? otherwise : `; did you mean "${meant}"?`}`;
        if ((meant !== undefined && (missing.delete(meant) || SAFEGUARDS.has(meant))) || isStrict)
          report.error(at, message);
        else report.warn(at, message);
      }
    }
    for (const key of missing) report.error([...path, key], 'is required');
    return Object.fromEntries(fields);
  }

  const value = read(tree, schema, []);
  if (report.failed) return undefined;
  const result = schema.safeParse(value, { error: describeIssue });
  for (const issue of result.error?.issues ?? []) report.error(issue.path as Path, issue.message);
  return result.data;
}

function unwrap(type: z.core.$ZodType): z.core.$ZodType {
  if (type instanceof z.ZodPipe) return unwrap(type.in);
  const wraps =
    type instanceof z.ZodOptional || type instanceof z.ZodNullable || type instanceof z.ZodDefault;
  return wraps ? unwrap(type.unwrap()) : type;
}

const isRequired = (type: z.ZodType | undefined): boolean =>
  !(type instanceof z.ZodOptional || type instanceof z.ZodDefault);

/** Generated manifests write `null`, or `""` where no text is expected, for a field that is not set. */
function isLeftOut(node: Tree, type: z.ZodType): boolean {
  return isNothing(node) || (node.kind === 'leaf' && node.text === '' && !takesEmpty(type));
}

const takesEmpty = (type: z.core.$ZodType): boolean => z.safeParse(type, '').data === '';

function kindOf(wrapped: z.core.$ZodType): Tree['kind'] {
  const type = unwrap(wrapped);
  if (type instanceof z.ZodArray) return 'list';
  return type instanceof z.ZodObject || type instanceof z.ZodRecord ? 'mapping' : 'leaf';
}

function mismatch(type: z.core.$ZodType, node: Tree): string {
  const wanted = kindOf(type);
  if (wanted === 'list') return 'must be a list, with "- " before each item';
  if (wanted === 'mapping') {
    const keys = type instanceof z.ZodObject ? Object.keys(type.shape).slice(0, 2) : [];
    return `must be a map${keys.length > 0 ? ` with keys such as ${keys.join(' and ')}` : ''}`;
  }
  return node.kind === 'list'
    ? 'must be one value, not a list'
    : 'must be one value, not a map; quote text that contains ": " or starts with "{"';
}

function wholeNumber(text: string): number | undefined {
  const digits = text.trim();
  if (!/^([-+]?\d+(\.0*)?(e\+?\d+)?|0x[\da-f]+|0o[0-7]+)$/i.test(digits)) return undefined;
  return Number.isSafeInteger(Number(digits)) ? Number(digits) : undefined;
}

function describeIssue(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'too_big') return `must be at most ${issue.maximum}`;
  if (issue.code !== 'too_small') return undefined;
  return issue.origin === 'number' ? `must be at least ${issue.minimum}` : 'must not be empty';
}
