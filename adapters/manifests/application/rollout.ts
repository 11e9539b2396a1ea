import { z } from 'zod';
import type { RolloutPolicy } from '../../../machines/applications/spec.ts';
import * as field from '../fields.ts';

const SOAK_MS = 30_000;
const DEADLINE_MS = 10 * 60_000;

function batchIn(text: string): RolloutPolicy['batch'] | undefined {
  const [, digits, sign] = /^(\d{1,9}(?:\.\d+(?= ?%))?) ?(%)?$/.exec(text.trim()) ?? [];
  const amount = Number(digits);
  if (sign === undefined) return amount >= 1 ? { count: amount } : undefined;
  return amount > 0 && amount <= 100 ? { percent: amount } : undefined;
}

/** A misspelt field would send a version to every device, so none is passed over. */
export const rolloutSchema = z.strictObject({
  canary: z
    .union([
      z.int().min(1),
      field.textMap.refine((labels) => Object.keys(labels).length > 0, 'must name a label'),
    ])
    .optional(),
  batch: field.parsed(batchIn, 'must be a number of devices from 1, or a share such as 25%').optional(),
  soak: field.wait.default(SOAK_MS),
  deadline: field.positiveWait.default(DEADLINE_MS),
});

export function rolloutPolicyOf(
  written: z.output<typeof rolloutSchema> | undefined,
): RolloutPolicy | undefined {
  if (written === undefined) return undefined;
  const { batch, canary = batch ? undefined : 1, soak, deadline } = written;
  return { canary, batch: batch ?? { percent: 100 }, soakMs: soak, deadlineMs: deadline };
}
