import { join } from 'node:path';
import { type AgentParts } from '../actors/agent/index.ts';
import { noContainers } from '../actors/agent/no-containers.ts';
import { checkRenaming } from '../actors/agent/renaming.ts';
import { createApplications } from '../actors/applications/index.ts';
import {
  type Catalog,
  createSecrets,
  createSources,
  type Source,
  type StoredSecret,
} from '../actors/desired/index.ts';
import { createFleet } from '../actors/fleet/index.ts';
import { objectionsTo } from '../actors/pipelines/executors/objections.ts';
import { createPipelines } from '../actors/pipelines/index.ts';
import type { ApplicationControl } from '../actors/ports/control.ts';
import type { Environment } from '../actors/ports/environment.ts';
import type { Invitation } from '../actors/ports/fleet-keys.ts';
import type { Links } from '../actors/ports/links.ts';
import type { Runtime } from '../actors/ports/runtime.ts';
import { grpcExecutorServices } from '../adapters/grpc/index.ts';
import { deviceVariables, revisingReader } from '../adapters/manifests/index.ts';
import { namedServer, natsLinks, privateServer, type Reservation } from '../adapters/nats/index.ts';
import { bootId } from '../adapters/shared/boot.ts';
import { httpSource } from '../adapters/sources/index.ts';
import { fileStore } from '../adapters/storage/files/index.ts';
import { withPlainPaths } from '../adapters/storage/files/plain-paths.ts';
import { partialStore } from '../adapters/storage/partials/index.ts';
import { countPowerCuts, openEventLog, type StateFolder } from '../adapters/storage/state/index.ts';
import { concealed } from '../inspector/concealing.ts';
import { type Inspector, learningFromStore, learningFromUse, openInspector } from '../inspector/index.ts';
import { isoTime } from '../machines/kit/iso-time.ts';
import type { Notice } from '../machines/kit/events.ts';
import { certain } from '../machines/kit/invariant.ts';
import { digest } from './digest.ts';
import { askDoctor } from './doctor.ts';
import type { FleetGround } from './fleet.ts';
import { pathSources } from './paths.ts';
import { loadRuntimes } from './runtimes.ts';
import { type AssemblyOptions, type Settings } from './settings.ts';
import { hubObjections, manifestReader, taskTypesFor } from './task-types.ts';

/** How long the runtimes may take to say what runs under an agent's former name. */
const RENAMING_MS = 30_000;

export type Closer = () => Promise<unknown>;

interface Surroundings extends Pick<FleetGround, 'agent'> {
  readonly otherSources: readonly Source[];
  readonly invitation: Invitation | undefined;
}

/** Chooses the adapters, and builds the branches on them. Nothing is started yet. */
export async function chooseParts(
  folder: StateFolder,
  options: AssemblyOptions,
  settings: Settings,
  closers: Closer[],
  { otherSources, invitation, agent }: Surroundings,
): Promise<
  AgentParts & {
    readonly inspector: Inspector;
    readonly links: Links;
    readonly ready?: () => Promise<unknown>;
  }
