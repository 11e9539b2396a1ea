import { createHash } from 'node:crypto';
import type { AnyActorRef } from 'xstate';
import { type AgentTree, createAgent, defaultAgentSettings } from '../../actors/agent/index.ts';
import { createApplications, defaultApplicationSettings } from '../../actors/applications/index.ts';
import { createSecrets, createSources } from '../../actors/desired/index.ts';
import { createFleet, defaultFleetSettings } from '../../actors/fleet/index.ts';
import { createPipelines, defaultPipelineSettings } from '../../actors/pipelines/index.ts';
import { createEnrolledDevice } from '../../actors/fleet/devices/enrolled.ts';
import { createHub } from '../../actors/fleet/hub/index.ts';
import type { Invitation } from '../../actors/ports/fleet-keys.ts';
import { fleetCipher } from '../../adapters/fleet/cipher.ts';
import type { Environment } from '../../actors/ports/environment.ts';
import type { ManifestReader, Reading } from '../../actors/ports/manifests.ts';
import * as manifests from '../../adapters/manifests/reader.ts';
import { fakeEventLog } from '../../adapters/memory/event-log.ts';
import { FakeExecutorServices } from '../../adapters/memory/executor-services.ts';
import { type FakeFiles, fakeFiles } from '../../adapters/memory/files.ts';
import { fakeFleetStore } from '../../adapters/memory/fleet.ts';
import { fakeLinks } from '../../adapters/memory/links.ts';
import { fakeRecords } from '../../adapters/memory/records.ts';
import { type FakeRuntime, type FakeWorkload, fakeRuntime } from '../../adapters/memory/runtime.ts';
import { fileSplit } from '../../adapters/task-types/file-split/run.ts';
import { TASK_TYPES } from '../../assembly/task-types.ts';
import { Life } from './life.ts';
import { type Folder, filesOf, recordsOf, runtimeOf, sourceOf, wireOf } from './ports.ts';
import { HUB, labelsOf, ROLLOUT_TIMES } from './rollouts/scenario.ts';
import { WATCHED } from './scenario.ts';
import type { Execute } from './shell.ts';
import type { World } from './world.ts';

/** Waits are shorter than in production, in the same order of size, so that a run comes to rest in fewer steps. */
const APPLICATION_SETTINGS = {
  ...defaultApplicationSettings,
  restart: { firstMs: 1000, longestMs: 8000 },
  retry: { firstMs: 500, longestMs: 8000 },
  fetchRetry: { firstMs: 2000, longestMs: 8000 },
  effectMs: 20_000,
  probationMs: 3000,
  listEveryMs: 30_000,
};

const PIPELINE_SETTINGS = {
  ...defaultPipelineSettings,
  retryFirstMs: 200,
  retryLongestMs: 4000,
  outageFirstMs: 200,
  outageLongestMs: 8000,
  stopGraceMs: 1000,
  callDeadlineMs: 20_000,
  sweepGraceMs: 120_000,
  segmentValues: 2,
  workerIdleMs: 5000,
  maxRuns: 3,
};

/** A lease has its production times. */
const FLEET_SETTINGS = { ...defaultFleetSettings, checkMs: 5000, cacheMs: PIPELINE_SETTINGS.sweepGraceMs };

/** Remembers, since the same few names are hashed in every run. */
function digest(algorithm: string): (text: string) => string {
  const known = new Map<string, string>();
  return (text) => {
    const hash = known.get(text) ?? createHash(algorithm).update(text).digest('hex');
    if (known.size > 2000) known.clear();
    known.set(text, hash);
    return hash;
  };
}

const [sha1, sha256] = [digest('sha1'), digest('sha256')];

const readings = new Map<string, Reading>();

/** The real reader, loaded beforehand since an `import()` takes real time. */
const reader: ManifestReader = {
  async read(file, variables) {
    const key = `${file.file} ${Buffer.from(file.bytes).toString()}`;
    const reading = readings.get(key) ?? manifests.read(TASK_TYPES, file, variables);
    if (readings.size > 200) readings.clear();
    readings.set(key, reading);
    return reading;
  },
  readTogether: async (files, variables) => manifests.readTogether(TASK_TYPES, files, variables),
  resolve: async (document, executors, ownTypes) =>
    manifests.resolve(TASK_TYPES, document, executors, ownTypes),
};

