/** Troupe's own settings in a Compose file. */
import { z } from 'zod';
import { rolloutSchema } from '../application/rollout.ts';
import { scheduleSchema, schedulingSchema } from '../application/schema.ts';
import { conform } from '../conform.ts';
import * as field from '../fields.ts';
import { Report } from '../report.ts';
import type { Leaf, Path, Tree } from '../tree.ts';

export const EXTENSION = 'x-troupe';

export const projectSettings = z.strictObject({
  description: z.string().default(''),
  rollback: z.boolean().default(false),
  configVersion: field.word.optional(),
  scheduling: schedulingSchema.optional(),
  rollout: rolloutSchema.optional(),
});

export const serviceSettings = z.strictObject({
  job: z.boolean().default(false),
  schedule: scheduleSchema.optional(),
  /** By a variable's name, the secret that it holds. */
  secrets: z.record(z.string(), field.secretName).default({}),
  auth: field.login.optional(),
  imagePullTimeout: field.wait.optional(),
});

function leafOf(value: unknown): Leaf {
  const scalar = (value ?? null) as Leaf['value'];
  return { kind: 'leaf', offset: 0, text: String(scalar ?? ''), value: scalar, quoted: false };
}

function treeOf(value: unknown): Tree {
  if (typeof value !== 'object' || value === null) return leafOf(value);
  if (Array.isArray(value)) return { kind: 'list', offset: 0, items: value.map(treeOf) };
  const fields = Object.entries(value).map(
    ([key, part]) => [key, { offset: 0, key: leafOf(key), value: treeOf(part) }] as const,
  );
  return { kind: 'mapping', offset: 0, fields: new Map(fields) };
}

/** Gives the defaults if they are not valid. */
export function settingsOf<Schema extends z.ZodType>(
  owner: { readonly [EXTENSION]?: unknown },
  schema: Schema,
  path: Path,
  report: Report,
): z.output<Schema> {
  const own = new Report({ file: '' }, (inner) => report.place([...path, EXTENSION, ...inner]));
  const settings = conform(treeOf(owner[EXTENSION] ?? {}), schema, own);
  report.adopt(own);
  return settings ?? schema.parse({});
}
