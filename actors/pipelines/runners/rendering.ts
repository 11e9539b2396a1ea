import { Refused } from '../../../machines/kit/errors.ts';
import type { RunOrder } from '../../../machines/pipelines/runners/attempt.ts';
import type { ExecutorSpec } from '../../../machines/pipelines/spec.ts';
import { CONTAINER_FOLDERS, commandData, type Folders } from '../../../machines/pipelines/template-data.ts';
import {
  type RenderSettings,
  renderTemplate,
  renderTemplateBytes,
  TEMPLATE_LIMITS,
} from '../../../machines/template/index.ts';
import type { Stage } from '../stage.ts';
import { bytesOf } from '../../ports/files.ts';
import { workspaceName } from './naming.ts';
import { namesForExecutor } from './services.ts';

async function* bounded(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > TEMPLATE_LIMITS.bytes)
      throw new Refused(`a template cannot read a payload of more than ${TEMPLATE_LIMITS.bytes} bytes`);
    yield chunk;
  }
}

export async function render(
  { files }: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
  settings?: RenderSettings,
): Promise<string> {
  if (!template.includes('{{')) return template;
  return renderTemplate(template, data, (uri) => bytesOf(bounded(files.read(uri))), settings);
}

export function renderBytes(
  { files }: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
  settings?: RenderSettings,
): Promise<Uint8Array> {
  return renderTemplateBytes(template, data, (uri) => bytesOf(bounded(files.read(uri))), settings);
}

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
  readonly entrypoint: readonly string[] | undefined;
  readonly args: readonly string[] | undefined;
}

export async function renderCommand(stage: Stage, order: RunOrder): Promise<Command> {
  const { plan, snapshot } = order;
  const { command, args } = executorOf(order);
  const data = commandData(
    plan.spec,
    snapshot ?? { inputs: {} },
    foldersOf(stage, order),
    namesForExecutor(stage, plan),
  );
  const renderAll = async (words: readonly string[] | undefined): Promise<string[] | undefined> =>
    words && Promise.all(words.map((word) => render(stage, word, data)));
  return { entrypoint: await renderAll(command), args: await renderAll(args) };
}

const LONGEST_RECORDED_COMMAND = 4096;

/** The command as lineage keeps it: every value of the run repeats it, so a long one is cut short. */
export function recordedCommand({ entrypoint = [], args = [] }: Command): string[] {
  const recorded: string[] = [];
  let left = LONGEST_RECORDED_COMMAND;
  for (const word of [...entrypoint, ...args]) {
    recorded.push(word.length > left ? `${word.slice(0, left)}…` : word);
    left -= word.length + 1;
    if (left < 0) break;
  }
  return recorded;
}
