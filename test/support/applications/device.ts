import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgent, type TestAgentOptions } from '../agent.ts';
import { startDockerProxy } from '../docker-proxy.ts';
import { docker, engine } from '../rig.ts';
import { until } from '../wait.ts';

/** A container that runs this shell script and then idles, and stops as soon as it is asked to. */
export function idler(fields: object = {}, script = 'true') {
  const args = ['-c', `trap "exit 0" TERM; ${script}; sleep 3600 & wait`];
  return { name: 'main', image: 'localhost:5000/busybox:1', command: 'sh', args, ...fields };
}

export function manifest(name: string, containers: object[], spec: object = {}) {
  return { name, spec: { containers, ...spec } };
}

export const stage = (value: unknown) => ({ env: [{ name: 'STAGE', value: String(value) }] });

/** Full ids of an application's containers; only of those that run, unless a flag says `--all`. */
export async function idsOf(application: string, ...flags: string[]): Promise<string[]> {
  const filter = `label=troupe.application=${application}`;
  return (await docker('ps', '--quiet', '--no-trunc', '--filter', filter, ...flags))
    .split('\n')
    .filter(Boolean)
    .sort();
}

export async function inspect(id: string) {
  return JSON.parse(await docker('inspect', id))[0];
}

/** The real command on the rig's engine, with a proxy between them. */
export async function device(context, options: TestAgentOptions = {}) {
  const proxy = await startDockerProxy(context);
  const agent: TestAgent = await startTestAgent(context, {
    ...options,
    env: { DOCKER_HOST: proxy.host, ...options.env },
  });
  context.defer(() => proxy.clearFaults());

  const statusOf = async (name: string) =>
    (await agent.status()).applications.find((each) => each.name === name);
  const declare = (document: { name: string }) =>
    agent.control.apply({
      files: [{ file: `${document.name}.json`, bytes: Buffer.from(JSON.stringify(document)) }],
    });

  return {
    agent,
    proxy,
    statusOf,
    declare,
    /** Applies it, waits until it runs, and gives its first container. */
    async deploy(document: { name: string }): Promise<string> {
      await declare(document);
      await agent.control.settled({ kind: 'Application', name: document.name });
      return (await idsOf(document.name))[0] ?? '';
    },
    untilReason: (name: string, reason: RegExp) =>
      agent.untilStatus(
        ({ applications }) => reason.test(applications.find((each) => each.name === name)?.reason ?? ''),
        {
          what: `${name} to say ${reason}`,
        },
      ),
    /** Waits until the application runs without this container, and gives its first one. */
    async untilReplaced(name: string, old: string, timeoutMs = 30_000): Promise<string> {
      const replaced = async () => {
        if ((await statusOf(name))?.state !== 'running') return undefined;
        const ids = await idsOf(name);
        return (
          !(await idsOf(name, '--all')).includes(old) && (await statusOf(name))?.state === 'running' && ids[0]
        );
      };
      return until(replaced, { what: `${name} to be replaced`, timeoutMs, intervalMs: 100 });
    },
    async told(type: string) {
      const events: any[] = [];
      for await (const event of agent.control.events({})) if (event.type === type) events.push(event);
      return events;
    },
  };
}

/** Follows the engine's own log of an application's starts and deaths. */
export function engineLog(context, application: string) {
  const filters = [`label=troupe.application=${application}`, 'event=start', 'event=die'];
  const since = ['--since', String(Date.now() / 1000), '--format', '{{json .}}'];
  const follower = spawn('docker', [
    '--host',
    engine.host,
    'events',
    ...since,
    ...filters.flatMap((each) => ['--filter', each]),
  ]);
  context.defer(() => follower.kill());
  const entries: { action: string; id: string; version: string; member: string }[] = [];
  createInterface({ input: follower.stdout }).on('line', (line) => {
    const { Action, Actor } = JSON.parse(line);
    entries.push({
      action: Action,
      id: Actor.ID,
      version: Actor.Attributes['troupe.version'],
      member: Actor.Attributes['troupe.container'],
    });
  });

  /** Checks the log up to the start of this container, and gives the versions in the order that they started. */
  return async function versionsUpTo(last: string): Promise<string[]> {
    await until(() => entries.some(({ id }) => id === last), { what: "the engine's log" });
    const alive = new Map<string, string>();
    for (const { action, id, member } of entries) {
      if (action === 'die') alive.delete(id);
      else alive.set(id, member);
      assert.ok(
        new Set(alive.values()).size === alive.size,
        `two versions ran at once: ${JSON.stringify(entries)}`,
      );
    }
    return entries.filter(({ action }) => action === 'start').map(({ version }) => version);
  };
}