export interface Agent extends AgentTree {
  readonly life: Life;
  /** Every actor that was made in it, apart from some that have ended. */
  readonly actors: Set<AnyActorRef>;
}

/** A machine with its engine and disk, on which agents live and die. */
export class Device {
  readonly world: World;
  readonly name: string;
  readonly engine: FakeRuntime;
  readonly host: FakeRuntime;
  readonly files: FakeFiles;
  readonly network = { cutUntil: 0 };
  /** It does not come back until the other agents are at rest. */
  lost = false;
  reboots = 0;
  readonly services = new FakeExecutorServices();
  readonly folder: Folder = { files: new Map() };
  readonly records = {
    logs: fakeRecords<any>(),
    catalog: fakeRecords<any>(),
    secrets: fakeRecords<any>(),
    applications: fakeRecords<any>(),
    owners: fakeRecords<any>(),
    seen: fakeRecords<any>(),
    enrolments: fakeRecords<any>(),
    fleetSecrets: fakeRecords<any>(),
    holds: fakeRecords<any>(),
  };
  invitation: Invitation | undefined;
  agent: Agent | undefined;
  execute: Execute = async () => 127;
  readonly #events = fakeEventLog();

  constructor(world: World, name: string) {
    this.world = world;
    this.name = name;
    const time = { now: world.now, sleep: (ms: number) => world.clock.sleep(ms) };
    this.files = world.scenario.fleet || world.scenario.rollouts ? fakeFiles(time) : world.files;
    this.engine = fakeRuntime(time);
    this.host = fakeRuntime({ ...time, isolated: false });
    for (const runtime of [this.engine, this.host]) {
      runtime.observe(({ type, workload: { name, details } }) =>
        world.note('runtime', `${name} ${type}${type === 'exited' ? ` with ${details.exitCode}` : ''}`),
      );
    }
  }

  workloads(labels = {}): FakeWorkload[] {
    return [...this.engine.workloads(labels), ...this.host.workloads(labels)];
  }

