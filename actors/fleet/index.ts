import { assignmentOf, isMeant } from '../../machines/fleet/assignment.ts';
import type { Privilege } from '../../machines/fleet/privileges.ts';
import { defaultFleetSettings, type FleetSettings } from '../../machines/fleet/settings.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { PipelineSettings } from '../../machines/pipelines/settings.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import { fleetControl } from '../control/fleet/index.ts';
import type { Front } from '../control/pipelines/lookup.ts';
import { fleetPipelineControl } from '../control/pipelines/on-fleet.ts';
import { createStage, type PipelineDeps } from '../pipelines/stage.ts';
import type { SupervisorRef } from '../pipelines/tree.ts';
import type { Branch } from '../ports/branch.ts';
import type { PipelineControl } from '../ports/control.ts';
import type { DeviceGuard, FleetStore, PayloadCache, TaskRegistry } from '../ports/fleet.ts';
import type { Keyring } from '../ports/fleet-keys.ts';
import type { ManifestReader } from '../ports/manifests.ts';
import { Desired } from './desired/desired.ts';
import type { Editor } from './desired/editor.ts';
import { deviceBranches } from './devices/branches.ts';
import { presence } from './devices/presence.ts';
import { Roster, storeReport } from './devices/roster.ts';
import { fleetSource, type FleetUpstream } from './devices/source.ts';
import { fleetPipelinesLogic } from './logic.ts';
import type { FleetMember } from './member.ts';
import type { FleetPlace, RemoteCommands } from './place.ts';
import { registering } from './registration.effects.ts';
import { sharedFiles } from './shared-files.ts';
import { verified } from './signatures.ts';
import { statisticsOf } from './statistics.ts';

export { defaultFleetSettings, type FleetSettings };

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
  readonly keyring: Keyring;
  /** The key to obey, in place of the first that it sees. */
  readonly trustedKey?: string | undefined;
  readonly refused?: readonly Privilege[] | undefined;
  readonly commands?: RemoteCommands | undefined;
}

/** The parts that make an agent one of those that read a fleet's buckets themselves, and share its tasks. */
export interface Fleet extends FleetPlace {
  /** To take the place of a lone agent's pipelines. */
  readonly pipelines: Branch<PipelineControl>;
  readonly editor: Editor;
}

function upstreamOf(desired: Desired, device: string): FleetUpstream {
  return {
    fleet: desired.store.name,
    files: desired.files,
    watch: (stirred) => desired.watch(stirred),
    async assignment(signal) {
      const { item, signed } = await desired.read(signal);
      if (item === undefined) return undefined;
      const { revision, entries, removed } = assignmentOf(item, device);
      if (signed === undefined) return { revision, entries };
      return {
        revision,
        removed,
        entries: entries.filter(({ kind }) => kind !== 'Application' || signed.key !== desired.commonKey),
      };
    },
  };
}

function guardOf(desired: Desired): DeviceGuard {
  return {
    revision: () => desired.known?.revision ?? 0,
    verify(signed) {
      const { key } = desired.trust;
      if (key === undefined || key === desired.commonKey)
        throw new Refused('this device knows no key that may command it');
      return verified(desired.keyring.cipher, { key, fleet: desired.store.name }, 'request', signed);
    },
  };
}

export function createFleet(
  {
    store,
    reader,
    labels,
    id,
    tasks = 'all',
    registry,
    keyring,
    trustedKey,
    refused = [],
    commands,
    ...deps
  }: FleetDeps,
  settings: PipelineSettings,
  times: FleetSettings = defaultFleetSettings,
): Fleet {
  const { environment, links } = deps;
  const { agentName: name } = environment;
  const now = (): number => environment.now();
  const desired = new Desired({ store, keyring, trustedKey, sha256: (text) => environment.sha256(text) });
  let isRegistered = (): boolean => false;
  const member: FleetMember = {
    desired,
    roster: new Roster({ store, now, answerMs: times.answerMs }),
    role: typeof tasks === 'string' ? undefined : 'task',
    links,
    reader,
    ownTypes: [...deps.taskTypes.keys()],
    environment,
    me: { id, name },
    times,
    tasks,
    files: sharedFiles(deps.files, store.objects, { now, graceMs: settings.sweepGraceMs }),
    isRegistered: () => isRegistered(),
    claims: new Map(),
  };
  const stage = createStage({ ...deps, files: member.files }, settings);
  const source = fleetSource(upstreamOf(desired, name), times.pollMs, (entry) =>
    isMeant(entry, { name, labels }) ? refused : [],
  );
  let root: Front['root'] = () => undefined;
  const about: Parameters<typeof presence>[2] = () => ({
    name,
    id,
    labels,
    key: desired.trust.key,
    heartbeatMs: times.heartbeatMs,
    tasks: [...member.claims].flatMap(([task, claim]) => (claim === 'asked' ? [] : [task])).toSorted(),
  });

  return {
    source,
    editor: member,
    control: fleetControl(member),
    objectionToPurging: (pipeline) =>
      `the data of ${pipeline} is the fleet's: use "troupe delete --purge --fleet ${store.name} ${pipeline}"`,
    pipelines: {
      logic: fleetPipelinesLogic(member, stage, () => root()),
      control(current) {
        root = () => current() as SupervisorRef | undefined;
        return fleetPipelineControl(member, { stage, root });
      },
    },
    // No task is owned before each registry has heard of this agent.
    branches(device, stopped) {
      const { registration, remote } = deviceBranches({
        fleet: store.name,
        environment,
        times,
        line: store.line(name),
        commands: commands?.(guardOf(desired)),
        describe: presence(source, device, about, stopped),
        async send(report, signal) {
          if (await storeReport(store, report, now(), signal))
            environment.report({
              type: 'fleet.twin',
              level: 'warn',
              message: `another agent of the fleet has reported as ${name}`,
            });
        },
      });
      const withKoalja =
        registry && typeof tasks !== 'string'
          ? registering(
              environment,
              {
                registry: "Koalja's pipeline agent",
                everyMs: times.registerMs,
                checkMs: times.checkMs,
                jitter: environment.random(),
              },
              {
                register: (signal) => registry.register(signal),
                describe: (signal) => statisticsOf({ stage, root }, tasks, signal),
                send: (statistics, signal) => registry.publish(statistics, signal),
              },
            )
          : undefined;
      isRegistered = () => registration.isHeard() && withKoalja?.isHeard() !== false;
      return { registration, remote, registry: withKoalja };
    },
  };
}
