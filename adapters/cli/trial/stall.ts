import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentControl } from '../../../actors/ports/agent.ts';
import type { Explanation } from '../../../actors/ports/control.ts';
import type { PipelineSpec } from '../../../machines/pipelines/spec.ts';

const LOOK_MS = 500;

export interface Patience {
  readonly patienceMs: number;
  readonly tell: (line: string) => void;
}

/** Whether the task can do nothing until something outside it changes. */
export const isStuck = ({ state, reason }: Explanation): boolean =>
  ['blocked', 'stopped', 'superseded'].includes(state) || reason.startsWith('its executor failed');

/**
 * Resolves once tasks have been stuck for `patienceMs`, not counting the time in which others worked. Meanwhile it
 * tells what each waits for. Rejects when the signal aborts.
 */
export async function stalled(
  agent: Pick<AgentControl, 'status' | 'why'>,
  pipelines: readonly PipelineSpec[],
  { patienceMs, tell }: Patience,
  signal: AbortSignal,
): Promise<void> {
  // These execute all the time.
  const servers = pipelines.flatMap(({ name, tasks }) =>
    tasks
      .filter(
        ({ executor, inputs, launchPolicy }) =>
          executor && (inputs.length === 0 || launchPolicy === 'Restart'),
      )
      .map((task) => `${name}/${task.name}`),
  );
  const told = new Set<string>();
  const finished = new Map<string, number>();
  for (let stuckMs = 0; stuckMs < patienceMs; ) {
    const began = performance.now();
    await sleep(LOOK_MS, undefined, { signal });
    const findings = (await Promise.all(pipelines.map(({ name }) => agent.why({ name }, signal)))).flat();
    const stuck = new Map(findings.filter(isStuck).map(({ name, reason }) => [name, reason]));
    for (const [name, reason] of stuck) {
      if (reason === 'is starting') continue;
      if (!told.has(name)) tell(`${name}: ${reason}`);
      told.add(name);
    }
    let works = findings.some(({ reason }) => reason.startsWith('gets the image'));
    let gotFurther = stuck.size === 0;
    for (const pipeline of (await agent.status({}, signal)).pipelines) {
      for (const { name: task, executing, published, failed } of pipeline.tasks) {
        const name = `${pipeline.name}/${task}`;
        const hasFinished = finished.get(name) !== published + failed;
        finished.set(name, published + failed);
        if (stuck.has(name)) gotFurther ||= hasFinished;
        else works ||= hasFinished || (executing > 0 && !servers.includes(name));
      }
    }
    if (gotFurther) stuckMs = 0;
    else if (!works) stuckMs += performance.now() - began;
  }
}
