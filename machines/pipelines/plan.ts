import { type Family, routesOf } from './ancestry/routes.ts';
import { modeOf, runnerOf, type TaskMode } from './runners/index.ts';
import type { FleetStamp, LinkSpec, PipelineSpec, ServicePort, TaskSpec } from './spec.ts';
import type { TaskAddress } from './values/value.ts';

export interface Link extends LinkSpec {
  /** Names the link's cursor in its reader's ledger. Renaming a link changes nothing. */
  readonly key: string;
}

/** All that a task's actors know of their pipeline. A task restarts only when its plan changes. */
export interface TaskPlan extends TaskAddress {
  readonly namespace: string;
  readonly spec: TaskSpec;
  readonly mode: TaskMode;
  /** An agent may miss a change, so on a fleet every change starts each task afresh from its journal. */
  readonly fleet?: FleetStamp;
  readonly incoming: readonly Omit<Link, 'name'>[];
  /** Its inputs that are paired by an ancestor, if there are any. */
  readonly families?: readonly Family[];
  readonly services: readonly { readonly task: string; readonly ports: readonly ServicePort[] }[];
}

export function linksOf(pipeline: PipelineSpec): Link[] {
  return pipeline.links.map((link) => ({
    ...link,
    key: `${link.from.task}/${link.from.output}>${link.to.input}`,
  }));
}

/** The output that a cursor's key reads from. */
export function sourceOfKey(key: string): string {
  return key.slice(0, key.indexOf('>'));
}

/** The input that it feeds. */
export function inputOfKey(key: string): string {
  return key.slice(key.indexOf('>') + 1);
}

export function linksFrom(pipeline: PipelineSpec, task: string, output: string): Link[] {
  return linksOf(pipeline).filter(({ from }) => from.task === task && from.output === output);
}

export function plansOf(pipeline: PipelineSpec): TaskPlan[] {
  const links = linksOf(pipeline);
  const routes = routesOf(pipeline);
  const services = pipeline.tasks
    .filter(({ servicePorts }) => servicePorts.length > 0)
    .map(({ name, servicePorts }) => ({ task: name, ports: servicePorts }));
  return pipeline.tasks.map((spec) => ({
    pipeline: pipeline.name,
    task: spec.name,
    namespace: pipeline.namespace,
    spec,
    mode: modeOf(spec),
    incoming: links
      .filter(({ to }) => to.task === spec.name)
      .map(({ key, from, to }) => ({ key, from, to }))
      .toSorted((a, b) => (a.key < b.key ? -1 : 1)),
    ...(routes.families(spec).length > 0 && { families: routes.families(spec) }),
    services,
    ...(pipeline.fleet && { fleet: pipeline.fleet }),
  }));
}

/** The links whose backlog pauses their producer: all but those that close a cycle, which could deadlock. */
export function limitedLinks(pipeline: PipelineSpec): Link[] {
  const links = linksOf(pipeline);
  const closing = new Set<Link>();
  const seen = new Set<string>();
  const path = new Set<string>();
  const visit = (task: string): void => {
    if (seen.has(task)) return;
    seen.add(task);
    path.add(task);
    for (const link of links.filter(({ from }) => from.task === task)) {
      if (path.has(link.to.task)) closing.add(link);
      else visit(link.to.task);
    }
    path.delete(task);
  };
  const sourcesFirst = pipeline.tasks.toSorted((a, b) => a.inputs.length - b.inputs.length);
  for (const { name } of sourcesFirst) visit(name);
  return links.filter((link) => !closing.has(link));
}

/** Each task after those that it reads from, but for the links that close a cycle. */
export function upstreamFirst(pipeline: PipelineSpec): TaskSpec[] {
  const links = limitedLinks(pipeline);
  const ordered = new Set<TaskSpec>();
  const visit = (task: TaskSpec | undefined): void => {
    if (task === undefined || ordered.has(task)) return;
    for (const { from, to } of links)
      if (to.task === task.name) visit(routesOf(pipeline).tasks.get(from.task));
    ordered.add(task);
  };
  for (const task of pipeline.tasks) visit(task);
  return [...ordered];
}

/** Whether a run's executor needs the gRPC services. */
export function callsAgent(plan: TaskPlan): boolean {
  return runnerOf(plan).asksForSnapshots === true || plan.spec.outputs.some(({ ready }) => ready === 'Auto');
}