  /** Starts the production tree, wired as assembly/parts.ts wires it. */
  boot(): void {
    if (this.agent || this.lost) return;
    const { world, name } = this;
    const { pipeline, steps } = world.scenario;
    world.note(name, 'starts');
    const life = new Life(world, name);
    const environment: Environment = {
      agentName: name,
      bootId: `boot ${this.reboots}`,
      now: world.now,
      random: world.random(`${name} luck`).next,
      sha256,
      report: (notice) => {
        if (life.dead) return;
        world.note(name, `${notice.type}: ${notice.message}`);
        this.#events.add({ ...notice, time: new Date(world.now()).toISOString() });
        world.emit('reported', { ...notice, agent: name });
      },
    };
    const records = (kind: keyof Device['records']) => recordsOf(life, kind, this.records[kind], this.files);
    const stores = { catalog: records('catalog'), secrets: records('secrets') };
    const containers = runtimeOf(life, 'engine', this.engine, this.execute);
    const isWatching = steps.some((step) => 'name' in step && step.name === WATCHED);
    const actors = new Set<AnyActorRef>();

    const wire = wireOf(life, this.network);
    const deps = {
      environment,
      runtime: containers,
      links: fakeLinks(world.nats, wire),
      files: filesOf(life, this.files),
      services: {
        listen: (...all: Parameters<FakeExecutorServices['listen']>) =>
          life.dead ? new Promise<never>(() => {}) : this.services.listen(...all),
      },
      taskTypes: new Map([['FileSplit', Object.assign(async () => fileSplit, { isPure: true as const })]]),
      owners: records('owners'),
      secrets: { get: async () => undefined },
      sha1,
    };
    const settings = {
      ...PIPELINE_SETTINGS,
      ...(pipeline && {
        backlogLimit: pipeline.backlogLimit,
        batchSize: pipeline.batchSize,
        lookahead: pipeline.lookahead,
        groupSize: 2 * pipeline.lookahead,
      }),
      ...(pipeline?.grouping?.paged && { entryRecords: 1, entryChanges: 2 }),
      ...(pipeline?.retention && { retentionIntervalMs: 4000 }),
    };
    const store = fakeFleetStore(world.fleet, world.nats, {
      ...wire,
      isDown: () => world.clock.elapsed < this.network.cutUntil,
      sleep: (ms) => world.clock.sleep(ms),
    });
    const secret = async () => 'the key of the fleet';
    const keyring = { cipher: fleetCipher, seen: records('seen'), place: 'memory', secret, create: secret };
    const { invitation } = this;
    const { rollouts } = world.scenario;
    const labels = rollouts ? labelsOf(name) : {};
    const times = { ...FLEET_SETTINGS, ...(rollouts && ROLLOUT_TIMES) };
    const common = { ...deps, store, reader, keyring, labels, id: name };
    const fleet =
      world.scenario.fleet || rollouts?.unenrolled.includes(name)
        ? createFleet({ ...common, tasks: rollouts ? 'none' : 'all' }, settings, times)
        : undefined;
    const hub =
      name === HUB
        ? createHub(
            {
              ...common,
              line: store.line(),
              enrolmentRecords: records('enrolments'),
              secretRecords: records('fleetSecrets'),
              holds: records('holds'),
              accounts: {
                admit: async (user) => ({ user, access: { urls: [], jwt: '' } }),
                revoke: async () => {},
              },
            },
            times,
          )
        : undefined;
    const place =
      fleet ??
      hub ??
      (invitation && createEnrolledDevice({ ...common, invitation, line: store.line(name) }, times));

    const tree = createAgent(
      {
        environment,
        clock: life.clock,
        events: this.#events,
        inspect(event) {
          if (event.type === '@xstate.actor') actors.add(event.actorRef as AnyActorRef);
          if (event.type === '@xstate.snapshot' && event.snapshot.status !== 'active')
            actors.delete(event.actorRef as AnyActorRef);
        },
        natsAccess: async () => ({ url: '' }),
        sources: (losses) =>
          createSources({
            ...stores,
            environment,
            reader,
            losses,
            variables: {},
            fleet: fleet && store.name,
            sources: place?.source ? [place.source] : isWatching ? [sourceOf(life, this.folder)] : [],
          }),
        applications: createApplications(
          {
            containers,
            environment,
            host: runtimeOf(life, 'host', this.host, this.execute),
            records: records('applications'),
            logs: records('logs'),
            secrets: createSecrets(stores),
            labels,
            versionKey: 'key',
          },
          APPLICATION_SETTINGS,
        ),
        pipelines: fleet?.pipelines ?? createPipelines(deps, settings),
        fleet: place,
      },
      defaultAgentSettings,
    );
    this.agent = { ...tree, life, actors };
    tree.start(tree.stopped).catch(() => {});
  }

  /** Brings on a round of retention, with the wall clock stepped past every payload's grace. */
  sweep(): void {
    this.world.skewMs += 2 * PIPELINE_SETTINGS.sweepGraceMs;
    const { life, actors = [] } = this.agent ?? {};
    // On a fleet, retention runs under a lease and hears of no request.
    const ids = ['pipelines', ...(this.world.scenario.fleet ? ['retention'] : [])];
    const tidiers = [...actors].filter(({ logic }: any) => ids.includes(logic.id));
    life?.deliver(() => tidiers.forEach((actor) => actor.send({ type: 'tidy' })));
  }

  /** As `kill -9`: it makes no further call, though those on their way may still arrive. */
  crash(): void {
    if (!this.agent) return;
    const { life, actor } = this.agent;
    this.agent = undefined;
    this.world.note(this.name, 'dies');
    life.die();
    actor.stop();
    for (const timer of life.timers) life.clock.clearTimeout(timer);
    for (const port of this.services.open.keys()) this.services.close(port);
    this.world.emit('died', { agent: this.name });
  }
}
