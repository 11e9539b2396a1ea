import { z } from 'zod';
import { POLICIES } from '../../../machines/pipelines/policies/index.ts';
import * as field from '../fields.ts';
import { text, word } from '../fields.ts';
import { container } from './executor-schema.ts';
import { groupingFields } from './grouping.ts';

const SLOT_LIMIT = 10_000;
const CHARACTERS = 'hold only ASCII letters, digits, "_" and "-"';

// These names become tokens of NATS subjects, so they hold no dot, space, "*" or ">".
const name = field.name(/^[A-Za-z][\w-]*$/, `must start with a letter, and ${CHARACTERS}`, 63);
const resourceName = field.name(
  /^[A-Za-z0-9][\w-]*$/,
  `must start with a letter or digit, and ${CHARACTERS}`,
  63,
);
const label = field.name(
  /^[A-Za-z0-9][\w.-]*$/,
  'must hold only ASCII letters, digits, ".", "_" and "-"',
  253,
);
const length = z.int().min(0).max(SLOT_LIMIT, 'a slot holds at most 10,000 values').optional();
const options = field.textMap.optional();
const passed = z.unknown().optional();

const input = z.object({
  name,
  from: word.optional(),
  keep: z.enum(['latest']).optional(),
  typeRef: word.optional(),
  requiredSequenceLength: length,
  minSequenceLength: length,
  maxSequenceLength: length,
  slide: length,
  mergeInto: word.optional(),
});

const output = z.object({
  name,
  fileName: text.min(1).optional(),
  each: word.optional(),
  typeRef: word.optional(),
  ready: z.enum(['Succeeded', 'Auto']).optional(),
  options,
});

const servicePort = z.object({
  name,
  port: z.int().min(1).max(32768),
  localPort: z.int().min(0).max(32768).optional(),
});

const task = z.object({
  name,
  type: word.optional(),
  executor: container.optional(),
  inputs: z.array(input).default([]),
  outputs: z.array(output).default([]),
  snapshotPolicy: z.enum([...POLICIES.keys()]).optional(),
  ...groupingFields,
  uses: field.words.optional(),
  launchPolicy: z.enum(['Auto', 'Restart', 'Custom']).optional(),
  service: z.object({ ports: z.array(servicePort).min(1) }).optional(),
  options,
  concurrency: z.int().min(1).max(1000).optional(),
  retries: z.int().min(0).default(2),
  timeout: field.wait.optional(),
  warm: z.boolean().default(false),
  cache: z.boolean().default(false),
});

const orUnlimited = <T>(limit: z.ZodType<T>): z.ZodOptional<z.ZodType<T>> =>
  limit.refine(Boolean, 'must be more than zero').optional();
const retentionRule = z.object({ maxAge: orUnlimited(field.duration), maxSize: orUnlimited(field.size) });

const resource = { apiVersion: word, kind: word, status: passed, $schema: passed };
const namespace = resourceName.default('default');

export const pipelineSchema = z.object({
  ...resource,
  metadata: z.looseObject({ name: resourceName, namespace }),
  spec: z.object({
    tasks: z.array(task).min(1),
    links: z.array(z.object({ name: label, sourceRef: word, destinationRef: word })).default([]),
    types: z
      .array(z.object({ name: label, protocol: z.enum(['File']), format: text.optional() }))
      .default([]),
    retention: z
      .object({ intermediates: retentionRule.optional(), results: retentionRule.optional() })
      .optional(),
  }),
});

export const taskExecutorSchema = z.object({
  ...resource,
  metadata: z.looseObject({ name: label, namespace }),
  spec: z.object({
    type: word,
    container,
    routes: z
      .array(
        z.object({
          name: label,
          port: field.port,
          enableWebsockets: z.boolean().default(false),
          prefixRewrite: field.absolutePath.optional(),
        }),
      )
      .default([]),
  }),
});

export type WrittenPipeline = z.output<typeof pipelineSchema>['spec'];
export type WrittenTask = z.output<typeof task>;
export type WrittenInput = z.output<typeof input>;
