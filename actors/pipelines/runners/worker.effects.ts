import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { SHELL } from '../../../machines/pipelines/executors/script.ts';
import { expanded, type Word } from '../../../machines/pipelines/executors/words.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { ReadyImage } from '../../../machines/pipelines/runners/image.machine.ts';
import type { Callback, StagedRun } from '../../../machines/pipelines/runners/run.machine.ts';
import type { Execution, ShellEvent } from '../../../machines/pipelines/runners/worker.machine.ts';
import { carries } from '../../../machines/workloads/workload.ts';
import { furnishHost } from '../executors/host.ts';
import { asLack, concealerOf, discreetly, lostItsPeers, needsOf } from '../executors/needs.ts';
import { timestamp } from '../snapshot/result-builder.ts';
import { type Stage } from '../stage.ts';
import { judgeDisk } from './disk-effects.ts';
import { runName, workspaceName } from './naming.ts';
import { renderCommand } from './command.ts';
import { createRun } from './run.effects.ts';
import { LOG_TAIL_LINES, Shell } from './shell.ts';
import { addressVariables, environmentOf, workerSpecOf } from './workload-spec.ts';

export async function prepareWorker(stage: Stage, order: RunOrder, signal: AbortSignal): Promise<void> {
  await stage.runtime.remove(runName(stage, order), signal);
  await stage.files
    .workspace(workspaceName(stage, order))
    .stage({ inputs: [], outputs: [], copy: true }, signal);
}

export async function launchWorker(
  stage: Stage,
  { order, imageId }: { order: RunOrder; imageId: string | undefined },
  signal: AbortSignal,
): Promise<void> {
  const { runtime } = stage;
  const needs = await needsOf(stage, order.plan, signal).catch(asLack(order.plan));
  await furnishHost(stage, order);
  const { id } = await discreetly(
    stage,
    order.plan,
    createRun(stage, workerSpecOf(stage, order, imageId, needs), signal),
  );
  signal.throwIfAborted();
  await runtime.start(id, signal).catch((error: unknown) => {
    if (!(error instanceof Refused && error.message.includes(SHELL))) throw error;
    const image = order.plan.spec.executor?.image;
    throw new Refused(
      `warm: true needs ${SHELL}, which the image ${image} lacks: use an image with a shell, or drop warm`,
    );
  });
}

/** Holds the connection to a worker's shell, and gives the function that ends it. */
export function connectShell(stage: Stage, order: RunOrder, tell: (event: ShellEvent) => void): () => void {
  const { runtime, environment, shells } = stage;
  const name = runName(stage, order);
  const closing = new AbortController();
  const converse = async (): Promise<void> => {
    const hasNeeds = (order.plan.spec.uses ?? order.plan.spec.executor?.secrets) !== undefined;
    const worker = hasNeeds ? await runtime.inspect(name, closing.signal) : undefined;
    const terminal = await runtime.attach?.(name, closing.signal);
    if (terminal === undefined || closing.signal.aborted) return;
    const shell = new Shell(terminal, () => environment.random().toString(36).slice(2), worker?.labels);
    shells.set(name, shell);
    void shell.greet().then(() => tell({ type: 'shell.ready' }));
    await shell.listen();
  };
  const closed = (): void => tell({ type: 'shell.closed' });
  converse().then(closed, closed);
  return () => closing.abort();
}

async function keepLines(stage: Stage, { plan, tag }: RunOrder, { tail }: Shell): Promise<void> {
  if (tail.length > 0) stage.recentLogs.add(plan, tag, (await concealerOf(stage, plan))(tail));
}

export async function execute(
  stage: Stage,
  {
    order,
    image,
    callback,
    freeAtStart,
  }: StagedRun & { image: ReadyImage | undefined; callback: Callback | undefined },
  signal: AbortSignal,
): Promise<Execution> {
  const shell = stage.shells.get(runName(stage, order));
  if (shell === undefined) throw new Unavailable('the worker has no shell');
  const needs = await needsOf(stage, order.plan, signal);
  if (!carries(shell.labels, needs.labels))
    throw new Unavailable('its worker is replaced, since a secret or an application has changed');
  const rendered = await renderCommand(stage, order);
  const env = environmentOf(stage, order, callback, needs);
  const texts = (words: readonly Word[] | undefined): string[] | undefined =>
    words?.map((word) => expanded(word, env).text);
  // As in a fresh container: a command of its own also replaces the image's arguments.
  const defaults = rendered.entrypoint === undefined ? image?.defaults : undefined;
  const words = [
    ...(texts(rendered.entrypoint) ?? defaults?.entrypoint ?? []),
    ...(texts(rendered.args) ?? defaults?.args ?? []),
  ];
  if (words.length === 0) throw new Refused('neither the executor nor its image gives a command');
  signal.throwIfAborted();
  const startedAt = timestamp(stage);
  const { exitCode, outOfMemory } = await shell.run(words, {
    ...addressVariables(callback),
    ...rendered.variables,
  });
  const seen = { exitCode, imageId: image?.id, startedAt, finishedAt: timestamp(stage) };
  await keepLines(stage, order, shell);
  if (
    exitCode !== 0 &&
    (await lostItsPeers(stage, order.plan, { labels: shell.labels, failedRunAt: startedAt }, signal))
  )
    throw new Unavailable('an application that it uses was not running all the while');
  const disk = await judgeDisk(stage, { order, freeAtStart, seen }, signal);
  return { seen, command: rendered.recorded, outOfMemory, disk };
}

export async function lastLines(stage: Stage, order: RunOrder): Promise<string[]> {
  const lines = stage.shells.get(runName(stage, order))?.tail.slice(-LOG_TAIL_LINES) ?? [];
  return (await concealerOf(stage, order.plan))(lines);
}
