import { own } from '../kit/own.ts';
import { taskData } from '../template/index.ts';
import { localPathOf, OUTPUT_NAME, outputPath } from './executors/staging.ts';
import { slotInputs } from './policies/slots.ts';
import { type OutputSpec, type TaskSpec, takesSeveral } from './spec.ts';
import { stated, timeOf, traitsOf } from './values/traits.ts';
import type { SnapshotContents, Traits, ValueRef } from './values/value.ts';

/** Where a run finds its folders: Koalja's paths in a container, or host paths for a process. */
export interface Folders {
  readonly inputs: string;
  readonly outputs: string;
}

export const CONTAINER_FOLDERS: Folders = { inputs: '/koalja/inputs', outputs: '/koalja/outputs' };

/** The host names of the tasks that have a service. */
export type ServiceNames = ReadonlyMap<string, string>;

function inputRecord(mountPath: string, value: ValueRef): Record<string, string> {
  const localPath = localPathOf(value);
  const common = { mountPath, path: `${mountPath}/${localPath}`, volumeName: '', nodeName: '' };
  if (/^data:/i.test(value.uri)) return common;
  const slash = localPath.lastIndexOf('/');
  const place = { base: localPath.slice(slash + 1), dir: slash < 0 ? '.' : localPath.slice(0, slash) };
  return { ...common, ...place, volumeClaimName: '', volumePath: '', subPath: '' };
}

function outputRecord(folders: Folders, output: OutputSpec): Record<string, string> {
  const { name, each } = output;
  const mountPath = `${folders.outputs}/${name}`;
  const path = `${folders.outputs}/${outputPath(output)}`;
  const place = { mountPath, path, base: each === undefined ? OUTPUT_NAME : '', dir: mountPath };
  return {
    ...place,
    volumeName: name,
    volumeClaimName: '',
    volumePath: mountPath,
    subPath: '',
    nodeName: '',
  };
}

/** One record where an input takes one value, and a list where it takes several. */
function byInput<T, R>(
  spec: TaskSpec,
  inputs: Readonly<Record<string, readonly T[]>>,
  record: (value: T, input: string, index: number) => R,
): Record<string, R | R[]> {
  const entries = slotInputs(spec).flatMap((input): [string, R | R[]][] => {
    const { name } = input;
    const records = (own(inputs, name) ?? []).map((value, index) => record(value, name, index));
    if (records[0] === undefined) return [];
    return [[name, takesSeveral(spec, input) || records.length > 1 ? records : records[0]]];
  });
  return Object.fromEntries(entries);
}

function tasksData(services: ServiceNames): Record<string, unknown> {
  return Object.fromEntries([...services].map(([task, name]) => [task, { service: { name } }]));
}

/** Converting a spec costs more than rendering a command, and gives the same for every run. */
const converted = new WeakMap<TaskSpec, unknown>();

function taskOf(spec: TaskSpec): unknown {
  if (!converted.has(spec)) converted.set(spec, taskData(spec.written));
  return converted.get(spec);
}

/** As `.name`, `.keys.K`, `.time` and `.window`. What is not there stays out, so that printing it fails. */
export function traitsData(traits: Traits): Traits {
  return { keys: {}, ...stated(traits) };
}

export function valueData(value: ValueRef): Traits {
  return traitsData({ ...value, time: timeOf(value) });
}

/** What `fileName` sees, and every other template besides its own data. */
export function namingData(spec: TaskSpec, contents: SnapshotContents): object {
  return { ...traitsData(traitsOf(spec, contents)), inputs: byInput(spec, contents.inputs, valueData) };
}

/** What `command` and `args` see. */
export function commandData(
  spec: TaskSpec,
  contents: SnapshotContents,
  folders: Folders,
  services: ServiceNames,
): unknown {
  return {
    ...traitsData(traitsOf(spec, contents)),
    inputs: byInput(spec, contents.inputs, (value, name, index) => ({
      ...valueData(value),
      ...inputRecord(`${folders.inputs}/${name}/${index}`, value),
    })),
    outputs: Object.fromEntries(spec.outputs.map((output) => [output.name, outputRecord(folders, output)])),
    task: taskOf(spec),
    tasks: tasksData(services),
  };
}

export interface TemplateSnapshot {
  readonly id: string;
  readonly inputs: Readonly<Record<string, readonly { readonly id: string; readonly uri: string }[]>>;
}

/** What `ExecuteTemplate` sees. */
export function snapshotData(
  spec: TaskSpec,
  snapshot: TemplateSnapshot | undefined,
  services: ServiceNames,
): object {
  const inputs = byInput(spec, snapshot?.inputs ?? {}, ({ id, uri }) => ({ id, uri }));
  return { snapshot: snapshot && { id: snapshot.id, ...inputs }, tasks: tasksData(services) };
}
