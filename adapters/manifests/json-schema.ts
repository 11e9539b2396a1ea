import { z } from 'zod';
import { SCHEMA_KINDS, type SchemaKind } from '../../actors/ports/manifests.ts';
import { applicationSchema } from './application/schema.ts';
import { VERSIONS } from './kinds.ts';
import { pipelineSchema, taskExecutorSchema } from './pipeline/schema.ts';

export { SCHEMA_KINDS };

type Node = z.core.JSONSchema.BaseSchema;

const resource = (schema: z.ZodObject, kind: 'Pipeline' | 'TaskExecutor'): z.ZodType =>
  schema.extend({ apiVersion: z.literal(VERSIONS.get(kind) ?? ''), kind: z.literal(kind) });

const KINDS: Readonly<Record<SchemaKind, { readonly title: string; readonly schema: z.ZodType }>> = {
  application: { title: 'Troupe application', schema: applicationSchema },
  pipeline: { title: 'Troupe pipeline', schema: resource(pipelineSchema, 'Pipeline') },
  'task-executor': { title: 'Troupe TaskExecutor', schema: resource(taskExecutorSchema, 'TaskExecutor') },
};

const NUMBER: Node = { type: 'string', pattern: '^\\s*[-+]?\\d' };
const BOOLEAN: Node = {
  type: 'string',
  pattern: '^\\s*([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)\\s*$',
};
const VARIABLE: Node = { type: 'string', pattern: '\\$\\{' };
const LEFT_OUT: Node = { enum: [null, ''] };

/** For editors. It is made from the reader's own schema, and is as lenient about quoting as the reader is. */
export function jsonSchema(kind: SchemaKind, types: readonly string[]): object {
  const { title, schema } = KINDS[kind];
  const variables = kind === 'application' ? [VARIABLE] : [];

  function lenient(strict: Node, name?: string): Node {
    const { default: fallback, ...node } = strict;
    const others = [...variables];
    if (node.anyOf) node.anyOf = node.anyOf.map((option) => lenient(option));
    if ([node.type].flat().includes('string')) {
      if (node.enum === undefined && node.const === undefined)
        others.push({ type: ['number', 'boolean'] } as never);
      if (kind === 'pipeline' && name === 'type') node.examples = [...types];
    } else if (node.type === 'integer') others.push(NUMBER);
    else if (node.type === 'boolean') others.push(BOOLEAN);
    else others.length = 0;

    if (isNode(node.items)) node.items = lenient(node.items);
    if (isNode(node.additionalProperties)) node.additionalProperties = lenient(node.additionalProperties);
    if (node.properties) {
      const fields = Object.entries(node.properties).map(([key, field]): [string, Node] => {
        const read = lenient(field as Node, key);
        return [key, node.required?.includes(key) ? read : orElse(read, [LEFT_OUT])];
      });
      node.properties = Object.fromEntries(fields);
      // The reader only warns of an unknown field, and so should an editor.
      node.additionalProperties ??= false;
      node.patternProperties = { '^x-': {} };
    }
    // A default that the reader has converted, such as a duration, is not what one would write.
    const isAsWritten = typeof fallback === (node.type === 'integer' ? 'number' : node.type);
    return { ...orElse(node, others), ...(isAsWritten && node.type !== 'object' && { default: fallback }) };
  }

  return { title, ...lenient(z.toJSONSchema(schema, { io: 'input', target: 'draft-7' })) };
}

function isNode(value: unknown): value is Node {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function orElse(node: Node, others: readonly Node[]): Node {
  if (others.length === 0) return node;
  return node.anyOf ? { ...node, anyOf: [...node.anyOf, ...others] } : { anyOf: [node, ...others] };
}
