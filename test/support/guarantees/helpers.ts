import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'nats';
import type { TestAgent } from '../agent.ts';
import { docker } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { until } from '../wait.ts';

/** For a script in a container: waits for `release`. */
export const HOLD = 'until [ -e /tmp/go ]; do sleep 0.05; done';

export async function containers(agent: TestAgent, ...filters: string[]): Promise<string[]> {
  const all = [`label=troupe.agent=${agent.name}`, ...filters].flatMap((filter) => ['--filter', filter]);
  return (await docker('ps', '--all', '--quiet', ...all)).split('\n').filter(Boolean);
}

/** Waits for a running container of the task, other than `previous`. */
export function runOf(agent: TestAgent, task: string, previous?: string): Promise<string> {
  const running = () => containers(agent, `label=troupe.task=${task}`, 'status=running');
  return until(async () => (await running()).find((id) => id !== previous), {
    what: `a run of ${task}`,
    timeoutMs: 60_000,
    intervalMs: 100,
  });
}

export async function release(container: string): Promise<void> {
  // The container may end before the command in it does.
  await docker('exec', '--detach', container, 'touch', '/tmp/go');
}

export function workFolders(agent: TestAgent): string[] {
  return readdirSync(join(agent.stateDir, 'files', 'work'));
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}

export function valuesOf(agent: TestAgent, address: string) {
  const [pipeline, task, output = 'out'] = address.split('/');
  return all(agent.control.values({ of: { pipeline, task, output } }));
}

export async function plainClient(scope: Scope, access: { url: string; user?: string; password?: string }) {
  const client = await connect({ servers: access.url, user: access.user, pass: access.password });
  scope.defer(() => client.close());
  return client;
}

/** A FileSplit: it passes one-line values on without a container. */
export function split(name: string, from: string) {
  return {
    name,
    type: 'FileSplit',
    inputs: [{ name: 'in', from }],
    outputs: [{ name: 'out', ready: 'Auto' }],
  };
}
