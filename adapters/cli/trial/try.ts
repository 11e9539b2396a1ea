import type { AgentControl, RunOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import { counted } from '../../../machines/pipelines/changes.ts';
import { isFileDrop, type PipelineSpec } from '../../../machines/pipelines/spec.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { describeEvent } from '../../shared/terminal.ts';
import { readManifests, reportProblems, uploadsOf } from '../arguments/input.ts';
import { dockerTrouble } from '../docker.ts';
import { note, printPayload } from '../terminal/output.ts';
import type { Toolbox } from '../toolbox.ts';
import { isSink, isSource, outputsOf, rehearsalOf, resultsOf } from './rehearsal.ts';
import { stalled } from './stall.ts';
import { interruption, withThrowawayAgent } from './throwaway.ts';

export interface TryFlags extends Pick<RunOptions, 'runtime'> {
  readonly to?: string;
  readonly timeout?: number;
}

/** How long an outage is waited for, unless `--timeout` says otherwise. */
const PATIENCE_MS = 30_000;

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

/** A sentence for each thing that did not get through. */
async function shortfalls(
  agent: AgentControl,
  { name }: PipelineSpec,
  signal: AbortSignal,
): Promise<string[]> {
  const found: string[] = [];
  for await (const { task, reason } of agent.failed({}, signal))
    found.push(`a snapshot of ${task} failed: ${reason}`);
  const findings = await agent.why({ name }, signal);
  for (const task of (await agent.status({}, signal)).pipelines.flatMap(({ tasks }) => tasks)) {
    const cause = findings.find(
      (each) => each.name === `${name}/${task.name}` && ['blocked', 'collecting'].includes(each.state),
    );
    const where = `at ${task.name}: ${cause?.reason ?? task.reason}`;
    if (cause?.state === 'blocked' && task.executing > 0)
      found.push(`${counted(task.executing, 'snapshot')} unfinished ${where}`);
    if (task.backlog > 0) found.push(`${counted(task.backlog, 'value')} left over ${where}`);
  }
  return found;
}

export async function tryPipeline(
  tools: Toolbox,
  path: string,
  inputs: string[],
  { runtime, to, timeout }: TryFlags,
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
    const applied = await agent.apply({ files }, signal);
    if (!applied.ok && reportProblems(applied.problems)) throw new Refused(`${path} was refused`);
    for (const each of applied.changes) await agent.settled(each, signal);
    const over = new AbortController();
    const racing = AbortSignal.any([signal, over.signal]);
    const run = async (): Promise<void> => {
      for (const upload of uploads) await agent.push({ ...upload, to: entrance }, racing);
      await agent.drained({ name: pipeline.name }, racing);
    };
    const patienceMs = timeout === undefined ? PATIENCE_MS : Infinity;
    const gaveUp = await Promise.race([
      run().then(() => false),
      stalled(agent, rehearsal, { patienceMs, tell: note }, racing).then(() => true),
    ]).finally(() => over.abort());

    if ((await printResults(agent, pipeline, signal)) === 0) {
      note('There were no results.');
      for (const { name, state, reason } of await agent.why({ name: pipeline.name }, signal))
        note(`  ${name}: ${reason || state}`);
    }
    const errors = await shortfalls(agent, pipeline, signal);
    if (gaveUp)
      errors.push(`gave up after ${PATIENCE_MS / 1000} s without progress; to wait longer, add --timeout`);
    for (const error of errors) note(`error: ${error}`);
    if (errors.length > 0) process.exitCode = 1;
  });
}
