import { SHELL } from '../../../machines/pipelines/executors/script.ts';
import { expanded, type Word } from '../../../machines/pipelines/executors/words.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { Callback } from '../../../machines/pipelines/runners/run.machine.ts';
import { CONTAINER_FOLDERS } from '../../../machines/pipelines/template-data.ts';
import type { Labels, Mount, WorkloadSpec } from '../../../machines/workloads/workload.ts';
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
    ADDRESS_VARIABLES.map((variable) => [variable, `${callback.host}:${callback.port}`]),
  );
}

export function environmentOf(stage: Stage, order: RunOrder, callback: Callback | undefined): Labels {
  return {
    ...executorOf(order).env,
    ...addressVariables(callback),
    KOALJA_FILESYSTEM_SCHEME: 'koalja-file',
    KOALJA_NAMESPACE: order.plan.namespace,
    KOALJA_POD_NAME: runName(stage, order),
  };
}

function bind(source: string, target: string, readOnly: boolean): Mount {
  return { type: 'bind', source, target, readOnly };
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
): WorkloadSpec {
  const { plan } = order;
  const { options, container } = executorOf(order);
  const name = runName(stage, order);
  const env = { ...environmentOf(stage, order, callback), ...variables };
  const texts = (words: readonly Word[]): string[] => words.map((word) => expanded(word, env).text);
  const references = [...(entrypoint ?? []), ...(args ?? [])].map((word) => expanded(word, env).left);
  const reaches = plan.services.map(({ task }) => serviceName(stage, { pipeline: plan.pipeline, task }));
  return {
    ...options,
    name,
    labels: {
      ...labelsOf(stage, plan.pipeline, plan.task),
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
    container,
    ...(stage.runtime.isolated && {
      mounts: [...(options.mounts ?? []), ...mountsOf(stage, order)],
      reaches,
    }),
  };
}

/** A worker mounts the folder of all outputs, since each run has new ones inside it. */
export function workerSpecOf(stage: Stage, order: RunOrder, imageId: string | undefined): WorkloadSpec {
  const spec = workloadSpecOf(
    stage,
    { order, imageId, callback: undefined },
    { entrypoint: [[SHELL]], args: [], variables: {} },
  );
  if (!stage.runtime.isolated) return { ...spec, interactive: true };
  const { inputsPath, outputsPath } = stage.files.workspace(workspaceName(stage, order));
  const folders = [
    bind(inputsPath, CONTAINER_FOLDERS.inputs, true),
    bind(outputsPath, CONTAINER_FOLDERS.outputs, false),
  ];
  return { ...spec, interactive: true, mounts: [...(executorOf(order).options.mounts ?? []), ...folders] };
}
