import type { RunOptions } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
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
  readonly dropData?: boolean;
}

/** The manifests are applied and not watched, so that one run has one version, and a bad one starts nothing. */
export async function runOnce(
  tools: Toolbox,
  { paths = [], ...options }: RunOptions,
  { timeout, secret, retry, dropData }: OnceFlags,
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
    const feed = async (until: AbortSignal): Promise<void> => {
      for (const { name } of retry ? pipelines : []) await agent.retryAll({ name }, until);
    };
    const gaveUp = await finish(agent, pipelines, { hasTimeout: timeout !== undefined, feed }, signal);
    await print(statusView(await agent.status({})));
    reportShortfalls([...(await shortfalls(agent)), gaveUp]);
  } finally {
    await Promise.all(lent.map((name) => agent.removeSecret({ name }))).finally(() =>
      running.stop({ removeWorkloads: true }),
    );
  }
}
