/** What a run is to execute. */
import { Refused } from '../../../machines/kit/errors.ts';
import {
  interpreterOf,
  SHELL,
  scriptVariables,
  scriptWords,
} from '../../../machines/pipelines/executors/script.ts';
import { expanded, REFERENCE, type Word } from '../../../machines/pipelines/executors/words.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { ExecutorSpec } from '../../../machines/pipelines/spec.ts';
import { CONTAINER_FOLDERS, commandData, type Folders } from '../../../machines/pipelines/template-data.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { placing } from '../executors/host.ts';
import type { Stage } from '../stage.ts';
import { workspaceName } from './naming.ts';
import { render } from './rendering.ts';
import { namesForExecutor } from './services.ts';

const LONGEST_RECORDED_COMMAND = 4096;

export function executorOf({ plan }: Pick<RunOrder, 'plan'>): ExecutorSpec {
  if (plan.spec.executor === undefined) throw new Refused(`the task ${plan.task} has no executor`);
  return plan.spec.executor;
}

export function foldersOf(stage: Stage, order: RunOrder): Folders {
  if (stage.runtime.isolated) return CONTAINER_FOLDERS;
  const { inputsPath, outputsPath } = stage.files.workspace(workspaceName(stage, order));
  return { inputs: inputsPath, outputs: outputsPath };
}

export interface Command {
  readonly entrypoint: readonly Word[] | undefined;
  readonly args: readonly Word[] | undefined;
  /** What a script gets beside its executor's `env`. */
  readonly variables: Labels;
  /** As lineage keeps it. */
  readonly recorded: readonly string[];
}

/** Every value of the run repeats the command, so a long one is cut short. */
function shortened(words: readonly string[]): string[] {
  const recorded: string[] = [];
  let left = LONGEST_RECORDED_COMMAND;
  for (const word of words) {
    recorded.push(word.length > left ? `${word.slice(0, left)}…` : word);
    left -= word.length + 1;
    if (left < 0) break;
  }
  return recorded;
}

/** Each `$(NAME)` passes through the template as a mark that no name, key or payload can guess. */
async function renderWord(stage: Stage, template: string, data: () => unknown): Promise<Word> {
  const parts = template.split(REFERENCE);
  if (!template.includes('{{')) return parts;
  if (parts.length === 1) return [await render(stage, template, data())];
  const mark = `variable${stage.environment.random().toString(36).slice(2)}_`;
  const marked = parts.map((part, index) => (index % 2 === 0 ? part : `${mark}${index}_`)).join('');
  const rendered = (await render(stage, marked, data())).split(new RegExp(`${mark}(\\d+)_`));
  return rendered.map((part, index) => (index % 2 === 0 ? part : (parts[Number(part)] ?? '')));
}

export async function renderCommand(
  stage: Stage,
  order: RunOrder,
  { asInContainer = false } = {},
): Promise<Command> {
  const { plan, snapshot } = order;
  const { command, args, script } = executorOf(order);
  const folders = asInContainer ? CONTAINER_FOLDERS : foldersOf(stage, order);
  const place = asInContainer ? String : placing(stage, order);
  const services = namesForExecutor(stage, plan);
  if (script !== undefined) {
    return {
      entrypoint: scriptWords(place(script)).map((word) => [word]),
      args: undefined,
      variables: scriptVariables(plan.spec, script, snapshot, folders),
      recorded: shortened([...(interpreterOf(script) ?? [SHELL]), '-c', script]),
    };
  }
  let known: unknown;
  const data = (): unknown =>
    (known ??= commandData(plan.spec, snapshot ?? { inputs: {} }, folders, services));
  const renderAll = async (words: readonly string[] | undefined): Promise<Word[] | undefined> =>
    words && Promise.all(words.map((word) => renderWord(stage, place(word), data)));
  const words = { entrypoint: await renderAll(command), args: await renderAll(args) };
  const written = [...(words.entrypoint ?? []), ...(words.args ?? [])].map((word) => expanded(word, {}).text);
  return { ...words, variables: {}, recorded: shortened(written) };
}
