import { type Actor, type ActorOptions, type AnyActorLogic, createActor, fromPromise } from 'xstate';
import type { DeviceRecord } from '../../machines/fleet/records.ts';
import { type RegistrationInput, registrationMachine } from '../../machines/fleet/registration.machine.ts';
import { defaultFleetSettings, type FleetSettings } from '../../machines/fleet/settings.ts';
import type { PipelineSettings } from '../../machines/pipelines/settings.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Branch } from '../branch.ts';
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
  /** Starts to register, and gives the function that ends it. No task is owned before the first success. */
  join(device: DeviceControls, options: Pick<ActorOptions<AnyActorLogic>, 'inspect' | 'clock'>): () => void;
}

export function createFleet(
  { store, reader, labels, id, tasks = 'all', registry, ...deps }: FleetDeps,
  settings: PipelineSettings,
  times: FleetSettings = defaultFleetSettings,
): Fleet {
  const { environment, links } = deps;
  const registrations: Actor<typeof registrationMachine>[] = [];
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
    isRegistered: () =>
      registrations.length > 0 && registrations.every((each) => each.getSnapshot().context.hasRegistered),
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
    join(device, options) {
      const left = new AbortController();
      /** Sends what `describe` gives after each registration, and in between when it has changed. */
      function keepRegistered<News>(
        input: Pick<RegistrationInput, 'registry' | 'everyMs'>,
        calls: {
          register?(signal: AbortSignal): Promise<void>;
          describe(signal: AbortSignal): Promise<News | undefined> | News;
          send(news: News, signal: AbortSignal): Promise<void>;
        },
      ): void {
        let sent: string | undefined;
        async function sendNews(signal: AbortSignal): Promise<void> {
          const news = await calls.describe(signal);
          if (news === undefined || JSON.stringify(news) === sent) return;
          await calls.send(news, signal);
          sent = JSON.stringify(news);
        }
        const logic = registrationMachine.provide({
          actions: { report: (_, notice) => environment.report(notice) },
          actors: {
            register: fromPromise(async ({ signal }) => {
              sent = undefined;
              await (calls.register ? calls.register(signal) : sendNews(signal));
            }),
            sendNews: fromPromise(({ signal }) => sendNews(signal)),
          },
        });
        const timing = { checkMs: times.checkMs, jitter: environment.random() };
        registrations.push(
          createActor(logic, { ...options, id: 'registration', input: { ...input, ...timing } }),
        );
      }

      keepRegistered<DeviceRecord>(
        { registry: `the fleet ${store.name}`, everyMs: times.heartbeatMs },
        {
          describe: presence(member, labels, device, left.signal),
          send: (record, signal) => store.devices.put(record.name, record, signal),
        },
      );
      if (registry && typeof tasks !== 'string') {
        keepRegistered(
          { registry: "Koalja's pipeline agent", everyMs: times.registerMs },
          {
            register: (signal) => registry.register(signal),
            describe: (signal) => statisticsOf({ stage, root }, tasks, signal),
            send: (statistics, signal) => registry.publish(statistics, signal),
          },
        );
      }
      for (const each of registrations) each.start();
      return () => {
        left.abort();
        for (const each of registrations.splice(0)) each.stop();
      };
    },
  };
}
