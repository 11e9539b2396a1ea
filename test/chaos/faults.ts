import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import Docker from 'dockerode';
import type { TestAgent } from '../support/agent.ts';
import { cutPower, type Disk, engine } from '../support/rig.ts';
import { until } from '../support/wait.ts';

/** One kind of kill. */
export interface Fault {
  readonly name: string;
  readonly weight: number;
  /** Does the damage. False if there was nothing to hit, which does not count as a kill. */
  strike(draw: number): Promise<boolean>;
  /** What an init system would do next. Other kinds of fault go on meanwhile. */
  recover?(): Promise<void>;
  /** It waits for the others' recoveries, and they wait for its own. */
  readonly exclusive?: true;
}

export const engineClient = new Docker({ socketPath: engine.socketPath, timeout: 30_000 });

export function killAgent(agent: TestAgent, weight: number): Fault {
  return { name: 'agent', weight, strike: () => agent.kill().then(() => true), recover: () => agent.start() };
}

export function killEngine(weight: number): Fault {
  return {
    name: 'engine',
    weight,
    strike: () => engine.kill().then(() => true),
    recover: () => engine.start(),
  };
}

/** One time in four the engine goes down too. `afterCut` sees the disks before anything runs again. */
export function powerCut(
  agent: TestAgent,
  disks: readonly Disk[],
  afterCut: () => void,
  weight: number,
): Fault {
  return {
    name: 'power',
    weight,
    exclusive: true,
    async strike(draw) {
      await cutPower(disks, async () => {
        await agent.kill();
        await until(async () => {
          const running = await engineClient.listContainers();
          await Promise.allSettled(running.map(({ Id }) => engineClient.getContainer(Id).kill()));
          return running.length === 0;
        });
        if (draw < 0.25) await engine.kill();
      });
      afterCut();
      return true;
    },
    async recover() {
      await Promise.all([engine.start(), agent.start()]);
    },
  };
}

/** The agent itself must bring its server back. */
export function killPrivateNats(agent: TestAgent, weight: number): Fault {
  const folder = join(agent.stateDir, 'nats');
  return {
    name: 'nats-server',
    weight,
    async strike() {
      try {
        const { pid } = JSON.parse(readFileSync(join(folder, 'server.json'), 'utf8')).process;
        // The record may outlive its process, and the pid be another's by now.
        return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(folder) && process.kill(pid, 'SIGKILL');
      } catch {
        return false;
      }
    },
  };
}

/** Half the time it spares warm workers, which are always there and would take nearly every blow. */
export function killExecutor(pipeline: string, weight: number): Fault {
  return {
    name: 'executor',
    weight,
    async strike(draw) {
      try {
        const filters = { label: [`troupe.pipeline=${pipeline}`] };
        const running = await engineClient.listContainers({ filters });
        const cold = running.filter(({ Labels }) => /^\d/.test(Labels['troupe.run']));
        const victims = draw < 0.5 ? cold : running;
        const victim = victims[Math.floor(((draw * 2) % 1) * victims.length)];
        if (victim) await engineClient.getContainer(victim.Id).kill();
        return victim !== undefined;
      } catch {
        return false;
      }
    },
  };
}

/** What an operator does on purpose. Each must be as harmless as a kill. */
export function operations(agent: TestAgent, manifest: any, weight: number): Fault[] {
  const { name } = manifest.metadata;
  // A call that meets an outage may still have taken effect, but is not counted.
  const succeeds = (call: Promise<unknown>) =>
    call.then(
      () => true,
      () => false,
    );
  let version = 0;
  function changed(draw: number) {
    const executors = manifest.spec.tasks.flatMap(({ executor }) => executor ?? []);
    executors[Math.floor(draw * executors.length)].env = [{ name: 'VERSION', value: String(++version) }];
    return manifest;
  }
  return [
    { name: 'troupe restart', weight, strike: () => succeeds(agent.control.restart({ name })) },
    { name: 'troupe apply', weight, strike: (draw) => succeeds(agent.apply(changed(draw))) },
    {
      name: 'troupe stop, start',
      weight,
      async strike() {
        const stopped = await succeeds(agent.control.stop({ name }));
        await until(() => succeeds(agent.control.start({ name })), { timeoutMs: 180_000 });
        return stopped;
      },
    },
  ];
}
