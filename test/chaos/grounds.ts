import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { applyToFleet, FLEET, signal } from '../support/fleet/fleet.ts';
import { unevenStreams } from '../support/fleet/replicas.ts';
import { startTestAgent, type TestAgent } from '../support/agent.ts';
import { startPipelineAgent } from '../support/pipelines.ts';
import { newDisk, startNatsCluster } from '../support/rig.ts';
import type { Scope } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { filesIn, leftovers } from './audit.ts';
import {
  type Fault,
  killAgent,
  killEngine,
  killExecutor,
  killPrivateNats,
  operations,
  powerCut,
} from './faults.ts';
import { FleetFaults } from './fleet-faults.ts';
import { manifestFor, PIPELINE } from './subject.ts';

/** Where the pipeline runs, and what can go wrong there. */
export interface Ground {
  /** One that takes uploads and answers questions, if any does. */
  agent(): TestAgent;
  readonly faults: readonly Fault[];
  /** The sink's folder after each power cut, and now. */
  listings(): string[][];
  leftovers(): Promise<string[]>;
  figures(): Record<string, string>;
}

// Trims and sweeps run throughout. No rule lets a value go, so they must find nothing that is needed.
// What tasks hold goes into pages at once, as it would for many keys.
const pipelines = {
  workerIdleMs: 5000,
  retentionIntervalMs: 5000,
  entryRecords: 4,
  entryChanges: 2,
  segmentValues: 8,
};

/** The state folder and the sink have a disk each, so that a flush of one does nothing for the other. */
export async function loneAgent(scope: Scope, mix: 'kills' | 'operations' | 'cuts'): Promise<Ground> {
  const disks = [newDisk(scope), newDisk(scope)];
  const [stateDir, sink] = [join(disks[0].path, 'state'), join(disks[1].path, 'results')];
  const agent = await (mix === 'cuts'
    ? startTestAgent(scope, { stateDir })
    : startPipelineAgent(scope, { stateDir, args: [], settings: { pipelines } }));
  const manifest = manifestFor(sink);
  await agent.apply(manifest, '--wait');
  const listings: string[][] = [];
  const power = powerCut(agent, disks, () => listings.push(filesIn(sink)), 2);
  const kills = [
    killExecutor(PIPELINE, 3),
    killPrivateNats(agent, 3),
    killAgent(agent, 3),
    killEngine(1),
    power,
  ];
  return {
    agent: () => agent,
    faults: { kills, operations: [...kills, ...operations(agent, manifest, 3)], cuts: [power] }[mix],
    listings: () => [...listings, filesIn(sink)],
    async leftovers() {
      const drafts = readdirSync(sink).filter((name) => name.startsWith('.'));
      return [...(await leftovers([agent], 'files')), ...drafts];
    },
    figures: () => ({}),
  };
}

/** Three agents on three NATS nodes, with leases of the usual length. */
export async function fleetOfThree(scope: Scope): Promise<Ground> {
  const sink = tempDir(scope);
  const nodes = await startNatsCluster(scope);
  const args = ['--fleet', FLEET, '--replicas=3', ...nodes.flatMap(({ url }) => ['--nats', url])];
  const agents = await Promise.all(
    ['a', 'b', 'c'].map((name) =>
      startPipelineAgent(scope, { args: [...args, '--name', name], settings: { pipelines } }),
    ),
  );
  scope.defer(() => agents.forEach((agent) => signal(agent, 'SIGCONT')));
  scope.onFailure?.(() => nodes.forEach((node) => console.error(node.log().slice(-4000))));
  await applyToFleet(agents[0], manifestFor(sink));
  for (const { control } of agents) await control.settled({ kind: 'Pipeline', name: PIPELINE });

  const fleet = new FleetFaults(agents, PIPELINE);
  function spread(undisturbed: boolean): string {
    const times = fleet.takeovers
      .filter((each) => each.undisturbed === undisturbed)
      .map(({ ms }) => ms / 1000);
    times.sort((a, b) => a - b);
    const [median, longest] = [times[times.length >> 1], times.at(-1)].map((time) => time?.toFixed(1));
    return times.length === 0 ? '0' : `${times.length}: median ${median} s, longest ${longest} s`;
  }
  let turn = 0;
  return {
    agent: () => fleet.awake[turn++ % fleet.awake.length],
    faults: [killExecutor(PIPELINE, 2), fleet.killOwner(3), fleet.freezeOwner(3), fleet.killNode(nodes, 3)],
    listings: () => [filesIn(sink)],
    leftovers: async () => [...(await leftovers(agents, 'cache')), ...(await unevenStreams(nodes))],
    figures: () => ({ 'takeovers, by themselves': spread(true), '  amid other faults': spread(false) }),
  };
}
