import type { Image, ImageRequest } from '../../../../actors/ports/runtime.ts';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { isLocalName, isOutOfReach, OutOfReach } from '../../shared/registry.ts';
import { cancelled, duration } from '../../shared/signals.ts';
import { getJson } from '../client/client.ts';
import { type Login, type StoredLogin, storedLogin, withoutSecrets } from '../client/logins.ts';
import { type Engine, EngineRefusal, tolerate } from '../engine/engine.ts';
import { chunksOf, messagesOf } from '../engine/streams.ts';
import { type CheckConfig, imageCheckOf } from './image-check.ts';

interface PullMessage {
  readonly id?: string;
  readonly status?: string;
  readonly progressDetail?: { readonly current?: number; readonly total?: number };
  readonly error?: string;
  readonly errorDetail?: { readonly message?: string };
}

interface ImageDetails {
  readonly Id: string;
  readonly RepoDigests?: readonly string[] | null;
  readonly Config?: CheckConfig & { readonly Entrypoint?: string[] | null; readonly Cmd?: string[] | null };
}

/** Loose, as the engine has the last word. It only keeps a name from changing the meaning of a URL. */
const REFERENCE = /^[\w[][\w.:@[\]-]*(?:\/\w[\w.:@-]*)*$/;
/** The engine reads a name such as `db` as the start of any image's id. An id as it prints them has 12 digits. */
const NAME_LIKE_AN_ID = /^[\da-f]{1,11}$/;

export async function ensureImage(
  engine: Engine,
  request: ImageRequest,
  signal?: AbortSignal,
): Promise<Image> {
  const { image, pull } = request;
  const local = await findImage(engine, image, signal);
  if (local && pull !== 'always') return { ...local, pulled: false };
  if (pull === 'never') throw new Refused(`the image ${image} is not on this machine, and may not be pulled`);

  if (request.build) {
    const { build } = request;
    const { buildImage } = await import('./build.ts');
    await engine.scoped(signal, (scope) => buildImage(engine, request, build, scope));
    // It is not ours to remove: no registry could give it again.
    return ensureImage(engine, { image, pull: 'never' }, signal);
  }

  // The image may be here under another name, and is then not ours to remove.
  const before = await engine.call({ what: 'list images', signal }, (docker, abortSignal) =>
    docker.listImages({ abortSignal }),
  );
  const used = await engine.scoped(signal, (scope) => loginFor(request, scope.signal));
  try {
    await engine.scoped(signal, (scope) =>
      engine.pulls.run(scope.signal, () => pullImage(engine, request, used.login, scope)),
    );
  } catch (error) {
    if (signal?.aborted || engine.closed.aborted) throw cancelled();
    const failure = pullFailure(image, used, error);
    if (local && isLocalName(request, failure.message)) return { ...local, pulled: false };
    if (local && failure instanceof OutOfReach)
      return { ...local, pulled: false, pullFailure: failure.message };
    throw failure;
  }
  const found = await findImage(engine, image, signal);
  if (!found) throw new Unavailable(`cannot pull ${image}: the pull ended without the image`);
  return { ...found, pulled: found.id !== local?.id && !before.some(({ Id }) => Id === found.id) };
}

export async function removeImage(engine: Engine, id: string, signal?: AbortSignal): Promise<boolean> {
  checkReference(id);
  await engine
    .call({ what: `remove the image ${id}`, signal }, (docker, abortSignal) =>
      docker.getImage(id).remove({ abortSignal }),
    )
    .catch(tolerate(404, 409));
  return (await findImage(engine, id, signal)) === undefined;
}

function checkReference(image: string): void {
  if (!REFERENCE.test(image)) throw new Refused(`${JSON.stringify(image)} is not a valid image name`);
}

async function findImage(
  engine: Engine,
  image: string,
  signal?: AbortSignal,
): Promise<Omit<Image, 'pulled'> | undefined> {
  checkReference(image);
  const reference = NAME_LIKE_AN_ID.test(image) ? `${image}:latest` : image;
  const found = await engine
    .call({ what: `look up the image ${image}`, signal }, (docker, abortSignal) =>
      getJson<ImageDetails>(docker, `/images/${reference}/json`, abortSignal),
    )
    .catch(tolerate(404));
  if (!found) return undefined;
  const { Id, RepoDigests, Config } = found;
  const digest = RepoDigests?.find((each) => repositoryOf(each) === repositoryOf(image));
  const check = imageCheckOf(Config ?? {});
  return {
    id: Id,
    defaults: { entrypoint: Config?.Entrypoint ?? [], args: Config?.Cmd ?? [] },
    ...(digest && { digest }),
    ...(check && { check }),
  };
}

/** As the engine writes it: without Docker Hub's own prefixes. */
function repositoryOf(image: string): string {
  return image.replace(/(:[^/@]*)?(@.*)?$/, '').replace(/^((index\.)?docker\.io\/)?(library\/)?/, '');
}

async function loginFor({ image, auth }: ImageRequest, signal: AbortSignal): Promise<StoredLogin> {
  if (!auth) return storedLogin(image, signal);
  const { username, password, serverAddress: serveraddress, email } = auth;
  return { login: { username, password, serveraddress, email } };
}

async function pullImage(
  engine: Engine,
  { image, platform, onProgress }: ImageRequest,
  auth: Login | undefined,
  scope: AbortController,
): Promise<void> {
  const { pullStallMs } = engine.settings;
  const stalled = new OutOfReach(`no progress for ${duration(pullStallMs)}`);
  const stall = setTimeout(() => scope.abort(stalled), pullStallMs);
  const layers = new Map<string, { done: number; total: number }>();
  try {
    const reply = await engine.open({ what: 'pull', timeoutMs: pullStallMs, refusesWith500: true }, scope, {
      method: 'POST',
      path: '/images/create',
      // With neither tag nor digest the engine would pull every tag.
      query: {
        fromImage: /[:@][^/]*$/.test(image) ? image : `${image}:latest`,
        ...(platform && { platform }),
      },
      auth,
    });
    for await (const message of messagesOf<PullMessage>(chunksOf(reply, scope.signal))) {
      stall.refresh();
      // The status is 200 by now, whatever goes wrong.
      if (message.error || message.errorDetail) {
        throw new Refused(message.errorDetail?.message ?? message.error ?? 'the engine gave no reason');
      }
      if (!countProgress(layers, message)) continue;
      const all = [...layers.values()];
      onProgress?.({
        doneBytes: all.reduce((sum, { done }) => sum + done, 0),
        totalBytes: all.reduce((sum, { total }) => sum + total, 0),
      });
    }
  } finally {
    clearTimeout(stall);
  }
}

function countProgress(layers: Map<string, { done: number; total: number }>, message: PullMessage): boolean {
  const { id = '', status, progressDetail: { current = 0, total = 0 } = {} } = message;
  const known = layers.get(id);
  if (status === 'Downloading' && total > 0) layers.set(id, { done: current, total });
  else if (status === 'Download complete' && known) known.done = known.total;
  else return false;
  return true;
}

function pullFailure(image: string, { login, trouble }: StoredLogin, error: unknown): Error {
  let said = error instanceof EngineRefusal ? error.said : messageOf(error).replace(/^cannot pull: /, '');
  const outOfReach = error instanceof Refused ? isOutOfReach(image, said) : error instanceof OutOfReach;
  const passing = !(error instanceof Refused) || /no space left/i.test(said);
  said = withoutSecrets(said, [login]) + (trouble ? ` (${trouble})` : '');
  return new (outOfReach ? OutOfReach : passing ? Unavailable : Refused)(`cannot pull ${image}: ${said}`);
}
