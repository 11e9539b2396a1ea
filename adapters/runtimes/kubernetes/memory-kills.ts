import type { V1Pod } from '@kubernetes/client-node';
import { LRUCache } from 'lru-cache';
import { COUNT_MEMORY_KILLS } from '../../../machines/workloads/memory-kills.ts';
import { checkWithin } from '../shared/probes.ts';
import { execute } from './api/sockets.ts';
import type { Parts } from './lifecycle.ts';
import { CONTAINER } from './names.ts';
import { idOf, nameOf, workloadOf } from './pods/pod-state.ts';

const KILLED = 'troupe-out-of-memory';

/** It succeeds if nothing was killed and it is worth asking again. */
const SCRIPT = `${COUNT_MEMORY_KILLS}
troupe_count_kills
[ "\${troupe_kills:-0}" = 0 ] || { echo ${KILLED}; exit 1; }
read -r whole <"\${troupe_counter%/*}/memory.oom.group"
[ -n "$troupe_kills" ] && [ "$whole" != 1 ]`;

function hasMemoryLimit({ spec }: V1Pod): boolean {
  return spec?.containers.find(({ name }) => name === CONTAINER)?.resources?.limits?.memory !== undefined;
}

/**
 * With cgroup v2 a kill for memory usually ends the whole container. Elsewhere a Pod's status shows it only at the
 * end, so a running container is asked itself.
 */
export class PodMemoryKills {
  readonly #parts: Pick<Parts, 'api' | 'pods'>;
  /** Pods that would end as a whole, or that have no shell. */
  readonly #notWorthAsking = new LRUCache<string, true>({ max: 1000 });

  constructor(parts: Pick<Parts, 'api' | 'pods'>) {
    this.#parts = parts;
  }

  async struck(name: string, signal?: AbortSignal): Promise<boolean> {
    const { api, pods } = this.#parts;
    const pod = await pods.find(name, signal);
    if (!pod || workloadOf(pod).state !== 'running') return false;
    if (!hasMemoryLimit(pod) || this.#notWorthAsking.has(idOf(pod))) return false;
    let verdict: string | undefined;
    await checkWithin(api.settings.callTimeoutMs, [signal, api.closed], async (over) => {
      verdict = await execute(api, nameOf(pod), ['/bin/sh', '-c', SCRIPT], over);
      return undefined;
    });
    if (verdict === undefined) return false;
    if (verdict.includes(KILLED)) return true;
    this.#notWorthAsking.set(idOf(pod), true);
    return false;
  }
}
