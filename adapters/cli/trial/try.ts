import type { AgentControl, RunOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import { isFileDrop, type PipelineSpec } from '../../../machines/pipelines/spec.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { describeEvent } from '../../shared/terminal.ts';
import { readManifests, reportProblems, uploadsOf } from '../arguments/input.ts';
import { readSecrets } from '../arguments/secrets.ts';
import { dockerTrouble } from '../docker.ts';
import { note, printPayload } from '../terminal/output.ts';
import type { Toolbox } from '../toolbox.ts';
import { finish, reportShortfalls, shortfalls } from './finishing.ts';
import { isSink, isSource, outputsOf, rehearsalOf, resultsOf } from './rehearsal.ts';
import { interruption, withThrowawayAgent } from './throwaway.ts';

export interface TryFlags extends Pick<RunOptions, 'runtime'> {
  readonly to?: string;
  readonly secret?: readonly string[];
  readonly timeout?: number;
}

const nameOf = ({ task, output }: OutputAddress): string => `${task}/${output}`;

function entranceOf(pipeline: PipelineSpec, chosen: string | undefined): OutputAddress {
  const outputs = outputsOf(pipeline);
  const drops = pipeline.tasks.filter(isFileDrop);
  const usual = (drops.length > 0 ? drops : pipeline.tasks.filter(isSource)).map(({ name }) => name);
  const [entrance, another] = outputs.filter((each) =>
    chosen === undefined ? usual.includes(each.task) : nameOf(each) === chosen,
  );
  if (entrance && !another) return entrance;
  throw new Refused(`say where the files go in with --to, and one of: ${outputs.map(nameOf).join(', ')}`);
}

/** Payloads go to stdout and their headings to stderr, so that the results can be piped on. */
async function printResults(
  agent: AgentControl,
  pipeline: PipelineSpec,
  signal: AbortSignal,
): Promise<number> {
  let count = 0;
  for (const of of resultsOf(pipeline))
    for await (const { id, size } of agent.values({ of }, signal)) {
      count++;
      note(`==> ${nameOf(of)} (${size} bytes)`);
      await printPayload(agent.read({ id }, signal));
    }
  return count;
}

export async function tryPipeline(
  tools: Toolbox,
  path: string,
  inputs: string[],
  { runtime, to, timeout, secret }: TryFlags,
): Promise<void> {
  const files = await readManifests([path], String);
  const { documents, problems } = await tools.validate(files);
  if (reportProblems(problems)) throw new Refused(`${path} is not valid`);
  const pipelines = documents.flatMap(({ spec }) => (spec.kind === 'Pipeline' ? [spec] : []));
  const [pipeline] = pipelines;
  if (!pipeline || pipelines.length > 1)
    throw new Refused(`${path} must hold one pipeline, and holds ${pipelines.length}`);
  const entrance = entranceOf(pipeline, to);
  const uploads = await uploadsOf(inputs);
  const secrets = await readSecrets(secret);
  const rehearsal = rehearsalOf(pipeline);
  const trouble =
    runtime === 'docker' && rehearsal.tasks.some(({ executor }) => executor) && (await dockerTrouble(tools));
  if (trouble)
    throw new Refused(
      `${trouble}. To run the executors' commands on this host instead, add --runtime process`,
    );

  const idle = pipeline.tasks.filter((task) => (isSource(task) && !isFileDrop(task)) || isSink(task));
  if (idle.length > 0) note(`Sources and sinks do not run: ${idle.map(({ name }) => name).join(', ')}`);

  const signal = interruption(timeout);
  const log = (event: AgentEvent): void => {
    if (event.level === 'warn' || event.level === 'error') note(describeEvent(event));
  };
  const options = { runtime, log, revisePipeline: rehearsalOf };
  await withThrowawayAgent(tools, options, signal, async ({ control: agent }) => {
    for (const each of secrets) await agent.setSecret(each, signal);
    const applied = await agent.apply({ files }, signal);
    if (!applied.ok && reportProblems(applied.problems)) throw new Refused(`${path} was refused`);
    for (const each of applied.changes) await agent.settled(each, signal);
    const feed = async (until: AbortSignal): Promise<void> => {
      for (const upload of uploads) await agent.push({ ...upload, to: entrance }, until);
    };
    const gaveUp = await finish(agent, [rehearsal], { hasTimeout: timeout !== undefined, feed }, signal);
    signal.throwIfAborted();

    if ((await printResults(agent, pipeline, signal)) === 0) {
      note('There were no results.');
      for (const { name, state, reason } of await agent.why({ name: pipeline.name }, signal))
        note(`  ${name}: ${reason || state}`);
    }
    reportShortfalls([...(await shortfalls(agent)), gaveUp]);
  });
}
