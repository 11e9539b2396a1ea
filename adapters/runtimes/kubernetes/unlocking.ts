import { unlockAll } from '../shared/locked-folders.ts';
import type { Parts, PodLifecycle } from './lifecycle.ts';
import { HELPER_LABEL, shortHash } from './names.ts';
import { hasEnded } from './pods/pod-state.ts';

/** Has each user who owns a folder in this one open it to all, in a Pod of the agent's own image. */
export async function unlockFolder(
  { api, pods, location, agentName }: Parts,
  lifecycle: PodLifecycle,
  folder: string,
  signal?: AbortSignal,
): Promise<void> {
  const image = (await location.ownPod(signal))?.spec?.containers[0]?.image;
  if (image === undefined) return;
  const name = `troupe-unlock-${shortHash(folder)}`;
  await unlockAll(folder, async (locked) => {
    for (const uid of new Set(locked.map((each) => String(each.uid)))) {
      await lifecycle.remove(name, signal);
      try {
        const open = ['-type', 'd', '-user', uid, '-exec', 'chmod', '777', '{}', ';'];
        const spec = {
          name,
          labels: { [HELPER_LABEL]: agentName },
          image,
          entrypoint: ['find', '/mnt', ...open],
          env: {},
          user: uid,
          mounts: [{ type: 'bind', source: folder, target: '/mnt', readOnly: false } as const],
        };
        await lifecycle.create(spec, signal);
        await lifecycle.start(name, signal);
        const pod = await pods.fetch(name, signal);
        if (pod) await pods.until(pod, hasEnded, signal, api.settings.callTimeoutMs);
      } finally {
        await lifecycle.remove(name).catch(() => {});
      }
    }
  });
}
