import type { OfferedSnapshot, QuotedSnapshot } from '../../actors/ports/executor-services.ts';
import type { ValueRef } from '../../machines/pipelines/values/value.ts';

/** A Duration or a Timestamp. */
export interface Time {
  readonly seconds: number;
  readonly nanos: number;
}

interface AnnotatedValue {
  readonly id: string;
  readonly source_task: string;
  readonly source_task_output: string;
  readonly data: string;
  readonly created_at: Time | null;
}

export interface Snapshot {
  readonly ID: string;
  readonly Inputs: readonly {
    readonly InputName: string;
    readonly AnnotatedValues: readonly AnnotatedValue[];
  }[];
}

export function millisecondsOf({ seconds, nanos }: Time): number {
  return seconds * 1000 + nanos / 1e6;
}

function annotated({ id, task, output, uri, createdAt }: ValueRef): AnnotatedValue {
  const ms = Date.parse(createdAt);
  return {
    id,
    source_task: task,
    source_task_output: output,
    data: uri,
    created_at: { seconds: Math.floor(ms / 1000), nanos: (ms % 1000) * 1e6 },
  };
}

export function snapshotMessage({ id, inputs }: OfferedSnapshot): Snapshot {
  return {
    ID: id,
    Inputs: Object.entries(inputs).map(([InputName, values]) => ({
      InputName,
      AnnotatedValues: values.map(annotated),
    })),
  };
}

export function quotedSnapshot(message: Snapshot | null): QuotedSnapshot | undefined {
  if (message === null) return undefined;
  const inputs = message.Inputs.map(
    ({ InputName, AnnotatedValues }) =>
      [InputName, AnnotatedValues.map(({ id, data }) => ({ id, uri: data }))] as const,
  );
  return { id: message.ID, inputs: Object.fromEntries(inputs) };
}
