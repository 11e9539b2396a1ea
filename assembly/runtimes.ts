import type { RuntimeDefinition } from '../actors/ports/runtime.ts';

/** By the name that `--runtime` gives. They load on demand, since client commands need only the names. */
export const RUNTIMES: Readonly<Record<string, () => Promise<{ definition: RuntimeDefinition }>>> = {
  docker: () => import('../adapters/runtimes/docker/index.ts'),
  kubernetes: () => import('../adapters/runtimes/kubernetes/index.ts'),
  process: () => import('../adapters/runtimes/process/index.ts'),
};

export async function loadRuntimes(): Promise<Map<string, RuntimeDefinition>> {
  const entries = Object.entries(RUNTIMES).map(
    async ([name, load]) => [name, (await load()).definition] as const,
  );
  return new Map(await Promise.all(entries));
}
