import { NotFound } from '../../machines/kit/errors.ts';
import { defaultPipelineSettings, type PipelineSettings } from '../../machines/pipelines/settings.ts';
import { isStill } from '../../machines/pipelines/task/diagnosis.ts';
import type { Branch } from '../ports/branch.ts';
import { browse } from '../control/pipelines/browsing.ts';
import { deliver } from '../control/pipelines/deliveries.ts';
import { drained, flush } from '../control/pipelines/flushing.ts';
import { logsOf } from '../control/pipelines/logs.ts';
import { type Front, findPlan } from '../control/pipelines/lookup.ts';
import { gone, has, purge, restart, setStopped, settled } from '../control/pipelines/operations.ts';
import { repair } from '../control/pipelines/repair.ts';
import { replay, replayStale } from '../control/pipelines/replay.ts';
import { decideEach, discard, discardAll, failed, retry, retryAll } from '../control/pipelines/set-aside.ts';
import { reports, status, untilAll, why } from '../control/pipelines/status.ts';
import { drop, dropForm, push, pushAll } from '../control/pipelines/uploads.ts';
import { lineageOf } from '../control/pipelines/lineage.ts';
import { valueOf, valuesOf } from '../control/pipelines/values.ts';
import type { PipelineControl } from '../ports/control.ts';
import { pipelinesLogic } from './logic.ts';
import { losses } from './pipeline.effects.ts';
import { addressOfTask } from './runners/services.ts';
import { createStage, type PipelineDeps, pathOf } from './stage.ts';
import type { SupervisorRef } from './tree.ts';

export { defaultPipelineSettings, type PipelineDeps, type PipelineSettings };

export function controlOf(front: Front): PipelineControl {
  const { stage } = front;
  return {
    has: (name) => has(front, name),
    status: () => status(front),
    reports: () => reports(front),
    why: (name) => why(front, name),
    logs: (name, request, signal) => logsOf(front, name, request, signal),
    stop: (name) => setStopped(front, name, true),
    start: (name) => setStopped(front, name, false),
    restart: (name) => restart(front, name),
    settled: (name, signal) => settled(front, name, signal),
    drained: (name, signal, options = {}) => drained(front, name, options, signal),
    still: (name, signal) => untilAll(front, name, isStill, signal),
    flush: (name, options, signal) => flush(front, name, options, signal),
    gone: (name, signal) => gone(front, name, signal),
    losses: async (spec) => ((await stage.links.pipelines()).includes(spec.name) ? losses(stage, spec) : []),
    purge: (name, signal) => purge(front, name, signal),
    push: (to, upload, signal) => push(front, to, upload, signal),
    pushAll: (to, uploads, signal) => pushAll(front, to, uploads, signal),
    drop: (to, upload, signal) => drop(front, to, upload, signal),
    dropForm: (to, form, signal) => dropForm(front, to, form, signal),
    deliver: (to, parcel, signal) => deliver(front, to, parcel, signal),
    values: (of, options, signal) => valuesOf(front, of, options, signal),
    browse: (of, search, signal) => browse(front, of, search, signal),
    value: (id) => valueOf(front, id),
    async *read(id, signal) {
      yield* stage.files.read((await valueOf(front, id, signal)).uri, signal);
    },
    lineage: (id, direction, signal) => lineageOf(front, id, direction, signal),
    failed: (signal, of) => failed(front, signal, of),
    retry: (id) => retry(front, id),
    discard: (id) => discard(front, id),
    decideEach: (verb, ids, signal) => decideEach(front, verb, ids, signal),
    retryAll: (name, signal) => retryAll(front, name, signal),
    discardAll: (name, signal) => discardAll(front, name, signal),
    repair: (name, options, signal) => repair(front, name, options, signal),
    replay: (task, ids) => replay(front, task, ids),
    replayStale: (task, signal) => replayStale(front, task, signal),
    async route(task) {
      const route = (await findPlan(front, task)).plan.spec.routes[0];
      if (route === undefined) throw new NotFound(`${pathOf(task)} has no route`);
      const address = await addressOfTask(stage, task, route.port);
      return { address, prefixRewrite: route.prefixRewrite, websockets: route.enableWebsockets };
    },
  };
}

/** The branch's actor takes no input, and the `PipelineChange` and `Loaded` events. */
export function createPipelines(
  deps: PipelineDeps,
  settings: PipelineSettings = defaultPipelineSettings,
): Branch<PipelineControl> {
  const stage = createStage(deps, settings);
  let root: Front['root'] = () => undefined;
  return {
    logic: pipelinesLogic(stage, () => root()),
    control(current) {
      root = () => current() as SupervisorRef | undefined;
      return controlOf({ stage, root });
    },
  };
}
