import type { V1Pod } from '@kubernetes/client-node';
import type { RuntimeEvent } from '../../../../actors/ports/runtime.ts';
import { carries, isWorkloadName, type Labels } from '../../../../machines/workloads/workload.ts';
import { cancelled, childController, pause } from '../../shared/signals.ts';
import { type Api, PODS, tolerate } from '../api/api.ts';
import { Informer } from '../api/informer.ts';
import { givenLabels, selectorOf } from '../names.ts';
import { idOf, nameOf, workloadOf } from './pod-state.ts';

const nameIn = (id: string): string => id.split('.')[0] ?? '';

function ifMeant(id: string, pod: V1Pod | undefined): V1Pod | undefined {
  return pod && givenLabels(pod) && (id === nameOf(pod) || id === idOf(pod)) ? pod : undefined;
}

/** Finds and follows our Pods. An `id` may also be a name. */
export class Pods {
  readonly #api: Api;
  readonly #cache: Informer<V1Pod>;

  constructor(api: Api) {
    this.#api = api;
    this.#cache = new Informer(api, PODS, selectorOf({}));
  }

  note(pod: V1Pod): V1Pod {
    if (givenLabels(pod)) this.#cache.note(pod);
    return pod;
  }

  /** Whichever Pod has this name, even one that is not ours. */
  async holderOf(name: string, signal?: AbortSignal): Promise<V1Pod | undefined> {
    const known = this.#cache.get(name);
    const call = { what: `look for ${name}`, kind: PODS, name, signal };
    const pod = await this.#api.json<V1Pod>(call).catch(tolerate(404));
    if (!pod && known) this.#cache.noteDeleted(known);
    return pod && this.note(pod);
  }

  /** Asks the API server. */
  async fetch(id: string, signal?: AbortSignal): Promise<V1Pod | undefined> {
    return isWorkloadName(nameIn(id)) ? ifMeant(id, await this.holderOf(nameIn(id), signal)) : undefined;
  }

  /** From the cache if it is there. That a Pod is gone is only ever the API server's word. */
  async find(id: string, signal?: AbortSignal): Promise<V1Pod | undefined> {
    const usable = this.#cache.connected && !signal?.aborted && !this.#api.closed.aborted;
    return (usable && ifMeant(id, this.#cache.get(nameIn(id)))) || this.fetch(id, signal);
  }

  /** Never from the cache, since a listing decides whether another version may start. */
  async list(labels: Labels, signal?: AbortSignal): Promise<V1Pod[]> {
    const query = { labelSelector: selectorOf(labels) };
    const { items } = await this.#api.list<V1Pod>({
      what: 'list Pods',
      kind: PODS,
      query,
      signal,
    });
    return items.map((pod) => this.note(pod)).filter((pod) => carries(givenLabels(pod) ?? {}, labels));
  }

  /** Gives the Pod once it is `done` or `patienceMs` is over, and nothing once it is gone. */
  async until(
    first: V1Pod,
    done: (pod: V1Pod) => boolean,
    signal?: AbortSignal,
    patienceMs = Infinity,
  ): Promise<V1Pod | undefined> {
    const deadline = performance.now() + patienceMs;
    const id = idOf(first);
    let pod: V1Pod | undefined = first;
    while (pod && !done(pod) && performance.now() < deadline) {
      const heard: V1Pod | undefined = await this.#nextNews(pod, deadline - performance.now(), signal);
      pod = heard ?? (await this.fetch(id, signal));
    }
    return pod;
  }

  /** A later state of the Pod; nothing when it is time to ask. */
  async #nextNews(pod: V1Pod, leftMs: number, signal?: AbortSignal): Promise<V1Pod | undefined> {
    const later = (): V1Pod | undefined => {
      const cached = ifMeant(idOf(pod), this.#cache.get(nameOf(pod)));
      return Number(cached?.metadata?.resourceVersion) > Number(pod.metadata?.resourceVersion)
        ? cached
        : undefined;
    };
    if (later()) return later();
    const waking = childController(signal, this.#api.closed);
    const deafen = this.#cache.listen((news) => {
      if (news.type === 'changed' && nameOf(news.now ?? news.before ?? {}) === nameOf(pod)) waking.abort();
    });
    await pause(Math.min(this.#api.settings.pollMs, leftMs), waking.signal);
    deafen();
    waking.abort();
    if (signal?.aborted || this.#api.closed.aborted) throw cancelled();
    return later();
  }

  watch(labels: Labels, listener: (event: RuntimeEvent) => void): () => void {
    let listening = true;
    const deafen = this.#cache.listen((news) => {
      if (news.type !== 'changed') return listener(news);
      const [before, now] = [news.before, news.now].map((pod) => pod && workloadOf(pod));
      const workload = now ?? before;
      if (workload && before?.state !== now?.state && carries(workload.labels, labels))
        listener({ type: 'changed', id: workload.id, labels: workload.labels });
    });
    if (this.#cache.connected) queueMicrotask(() => listening && listener({ type: 'connected' }));
    return () => {
      listening = false;
      deafen();
    };
  }
}
