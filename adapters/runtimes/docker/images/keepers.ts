import { createHash } from 'node:crypto';
import { listContainers } from '../containers.ts';
import { type Engine, tolerate } from '../engine/engine.ts';
import { volumesOfImage } from '../volumes.ts';

const KEEPER = 'troupe.keeper';

/**
 * `docker image prune --all` spares only the images of containers. So each of these images gets a container that
 * is never started, and the owner's other keepers go.
 */
export async function keepImages(
  engine: Engine,
  owner: string,
  ids: readonly string[],
  signal?: AbortSignal,
): Promise<void> {
  const keepers = await listContainers(engine, { label: [`${KEEPER}=${owner}`] }, signal);
  for (const id of ids) {
    if (keepers.some(({ ImageID }) => ImageID === id)) continue;
    const name = `troupe-keep-${createHash('sha256').update(`${owner}/${id}`).digest('hex').slice(0, 12)}`;
    // Each VOLUME would get a volume, which stays if someone else removes the keeper.
    const targets = (await volumesOfImage(engine, id, signal).catch(tolerate(404))) ?? [];
    const body = {
      Image: id,
      Entrypoint: ['/troupe-runs-nothing'],
      Labels: { [KEEPER]: owner },
      HostConfig: { NetworkMode: 'none', Mounts: targets.map((Target) => ({ Type: 'tmpfs', Target })) },
    };
    await engine
      .call({ what: `keep the image ${id}`, signal }, (docker, abortSignal) =>
        docker.createContainer({ _query: { name }, _body: body, abortSignal } as never),
      )
      // 404: the image is gone already. 409: an earlier call got there first.
      .catch(tolerate(404, 409));
  }
  for (const { Id, ImageID } of keepers) {
    if (ids.includes(ImageID)) continue;
    await engine
      .call({ what: `let go of the image ${ImageID}`, signal }, (docker, abortSignal) =>
        docker.getContainer(Id).remove({ v: true, abortSignal }),
      )
      .catch(tolerate(404, 409));
  }
}
