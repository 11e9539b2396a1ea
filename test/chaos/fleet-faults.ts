import { setTimeout as sleep } from 'node:timers/promises';
import { IS_STARTING } from '../../actors/control/pipelines/status.ts';
import type { TestAgent } from '../support/agent.ts';
import { signal } from '../support/fleet/fleet.ts';
import type { NatsNode } from '../support/rig-nats.ts';
import { until, within } from '../support/wait.ts';
import type { Fault } from './faults.ts';

const patiently = { timeoutMs: 180_000, intervalMs: 250 };

export interface Takeover {
  /** From the blow until other agents run all the victim's tasks. */
  readonly ms: number;
  /** No other agent and no NATS node was out meanwhile. */
  readonly undisturbed: boolean;
}

/** The faults of a fleet. One agent and two nodes always stay up. */
export class FleetFaults {
  readonly takeovers: Takeover[] = [];
  readonly #agents: readonly TestAgent[];
  readonly #pipeline: string;
  readonly #out = new Set<TestAgent | NatsNode>();
  #blows = 0;

  constructor(agents: readonly TestAgent[], pipeline: string) {
    this.#agents = agents;
    this.#pipeline = pipeline;
  }

  get awake(): TestAgent[] {
    return this.#agents.filter((agent) => !this.#out.has(agent));
  }

  killOwner(weight: number): Fault {
    return this.#againstOwner(
      'owner killed',
      weight,
      (agent) => agent.kill(),
      (agent) => agent.start(),
    );
  }

  /** It is thawed only once its tasks have moved, so it wakes up as a second owner. */
  freezeOwner(weight: number): Fault {
    return this.#againstOwner(
      'owner frozen',
      weight,
      (agent) => signal(agent, 'SIGSTOP'),
      (agent) => signal(agent, 'SIGCONT'),
    );
  }

  /** The node stays away for up to 15 s, and has caught up before the next one goes. */
  killNode(nodes: readonly NatsNode[], weight: number): Fault {
    let node: NatsNode;
    let awayMs = 0;
    return {
      name: 'NATS node',
      weight,
      strike: async (draw) => {
        node = nodes[Math.floor(draw * nodes.length)];
        awayMs = ((draw * nodes.length) % 1) * 15_000;
        this.#takeOut(node);
        await node.kill();
        return true;
      },
      recover: async () => {
        await sleep(awayMs);
        await node.start();
        const isWell = async () => (await node.monitor('healthz')).status === 'ok';
        await until(isWell, { ...patiently, what: 'the node to catch up' });
        this.#out.delete(node);
      },
    };
  }

  #takeOut(victim: TestAgent | NatsNode): void {
    this.#out.add(victim);
    this.#blows++;
  }

  async #tasksRunBy(agent: TestAgent): Promise<string[]> {
    const { pipelines } = await within(5000, 'The status', () => agent.status());
    const tasks = pipelines.find(({ name }) => name === this.#pipeline)?.tasks ?? [];
    return tasks.flatMap(({ name, owner, reason }) =>
      owner === agent.name && reason !== IS_STARTING ? name : [],
    );
  }

  #againstOwner(
    name: string,
    weight: number,
    hit: (agent: TestAgent) => unknown,
    mend: (agent: TestAgent) => unknown,
  ): Fault {
    let victim: TestAgent;
    let tasks: string[];
    return {
      name,
      weight,
      strike: async (draw) => {
        victim = this.awake[Math.floor(draw * this.awake.length)];
        tasks = await this.#tasksRunBy(victim).catch(() => []);
        if (tasks.length === 0) return false;
        this.#takeOut(victim);
        await hit(victim);
        return true;
      },
      recover: async () => {
        const [began, blows, wasAlone] = [performance.now(), this.#blows, this.#out.size === 1];
        const haveMoved = async () => {
          const running = (await Promise.all(this.awake.map((agent) => this.#tasksRunBy(agent)))).flat();
          return tasks.every((task) => running.includes(task));
        };
        await until(haveMoved, { ...patiently, what: `others to take over ${tasks.join(', ')}` });
        this.takeovers.push({
          ms: performance.now() - began,
          undisturbed: wasAlone && blows === this.#blows,
        });
        await mend(victim);
        this.#out.delete(victim);
      },
    };
  }
}
