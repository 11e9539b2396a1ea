import { NotFound, Unavailable } from '../../../machines/kit/errors.ts';
import { serviceHostname } from '../../../machines/pipelines/names.ts';
import type { TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { ServiceNames } from '../../../machines/pipelines/template-data.ts';
import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import type { Address } from '../../ports/runtime.ts';
import { aborted } from '../../../machines/kit/waiting.ts';
import { peersOf } from '../executors/needs.ts';
import { pathOf, type Stage } from '../stage.ts';
import { labelsOf, serviceName } from './naming.ts';

function koaljaHostname(stage: Stage, { pipeline, namespace }: TaskPlan, task: string): string {
  return serviceHostname(pipeline, task, namespace, stage.sha1);
}

/** The names that a built-in task is given. It dials them through `resolveService`. */
export function namesForAgent(stage: Stage, plan: TaskPlan): ServiceNames {
  return new Map(plan.services.map(({ task }) => [task, koaljaHostname(stage, plan, task)]));
}

/** The names that an executor is given, which on the host are whatever the runtime could make. */
export function namesForExecutor(stage: Stage, plan: TaskPlan): ServiceNames {
  if (stage.runtime.isolated) return namesForAgent(stage, plan);
  return new Map(
    plan.services.map(({ task }) => {
      const name = stage.exposed.get(pathOf({ pipeline: plan.pipeline, task }));
      if (name === undefined) throw new Unavailable(`the service of ${task} is not up yet`);
      return [task, name];
    }),
  );
}

export async function exposeService(stage: Stage, plan: TaskPlan, signal: AbortSignal): Promise<void> {
  const labels = labelsOf(stage, plan.pipeline, plan.task);
  const ports = plan.spec.servicePorts.map(({ port, localPort }) => ({ port, targetPort: localPort }));
  const hostname = koaljaHostname(stage, plan, plan.task);
  const name = await stage.runtime.expose(
    { name: serviceName(stage, plan), hostname, labels, selector: labels, ports },
    signal,
  );
  signal.throwIfAborted();
  stage.exposed.set(pathOf(plan), name);
  await aborted(signal).finally(() => stage.exposed.delete(pathOf(plan)));
}

/** Where a port of a task's running executor is. */
export async function addressOfTask(
  stage: Stage,
  { pipeline, task }: TaskAddress,
  port: number,
  signal?: AbortSignal,
): Promise<Address> {
  const workloads = await stage.runtime.list(labelsOf(stage, pipeline, task), signal);
  const running = workloads.find(({ state }) => state === 'running');
  if (running === undefined) throw new Unavailable(`the executor of ${task} is not running`);
  return stage.runtime.addressOf(running.id, port, signal);
}

export async function resolveService(
  stage: Stage,
  plan: TaskPlan,
  { host, port }: Address,
  signal: AbortSignal,
): Promise<Address | undefined> {
  const { peers } = await peersOf(stage, plan, signal);
  const peer = peers.find(({ name }) => name.toLowerCase() === host.toLowerCase());
  if (peer !== undefined)
    return stage.runtime.addressOf(peer.id, port, signal).catch((error: unknown) => {
      throw error instanceof NotFound ? new Unavailable(`${peer.name} has just stopped`) : error;
    });
  const service = plan.services.find(({ task }) => koaljaHostname(stage, plan, task) === host.toLowerCase());
  const target = service?.ports.find((declared) => declared.port === port);
  if (service === undefined || target === undefined) return undefined;
  return addressOfTask(stage, { pipeline: plan.pipeline, task: service.task }, target.localPort, signal);
}
