import { type ActorOptions, type AnyActorLogic, type AnyActorRef, fromPromise, toPromise } from 'xstate';
import {
  type AgentSettings,
  agentMachine,
  BRANCHES,
  type BranchName,
} from '../../machines/agent/agent.machine.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { Branch } from '../ports/branch.ts';
import { agentControl, type Controls } from '../control/agent.ts';
import { noHub } from '../control/fleet/hub.ts';
import { fleetControl } from '../control/fleet/index.ts';
import { agentInsight } from '../control/insight.ts';
import type { FleetPlace } from '../fleet/place.ts';
import type { AgentControl, AgentIngress, NatsAccess } from '../ports/agent.ts';
import type { ApplicationControl, PipelineControl } from '../ports/control.ts';
import type { DesiredControl } from '../ports/desired.ts';
import type { Environment } from '../ports/environment.ts';
import type { Insight } from '../ports/insight.ts';
import type { EventLog } from '../ports/state.ts';
import { createRoot } from '../root.ts';

export { type AgentSettings, defaultAgentSettings } from '../../machines/agent/agent.machine.ts';

export interface AgentParts extends Pick<ActorOptions<AnyActorLogic>, 'inspect' | 'clock'> {
  /** The sources ask the pipelines what a change would drop. */
  readonly sources: (losses: PipelineControl['losses']) => Branch<DesiredControl>;
  readonly applications: Branch<ApplicationControl>;
  readonly pipelines: Branch<PipelineControl>;
  /** Its source must be among the sources. */
  readonly fleet?: FleetPlace | undefined;
  readonly switchboard?: Branch<void> | undefined;
  readonly remotes?: Controls['remotes'];
  readonly nats?: Branch<void> | undefined;
  readonly environment: Environment;
  readonly events: EventLog;
  readonly natsAccess: (signal: AbortSignal) => Promise<NatsAccess>;
  readonly inspectorUrl?: () => string | undefined;
  readonly bundle?: Controls['bundle'];
  /** Without it, a glob matches only itself. */
  readonly nameMatcher?: Controls['nameMatcher'];
}

export interface AgentTree {
  readonly actor: AnyActorRef;
  readonly control: AgentControl;
  readonly ingress: AgentIngress;
  readonly insight: Insight;
  /** Aborts when the tree has stopped. */
  readonly stopped: AbortSignal;
  /** Resolves once the stored desired state is declared. */
  start(signal: AbortSignal): Promise<void>;
  /** Workloads run on, unless they are to be removed. A further call without that gives up the removal. */
  stop(removeWorkloads: boolean): Promise<{ readonly leftBehind?: string }>;
}

/** The whole supervision tree, not yet started. */
export function createAgent(parts: AgentParts, settings: AgentSettings): AgentTree {
  const sources = parts.sources((spec) => pipelines.losses(spec));
  const stopping = new AbortController();
  const stopped = stopping.signal;
  const current = (name: BranchName) => (): AnyActorRef | undefined => actor.getSnapshot().children[name];
  const desired = sources.control(current('sources'));
  const applications = parts.applications.control(current('applications'));
  const pipelines: PipelineControl = parts.pipelines.control(current('pipelines'));
  const extras = {
    nats: parts.nats,
    switchboard: parts.switchboard,
    ...parts.fleet?.branches({ applications, desired, pipelines }, stopped),
  };
  for (const [name, branch] of Object.entries(extras)) branch?.control(current(name as BranchName));

  const all = { ...extras, sources, applications: parts.applications, pipelines: parts.pipelines };
  const branches = BRANCHES.flatMap((id) => (all[id] ? [{ id, ...all[id] }] : []));
  const machine = agentMachine.provide({
    actors: {
      ...Object.fromEntries(branches.map(({ id, logic }) => [id, logic])),
      removeEverything: fromPromise(async ({ signal }): Promise<void> => {
        await control.down({ final: true }, signal);
      }),
    },
    actions: { report: (_, notice) => parts.environment.report(notice) },
  });
  const actor = createRoot(machine, {
    id: 'agent',
    input: { settings, branches: branches.map(({ id, input }) => ({ id, input })) },
    ...(parts.inspect && { inspect: parts.inspect }),
    ...(parts.clock && { clock: parts.clock }),
  });

  const ended = toPromise(actor).finally(() => stopping.abort(new Unavailable('the agent has stopped')));
  // Whoever calls `stop` hears of a failure.
  ended.catch(() => {});

  function faults(): string[] {
    const { crashes } = actor.getSnapshot().context;
    return branches
      .map(({ id }) => id)
      .filter((name) => !current(name)())
      .map((name) => `the ${name} branch is down, and will be started again: ${crashes[name]?.reason}`);
  }

  const { events, natsAccess, inspectorUrl, bundle } = parts;
  let isLoaded = false;
  let endStart = (): void => {};
  const started = new Promise<void>((resolve) => (endStart = resolve));
  const controls: Controls = {
    desired,
    applications,
    pipelines,
    fleet: { ...noHub(), ...fleetControl(), ...parts.fleet?.control },
    objectionToPurging: parts.fleet?.objectionToPurging,
    hubOf: parts.fleet?.hubOf,
    remotes: parts.remotes,
    events,
    natsAccess,
    inspectorUrl,
    bundle,
    nameMatcher: parts.nameMatcher ?? (async (glob) => (name) => name === glob),
    faults,
    started,
    stopped,
  };
  const control = agentControl(controls);

  return {
    actor,
    control,
    insight: agentInsight(controls),
    stopped,
    ingress: {
      faults: () => (isLoaded ? faults() : ['the desired state is not loaded yet']),
      async drop(to, upload, signal) {
        await started;
        return pipelines.drop(to, upload, signal);
      },
      dropForm: (to, form, signal) => started.then(() => pipelines.dropForm(to, form, signal)),
      deliver: (to, parcel, signal) => started.then(() => pipelines.deliver(to, parcel, signal)),
      route: (task) => started.then(() => pipelines.route(task)),
    },
    start(signal) {
      actor.start();
      // The load may outlast the wait of `signal`, whose caller hears of a failure.
      desired.loaded(stopped).then(
        () => (isLoaded = true),
        () => {},
      );
      return desired.loaded(signal).finally(endStart);
    },
    stop(removeWorkloads) {
      if (actor.getSnapshot().status === 'active') actor.send({ type: 'agent.stop', removeWorkloads });
      return ended;
    },
  };
}
