import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { type Clock, clockOf } from '../../../machines/kit/tree.ts';
import { plansOf, type TaskPlan } from '../../../machines/pipelines/plan.ts';
import type { TaskReport } from '../../../machines/pipelines/task/diagnosis.ts';
import type { OutputAddress, TaskAddress } from '../../../machines/pipelines/values/value.ts';
import type { Stage } from '../../pipelines/stage.ts';
import { declarationOf, declaredNames, pipelineOf, type SupervisorRef } from '../../pipelines/tree.ts';
import type { OutputChoice } from '../../ports/control.ts';
import type { OutputLog, PipelineStore, TaskStore } from '../../ports/links.ts';
import { poll, within } from '../../../machines/kit/waiting.ts';

/** What a request from outside the tree works with. */
export interface Front {
  readonly stage: Stage;
  readonly root: () => SupervisorRef | undefined;
  /** Adds to a report what other agents know. */
  readonly amend?: (report: TaskReport) => Promise<TaskReport>;
}

export function clockAt({ root }: Front): Clock {
  const supervisor = root();
  if (supervisor === undefined) throw new Unavailable('the pipelines are being started again');
  return clockOf(supervisor);
}

function missing(kind: string, name: string, known: Iterable<string>): NotFound {
  const names = [...known].join(', ');
  return new NotFound(
    `no ${kind} is named ${JSON.stringify(name)}${names && `; there ${names.includes(',') ? 'are' : 'is'} ${names}`}`,
  );
}

/** Resolves once the last declaration of this pipeline has been accepted or refused. */
export async function untilDecided(front: Front, name: string, signal?: AbortSignal): Promise<void> {
  const view = (): ReturnType<NonNullable<ReturnType<typeof pipelineOf>>['getSnapshot']> | undefined =>
    pipelineOf(front.root(), name)?.getSnapshot();
  const isDecided = (): true | undefined =>
    declarationOf(front.root(), name)?.withdrawn !== false || view()?.matches('running') || undefined;
  if (isDecided()) return;
  const clock = clockAt(front);
  const error = (): Error =>
    new Unavailable(`${name} is not open yet: ${view()?.context.outage?.reason ?? 'NATS does not answer'}`);
  await within(clock, { ms: front.stage.settings.requestDeadlineMs, error, signal }, (until) =>
    poll(clock, until, isDecided),
  );
}

/** A pipeline's data, whether or not it is declared. Waits for one that is being opened. */
export async function findPipeline(front: Front, name: string, signal?: AbortSignal): Promise<PipelineStore> {
  await untilDecided(front, name, signal);
  const { stores, links } = front.stage;
  const open = stores.get(name);
  if (open !== undefined) return open;
  const stored = await links.pipelines(signal);
  const found = stored.includes(name) ? await links.find(name, signal) : undefined;
  if (found !== undefined) return found;
  const refusal = pipelineOf(front.root(), name)?.getSnapshot().context.refusal;
  if (refusal !== undefined) throw new Refused(`${name} does not run: ${refusal}`);
  throw missing('pipeline', name, new Set([...declaredNames(front.root()), ...stored]));
}

export interface FoundTask {
  readonly pipeline: PipelineStore;
  readonly task: TaskStore;
}

export async function findTask(front: Front, address: TaskAddress, signal?: AbortSignal): Promise<FoundTask> {
  const pipeline = await findPipeline(front, address.pipeline, signal);
  const task = pipeline.tasks.get(address.task);
  if (task === undefined) throw missing(`task of ${address.pipeline}`, address.task, pipeline.tasks.keys());
  return { pipeline, task };
}

export async function findOutput(
  front: Front,
  address: OutputAddress,
  signal?: AbortSignal,
): Promise<FoundTask & { log: OutputLog }> {
  const found = await findTask(front, address, signal);
  const log = found.task.outputs.get(address.output);
  if (log === undefined)
    throw missing(`output of ${address.pipeline}/${address.task}`, address.output, found.task.outputs.keys());
  return { ...found, log };
}

export async function chosenOutput(
  front: Front,
  { pipeline, task, output }: OutputChoice,
  signal?: AbortSignal,
): Promise<OutputAddress> {
  if (output !== undefined) return { pipeline, task, output };
  const names = [...(await findTask(front, { pipeline, task }, signal)).task.outputs.keys()];
  const [only, another] = names;
  if (only === undefined) throw new Refused(`${pipeline}/${task} has no output`);
  if (another === undefined) return { pipeline, task, output: only };
  throw new Refused(`name one output of ${pipeline}/${task}: ${names.join(', ')}`);
}

export async function findPlan(
  front: Front,
  address: TaskAddress,
  signal?: AbortSignal,
): Promise<FoundTask & { plan: TaskPlan }> {
  const found = await findTask(front, address, signal);
  const plan = plansOf(found.pipeline.spec).find(({ task }) => task === address.task);
  if (plan === undefined) throw missing(`task of ${address.pipeline}`, address.task, []);
  return { ...found, plan };
}

/** Splits `pipeline` or `pipeline/task`. */
export function splitName(name: string): { pipeline: string; task: string | undefined } {
  const slash = name.indexOf('/');
  return slash < 0
    ? { pipeline: name, task: undefined }
    : { pipeline: name.slice(0, slash), task: name.slice(slash + 1) };
}
