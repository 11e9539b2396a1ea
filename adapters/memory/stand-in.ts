import type { OfferedSnapshot } from '../../actors/ports/executor-services.ts';
import type { LaunchPolicy, OutputSpec } from '../../machines/pipelines/spec.ts';
import { OUTPUT_NAME } from '../../machines/pipelines/executors/staging.ts';
import { CONTAINER_FOLDERS, type Folders } from '../../machines/pipelines/template-data.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { FakeExecutorServices } from './executor-services.ts';
import type { FakeDisk } from './files.ts';
import type { FakeWorkload } from './runtime.ts';

/** Payloads by the name of an input or output, oldest first. */
export type Contents = Readonly<Record<string, readonly Uint8Array[]>>;

/** The same of a run's work. An output with `each` has them by file name. */
export type Made = Readonly<Record<string, readonly Uint8Array[] | ReadonlyMap<string, Uint8Array>>>;

export interface Part {
  readonly task: {
    readonly launchPolicy: LaunchPolicy;
    readonly outputs: readonly Pick<OutputSpec, 'name' | 'ready'>[];
  };
  readonly disk: FakeDisk;
  readonly services: FakeExecutorServices;
  /** Host paths. */
  readonly folders: Folders;
  readonly env: Labels;
  /** False once it has been killed, after which it writes and calls nothing. */
  readonly alive: () => boolean;
  readonly work: (inputs: Contents, offered?: OfferedSnapshot) => Promise<Made>;
}

/** The host folders behind a container's inputs and outputs. */
export function mountedFolders({ spec: { mounts = [] } }: FakeWorkload): Folders {
  const behind = (folder: string): string => {
    const { source = '/unmounted', target = folder } =
      mounts.find((each) => each.target.startsWith(folder)) ?? {};
    return source.slice(0, source.length - (target.length - folder.length));
  };
  return { inputs: behind(CONTAINER_FOLDERS.inputs), outputs: behind(CONTAINER_FOLDERS.outputs) };
}

export async function readAll(chunks: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
  const parts: Uint8Array[] = [];
  for await (const chunk of chunks) parts.push(chunk);
  return Buffer.concat(parts);
}

function stagedInputs({ disk, folders: { inputs } }: Part): Contents {
  const onlyFile = (path: string): Uint8Array => {
    const [name] = disk.list(path) ?? [];
    return name === undefined ? disk.readBytes(path) : onlyFile(`${path}/${name}`);
  };
  return Object.fromEntries(
    (disk.list(inputs) ?? []).map((name) => [
      name,
      (disk.list(`${inputs}/${name}`) ?? [])
        .toSorted((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10))
        .map((entry) => onlyFile(`${inputs}/${name}/${entry}`)),
    ]),
  );
}

/** Does what a Koalja executor does around its work. Resolves when it would exit with code 0. */
export async function actAsExecutor(part: Part): Promise<void> {
  const { task, disk, folders, env, alive, work } = part;
  const port = Number(env.KOALJA_SNAPSHOT_SERVICE_ADDRESS?.split(':').at(-1));
  const call: <T>(ask: Parameters<typeof part.services.call<T>>[1]) => Promise<T> = (ask) =>
    alive() ? part.services.call(port, ask) : Promise.reject(new Error('killed'));

  async function deliver(outputs: Made, snapshot?: OfferedSnapshot): Promise<void> {
    for (const [output, payloads] of Object.entries(outputs)) {
      const isAuto = task.outputs.find(({ name }) => name === output)?.ready === 'Auto';
      for (const [place, bytes] of payloads.entries()) {
        if (!alive()) return;
        disk.write(`${folders.outputs}/${output}/${typeof place === 'string' ? place : OUTPUT_NAME}`, bytes);
        if (!isAuto && snapshot === undefined) continue;
        const uri = await call((calls) => calls.createFileUri({ output }, OUTPUT_NAME));
        const id = await call((calls) => calls.outputReady(output, uri, snapshot));
        if (id === undefined) throw new Error(`the output ${output} is full`);
      }
    }
  }

  if (task.launchPolicy !== 'Custom') return deliver(await work(stagedInputs(part)));
  while (alive()) {
    const snapshot = await call((calls, signal) => calls.next(signal));
    if (snapshot === undefined) continue;
    const inputs: [string, Uint8Array[]][] = [];
    for (const [name, values] of Object.entries(snapshot.inputs)) {
      inputs.push([
        name,
        await Promise.all(values.map(({ uri }) => call((calls) => readAll(calls.read(uri))))),
      ]);
    }
    await deliver(await work(Object.fromEntries(inputs), snapshot), snapshot);
    await call((calls) => calls.ack(snapshot.id));
  }
}
