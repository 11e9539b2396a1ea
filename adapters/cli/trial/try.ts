import { join } from 'node:path';
import type { AgentControl, RunOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import { isFileDrop, type PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import type { Keys, OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { describeEvent } from '../../shared/terminal.ts';
import { readManifests, reportProblems } from '../arguments/input.ts';
import { readSecrets } from '../arguments/secrets.ts';
import { dockerTrouble } from '../docker.ts';
import { pushInOrder } from '../pushing.ts';
import { saveValues } from '../saving.ts';
import { keysView, note, print, printPayload } from '../terminal/output.ts';
import type { Toolbox } from '../toolbox.ts';
import { deliveriesOf, nameOf } from './entrances.ts';
import { finish, reportShortfalls, shortfalls } from './finishing.ts';
import { checkOut, isSink, isSource, rehearsalOf, resultsOf } from './rehearsal.ts';
import { interruption, withThrowawayAgent } from './throwaway.ts';

export interface TryFlags extends Pick<RunOptions, 'runtime'> {
  readonly to?: string;
  readonly out?: string;
  readonly set?: Keys;
  readonly secret?: readonly string[];
  readonly timeout?: number;
}

/** Payloads go to stdout and their headings to stderr, so that the results can be piped on. */
async function printResults(
  agent: AgentControl,
  results: readonly OutputAddress[],
  signal: AbortSignal,
): Promise<number> {
  let count = 0;
  for (const of of results)
    for await (const { id, size, name, keys } of agent.values({ of }, signal)) {
      count++;
      note([`==> ${nameOf(of)} (${size} bytes)`, name, keysView(keys)].filter(Boolean).join(' '));
      await printPayload(agent.read({ id }, signal));
    }
  return count;
}

/** Also counts what the sinks have written there themselves. */
async function saveResults(
  agent: AgentControl,
  { tasks }: PipelineSpec,
  results: readonly OutputAddress[],
  out: string,
  signal: AbortSignal,
): Promise<number> {
  let total = 0;
  const tell = (folder: string, count: number, what: string): Promise<void> | undefined => {
    total += count;
    return count > 0 ? print(`${folder}: ${counted(count, what)}`) : undefined;
  };
  for (const of of results) {
    const hasSeveral = tasks.some(({ name, outputs }) => name === of.task && outputs.length > 1);
    const folder = join(out, hasSeveral ? nameOf(of) : of.task);
    let count = 0;
    for await (const _ of saveValues(agent, agent.values({ of }, signal), folder, signal)) count++;
    await tell(folder, count, 'value');
  }
  for (const { name, published } of (await agent.status({}, signal)).pipelines.flatMap((each) => each.tasks))
    if (tasks.some((task) => task.name === name && isSink(task)))
      await tell(join(out, name), published, 'snapshot');
  return total;
}

export async function tryPipeline(
  tools: Toolbox,
  path: string,
  inputs: string[],
  { runtime, to, out, set, timeout, secret }: TryFlags,
): Promise<void> {
  const files = await tools.withCompanions(await readManifests([path], String));
  const { documents, problems } = await tools.validate(files);
  if (reportProblems(problems)) throw new Refused(`${path} is not valid`);
  const pipelines = documents.flatMap(({ spec }) => (spec.kind === 'Pipeline' ? [spec] : []));
  const [pipeline] = pipelines;
  if (!pipeline || pipelines.length > 1)
    throw new Refused(`${path} must hold one pipeline, and holds ${pipelines.length}`);
  if (out !== undefined) checkOut(pipeline, out);
  const deliveries = await deliveriesOf(tools, pipeline, inputs, { to, set });
  const secrets = await readSecrets(secret);
  const rehearsal = rehearsalOf(pipeline, out);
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
  const options = { runtime, log, revisePipeline: (spec: PipelineSpec) => rehearsalOf(spec, out) };
  await withThrowawayAgent(tools, options, signal, async ({ control: agent }) => {
    for (const each of secrets) await agent.setSecret(each, signal);
    const applied = await agent.apply({ files }, signal);
    if (!applied.ok && reportProblems(applied.problems)) throw new Refused(`${path} was refused`);
    await agent.settled({ kind: 'Pipeline', name: pipeline.name }, signal);
    // Side by side, since one input's values may have to wait for another's.
    const feed = (until: AbortSignal): Promise<unknown> =>
      Promise.all(
        deliveries.map(async (each) => {
          for await (const _ of pushInOrder(agent, each.to, each.uploads)) until.throwIfAborted();
        }),
      );
    const gaveUp = await finish(agent, [rehearsal], { hasTimeout: timeout !== undefined, feed }, signal);
    signal.throwIfAborted();

    const results = resultsOf(pipeline, rehearsal);
    const count = await (out === undefined
      ? printResults(agent, results, signal)
      : saveResults(agent, rehearsal, results, out, signal));
    if (count === 0) {
      note('There were no results.');
      for (const { name, state, reason } of await agent.why({ name: pipeline.name }, signal))
        note(`  ${name}: ${reason || state}`);
    }
    reportShortfalls([...(await shortfalls(agent)), gaveUp]);
  });
}
