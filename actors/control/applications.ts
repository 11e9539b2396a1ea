import type { ActorRefFrom, AnyActorRef, Observer, Subscription } from 'xstate';
import { type ApplicationAccount, accountOf } from '../../machines/applications/application/account.ts';
import type { applicationMachine } from '../../machines/applications/application/application.machine.ts';
import type { ApplicationEvent } from '../../machines/applications/application/context.ts';
import { type ApplicationSnapshot, outcomeOf } from '../../machines/applications/application/status.ts';
import type { janitorMachine } from '../../machines/applications/janitor.machine.ts';
import { type Observation, ownerLabels } from '../../machines/applications/placement.ts';
import {
  applicationId,
  applicationsOf,
  JANITOR,
  type SupervisedChild,
  type supervisorMachine,
  watcherId,
} from '../../machines/applications/supervisor.machine.ts';
import type { watcherMachine } from '../../machines/applications/watcher.machine.ts';
import { Hopeless, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { certain } from '../../machines/kit/invariant.ts';
import type { Outage } from '../../machines/kit/outage.ts';
import { clockOf } from '../../machines/kit/tree.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { ApplicationsDeps } from '../applications/deps.ts';
import type { PreviousLogs } from '../applications/previous-logs.ts';
import { type Vault, WITHHELD } from '../applications/vault.ts';
import type { ApplicationControl, ApplicationStatus } from '../ports/control.ts';
import type { LogRequest, Runtime } from '../ports/runtime.ts';
import { containerCommands } from './application-containers.ts';
import { applicationLogs } from './application-logs.ts';
import { type ApplicationView, chosenMember, partsOfName } from './application-view.ts';
import { versionCommands } from './application-versions.ts';

type Supervisor = ActorRefFrom<typeof supervisorMachine>;
type Application = ActorRefFrom<typeof applicationMachine>;

interface Kept {
  readonly deps: ApplicationsDeps;
  readonly vault: Vault;
  readonly previous: PreviousLogs;
  readonly takeOvers: Set<string>;
}

/** Reads the charts' snapshots and sends them the user's requests. It decides nothing. */
export function applicationControl(
  { deps, vault, previous, takeOvers }: Kept,
  current: () => AnyActorRef | undefined,
): ApplicationControl {
  const supervisor = (): Supervisor | undefined => current() as Supervisor | undefined;
  const child = <Ref = AnyActorRef>(id: string): Ref | undefined =>
    supervisor()?.getSnapshot().children[id] as Ref | undefined;
  const supervisedOf = (name: string): SupervisedChild | undefined =>
    supervisor()?.getSnapshot().context.children.get(applicationId(name));
  const snapshotOf = (name: string): ApplicationSnapshot | undefined =>
    child<Application>(applicationId(name))?.getSnapshot();

  function mustExist(name: string): void {
    if (!supervisor()) throw new Unavailable('the supervisor is restarting; try again');
    if (!supervisedOf(name)) throw new NotFound(`no application is named ${name}`);
  }

  /** Follows the supervisor and one child, also into the child's next life. */
  function onChange(id: string, listener: () => void): () => void {
    let followed: { actor?: AnyActorRef; subscription?: Subscription } = {};
    const observer = (next: () => void): Observer<unknown> => ({ next, error: next, complete: next });
    const refollow = (): void => {
      const actor = child(id);
      if (actor === followed.actor) return;
      followed.subscription?.unsubscribe();
      followed = { actor, subscription: actor?.subscribe(observer(listener)) };
    };
    const subscription = supervisor()?.subscribe(
      observer(() => {
        refollow();
        listener();
      }),
    );
    refollow();
    return () => {
      subscription?.unsubscribe();
      followed.subscription?.unsubscribe();
    };
  }

  /** Resolves when `reached` says so, and rejects with what it throws. */
  async function until(id: string, reached: () => boolean, signal?: AbortSignal): Promise<void> {
    const asked = supervisor();
    let wake = (): void => {};
    const rouse = (): void => wake();
    const stopWatching = onChange(id, rouse);
    signal?.addEventListener('abort', rouse);
    try {
      for (;;) {
        signal?.throwIfAborted();
        if (asked?.getSnapshot().status !== 'active') throw new Unavailable('the supervisor has stopped');
        if (reached()) return;
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
    } finally {
      stopWatching();
      signal?.removeEventListener('abort', rouse);
    }
  }

  function untilApplication(
    name: string,
    reached: (now: ApplicationSnapshot) => boolean,
    signal?: AbortSignal,
  ): Promise<void> {
    return until(
      applicationId(name),
      () => {
        mustExist(name);
        const snapshot = snapshotOf(name);
        if (snapshot?.status !== 'active') throw new Unavailable(`${name} met an internal error; try again`);
        return reached(snapshot);
      },
      signal,
    );
  }

  async function operate(name: string, event: ApplicationEvent): Promise<void> {
    const type = event.type === 'choose' ? 'rollback' : event.type === 'renew' ? 'restart' : event.type;
    if (name.includes('/')) throw new Refused(`only a whole application can ${type}`);
    mustExist(name);
    await untilApplication(name, ({ context }) => {
      if (!context.loaded && context.storeOutage) throw new Unavailable(context.storeOutage.reason);
      return context.loaded;
    });
    child<Application>(applicationId(name))?.send(event);
    await untilApplication(name, (snapshot) => {
      const { spec, storeOutage } = snapshot.context;
      if (!spec) throw new Refused(`${name} is being deleted`);
      if (!snapshot.matches({ store: 'unwritable' })) return snapshot.matches({ store: 'saved' });
      throw new Unavailable(
        `the ${type} takes effect, but will not outlast the agent until it can be stored: ${storeOutage?.reason}`,
      );
    });
  }

  const watchersOutage = (): Outage | undefined =>
    child<ActorRefFrom<typeof watcherMachine>>(watcherId('containers'))?.getSnapshot().context.outage;

  function describe(name: string): Omit<ApplicationAccount, 'state'> & Pick<ApplicationStatus, 'state'> {
    const snapshot = snapshotOf(name);
    if (snapshot) return accountOf(snapshot, watchersOutage());
    const reason = `recovering from an internal error: ${supervisor()?.getSnapshot().context.crashes[applicationId(name)]?.reason}`;
    return { state: 'unknown', version: '', restarts: 0, reason, why: [{ reason }] };
  }

  const labelsOf = (name: string): Labels => ownerLabels(deps.environment.agentName, name);

  async function keepersOf(name: string): Promise<Runtime[]> {
    const keepers: Runtime[] = [];
    for (const runtime of [deps.containers, deps.host])
      if (await runtime.hasVolumes?.(labelsOf(name))) keepers.push(runtime);
    return keepers;
  }

  const view: ApplicationView = {
    deps,
    names() {
      const context = supervisor()?.getSnapshot().context;
      return context
        ? applicationsOf(context)
            .map(({ name }) => name)
            .sort()
        : [];
    },
    actorOf: (name) => child<Application>(applicationId(name)),
    async when(name, reached, signal) {
      await untilApplication(
        name,
        (snapshot) => {
          const { loaded, listingOutage, storeOutage } = snapshot.context;
          if (reached(snapshot)) return true;
          const trouble = listingOutage ?? (loaded ? undefined : storeOutage);
          if (trouble) throw new Unavailable(trouble.reason);
          return false;
        },
        signal,
      );
      return certain(snapshotOf(name)).context;
    },
    operate,
  };

  return {
    ...versionCommands(view, vault, takeOvers),
    ...containerCommands(view),

    has: (whole) => supervisedOf(partsOfName(whole).name) !== undefined,

    status: () =>
      view.names().map((name) => {
        const { state, version, restarts, reason } = describe(name);
        const isUncounted = snapshotOf(name)?.matches({ store: 'loading' }) !== false;
        return { name, state, version, restarts, ...(isUncounted && { uncounted: true as const }), reason };
      }),

    isUnseen(name) {
      const context = snapshotOf(name)?.context;
      return (
        !context ||
        (context.listingOutage ?? (context.record.usesEngine ? watchersOutage() : undefined)) !== undefined
      );
    },

    async why(whole) {
      const { name } = partsOfName(whole);
      mustExist(name);
      const { state, why } = describe(name);
      return why.map((remark) => ({ name, state, ...remark }));
    },

    async *logs(whole, request, signal) {
      const { name, member } = partsOfName(whole);
      const isMeant = (source: string): boolean => member === undefined || source === member;
      mustExist(name);
      // What is kept can be read while the runtime is away.
      const known = await view.when(
        name,
        ({ context }) => (context.listingOutage ? request.previous === true : context.seenAt !== undefined),
        signal,
      );
      if (member !== undefined && !request.previous) chosenMember(known, member);
      const untimed = known.seen.find((each) => isMeant(each.member) && !deps[each.place].stampsLogs);
      if (untimed && (request.since ?? request.timestamps))
        throw new Refused(
          `the log of ${untimed.member} has no times; for --since and --timestamps, name a container as ${name}/CONTAINER`,
        );
      if (request.previous) {
        const actor = child<Application>(applicationId(name));
        for (const workload of actor?.getSnapshot().context.seen ?? [])
          if (actor && workload.state === 'exited') await previous.keep(name, workload, clockOf(actor));
        for await (const line of previous.read(name, request.tail)) if (isMeant(line.source)) yield line;
        return;
      }
      const sources = {
        workloads: () => snapshotOf(name)?.context.seen.filter((each) => isMeant(each.member)),
        onChange: (listener: () => void) => onChange(applicationId(name), listener),
        async *lines(
          { place, id, secrets }: Observation,
          asked: LogRequest,
          stop: AbortSignal,
        ): AsyncGenerator<string, void, void> {
          if (!vault.knows(name, secrets)) return yield WITHHELD;
          for await (const line of deps[place].logs(id, asked, stop)) yield vault.scrub(name, line);
        },
      };
      yield* applicationLogs(sources, request, signal);
    },

    keepsData: async (name) => (await keepersOf(name)).length > 0,

    async purge(name, signal) {
      const supervised = supervisedOf(name);
      if (supervised?.kind === 'application' && supervised.spec)
        throw new Refused(`${name} is declared, so its data stays`);
      const keepers = await keepersOf(name);
      for (const runtime of keepers) await runtime.removeVolumes?.(labelsOf(name), signal);
      return keepers.length > 0;
    },

    stop: (name) => operate(name, { type: 'stop' }),
    start: (name) => operate(name, { type: 'start' }),
    async restart(whole) {
      const { name, member } = partsOfName(whole);
      if (member === undefined) return operate(name, { type: 'restart' });
      const context = await view.when(name, (now) => now.context.loaded);
      if (context.record.stopped) throw new Refused(`${name} is stopped; "troupe start ${name}" starts it`);
      return operate(name, { type: 'renew', member: chosenMember(context, member) });
    },

    async settled(name, signal) {
      mustExist(name);
      await untilApplication(
        name,
        (snapshot) => {
          const outcome = outcomeOf(snapshot);
          if (outcome?.failure !== undefined)
            throw new (outcome.isRolledBack ? Hopeless : Refused)(`${name}: ${outcome.failure}`);
          return outcome !== undefined;
        },
        signal,
      );
    },

    async gone(name, signal) {
      const isLeaving = (supervised = supervisedOf(name)): boolean =>
        supervised?.kind === 'application' && !supervised.spec;
      // One that is declared again meanwhile will never be gone.
      await until(applicationId(name), () => !isLeaving(), signal);
      const sweeping = (): boolean | undefined =>
        child<ActorRefFrom<typeof janitorMachine>>(JANITOR)?.getSnapshot().children.sweep !== undefined;
      await until(JANITOR, () => !sweeping(), signal);
    },
  };
}
