import { own } from '../kit/own.ts';
import { taskData } from '../template/index.ts';
import { slotInputs } from './policies/slots.ts';
import { type TaskSpec, takesSeveral } from './spec.ts';
import { stated, timeOf, traitsOf } from './values/traits.ts';
import { type ParsedUri, parseUri } from './values/uri.ts';
import type { SnapshotContents, Inputs, Traits, ValueRef } from './values/value.ts';

/** Where a run finds its folders: Koalja's paths in a container, or host paths for a process. */
export interface Folders {
  readonly inputs: string;
  readonly outputs: string;
}

export const CONTAINER_FOLDERS: Folders = { inputs: '/koalja/inputs', outputs: '/koalja/outputs' };

/** The name, inside its folder, of the file or folder that a `Succeeded` output must leave. */
export const OUTPUT_NAME = 'output';

/** The host names of the tasks that have a service. */
export type ServiceNames = ReadonlyMap<string, string>;

function localPathOf(parsed: ParsedUri): string {
  return parsed.scheme === 'data' ? 'data' : parsed.localPath;
}

/** Where each input goes, below the folder of inputs. */
export function inputLayout(inputs: Inputs): { path: string; uri: string }[] {
  return Object.entries(inputs).flatMap(([name, values]) =>
    values.map(({ uri }, index) => ({ path: `${name}/${index}/${localPathOf(parseUri(uri))}`, uri })),
  );
}

function inputRecord(mountPath: string, uri: string): Record<string, string> {
  const parsed = parseUri(uri);
  const localPath = localPathOf(parsed);
  const common = { mountPath, path: `${mountPath}/${localPath}`, volumeName: '', nodeName: '' };
  if (parsed.scheme === 'data') return common;
  const slash = localPath.lastIndexOf('/');
  const place = { base: localPath.slice(slash + 1), dir: slash < 0 ? '.' : localPath.slice(0, slash) };
  return { ...common, ...place, volumeClaimName: '', volumePath: '', subPath: '' };
}

function outputRecord(folders: Folders, name: string): Record<string, string> {
  const mountPath = `${folders.outputs}/${name}`;
  const place = { mountPath, path: `${mountPath}/${OUTPUT_NAME}`, base: OUTPUT_NAME, dir: mountPath };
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
      ...inputRecord(`${folders.inputs}/${name}/${index}`, value.uri),
    })),
    outputs: Object.fromEntries(spec.outputs.map(({ name }) => [name, outputRecord(folders, name)])),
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

/** Kubernetes replaces `$(NAME)` in a command where the container has that variable, and leaves the rest. */
export function expandVariables(word: string, env: Readonly<Record<string, string>>): string {
  return word.replace(/\$\(([A-Za-z_][\w.-]*)\)/g, (written, name: string) => own(env, name) ?? written);
}
