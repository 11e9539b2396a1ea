import { defaultFleetSettings, type FleetSettings } from '../../machines/fleet/settings.ts';
import type { PipelineSettings } from '../../machines/pipelines/settings.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Branch } from '../ports/branch.ts';
import { fleetControl } from '../control/fleet.ts';
import type { Front } from '../control/pipelines/lookup.ts';
import { fleetPipelineControl } from '../control/pipelines/on-fleet.ts';
import { createStage, type PipelineDeps } from '../pipelines/stage.ts';
import type { SupervisorRef } from '../pipelines/tree.ts';
import type { PipelineControl } from '../ports/control.ts';
import type { FleetControl, FleetStore, PayloadCache, TaskRegistry } from '../ports/fleet.ts';
import type { ManifestReader } from '../ports/manifests.ts';
import type { Source } from '../ports/source.ts';
import { Desired } from './desired.ts';
import { fleetPipelinesLogic } from './logic.ts';
import type { FleetMember } from './member.ts';
import { type DeviceControls, presence } from './presence.ts';
import { registering } from './registration.effects.ts';
import { sharedFiles } from './shared-files.ts';
import { statisticsOf } from './statistics.ts';

export { Desired, defaultFleetSettings, type FleetSettings, fleetControl };

export interface FleetDeps extends PipelineDeps {
  readonly store: FleetStore;
  readonly files: PayloadCache;
  readonly reader: ManifestReader;
  readonly labels: Labels;
  /** Stays the same when the agent restarts, and differs from every other agent's. */
  readonly id: string;
  /** Default: all. */
  readonly tasks?: FleetMember['tasks'];
  /** For an agent of one task. */
  readonly registry?: TaskRegistry | undefined;
}

/** The parts that make an agent one of a fleet. */
export interface Fleet {
  readonly name: string;
  /** To be one of the agent's sources. */
  readonly source: Source;
  /** To take the place of a lone agent's pipelines. */
  readonly pipelines: Branch<PipelineControl>;
  readonly control: FleetControl;
  /** The branches that say that this agent exists. No task is owned before each has been heard. */
  registrations(
    device: DeviceControls,
    stopped: AbortSignal,
  ): Partial<Record<'registration' | 'registry', Branch<void>>>;
}

export function createFleet(
  { store, reader, labels, id, tasks = 'all', registry, ...deps }: FleetDeps,
  settings: PipelineSettings,
  times: FleetSettings = defaultFleetSettings,
): Fleet {
  const { environment, links } = deps;
  let isRegistered = (): boolean => false;
  const member: FleetMember = {
    desired: new Desired(store),
    links,
    reader,
    ownTypes: [...deps.taskTypes.keys()],
    environment,
    me: { id, name: environment.agentName },
    times,
    tasks,
    files: sharedFiles(deps.files, store.objects, {
      now: () => environment.now(),
      graceMs: settings.sweepGraceMs,
    }),
    isRegistered: () => isRegistered(),
    claims: new Map(),
  };
  const stage = createStage({ ...deps, files: member.files }, settings);
  let root: Front['root'] = () => undefined;

  return {
    name: store.name,
    source: member.desired.source(times.pollMs),
    control: fleetControl(member),
    pipelines: {
      logic: fleetPipelinesLogic(member, stage, () => root()),
      control(current) {
        root = () => current() as SupervisorRef | undefined;
        return fleetPipelineControl(member, { stage, root });
      },
    },
    registrations(device, stopped) {
      const timing = { checkMs: times.checkMs, jitter: environment.random() };
      const registration = registering(
        environment,
        { registry: `the fleet ${store.name}`, everyMs: times.heartbeatMs, ...timing },
        {
          describe: presence(member, labels, device, stopped),
          send: (record, signal) => store.devices.put(record.name, record, signal),
        },
      );
      const withKoalja =
        registry && typeof tasks !== 'string'
          ? registering(
              environment,
              { registry: "Koalja's pipeline agent", everyMs: times.registerMs, ...timing },
              {
                register: (signal) => registry.register(signal),
                describe: (signal) => statisticsOf({ stage, root }, tasks, signal),
                send: (statistics, signal) => registry.publish(statistics, signal),
              },
            )
          : undefined;
      isRegistered = () => registration.isHeard() && withKoalja?.isHeard() !== false;
      return { registration, registry: withKoalja };
    },
  };
}
