import type { SnapshotFrom } from 'xstate';
import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { childOf } from '../../../machines/kit/tree.ts';
import { RETENTION } from '../../../machines/pipelines/pipelines.machine.ts';
import type { retentionMachine } from '../../../machines/pipelines/retention/retention.machine.ts';
import { purge as purgeStore } from '../../pipelines/pipeline.effects.ts';
import {
  declarationOf,
  outageIn,
  type PipelineRef,
  pipelineOf,
  type TaskView,
  tasksOf,
} from '../../pipelines/tree.ts';
import { poll, within } from '../../../machines/kit/waiting.ts';
import { clockAt, type Front, splitName, untilDecided } from './lookup.ts';

export function has({ root }: Front, name: string): boolean {
  const { pipeline, task } = splitName(name);
  const spec = declarationOf(root(), pipeline)?.spec;
  return spec !== undefined && (task === undefined || spec.tasks.some((declared) => declared.name === task));
}

async function untilTasks(
  front: Front,
  name: string,
  signal: AbortSignal | undefined,
  holds: (task: TaskView) => boolean,
): Promise<void> {
  const clock = clockAt(front);
  const lagging = (): TaskView[] => tasksOf(pipelineOf(front.root(), name)).filter((task) => !holds(task));
  const error = (): Error =>
    new Unavailable(
      `${name} could not reach its journal: ${lagging().map(outageIn)[0] ?? 'no answer came in time'}`,
    );
  await within(clock, { ms: front.stage.settings.requestDeadlineMs, error, signal }, (until) =>
    poll(clock, until, () => lagging().length === 0 || undefined),
  );
}

export async function settled(front: Front, name: string, signal?: AbortSignal): Promise<void> {
  await untilDecided(front, name, signal);
  const refusal = pipelineOf(front.root(), name)?.getSnapshot().context.refusal;
  if (refusal !== undefined) throw new Refused(`${name}: ${refusal}`);
  await untilTasks(front, name, signal, (task) => !task.matches('recovering'));
}

async function operable(front: Front, name: string): Promise<PipelineRef> {
  const { pipeline, task } = splitName(name);
  if (task !== undefined) throw new Refused(`a pipeline is stopped and started as a whole: name ${pipeline}`);
  await untilDecided(front, name);
  const actor = pipelineOf(front.root(), name);
  if (actor === undefined || declarationOf(front.root(), name)?.withdrawn)
    throw new NotFound(`no pipeline is named ${JSON.stringify(name)}`);
  return actor;
}

export async function setStopped(front: Front, name: string, stopped: boolean): Promise<void> {
  (await operable(front, name)).send({ type: stopped ? 'stop' : 'start' });
  await untilTasks(
    front,
    name,
    undefined,
    (task) =>
      task.matches('superseded') || (task.matches('active') && task.context.saved.stopped === stopped),
  );
}

/** Starts every task's actor afresh from its journal. Runs under way are adopted, not repeated. */
export async function restart(front: Front, name: string): Promise<void> {
  const actor = await operable(front, name);
  actor.send({ type: 'start' });
  actor.send({ type: 'restart' });
  await settled(front, name);
}

export async function gone(front: Front, name: string, signal: AbortSignal): Promise<void> {
  await poll(
    clockAt(front),
    signal,
    () => declarationOf(front.root(), name)?.withdrawn !== true || undefined,
  );
}

export async function purge(front: Front, name: string, signal: AbortSignal): Promise<boolean> {
  await gone(front, name, signal);
  if (has(front, name)) throw new Refused(`${name} is declared, so its data stays`);
  if (!(await purgeStore(front.stage, name, signal))) return false;
  const rounds = (): SnapshotFrom<typeof retentionMachine>['context'] | undefined =>
    (childOf(front.root(), RETENTION)?.getSnapshot() as SnapshotFrom<typeof retentionMachine> | undefined)
      ?.context;
  const begun = rounds()?.begun ?? 0;
  front.root()?.send({ type: 'tidy' });
  await poll(clockAt(front), signal, () => (rounds()?.ended ?? Infinity) > begun || undefined);
  return true;
}
