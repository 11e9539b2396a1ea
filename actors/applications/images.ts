import { fromCallback, fromPromise } from 'xstate';
import type {
  fetchEffects,
  ImageOrder,
  janitorEffects,
  PullEvent,
} from '../../machines/applications/effects.ts';
import { type PinnedImage, pinnedImages } from '../../machines/applications/version/record.ts';
import { loginSecrets } from '../../machines/applications/version/version.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import type { Image, ImageRequest, Runtime } from '../ports/runtime.ts';
import type { ApplicationsDeps, ApplicationsRecord } from './deps.ts';
import type { Vault } from './vault.ts';

/**
 * By application, the images that it has fetched and no record pins yet. They are kept from the janitor,
 * which may sweep for another application meanwhile.
 */
export type Holds = Map<string, Map<string, string>>;

const PROGRESS_EVERY_MS = 250;

const imageKey = (id: string): string => `image/${id}`;
const KEEPING = 'keeping';

const pinOf = ({ id, digest, check }: Image): PinnedImage => ({ imageId: id, digest, check });

export async function findImage(
  runtime: Runtime,
  request: Pick<ImageRequest, 'image' | 'inAdvance'>,
  signal: AbortSignal,
): Promise<PinnedImage | undefined> {
  try {
    return pinOf(await runtime.ensureImage({ ...request, pull: 'never' }, signal));
  } catch (error) {
    if (error instanceof Refused) return undefined;
    throw error;
  }
}

export async function loginFor(
  vault: Vault,
  { spec, container }: Pick<ImageOrder, 'spec' | 'container'>,
): Promise<ImageRequest['auth']> {
  if (!container.auth) return undefined;
  const { fromSecret, ...login } = container.auth;
  const password = fromSecret && (await vault.resolve(spec.name, loginSecrets(spec))).text(fromSecret);
  return { ...login, password };
}

/** The effects that get images, and remove those that we pulled and no longer need. */
export function imageEffects(
  { containers, records, environment }: ApplicationsDeps,
  vault: Vault,
  holds: Holds,
): typeof fetchEffects & typeof janitorEffects {
  function hold(application: string, container: string, id: string): void {
    holds.set(application, (holds.get(application) ?? new Map<string, string>()).set(container, id));
  }

  async function requestFor(order: ImageOrder): Promise<ImageRequest> {
    const { image, forcePull: forced, pull, build, platform } = order.container;
    return {
      image: order.digest ?? image,
      pull: pull === 'never' ? pull : 'always',
      ...(build && !order.digest && { build }),
      ...(platform && { platform }),
      inAdvance: true,
      forced,
      auth: await loginFor(vault, order),
    };
  }

  async function pull(
    order: ImageOrder,
    send: (event: PullEvent) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const application = order.spec.name;
    let told = { at: Number.NEGATIVE_INFINITY, doneBytes: -1, step: '' };
    const onProgress: ImageRequest['onProgress'] = ({ doneBytes, totalBytes, step = '' }) => {
      const at = environment.now();
      const isNews = doneBytes !== told.doneBytes && Math.abs(at - told.at) >= PROGRESS_EVERY_MS;
      if (!isNews && step === told.step) return;
      told = { at, doneBytes, step };
      send({ type: 'pull.progress', doneBytes, totalBytes, ...(step && { step }) });
    };
    try {
      const request = { ...(await requestFor(order)), onProgress };
      const image = await containers.ensureImage(request, signal);
      const { id, pulled, pullFailure } = image;
      if (!signal.aborted) hold(application, order.container.name, id);
      // On a full disk the image merely stays for good, which is no reason to fail the pull.
      if (pulled) await records.put(imageKey(id), { kind: 'image', id }).catch(() => {});
      send({
        type: 'pull.done',
        image: pinOf(image),
        failure: pullFailure && vault.scrub(application, pullFailure),
      });
    } catch (error) {
      send({ type: 'pull.failed', reason: vault.scrub(application, messageOf(error)) });
    }
  }

  /** No container of ours uses the images that a rollback needs, so a prune would take them. */
  async function keepFallbacks(stored: readonly ApplicationsRecord[], signal: AbortSignal): Promise<void> {
    const pins = stored.flatMap(
      (entry) => (entry.kind === 'application' && entry.record.fallback?.pins) || [],
    );
    const keeping = stored.some(({ kind }) => kind === 'keeping');
    if (!containers.keepImages || (pins.length === 0 && !keeping)) return;
    if (!keeping) await records.put(KEEPING, { kind: 'keeping' });
    await containers.keepImages(
      environment.agentName,
      [...new Set(pins.map(({ imageId }) => imageId))],
      signal,
    );
    if (pins.length === 0) await records.delete(KEEPING);
  }

  return {
    findImage: fromPromise(async ({ input: { application, container, image }, signal }) => {
      const found = await findImage(containers, { image, inAdvance: true }, signal);
      if (found && !signal.aborted) hold(application, container, found.imageId);
      return found;
    }),

    pull: fromCallback(({ input, sendBack }) => {
      const cancel = new AbortController();
      void pull(input, sendBack, cancel.signal);
      return () => cancel.abort();
    }),

    sweep: fromPromise(async ({ signal }) => {
      const held = (): string[] => [...holds.values()].flatMap((images) => [...images.values()]);
      // A hold ends when a record takes over, so holds are read both before and after the records.
      const needed = new Set(held());
      const stored = [...(await records.all()).values()];
      const keeping = keepFallbacks(stored, signal);
      // On a full disk this fails, and the removals below make room for its next try.
      await Promise.allSettled([keeping]);
      for (const entry of stored) {
        if (entry.kind === 'application') for (const id of pinnedImages(entry.record)) needed.add(id);
      }
      for (const entry of stored) {
        if (entry.kind !== 'image' || needed.has(entry.id) || held().includes(entry.id)) continue;
        if (await containers.removeImage(entry.id, signal)) await records.delete(imageKey(entry.id));
      }
      await keeping;
    }),
  };
}