> {
  const { agentName, versionKey } = folder;
  const { sync = true, inspect } = options;
  const inside = (name: string): string => join(folder.path, name);

  const events = await openEventLog(folder.path, settings.events);
  function report(notice: Notice): void {
    const said = notice.level === 'debug' ? notice : concealed(inspector.redactor, notice);
    const event = { time: isoTime(Date.now()), ...said };
    inspector.note(event);
    if (event.level !== 'debug') {
      events.add(event);
      links.announce(`troupe.events.${event.type}`, event);
    }
    try {
      options.log?.(event);
    } catch {
      // The listener's fault must not become that of the actor which reported.
    }
  }
  const { record, stately, statelyUrl } = options;
  const recording = {
    agentName,
    stateDir: folder.path,
    settings: settings.inspector,
    record,
    stately,
    statelyUrl,
  };
  const inspector = await openInspector({ ...recording, report, doctor: () => askDoctor(folder.path) });
  closers.push(() => inspector.close());
  inspector.redactor.learn(folder.token);
  if (options.notify !== undefined) {
    const { startNotifying } = await import('../adapters/notify/index.ts');
    const { notify: url, notifyOn: on } = options;
    closers.push(
      await startNotifying({
        url,
        on,
        device: agentName,
        events,
        progress: folder.records('notify'),
        report,
      }),
    );
  }
  const environment: Environment = {
    agentName,
    bootId: bootId(),
    now: Date.now,
    random: Math.random,
    sha256: digest('sha256'),
    report,
  };

  const { namespace, node, stateClaim, runtime: chosen = 'docker' } = options;
  const { stopGraceMs } = settings.pipelines;
  const place = {
    agentName,
    stateFolder: folder.path,
    stopGraceMs,
    report,
    cluster: { namespace, node, stateClaim },
  };
  const definitions = await loadRuntimes();
  const create = (name: string): Runtime =>
    certain(definitions.get(name)).create(place, certain(settings[name]));
  // Applications' execs run on the host under every runtime.
  const host = create('process');
  const runtime = typeof chosen === 'object' ? chosen : chosen === 'process' ? host : create(chosen);
  const containers = runtime === host ? noContainers() : runtime;
  closers.push(
    () => host.close(),
    () => containers.close(),
  );
  if (folder.formerName !== undefined) {
    const deadline = AbortSignal.timeout(RENAMING_MS);
    await checkRenaming(folder.formerName, [host, containers], folder.records('catalog'), deadline);
    await folder.rename();
  }

  const cuts = await countPowerCuts(folder.records('power'), environment.bootId, sync);
  const named = namedServer(options);
  const nats = named
    ? undefined
    : privateServer({ folder: inside('nats'), report, sync, runtime, agentName, ...settings.natsServer });
  const id = environment.sha256(`lease ${agentName} ${versionKey}`).slice(0, 16);
  const ground = { folder, options, settings, environment, redactor: inspector.redactor, id, agent };
  const fleets =
    (options.fleet ?? options.hub ?? invitation) === undefined ? undefined : await import('./fleet.ts');
  const server =
    named && fleets && options.hub !== undefined
      ? fleets.withHubLogin(named, fleets.keyringOf(ground, options.hub))
      : certain(named ?? nats);
  const reservations = folder.records<Reservation>('reservations');
  const links = natsLinks({ server, report, history: { sync, cuts, reservations }, ...settings.links });
  closers.push(() => links.close().then(() => cuts.flushed()));
  if (cuts.notice) report(cuts.notice);
  const enrolled = invitation && fleets?.enrolledPlace(ground, invitation);
  const hub =
    options.hub === undefined
      ? undefined
      : await fleets?.hubPlace(ground, options.hub, { links, named, runtime });
  closers.push(async () => (enrolled ?? hub?.switchboard)?.close());

  // A cache is cleared freely, so it must not hold what the agent stored before it joined a fleet.
  const files = fileStore({
    folder: inside(options.fleet === undefined ? 'files' : 'cache'),
    sync,
    unlock: async (path) => runtime.unlock?.(path),
    ...settings.files,
  });
  const partials = partialStore({ folder: inside('partials'), sync }, files);
  closers.push(() => partials.close());
  const stores = {
    catalog: folder.records<Catalog>('catalog'),
    secrets: await learningFromStore(inspector.redactor, folder.records<StoredSecret>('secrets')),
  };
  inspector.redactor.follow(async (news) =>
    events.revise(
      (event) => concealed(news, event),
      (json) => news.mayBeIn(json),
    ),
  );
  const secrets = learningFromUse(inspector.redactor, createSecrets(stores));
  let applicationControl: ApplicationControl | undefined;
  const deps = {
    applications: () => applicationControl?.status() ?? [],
    secrets,
    runtime,
    links,
    files: runtime.isolated ? files : withPlainPaths(files, folder.path),
    partials,
    services: grpcExecutorServices(),
    taskTypes: taskTypesFor(options, enrolled?.uplink),
    environment,
    sha1: digest('sha1'),
    owners: folder.records<{ pipeline: string }>('payload-owners'),
  };
  const { onlyTask } = options;
  const registry =
    onlyTask && (onlyTask.registryAddress ?? onlyTask.statisticsAddress)
      ? (await import('../adapters/grpc/registry.ts')).koaljaRegistry(onlyTask)
      : undefined;
  if (registry) closers.push(async () => registry.close());
  const fleet =
    options.fleet === undefined || !fleets
      ? undefined
      : createFleet(
          {
            ...deps,
            files: { ...files, ...deps.files },
            registry,
            store: links.fleet(options.fleet),
            reader: manifestReader,
            labels: options.labels ?? {},
            id,
            // A task can write to the host, and run what it likes there.
            tasks:
              onlyTask ??
              (options.tasks === false || options.refuse?.some((each) => each !== 'remote-exec')
                ? 'none'
                : 'all'),
            keyring: fleets.keyringOf(ground, options.fleet),
            trustedKey: options.trust,
            refused: options.refuse,
            commands: fleets.commandsOf(ground),
          },
          settings.pipelines,
          settings.fleet,
        );
  const pipelines = fleet?.pipelines ?? createPipelines(deps, settings.pipelines);

  const applications = createApplications(
    {
      containers,
      host,
      environment,
      versionKey,
      nextTick: async (schedule, after) =>
        (await import('../adapters/shared/cron.ts')).ticker(schedule)(after),
      records: folder.records('applications'),
      logs: folder.records('logs'),
      secrets,
      labels: options.labels ?? {},
    },
    settings.applications,
  );

  const variables = deviceVariables(agentName, options.variables);
  const sources = [...(await pathSources(options.paths ?? [], options, variables)), ...otherSources];
  const fleetPlace = fleet ?? enrolled?.place ?? hub?.place;
  const editor = (fleet ?? hub?.place)?.editor;
  if (fleetPlace?.source) sources.push(fleetPlace.source);
  if (options.source) sources.push(await httpSource(options.source, process.env));

  return {
    environment,
    events,
    applications: {
      ...applications,
      control: (current) => (applicationControl = applications.control(current)),
    },
    pipelines,
    fleet: fleetPlace,
    remotes: editor && fleets?.remotesOf(editor),
    switchboard: hub?.switchboard.branch,
    ready: hub && (() => hub.switchboard.ready()),
    nats,
    inspector,
    links,
    inspect(event) {
      inspector.observe(event);
      if (typeof inspect === 'function') inspect(event);
      else inspect?.next?.(event);
    },
    sources: (losses) =>
      createSources({
        ...stores,
        environment,
        reader: options.revisePipeline
          ? revisingReader(manifestReader, options.revisePipeline)
          : manifestReader,
        variables,
        sources,
        losses,
        objections: (spec) => [...objectionsTo(runtime, spec), ...(enrolled ? [] : hubObjections(spec))],
        fleet: options.fleet,
        taskTypes: Object.keys(options.taskTypes ?? {}),
        settings: settings.sources,
      }),
    async natsAccess(signal) {
      const { urls, user, password, token } = await server.address(signal);
      return { url: urls.join(','), user, password, token };
    },
  };
}
