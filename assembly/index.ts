// Starts an agent on the parts that were chosen for it, and ends it.

import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { type AgentTree, createAgent } from '../actors/agent/index.ts';
import type { RunningAgent } from '../actors/ports/agent.ts';
import type { Declared } from '../actors/ports/desired.ts';
import type { Address } from '../actors/ports/runtime.ts';
import type { Records } from '../actors/ports/state.ts';
import { closeServer, controlServer, listenHttp } from '../adapters/http/index.ts';
import { createMetrics } from '../adapters/metrics/index.ts';
import { type KubernetesSettings, resourceSource } from '../adapters/runtimes/kubernetes/index.ts';
import { openStateFolder, serveControlSocket, stateFolderPath } from '../adapters/storage/state/index.ts';
import { concealing } from '../inspector/concealing.ts';
import type { Catalog } from '../machines/desired/catalog.ts';
import { PRIVILEGES } from '../machines/fleet/privileges.ts';
import { AGENT_NAME, AGENT_NAME_RULE } from '../machines/fleet/settings.ts';
import { messageOf, NotFound, Refused } from '../machines/kit/errors.ts';
import type { AgentEvent, Notice } from '../machines/kit/events.ts';
import { type Closer, chooseParts } from './parts.ts';
import { redactorOf } from './recordings.ts';
import { RUNTIMES } from './runtimes.ts';
import { type AssemblyOptions, settingsOf } from './settings.ts';

/** How long a start waits for watched paths to be read before it goes on without them. */
const LOADING_MS = 20_000;
const USAGE_MS = 4000;

async function nameMatcher(glob: string): Promise<(name: string) => boolean> {
  if (glob === '') throw new Refused('the pattern for names is empty');
  const { default: picomatch } = await import('picomatch');
  return picomatch(glob, { dot: true, flags: 's', basename: !glob.includes('/') });
}

async function refuseOthers(
  catalog: Records<Catalog>,
  only: readonly Declared[],
  folder: string,
): Promise<void> {
  const others = [...(await catalog.all()).values()]
    .flatMap(({ entries }) => entries.map(({ document }) => document.spec))
    .filter(({ kind, name }) => !only.some((each) => each.kind === kind && each.name === name));
  if (others.length === 0) return;
  const names = others.map(({ name }) => name).join(', ');
  throw new Refused(
    `${folder} also holds ${names}, which --once would remove: give it a --state-dir of its own`,
  );
}

function checkFleetOptions(options: AssemblyOptions, name: string | undefined): void {
  const { fleet, join, hub, nats, trust, refuse = [] } = options;
  const fault = [
    [fleet, join, hub].filter((each) => each !== undefined).length > 1 &&
      'an agent has only one of --fleet, --join and --hub',
    fleet !== undefined && !nats && '--fleet needs --nats',
    fleet === undefined && (options.tasks === false || options.onlyTask) && '--no-tasks needs --fleet',
    fleet === undefined && trust !== undefined && '--trust needs --fleet',
    trust !== undefined &&
      !/^[0-9a-f]{64}$/.test(trust) &&
      '--trust takes the public key that "troupe status --fleet" shows',
    (fleet ?? join) === undefined && refuse.length > 0 && '--refuse needs --fleet or --join',
    refuse.some((each) => !PRIVILEGES.includes(each)) && `--refuse takes ${PRIVILEGES.join(', ')}`,
    options.natsListen && (hub === undefined || nats) && '--nats-listen is for a hub that runs its own NATS',
    (options.name ?? name) !== name && `${join} is the file of ${name}, so leave --name out`,
  ].find((each) => typeof each === 'string');
  if (fault) throw new Refused(fault);
}

