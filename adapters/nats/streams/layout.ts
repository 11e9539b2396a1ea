import { createHash, randomBytes } from 'node:crypto';
import type { OutputAddress, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { publicSubject } from '../../shared/subjects.ts';

/** The version of what is stored in NATS, unless its layout has another. */
export const FORMAT = 1;
/** That of an output's stream, whose messages can be groups of values. */
export const FORMAT_WITH_GROUPS = 2;

/** A stream, in the terms of JetStream's API. What it leaves out is not limited. */
export interface StreamLayout {
  readonly name: string;
  /** Of the task or output that it belongs to. */
  readonly key: string;
  /** What it is for, in words. */
  readonly purpose: string;
  readonly format?: number;
  /** The subject that agents write to, or the start of those subjects. */
  readonly subject: string;
  readonly config: {
    readonly subjects: readonly string[];
    readonly max_msgs?: number;
    readonly max_msgs_per_subject?: number;
    readonly max_age?: number;
    readonly allow_rollup_hdrs?: boolean;
    readonly discard?: 'old';
    readonly duplicate_window?: number;
    readonly republish?: { readonly src: string; readonly dest: string; readonly headers_only?: boolean };
  };
}

export type Keyed<T> = T & { readonly key: string };

const NANOS_PER_MS = 1e6;
const KEY_ALPHABET = '0123456789abcdefghjkmnpqrstvwxyz';

export function newKey(): string {
  return [...randomBytes(10)].map((byte) => KEY_ALPHABET[byte % KEY_ALPHABET.length]).join('');
}

/** Any text as one token of a subject. */
export function tokenOf(text: string): string {
  return createHash('sha256').update(text, 'utf16le').digest('hex').slice(0, 32);
}

/** A name, cut down to what every file system takes. */
export function hintOf(name: string): string {
  return name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 20);
}

/** The key alone makes the name unique. */
function named(kind: string, key: string, names: readonly string[]): Omit<StreamLayout, 'config'> {
  return {
    name: ['troupe', ...names.map(hintOf), kind, key].join('_'),
    key,
    purpose: `${kind} of ${names.join('/')}`,
    subject: `troupe.store.${key}.${kind}`,
  };
}

/** Of the messages that take up the places of lost ones, in an output or an inbox. */
export function paddingSubject({ subject }: Pick<StreamLayout, 'subject'>): string {
  return `${subject}.lost`;
}

export function groupSubject({ subject }: Pick<StreamLayout, 'subject'>): string {
  return `${subject}.group`;
}

export function outputLayout(address: Keyed<OutputAddress>): StreamLayout {
  const base = named('values', address.key, [address.pipeline, address.task, address.output]);
  const republish = { src: base.subject, dest: publicSubject('out', address) };
  return {
    ...base,
    format: FORMAT_WITH_GROUPS,
    config: {
      subjects: [base.subject, paddingSubject(base), groupSubject(base)],
      republish,
    },
  };
}

/** Where an agent says that it has appended to an output. */
export function grownSubject(key: string): string {
  return `troupe.stored.${key}.values`;
}

/** Where the server says that an inbox has stored something. */
export function storedSubject(key: string): string {
  return `troupe.stored.${key}.>`;
}

export function inboxLayout(
  task: Keyed<TaskAddress>,
  outputs: readonly string[],
  windowMs: number,
): StreamLayout {
  const base = named('inbox', task.key, [task.pipeline, task.task]);
  const config = {
    subjects: [`${base.subject}.*`, ...outputs.map((output) => publicSubject('in', { ...task, output }))],
    republish: { src: 'troupe.>', dest: storedSubject(task.key), headers_only: true },
    duplicate_window: windowMs * NANOS_PER_MS,
  };
  return { ...base, config };
}

export function journalLayout(task: Keyed<TaskAddress>): StreamLayout {
  const base = named('journal', task.key, [task.pipeline, task.task]);
  return { ...base, config: { subjects: [base.subject], max_msgs: 16, discard: 'old' } };
}

export function shelfLayout(task: Keyed<TaskAddress>, shelf: 'aside' | 'notes' | 'summaries'): StreamLayout {
  return keyed(named(shelf, task.key, [task.pipeline, task.task]));
}

export function partsLayout(task: Keyed<TaskAddress>): StreamLayout {
  return everything(named('parts', task.key, [task.pipeline, task.task]));
}

function keyed(base: Omit<StreamLayout, 'config'>): StreamLayout {
  return { ...base, config: { subjects: [`${base.subject}.*`] } };
}

function everything(base: Omit<StreamLayout, 'config'>): StreamLayout {
  return { ...base, config: { subjects: [`${base.subject}.>`] } };
}

function shared(kind: string, purpose: string): Omit<StreamLayout, 'config'> {
  return { name: `troupe_${kind}`, key: kind, purpose, subject: `troupe.store.${kind}` };
}

export const PIPELINES = keyed(shared('pipelines', 'the record of each pipeline'));
export const PIPELINE_PARTS = everything(shared('parts', 'parts of large pipeline records'));
export const TRIMS = keyed(shared('trims', 'how far each log is trimmed'));
export const LOCKS = keyed(shared('locks', 'who is changing the settings of a stream'));

/** A device that has not reported for this long is forgotten. */
const DEVICE_KEPT_MS = 30 * 24 * 3_600_000;

/** Named as JetStream's clients name a key-value bucket, so that their tools can read it. */
export function bucketLayout(fleet: string, kind: 'desired' | 'devices' | 'leases'): StreamLayout {
  const key = `troupe_${kind}_${fleet}`;
  const subject = `$KV.${key}`;
  const base = { name: `KV_${key}`, key, subject, purpose: `${kind} bucket of the fleet ${fleet}` };
  const config = {
    subjects: [`${subject}.>`],
    max_msgs_per_subject: 1,
    discard: 'old',
    allow_rollup_hdrs: true,
    republish: { src: `${subject}.>`, dest: storedSubject(key), headers_only: true },
    ...(kind === 'devices' && { max_age: DEVICE_KEPT_MS * NANOS_PER_MS }),
  } as const;
  return { ...base, config };
}

/** Likewise for a bucket of the object store. */
export function objectsLayout(fleet: string): StreamLayout {
  const key = `troupe_payloads_${fleet}`;
  const subject = `$O.${key}`;
  const config = { subjects: [`${subject}.C.>`, `${subject}.M.>`], allow_rollup_hdrs: true };
  return { name: `OBJ_${key}`, key, subject, purpose: `payloads of the fleet ${fleet}`, config };
}
