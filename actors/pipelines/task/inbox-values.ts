import { taskNotice } from '../../../machines/pipelines/task/notices.ts';
import { traitsInFields } from '../../../machines/pipelines/values/labelling.ts';
import {
  type Payload,
  type TaskAddress,
  type Value,
  valueId,
} from '../../../machines/pipelines/values/value.ts';
import type { InboxEntry, Placed, TaskStore } from '../../ports/links.ts';
import type { Stage } from '../stage.ts';

/** The value that an inbox entry becomes, the same each time; nothing for an entry of another kind. */
export async function valueOfEntry(
  stage: Stage,
  address: TaskAddress,
  store: TaskStore,
  { position, entry }: Placed<InboxEntry>,
): Promise<Value | undefined> {
  if (entry.kind !== 'value' && entry.kind !== 'bytes') return undefined;
  const log = store.outputs.get(entry.output);
  if (log === undefined) return undefined;
  const payload: Payload =
    entry.kind === 'value'
      ? entry.payload
      : Object.assign(
          await stage.files.putSmall(entry.bytes, 'application/octet-stream'),
          entry.fields && traitsInFields(entry.fields, () => {}),
        );
  return {
    id: valueId(log.key, {
      kind: 'inbox',
      position,
      cuts: entry.kind === 'value' ? entry.cuts : store.unflushed?.cuts,
    }),
    pipeline: address.pipeline,
    task: address.task,
    output: entry.output,
    ...payload,
    createdAt: entry.storedAt,
    inputs: (entry.kind === 'value' ? entry.inputs : undefined) ?? {},
  };
}

/** A message is acknowledged before anyone reads its headers, so a bad one can only be left out. */
export function reportBadHeaders(
  stage: Stage,
  address: TaskAddress,
  store: TaskStore,
  { position, entry }: Placed<InboxEntry>,
): void {
  if (entry.kind !== 'bytes' || entry.fields === undefined) return;
  const faults: string[] = [];
  traitsInFields(entry.fields, (reason) => faults.push(reason));
  if (faults.length === 0) return;
  const id = idAt(store, entry.output, position, store.unflushed?.cuts);
  const headers = faults.length === 1 ? 'a header' : `${faults.length} headers`;
  const message = `the value ${id} is stored without ${headers} of its message: ${faults[0]}`;
  stage.environment.report(taskNotice(address, { type: 'value.mislabelled', level: 'warn', message }));
}

/** Stores a value in its task's inbox, and gives the id that it will have. */
export async function addToInbox(
  store: TaskStore,
  request: Omit<Extract<InboxEntry, { kind: 'value' }>, 'kind' | 'storedAt'>,
  key?: string,
  signal?: AbortSignal,
): Promise<string> {
  const cuts = cutsOf(store);
  const scoped = scopedKey(request.output, key);
  const position = await store.inbox.add({ kind: 'value', ...request, cuts }, scoped, signal);
  // A key may have led to an entry from before a cut.
  const [held] = cuts && key !== undefined ? await store.inbox.read(position - 1, 1, signal) : [];
  const entry = held?.position === position ? held.entry : undefined;
  return idAt(store, request.output, position, entry?.kind === 'value' ? entry.cuts : cuts);
}

/** The same for many values of one output, in order. */
export async function* addAllToInbox(
  store: TaskStore,
  output: string,
  payloads: readonly Payload[],
  signal?: AbortSignal,
): AsyncGenerator<string> {
  const cuts = cutsOf(store);
  const requests = payloads.map((payload) => ({ kind: 'value', output, payload, cuts }) as const);
  for await (const position of store.inbox.addAll(requests, signal))
    yield idAt(store, output, position, cuts);
}

/** The same for values that may have keys, and whose ids nobody waits for. */
export async function addKeyedToInbox(
  store: TaskStore,
  output: string,
  values: readonly { readonly payload: Payload; readonly key?: string }[],
  signal: AbortSignal,
): Promise<void> {
  const cuts = cutsOf(store);
  const requests = values.map(({ payload }) => ({ kind: 'value', output, payload, cuts }) as const);
  const keys = values.map(({ key }) => scopedKey(output, key));
  for await (const _ of store.inbox.addAll(requests, signal, keys));
}

function scopedKey(output: string, key: string | undefined): string | undefined {
  return key === undefined ? undefined : `${output}/${key}`;
}

function cutsOf({ unflushed }: TaskStore): number | undefined {
  return unflushed?.cuts || undefined;
}

function idAt(store: TaskStore, output: string, position: number, cuts: number | undefined): string {
  return valueId(store.outputs.get(output)?.key ?? '', { kind: 'inbox', position, cuts });
}
