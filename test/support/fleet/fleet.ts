import { randomBytes } from 'node:crypto';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startTestAgent, type TestAgent, type TestAgentOptions } from '../agent.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';

export const FLEET = 'shops';

/** Leases that run out in two seconds. */
export const QUICK = { leaseMs: 2000, renewMs: 400, lookMs: 200, checkMs: 100 };

export type MemberOptions = Pick<TestAgentOptions, 'args' | 'settings' | 'env'>;

/** The variable that gives one key to every agent and command of a test file. */
export function sharedKey() {
  const file = join(process.env.RIG_FOLDER ?? '', 'shared.key');
  if (!existsSync(file)) writeFileSync(file, randomBytes(32).toString('hex'));
  return { TROUPE_FLEET_KEY: file };
}

/** An agent of the fleet whose executors are host processes. */
export function startMember(
  scope: Scope,
  nats: string,
  name: string,
  { args = [], settings, env }: MemberOptions = {},
) {
  return startTestAgent(scope, {
    args: ['--runtime', 'process', '--nats', nats, '--fleet', FLEET, '--name', name, ...args],
    env: { ...sharedKey(), ...env },
    settings: {
      fleet: QUICK,
      ...settings,
      pipelines: { retryFirstMs: 20, retryLongestMs: 200, stopGraceMs: 500, ...settings?.pipelines },
    },
  });
}

export function startMembers(scope: Scope, nats: string, options?: MemberOptions) {
  return Promise.all(['a', 'b', 'c'].map((name) => startMember(scope, nats, name, options)));
}

/** `troupe task` for `PIPELINE/TASK`. */
export function startTaskAgent(scope: Scope, path: string, options: MemberOptions) {
  const [KOALJA_PIPELINE_NAME, KOALJA_TASK_NAME] = path.split('/');
  const env = { KOALJA_PIPELINE_NAME, KOALJA_TASK_NAME, ...options.env };
  return startTestAgent(scope, { ...options, command: 'task', env });
}

export function fileOf(manifest: object | string, file = 'manifest.yaml') {
  return { file, bytes: Buffer.from(typeof manifest === 'string' ? manifest : JSON.stringify(manifest)) };
}

export async function applyToFleet(agent: TestAgent, manifest: object | string, dropData = false) {
  const applied = await agent.control.fleetApply({ fleet: FLEET, files: [fileOf(manifest)], dropData });
  if (!applied.ok) throw new Error(applied.problems.map(({ message }) => message).join('\n'));
  return applied;
}

/** By task, its owner as this agent sees it. */
export async function ownersOf(
  agent: TestAgent,
  pipeline: string,
): Promise<Record<string, string | undefined>> {
  const tasks = (await agent.status()).pipelines.find(({ name }) => name === pipeline)?.tasks ?? [];
  return Object.fromEntries(tasks.map(({ name, owner }) => [name, owner]));
}

/** Waits until each of the agents owns one task of the pipeline, and gives them by task. */
export async function untilSpread(agents: TestAgent[], pipeline: string): Promise<Record<string, TestAgent>> {
  const owners = await until(
    async () => {
      const views = await Promise.all(agents.map((agent) => ownersOf(agent, pipeline)));
      const agreed = new Set(views.map((view) => JSON.stringify(view))).size === 1;
      return agreed && agents.every(({ name }) => Object.values(views[0]).includes(name)) && views[0];
    },
    { what: `the tasks of ${pipeline} to spread`, timeoutMs: 60_000, intervalMs: 200 },
  );
  return Object.fromEntries(
    Object.entries(owners).map(([task, owner]) => [
      task,
      agents.find(({ name }) => name === owner) as TestAgent,
    ]),
  );
}

export function signal(agent: TestAgent, name: 'SIGSTOP' | 'SIGCONT'): void {
  if (agent.running && agent.pid !== undefined) process.kill(agent.pid, name);
}