/** Runs an agent in this process. Resolves once it listens and has declared what is stored. */
export async function assembleAgent(options: AssemblyOptions): Promise<RunningAgent> {
  const invitation =
    options.join === undefined ? undefined : await (await import('./fleet.ts')).readInvitation(options.join);
  const name = invitation?.device ?? options.name;
  const settings = await settingsOf(options);
  if (name !== undefined && !AGENT_NAME.test(name))
    throw new Refused(`an agent's name is ${AGENT_NAME_RULE}`);

  if (typeof options.runtime === 'string' && !Object.hasOwn(RUNTIMES, options.runtime))
    throw new Refused(
      `the runtime is ${Object.keys(RUNTIMES).join(', ')} or an object, and not "${options.runtime}"`,
    );
  const onCluster = options.runtime === 'kubernetes';
  if (!onCluster && (options.namespace ?? options.node ?? options.stateClaim) !== undefined)
    throw new Refused('--namespace, --node and --state-claim need --runtime kubernetes');
  if (!onCluster && (options.clusterDomain ?? options.tolerate) !== undefined)
    throw new Refused('--cluster-domain and --tolerate need --runtime kubernetes');

  checkFleetOptions(options, name);

  const folder = await openStateFolder(
    stateFolderPath(options.stateDir),
    name,
    options.stateClaim !== undefined,
  );
  const closers: Closer[] = [() => folder.close()];
  const closeAll = async (): Promise<void> => {
    for (const close of closers.splice(0).reverse()) {
      await close().catch((error: unknown) => {
        const message = `a part did not close cleanly: ${messageOf(error)}`;
        options.log?.({ time: new Date().toISOString(), type: 'agent.closing', level: 'warn', message });
      });
    }
  };

  const metrics = createMetrics();
  const log = (event: AgentEvent): void => {
    metrics.hear(event);
    options.log?.(event);
  };

  try {
    if (options.only) await refuseOthers(folder.records('catalog'), options.only, folder.path);
    const cluster = { ...(settings.kubernetes as KubernetesSettings), namespace: options.namespace };
    const resources = onCluster && options.resources !== false ? resourceSource(cluster) : undefined;
    if (resources) closers.push(() => resources.close());
    const { inspector, links, ready, ...parts } = await chooseParts(
      folder,
      { ...options, log },
      settings,
      closers,
      { otherSources: resources ? [resources] : [], invitation, agent: () => tree },
    );
    const report = (notice: Notice): void => parts.environment.report(notice);
    const made = createAgent(
      {
        ...parts,
        nameMatcher,
        inspectorUrl: () => http && http.siteUrl + (options.hub === undefined ? '' : '#/fleet'),
        bundle: inspector.bundle,
      },
      settings.agent,
    );
    const tree: AgentTree = { ...made, control: concealing(inspector.redactor, made.control) };
    // Each call under way listens to it. Node would warn of a leak at the eleventh, in the middle of the log.
    setMaxListeners(0, tree.stopped);
    const site = inspector.attach({
      control: tree.control,
      insight: tree.insight,
      fleet: options.hub,
      drop: tree.ingress.drop,
      links,
    });

    const limit = settings.pipelines.maxUploadBytes;
    // The socket comes before HTTP and its calls wait for the start, so whoever hears one can use the other.
    const control = controlServer(tree.control, limit);
    closers.push(() => closeServer(control));
    closers.push(await serveControlSocket(control, folder.path));
    const access = { token: folder.token, allowedHosts: options.allowedHosts ?? [], maxUploadBytes: limit };
    const health = {
      metrics: async () => {
        // A scrape must answer while the engine does not.
        const usage = tree.control.stats({}, AbortSignal.timeout(USAGE_MS)).catch(() => []);
        const own = await metrics.scrape(await tree.control.status({}), await usage);
        const { hub: fleet } = options;
        const status =
          fleet &&
          (await tree.control.fleetStatus({ fleet }, AbortSignal.timeout(USAGE_MS)).catch(() => undefined));
        return status
          ? own + (await (await import('../adapters/metrics/fleet.ts')).fleetSeries(status))
          : own;
      },
      unreachable: () => metrics.unreachable(),
    };
    const http =
      options.listen && (await listenHttp(tree.ingress, { ...options.listen, ...access, ...health, site }));
    if (http) closers.push(() => http.close());

    // This ends the pages' streams, for which the listener would wait.
    closers.push(() => inspector.close());
    closers.push(() => tree.stop(false));
    if (folder.formerName !== undefined) {
      const message = `this agent was called ${folder.formerName}`;
      report({ type: 'agent.renamed', level: 'info', message });
    }
    const patience = AbortSignal.timeout(LOADING_MS);
    await tree.start(patience).catch((error: unknown) => {
      if (!patience.aborted) throw error;
    });

    await ready?.();
    resources?.publishStatus(() => tree.control.status({}), report);

    const message = `${folder.agentName} is running in ${folder.path}${http ? `, listening on ${http.url}` : ''}`;
    const started: Notice & { url?: string } = {
      type: 'agent.started',
      level: 'info',
      message,
      url: http?.url,
    };
    report(started);

    let closing: Promise<void> | undefined;
    let removing = false;
    return {
      name: folder.agentName,
      stateDir: folder.path,
      url: http?.url,
      control: tree.control,
      stopped: tree.stopped,
      async stop({ removeWorkloads = false } = {}) {
        if (!tree.stopped.aborted && !removing) {
          removing = removeWorkloads;
          report({
            type: 'agent.stopping',
            level: 'info',
            message: removing ? 'removing every workload' : 'workloads keep running',
          });
        }
        const { leftBehind } = await tree.stop(removeWorkloads).finally(() => (closing ??= closeAll()));
        if (leftBehind) throw new Refused(`some workloads may be left: ${leftBehind}`);
      },
    };
  } catch (error) {
    await closeAll();
    throw error;
  }
}

/** Serves the inspector for a recording, given as a file or a state folder. The address holds a new token. */
export async function serveRecording(
  path: string,
  listen: Address,
): Promise<{ readonly url: string; close(): Promise<void> }> {
  const site = await (await import('../inspector/server/replay.ts')).replaySite(path, await redactorOf(path));
  const absent = (): Promise<never> => Promise.reject(new NotFound('this is a recording, and no agent'));
  const access = { token: randomBytes(32).toString('base64url'), allowedHosts: [], maxUploadBytes: 0 };
  const http = await listenHttp(
    { drop: absent, dropForm: absent, deliver: absent, route: absent, faults: () => [] },
    { ...listen, ...access, site },
  );
  return { url: http.siteUrl, close: () => http.close() };
}
