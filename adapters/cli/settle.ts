import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentControl } from '../../actors/ports/agent.ts';
import type { ApplicationStatus } from '../../actors/ports/control.ts';
import type { Declared } from '../../actors/ports/desired.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { note } from './terminal/output.ts';
import { withProgress } from './terminal/progress.ts';

/** A program that cannot work mostly ends a moment after its start, so a start alone shows little. */
export const STEADY_MS = 3000;

export const describe = ({ kind, name }: Declared): string => `${kind.toLowerCase()} ${name}`;

/** Waits until each one runs and stays up, or is open for values. Rejects with the reasons of those that did not get there. */
export async function settle(
  agent: AgentControl,
  declared: readonly Declared[],
  timeoutMs?: number,
): Promise<void> {
  const limit = (): AbortSignal | undefined =>
    timeoutMs === undefined ? undefined : AbortSignal.timeout(timeoutMs);
  const deadline = limit();
  const failures: string[] = [];

  async function reaches({ kind, name }: Declared, signal: AbortSignal | undefined): Promise<boolean> {
    try {
      const line = async (): Promise<string> => `${name}: ${await waitsFor(agent, name)}`;
      await withProgress(line, agent.settled({ kind, name }, signal));
      return true;
    } catch (error) {
      const reason = signal?.aborted
        ? `is stored, but was not ready in time: ${await waitsFor(agent, name)}`
        : `failed: ${messageOf(error)}`;
      failures.push(`${describe({ kind, name })} ${reason}`);
      return false;
    }
  }

  const started: ApplicationStatus[] = [];
  for (const each of declared) {
    if (!(await reaches(each, deadline)) || each.kind !== 'Application') continue;
    const status = await statusOf(agent, each.name);
    if (status) started.push(status);
  }

  if (started.some(({ state }) => state !== 'stopped')) await sleep(STEADY_MS);
  for (const { name, restarts } of started) {
    const application = { kind: 'Application', name } as const;
    // The user's limit is for getting there, and may have run out during the watch.
    if (!(await reaches(application, limit()))) continue;
    const now = await statusOf(agent, name);
    if (now && now.restarts > restarts)
      failures.push(`${describe(application)} failed: it did not stay up: ${await waitsFor(agent, name)}`);
    else if (now?.reason) note(`warning: ${describe(application)}: ${now.reason}`);
  }
  if (failures.length > 0) throw new Refused(failures.join('\n'));
}

async function statusOf(agent: AgentControl, name: string): Promise<ApplicationStatus | undefined> {
  return (await agent.status({})).applications.find((each) => each.name === name);
}

/** A pull's progress is among the reasons. */
async function waitsFor(agent: AgentControl, name: string): Promise<string> {
  const explanations = await agent.why({ name }, AbortSignal.timeout(5000)).catch(() => []);
  const reasons = new Set(explanations.map(({ state, reason }) => reason || state));
  return [...reasons].join('; ') || `see "troupe why ${name}"`;
}
