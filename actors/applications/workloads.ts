import { fromCallback, fromPromise } from 'xstate';
import {
  type applicationEffects,
  type containerEffects,
  type healthEffects,
  ImageLost,
  type MadeWorkload,
  type MemberOrder,
  type WithOthers,
  type WatchEvent,
  type watcherEffects,
} from '../../machines/applications/effects.ts';
import {
  fingerprint,
  membersOf,
  ownerLabels,
  type Place,
  placeOf,
} from '../../machines/applications/placement.ts';
import type { ApplicationSettings } from '../../machines/applications/settings.ts';
import { secretsOfMember } from '../../machines/applications/version/version.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { clockOf } from '../../machines/kit/tree.ts';
import { LABEL, type Labels, type Workload } from '../../machines/workloads/workload.ts';
import type { ApplicationsDeps } from './deps.ts';
import { findImage, loginFor } from './images.ts';
import { sight } from './interruptions.ts';
import type { PreviousLogs } from './previous-logs.ts';
import { discreetly, type Vault } from './vault.ts';
import { workloadSpecOf } from './workload-spec.ts';

type Effects = Pick<typeof applicationEffects, 'survey' | 'create' | 'start' | 'remove' | 'tidy'> &
  Pick<typeof containerEffects, 'examine'> &
  typeof healthEffects &
  typeof watcherEffects;

const placesOf = (engine: boolean): Place[] => (engine ? ['host', 'containers'] : ['host']);

/** The effects that ask or tell a runtime about workloads. */
export function workloadEffects(
  deps: ApplicationsDeps,
  settings: ApplicationSettings,
  vault: Vault,
  previous: PreviousLogs,
  takeOvers: Set<string>,
): Effects {
  const { environment } = deps;
  const agentLabels = { [LABEL.agent]: environment.agentName };

  /** Both places may be one runtime, so each takes only its own. */
  async function list(place: Place, labels: Labels, signal: AbortSignal): Promise<Workload[]> {
    return (await deps[place].list(labels, signal)).filter((workload) => placeOf(workload.labels) === place);
  }

  async function create(order: MemberOrder, signal: AbortSignal): Promise<MadeWorkload> {
    const { release, member } = order;
    const uses = membersOf(release.spec).flatMap((each) =>
      each.name === member ? secretsOfMember(each) : [],
    );
    const { place, workload } = workloadSpecOf(deps, order, await vault.resolve(release.spec.name, uses));
    const container = release.spec.containers.find(({ name }) => name === member);
    // The image is most likely there, so a login that is gone must not keep a container from healing.
    const imageAuth =
      container && (await loginFor(vault, { spec: release.spec, container }).catch(() => undefined));
    const takesOver = settings.takeOver || takeOvers.has(release.spec.name);
    const given = { ...workload, ...(imageAuth && { imageAuth }), ...(takesOver && { takesOver }) };
    try {
      const { id } = await discreetly(vault, release.spec.name, () => deps[place].create(given, signal));
      takeOvers.delete(release.spec.name);
      return { member, id, place };
    } catch (error) {
      const { image } = workload;
      const lost =
        error instanceof Refused && image && !(await findImage(deps.containers, { image }, signal));
      throw lost ? new ImageLost('its image was removed from the device') : error;
    }
  }

  return {
    survey: fromPromise(async ({ input: { name, engine }, signal }) => {
      const labels = ownerLabels(environment.agentName, name);
      const lists = await Promise.all(placesOf(engine).map((place) => list(place, labels, signal)));
      const seen = await Promise.all(lists.flat().map((workload) => sight(deps, workload, signal)));
      return { seen, at: environment.now(), engine };
    }),

    create: fromPromise(({ input, signal }) => withOthers(input, (order) => create(order, signal))),

    start: fromPromise(({ input, signal }) =>
      withOthers<MadeWorkload>(input, async ({ member, id, place }) => {
        await discreetly(vault, input.name, () => deps[place].start(id, signal));
        return { member, id, place };
      }),
    ),

    examine: fromPromise(async ({ input: { name, workload }, signal, system }) => {
      const luck = environment.random();
      if (!workload || workload.state === 'created') return { logTail: [], luck };
      const [found, lines] = await Promise.all([
        deps[workload.place].inspect(workload.id, signal),
        previous.take(name, workload, clockOf({ system })),
      ]);
      const ranMs = Date.parse(found?.finishedAt ?? '') - Date.parse(found?.startedAt ?? '');
      return {
        exitCode: found?.exitCode,
        outOfMemory: found?.outOfMemory,
        reason: found?.reason && vault.scrub(name, found.reason),
        ranMs: ranMs >= 0 ? ranMs : undefined,
        logTail: lines.slice(-settings.logTailLines),
        luck,
      };
    }),

    remove: fromPromise(async ({ input: { name, workloads }, signal, system }) => {
      const removals = workloads.map(async (workload) => {
        const { place, id, state, graceMs } = workload;
        // A workload that will not stop gracefully is killed by its removal.
        if (state === 'running') await deps[place].stop(id, graceMs, signal).catch(unlessRefused);
        await previous.keep(name, workload, clockOf({ system }));
        await deps[place].remove(id, signal);
      });
      await Promise.allSettled(removals);
      await Promise.all(removals);
    }),

    tidy: fromPromise(async ({ input: { name, engine }, signal }) => {
      const labels = ownerLabels(environment.agentName, name);
      await Promise.all(placesOf(engine).map((place) => deps[place].tidy(labels, signal)));
    }),

    probe: fromPromise(async ({ input: { application, place, id, probe, timeoutMs }, signal }) => {
      const problem = await discreetly(vault, application, () =>
        deps[place].probe(id, probe, timeoutMs ?? settings.probeMs, signal),
      ).catch((error: unknown) => {
        if (error instanceof Refused) return error.message;
        throw error;
      });
      return problem === undefined ? undefined : vault.scrub(application, problem);
    }),

    list: fromPromise(async ({ input: { place }, signal }) => {
      const groups = new Map<string, Workload[]>();
      for (const workload of await list(place, agentLabels, signal)) {
        const application = workload.labels[LABEL.application];
        if (application !== undefined)
          groups.set(application, [...(groups.get(application) ?? []), workload]);
      }
      return [...groups].map(([application, workloads]) => ({
        application,
        fingerprint: fingerprint(workloads),
      }));
    }),

    watch: fromCallback(({ input: { place }, sendBack }) => {
      const send: (event: WatchEvent) => void = sendBack;
      return deps[place].watch(agentLabels, (event) => {
        if (event.type !== 'changed') return send({ type: `stream.${event.type}` });
        const application = event.labels[LABEL.application];
        if (application !== undefined && placeOf(event.labels) === place) {
          send({ type: 'stream.changed', application });
        }
      });
    }),
  };
}

async function withOthers<Order>(
  first: WithOthers<Order>,
  act: (order: Order) => Promise<MadeWorkload>,
): Promise<MadeWorkload[]> {
  const calls = [first, ...first.others].map(act);
  const outcomes = await Promise.allSettled(calls);
  await calls[0];
  return outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? outcome.value : []));
}

function unlessRefused(error: unknown): void {
  if (!(error instanceof Refused)) throw error;
}
