import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { LABEL, type Labels } from '../../../machines/workloads/workload.ts';
import { pathOf, type Stage, taskStoreOf } from '../stage.ts';

export const RUN_LABEL = {
  /** The snapshot and attempt, or the launch of a long-lived executor. */
  tag: 'troupe.run',
  spec: 'troupe.spec',
  port: 'troupe.port',
  /** The boot of the machine in which its folders were laid out. */
  boot: 'troupe.boot',
  /** Digests of its secrets' values, and of the containers of the applications that it uses. */
  secrets: 'troupe.secrets',
  peers: 'troupe.peers',
} as const;

function slug(text: string, length: number): string {
  const plain = text.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return plain.slice(0, length).replace(/^-|-$/g, '') || 'x';
}

/** Works a text out once for each plan, since a run asks for its names at every step. */
function perPlan<Plan extends TaskAddress>(
  make: (stage: Stage, plan: Plan) => string,
): (stage: Stage, plan: Plan) => string {
  const known = new WeakMap<Plan, { stage: Stage; text: string }>();
  return (stage, plan) => {
    let entry = known.get(plan);
    if (entry?.stage !== stage) known.set(plan, (entry = { stage, text: make(stage, plan) }));
    return entry.text;
  };
}

const taskStem = perPlan(({ environment }, address) => {
  const hash = environment.sha256(`${environment.agentName}/${pathOf(address)}`).slice(0, 8);
  return `${slug(environment.agentName, 22)}-${slug(address.task, 16)}-${hash}`;
});

export function runName(stage: Stage, { plan, tag }: Pick<RunOrder, 'tag'> & { plan: TaskAddress }): string {
  return `${taskStem(stage, plan)}-${tag}`;
}

export function serviceName(stage: Stage, address: TaskAddress): string {
  return `${taskStem(stage, address)}-svc`;
}

/** The start of the names of the workspaces of a pipeline, or of one task. */
export function workspacePrefix({ environment }: Stage, pipeline: string, task?: string): string {
  const part = (name: string): string => `${environment.sha256(name).slice(0, 12)}-`;
  return part(pipeline) + (task === undefined ? '' : part(task));
}

const taskPrefix = perPlan((stage, { pipeline, task }) => workspacePrefix(stage, pipeline, task));

export function workspaceName(
  stage: Stage,
  { plan, tag }: Pick<RunOrder, 'tag'> & { plan: TaskAddress },
): string {
  return taskPrefix(stage, plan) + tag;
}

export function labelsOf({ environment }: Stage, pipeline: string, task?: string): Labels {
  return {
    [LABEL.agent]: environment.agentName,
    [LABEL.pipeline]: pipeline,
    ...(task === undefined ? {} : { [LABEL.task]: task }),
  };
}

/** Differs when a run could not be adopted: the executor or its outputs changed, or the task's data is new. */
export function specHash(stage: Stage, { plan }: RunOrder): string {
  const { executor, outputs } = plan.spec;
  const essence = [taskStoreOf(stage, plan).key, plan.mode, executor, outputs, plan.services];
  return stage.environment.sha256(JSON.stringify(essence)).slice(0, 16);
}
