import { z } from 'zod';
import { parseQuantity } from '../../shared/units.ts';
import * as field from '../fields.ts';
import { text, texts, word } from '../fields.ts';

const id = z.int().min(0).optional();
const passed = z.unknown().optional();

const quantities = z.record(
  z.string(),
  word.refine((amount) => parseQuantity(amount) !== undefined, 'must be a quantity such as 2, 500m or 256Mi'),
);

/** A Kubernetes container. The fields that only Kubernetes reads are passed on unchecked. */
export const container = z.looseObject({
  image: field.image,
  name: word.optional(),
  imagePullPolicy: z.enum(['Always', 'IfNotPresent', 'Never']).optional(),
  command: texts.optional(),
  args: texts.optional(),
  script: text.optional(),
  workingDir: field.absolutePath.optional(),
  env: z
    .array(
      z.object({
        name: field.variableName,
        value: text.optional(),
        fromSecret: field.secretName.optional(),
        valueFrom: passed,
      }),
    )
    .optional(),
  volumes: z.array(field.volume).optional(),
  files: z
    .array(z.object({ filepath: field.absolutePath, from: word.optional(), contents: z.string().optional() }))
    .optional(),
  auth: field.login.optional(),
  resources: z
    .object({ limits: quantities.optional(), requests: quantities.optional(), claims: passed })
    .optional(),
  securityContext: z
    .looseObject({
      runAsUser: id,
      runAsGroup: id,
      runAsNonRoot: z.boolean().optional(),
      privileged: z.boolean().optional(),
      readOnlyRootFilesystem: z.boolean().optional(),
      allowPrivilegeEscalation: z.boolean().optional(),
      capabilities: z.object({ add: field.words.optional(), drop: field.words.optional() }).optional(),
    })
    .optional(),
});

export type WrittenExecutor = z.output<typeof container>;
