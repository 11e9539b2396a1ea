import type { AnyActorRef } from 'xstate';
import type { Device } from '../device.ts';
import type { World } from '../world.ts';
import { type Invariant, unless } from './invariant.ts';
import { pageIn, storedLedger } from './journal.ts';

/** Each is contained and started again, which would hide the fault behind it. */
const CRASHES = ['actor.crashed', 'task.error', 'pipeline.error', 'agent.branch-failed'];

export const noActorFails: Invariant = ({ world }) => {
  world.on(
    'reported',
    ({ type, message }) => CRASHES.includes(type) && world.violate('no actor throws', message),
  );
  return {};
};

/** The rows that an entry's pages and changes add up to. */
function rowsApart(world: World, entry: any): unknown[] {
  const { pages = [], changes = [] } = entry?.apart ?? {};
  return [
    ...new Map<string, unknown>([...pages.flatMap((page) => pageIn(world, page)), ...changes]).values(),
  ];
}

/** Every stored payload that is named in something which NATS keeps and has not used up. */
function namedPayloads(world: World): string[] {
  const kept = [...world.nats.tasks()].map(({ task, stored: { inbox, outputs, setAside } }) => {
    const ledger = storedLedger(world, task);
    const unmoved = inbox.entries.slice(Math.max(0, (ledger?.inboxCursor ?? 0) - inbox.trimmed));
    return JSON.stringify([
      ledger,
      rowsApart(world, ledger),
      unmoved,
      [...outputs.values()].map(({ entries }) => entries),
      [...setAside.values()],
    ]);
  });
  return kept.join().match(/koalja-file:[^"\\]+/g) ?? [];
}

export const payloadsStay: Invariant = ({ world, devices }) => {
  let count = 0;
  const missing = () =>
    unless(
      'no payload that is needed is removed',
      'missing',
      namedPayloads(world).filter((uri) => !world.payload(uri)),
    );
  world.on('landed', ({ name }) => {
    const found = name.endsWith('.sweep') && world.payloadCount() < count ? missing() : undefined;
    if (found) world.violate(found.invariant, found.detail);
    count = world.payloadCount();
  });
  return {
    atRest: missing,
    async inspect() {
      if (!world.scenario.pipeline) return;
      for (const device of world.scenario.fleet ? devices : devices.slice(0, 1)) device.sweep();
      await world.clock.sleep(2000);
      const named = new Set(namedPayloads(world).map((uri) => /[0-9a-f]{64}/.exec(uri)?.[0]));
      // Retention by age may trim more after the sweep, and a clock that was set back makes payloads look young.
      const isStill =
        !world.scenario.pipeline.retention && !world.scenario.steps.some((step) => step.do === 'stepClock');
      if (isStill && world.payloadCount() > named.size)
        world.violate(
          'a sweep removes what nothing needs',
          `${world.payloadCount()} payloads are left, and ${named.size} are named`,
        );
    },
  };
};

function below(actor: AnyActorRef): AnyActorRef[] {
  return [
    actor,
    ...Object.values<any>(actor.getSnapshot().children ?? {})
      .filter(Boolean)
      .flatMap(below),
  ];
}

function pathOf(actor: AnyActorRef): string {
  return actor._parent ? `${pathOf(actor._parent)}/${actor.id}` : actor.id;
}

/** An actor whose state was left in the step that made it is never started, and says `active` for ever. */
const STARTED = 1;
const ACTORS = 'no actor or timer is left behind';
const WORKLOADS = 'no container, network or workspace is left behind';
/** An agent with nothing to do keeps a timer for each runtime, its source, retention and strays. */
const IDLE_TIMERS = 5;
/** In a fleet it also registers, clears its cache and follows the lease on retention. */
const IDLE_FLEET_TIMERS = 9;
const KEPT_FAILURES = 5;

export const nothingLeaks: Invariant = ({ world, devices }) => {
  const { fleet } = world.scenario;
  const workspaces = ({ files }: Device) => files.disk.list('/files/work') ?? [];
  const living = ({ agent }: Device) =>
    [...(agent?.actors ?? [])].filter(
      (actor) => actor._processingStatus === STARTED && actor.getSnapshot().status === 'active',
    );
  const orphans = (device: Device) => {
    const tree = new Set(device.agent ? below(device.agent.actor) : []);
    return living(device).filter((actor) => !tree.has(actor));
  };

  /** A long-lived executor stays, and so do the containers of the last few failures. */
  function spentRuns({ engine, name: agent }: Device): string[] {
    return (world.scenario.pipeline?.tasks ?? []).flatMap(({ name, kind }) => {
      const runs = engine.workloads({ 'troupe.task': name });
      const { failedRuns = [] } = storedLedger(world, name) ?? {};
      const others = runs.filter(
        ({ alive, labels }) =>
          alive || !failedRuns.slice(-KEPT_FAILURES).includes(labels['troupe.run'] ?? ''),
      );
      const isOwner = !fleet || world.ownerOf(name) === agent;
      const staying = Number(isOwner && (kind === 'custom' || kind === 'server'));
      const serving = others.filter(({ alive }) => alive).slice(0, staying);
      return others.filter((run) => !serving.includes(run)).map((run) => `${run.name} (${run.state})`);
    });
  }

  return {
    atRest() {
      const found = unless(ACTORS, 'running outside the tree', devices.flatMap(orphans).map(pathOf));
      // An agent learns that it has lost a task only when it next writes, and keeps its runs until then.
      if (found || (devices.length > 1 && !fleet)) return found;
      const present = devices.filter(({ lost }) => !lost);
      const spentFolders = (device: Device) => {
        const alive = device.engine.running().map(({ labels }) => `-${labels['troupe.run']}`);
        return workspaces(device).filter((name) => !alive.some((tag) => name.endsWith(tag)));
      };
      return (
        unless(WORKLOADS, 'finished runs', present.flatMap(spentRuns)) ??
        unless(WORKLOADS, 'workspaces of finished runs', present.flatMap(spentFolders))
      );
    },

    whenEmpty() {
      const all = <T>(of: (device: Device) => Iterable<T>) => devices.flatMap((device) => [...of(device)]);
      const watched = [...world.nats.tasks()].map(({ task }) => task);
      return (
        unless(
          WORKLOADS,
          'workloads',
          all((device) => device.workloads()).map(({ name, state }) => `${name} (${state})`),
        ) ??
        unless(
          WORKLOADS,
          'networks',
          all(({ engine }) => engine.networks.keys()),
        ) ??
        unless(WORKLOADS, 'workspaces', all(workspaces)) ??
        unless(
          ACTORS,
          'listeners on ports',
          all(({ services }) => services.open.keys()),
        ) ??
        unless(ACTORS, 'running outside the tree', all(orphans).map(pathOf)) ??
        unless(
          ACTORS,
          'still running',
          all(living)
            .map(pathOf)
            .filter((path) => /\/(application|pipeline):/.test(path)),
        ) ??
        unless(
          ACTORS,
          'timers',
          all(({ agent }) => [agent?.life.timers.size ?? 0]).filter(
            (size) => size > (fleet ? IDLE_FLEET_TIMERS : IDLE_TIMERS),
          ),
        ) ??
        unless('a purge leaves no data', 'tasks in NATS', watched) ??
        // A fleet's payloads wait for the next sweep.
        unless('a purge leaves no data', 'payloads', [world.files.payloadCount()].filter(Boolean))
      );
    },
  };
};
