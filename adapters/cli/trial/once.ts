import type { AgentControl, RunOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { upstreamFirst } from '../../../machines/pipelines/plan.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';
import { counted } from '../../../machines/pipelines/values/extent.ts';
import { reportProblems } from '../arguments/input.ts';
import { readSecrets } from '../arguments/secrets.ts';
import { print } from '../terminal/output.ts';
import { statusView } from '../terminal/status-view.ts';
import type { Toolbox } from '../toolbox.ts';
import { finish, reportShortfalls, shortfalls } from './finishing.ts';
import { interruption } from './throwaway.ts';

export interface OnceFlags {
  readonly timeout?: number;
  readonly secret?: readonly string[];
  readonly retry?: boolean;
  readonly stale?: boolean;
  readonly dropData?: boolean;
}

/** Task by task, since a replay also makes again what follows it. Says what could not be replayed. */
async function remakeStale(agent: AgentControl, spec: PipelineSpec, signal: AbortSignal): Promise<string[]> {
  const { name: pipeline } = spec;
  const left: string[] = [];
  await agent.settled({ kind: 'Pipeline', name: pipeline }, signal);
  for (const { name: task, inputs, outputs } of upstreamFirst(spec)) {
    if (inputs.length === 0 || outputs.length === 0) continue;
    const { queued, unavailable } = await agent.replayStale({ task: { pipeline, task } }, signal);
    if (queued > 0) await agent.drained({ name: pipeline, flush: true }, signal);
    if (unavailable > 0)
      left.push(
        `${counted(unavailable, 'stale snapshot')} of ${pipeline}/${task} cannot run again, since retention has removed an input`,
      );
  }
  return left;
}

/** The manifests are applied and not watched, so that one run has one version, and a bad one starts nothing. */
export async function runOnce(
  tools: Toolbox,
  { paths = [], ...options }: RunOptions,
  { timeout, secret, retry, stale, dropData }: OnceFlags,
): Promise<void> {
  const files = await tools.withCompanions(await tools.manifestsAt(paths));
  const { documents, problems } = await tools.validate(files, options.variables);
  if (reportProblems(problems)) throw new Refused('a manifest is not valid, so nothing was run');
  const only = documents.map(({ spec }) => spec);
  const pipelines = only.filter((spec) => spec.kind === 'Pipeline');
  if (pipelines.length === 0) throw new Refused(`there is no pipeline in ${paths.join(', ')}`);
  const secrets = await readSecrets(secret);

  const signal = interruption(timeout);
  const running = await tools.startAgent({ ...options, resources: false, only });
  const agent = running.control;
  const lent: string[] = [];
  try {
    const stored = (await agent.secrets({})).map(({ name }) => name);
    for (const each of secrets) {
      await agent.setSecret(each);
      if (!stored.includes(each.name)) lent.push(each.name);
    }
    const applied = await agent.apply({ files, dropData }, signal);
    if (!applied.ok && reportProblems(applied.problems)) throw new Refused('the manifests were refused');
    const unavailable: string[] = [];
    const feed = async (until: AbortSignal): Promise<void> => {
      for (const { name } of retry ? pipelines : []) await agent.retryAll({ name }, until);
      for (const pipeline of stale ? pipelines : [])
        unavailable.push(...(await remakeStale(agent, pipeline, until)));
    };
    const gaveUp = await finish(agent, pipelines, { hasTimeout: timeout !== undefined, feed }, signal);
    await print(statusView(await agent.status({})));
    reportShortfalls([...(await shortfalls(agent)), ...unavailable, gaveUp]);
  } finally {
    await Promise.all(lent.map((name) => agent.removeSecret({ name, force: true }))).finally(() =>
      running.stop({ removeWorkloads: true }),
    );
  }
}
