import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentControl } from '../../../actors/ports/agent.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';

const LOOK_MS = 500;

/**
 * Resolves once a task has been blocked for `patienceMs` while the pipeline has finished nothing and no other
 * task has worked. Meanwhile it tells what each blocked task waits for. Rejects when the signal aborts.
 */
export async function stalled(
  agent: Pick<AgentControl, 'status' | 'why'>,
  { name, tasks }: PipelineSpec,
  { patienceMs, tell }: { readonly patienceMs: number; readonly tell: (line: string) => void },
  signal: AbortSignal,
): Promise<void> {
  // These execute all the time.
  const servers = tasks
    .filter(
      ({ executor, inputs, launchPolicy }) => executor && (inputs.length === 0 || launchPolicy === 'Restart'),
    )
    .map((task) => task.name);
  const told = new Set<string>();
  let before = '';
  for (let since = performance.now(); performance.now() - since < patienceMs; ) {
    await sleep(LOOK_MS, undefined, { signal });
    const findings = await agent.why({ name }, signal);
    const blocked = findings.filter(({ state }) => state === 'blocked');
    for (const each of blocked.filter((finding) => !told.has(finding.name))) {
      told.add(each.name);
      tell(`${each.name}: ${each.reason}`);
    }
    const counts = (await agent.status({}, signal)).pipelines.flatMap((pipeline) => pipeline.tasks);
    const works = counts.some(
      (task) =>
        task.executing > 0 &&
        !servers.includes(task.name) &&
        !blocked.some((each) => each.name === `${name}/${task.name}`),
    );
    const pulls = findings.some(({ reason }) => reason.startsWith('gets the image'));
    const finished = JSON.stringify(counts.map(({ published, failed }) => [published, failed]));
    if (blocked.length === 0 || works || pulls || finished !== before) since = performance.now();
    before = finished;
  }
}
