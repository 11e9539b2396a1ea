import { certain } from '../../../machines/kit/invariant.ts';
import { bytesIn, volumesIn } from '../../../machines/pipelines/executors/mounts.ts';
import { SHELL } from '../../../machines/pipelines/executors/script.ts';
import { expanded, REFERENCE, type Word } from '../../../machines/pipelines/executors/words.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { Callback } from '../../../machines/pipelines/runners/run.machine.ts';
import type { ExecutorSpec } from '../../../machines/pipelines/spec.ts';
import { CONTAINER_FOLDERS } from '../../../machines/pipelines/template-data.ts';
import {
  hostInUrl,
  type Labels,
  type Mount,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { placing } from '../executors/host.ts';
import type { Needs } from '../executors/needs.ts';
import type { Stage } from '../stage.ts';
import { labelsOf, RUN_LABEL, runName, serviceName, specHash, workspaceName } from './naming.ts';
import { type Command, executorOf } from './command.ts';

/** `READ` for `READY` is Koalja's own spelling, and executors depend on it. */
const ADDRESS_VARIABLES = [
  'KOALJA_OUTPUT_READ_NOTIFIER_ADDRESS',
  'KOALJA_OUTPUT_FS_SERVICE_ADDRESS',
  'KOALJA_SNAPSHOT_SERVICE_ADDRESS',
  'KOALJA_FILESYSTEM_ADDRESS',
];

export function addressVariables(callback: Callback | undefined): Labels {
  if (callback === undefined) return {};
  return Object.fromEntries(
    ADDRESS_VARIABLES.map((variable) => [variable, `${hostInUrl(callback.host)}:${callback.port}`]),
  );
}

export function environmentOf(
  stage: Stage,
  order: RunOrder,
  callback: Callback | undefined,
  { secrets }: Needs,
): Labels {
  const place = placing(stage, order);
  const written = Object.entries(executorOf(order).env).map(([name, value]): [string, string] => [
    name,
    expanded(place(value).split(REFERENCE), secrets).text,
  ]);
  return {
    ...Object.fromEntries(written),
    ...secrets,
    ...addressVariables(callback),
    KOALJA_FILESYSTEM_SCHEME: 'koalja-file',
    KOALJA_NAMESPACE: order.plan.namespace,
    KOALJA_POD_NAME: runName(stage, order),
  };
}

/** Those that hold a secret, whole or as a part. */
function secretVariables({ env, secrets = {} }: ExecutorSpec): string[] {
  const holdsOne = (value: string): boolean =>
    Object.keys(secrets).some((name) => value.includes(`$(${name})`));
  return [
    ...Object.keys(secrets),
    ...Object.entries(env).flatMap(([name, value]) => (holdsOne(value) ? name : [])),
  ];
}

function bind(source: string, target: string, readOnly: boolean): Mount {
  return { type: 'bind', source, target, readOnly };
}

/** An engine would make an empty folder for a volume that is missing, which is no use to a run that only reads it. */
export function mountedBy(executor: ExecutorSpec): Pick<WorkloadSpec, 'volumes' | 'mounts' | 'files'> {
  const all = volumesIn(executor);
  const needed = all.filter(({ source, mode }) => source.startsWith('/') && mode === 'ro');
  return {
    volumes: executor.options.volumes?.filter((_, index) => !needed.includes(certain(all[index]))),
    mounts: needed.map(({ source, target }) => bind(source, target, true)),
    files: executor.files?.map((file) => ({
      path: file.path,
      contents: bytesIn(file),
      executable: file.executable,
    })),
  };
}

function mountsOf(stage: Stage, order: RunOrder): Mount[] {
  const { inputsPath, outputsPath } = stage.files.workspace(workspaceName(stage, order));
  return [
    ...(order.snapshot === undefined ? [] : [bind(inputsPath, CONTAINER_FOLDERS.inputs, true)]),
    ...order.plan.spec.outputs.map(({ name }) =>
      bind(`${outputsPath}/${name}`, `${CONTAINER_FOLDERS.outputs}/${name}`, false),
    ),
  ];
}

export function workloadSpecOf(
  stage: Stage,
  {
    order,
    imageId,
    callback,
  }: { order: RunOrder; imageId: string | undefined; callback: Callback | undefined },
  { entrypoint, args, variables }: Omit<Command, 'recorded'>,
  needs: Needs,
): WorkloadSpec {
  const { plan } = order;
  const executor = executorOf(order);
  const { volumes: _, workDir, ...options } = executor.options;
  const name = runName(stage, order);
  const env = { ...environmentOf(stage, order, callback, needs), ...variables };
  const secretEnv = secretVariables(executor);
  // Anyone who may see a Pod sees its command, so the kubelet puts secrets into that.
  const known = Object.fromEntries(
    Object.entries(env).filter(
      ([variable]) => stage.runtime.kind !== 'kubernetes' || !secretEnv.includes(variable),
    ),
  );
  const mounted = stage.runtime.isolated ? mountedBy(executor) : undefined;
  const texts = (words: readonly Word[]): string[] => words.map((word) => expanded(word, known).text);
  const references = [...(entrypoint ?? []), ...(args ?? [])].map((word) => expanded(word, known).left);
  const reaches = plan.services.map(({ task }) => serviceName(stage, { pipeline: plan.pipeline, task }));
  return {
    ...options,
    ...(workDir !== undefined && { workDir: placing(stage, order)(workDir) }),
    name,
    labels: {
      ...labelsOf(stage, plan.pipeline, plan.task),
      ...needs.labels,
      [RUN_LABEL.tag]: order.tag,
      [RUN_LABEL.spec]: specHash(stage, order),
      [RUN_LABEL.boot]: stage.environment.bootId,
      ...(callback && { [RUN_LABEL.port]: String(callback.port) }),
    },
    ...(imageId !== undefined && { image: imageId }),
    ...(entrypoint && { entrypoint: texts(entrypoint) }),
    ...(args && { args: texts(args) }),
    ...(references.flat().length > 0 && { references }),
    env,
    container: executor.container,
    ...(mounted && {
      ...mounted,
      mounts: [...(mounted.mounts ?? []), ...mountsOf(stage, order)],
      reaches,
      ...(needs.peers.length > 0 && { peers: needs.peers }),
      ...(needs.login && { imageAuth: needs.login }),
      ...(secretEnv.length > 0 && { secretEnv }),
    }),
  };
}

/** A worker mounts the folder of all outputs, since each run has new ones inside it. */
export function workerSpecOf(
  stage: Stage,
  order: RunOrder,
  imageId: string | undefined,
  needs: Needs,
): WorkloadSpec {
  const spec = workloadSpecOf(
    stage,
    { order, imageId, callback: undefined },
    { entrypoint: [[SHELL]], args: [], variables: {} },
    needs,
  );
  if (!stage.runtime.isolated) return { ...spec, interactive: true };
  const { inputsPath, outputsPath } = stage.files.workspace(workspaceName(stage, order));
  const folders = [
    bind(inputsPath, CONTAINER_FOLDERS.inputs, true),
    bind(outputsPath, CONTAINER_FOLDERS.outputs, false),
  ];
  return { ...spec, interactive: true, mounts: [...(mountedBy(executorOf(order)).mounts ?? []), ...folders] };
}
