/** The fields of a task that say which values belong together. */
import { z } from 'zod';
import type { Grouping } from '../../../machines/pipelines/spec.ts';
import { KEY_NAME, KEY_NAME_RULE } from '../../../machines/pipelines/values/traits.ts';
import * as field from '../fields.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';

const MOST_VALUES = 100_000;
/** A value is held once for each window that it lies in. */
const MOST_OVERLAP = 100;

const key = field.word.regex(KEY_NAME, KEY_NAME_RULE);
const by = z.union([z.array(key).min(1), key]);
const count = z.int().min(1).max(MOST_VALUES, 'must be at most 100,000');
const span = field.duration.refine((ms) => ms >= 1, 'must be longer than zero');

// Strict, since a misspelt limit that is ignored would group other values.
export const groupingFields = {
  batch: z.strictObject({ max: count.optional(), wait: span.optional() }).optional(),
  join: z.strictObject({ by, wait: span.optional() }).optional(),
  group: z
    .strictObject({ by, size: count.optional(), wait: span.optional(), quiet: span.optional() })
    .optional(),
  gather: field.word.optional(),
  window: z
    .strictObject({
      size: span,
      slide: span.optional(),
      by: by.optional(),
      grace: field.duration.optional(),
      idle: span.optional(),
    })
    .optional(),
};

type Fields = z.output<z.ZodObject<typeof groupingFields>>;

interface GroupingTask extends Fields {
  readonly snapshotPolicy?: string;
  readonly launchPolicy?: string;
  readonly inputs: readonly Readonly<Record<string, unknown>>[];
}

const KINDS = Object.keys(groupingFields) as (keyof Fields)[];
const KOALJA_LIMITS = ['requiredSequenceLength', 'minSequenceLength', 'maxSequenceLength', 'slide'];

export function readGrouping(task: GroupingTask, path: Path, report: Report): Grouping | undefined {
  const slots = task.inputs.filter(({ mergeInto }) => mergeInto === undefined);
  const driving = slots.filter(({ keep }) => keep === undefined).length;
  if (slots.length > 0 && driving === 0)
    report.error([...path, 'inputs'], 'every input has "keep: latest", so nothing would start a run');
  const [kind, rival] = KINDS.filter((each) => task[each] !== undefined);
  if (kind === undefined) return undefined;
  const at = [...path, kind];
  if (rival) return report.error([...path, rival], `does not go with "${kind}"; give each a task of its own`);
  if (task.inputs.length === 0) return report.error(at, 'needs an input');
  if (kind === 'join' && driving < 2)
    report.error(at, 'needs two inputs or more, beside those that are kept');
  if (kind !== 'join' && kind !== 'gather' && driving > 1)
    report.error(
      at,
      'takes one input; give the others "mergeInto" or "keep: latest", or join them in a task before',
    );
  if ((task.snapshotPolicy ?? 'AllNew') !== 'AllNew')
    report.error([...path, 'snapshotPolicy'], `does not go with "${kind}"`);
  if (task.launchPolicy === 'Restart')
    report.error(
      [...path, 'launchPolicy'],
      `Restart does not go with "${kind}": each snapshot would end the run before it`,
    );
  task.inputs.forEach((input, index) => {
    for (const limit of KOALJA_LIMITS.filter((each) => input[each] !== undefined))
      report.error(
        [...path, 'inputs', index, limit],
        `does not go with "${kind}", which says how many values there are`,
      );
  });
  return groupingOf(task, at, report);
}

function groupingOf(
  { batch, join, group, gather, window }: Fields,
  at: Path,
  report: Report,
): Grouping | undefined {
  const keys = (written: string | string[] = []): string[] => [...new Set([written].flat())];
  if (batch) {
    if (batch.max === undefined && batch.wait === undefined) report.error(at, 'needs "max", "wait" or both');
    return { kind: 'batch', max: batch.max ?? MOST_VALUES, waitMs: batch.wait };
  }
  if (join) return { kind: 'join', by: keys(join.by), waitMs: join.wait };
  if (group) {
    if ((group.size === undefined) === (group.quiet === undefined))
      report.error(at, 'needs either "size" or "quiet"');
    else if (group.quiet && group.wait)
      report.error([...at, 'wait'], 'goes with "size", and not with "quiet"');
    return { kind: 'group', by: keys(group.by), size: group.size, waitMs: group.wait, quietMs: group.quiet };
  }
  if (window) {
    const { size, slide = size, grace = 0, idle } = window;
    if (slide > size)
      report.error([...at, 'slide'], 'must be at most "size", or some values would lie in no window');
    if (slide * MOST_OVERLAP < size) report.error([...at, 'slide'], 'must be at least a hundredth of "size"');
    return {
      kind: 'window',
      by: keys(window.by),
      sizeMs: size,
      slideMs: slide,
      graceMs: grace,
      idleMs: idle,
    };
  }
  return gather === undefined ? undefined : { kind: 'gather', task: gather };
}
