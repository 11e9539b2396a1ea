import type {
  Address,
  Image,
  ImageRequest,
  LogRequest,
  Runtime,
  RuntimeEvent,
  ServiceSpec,
} from '../../actors/ports/runtime.ts';
import { volumeOwnerOf } from '../../machines/applications/container/unnamed-volumes.ts';
import { NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import {
  carries,
  flawOf,
  type HealthCheck,
  type Labels,
  type Probe,
  type Workload,
  type WorkloadSpec,
  type WorkloadState,
} from '../../machines/workloads/workload.ts';
import { cancelled, Faults, orAbort, type RuntimeMethod } from './runtime-faults.ts';

export interface FakeOptions {
  readonly kind?: string;
  /** False makes it like the process runtime: workloads need no image. */
  readonly isolated?: boolean;
  /** Milliseconds since 1970, for `startedAt` and `finishedAt`. */
  readonly now?: () => number;
  /** How a grace period passes for a workload that `ignoresStop`. By default at once. */
  readonly sleep?: (ms: number) => Promise<void>;
}

export interface Change {
  readonly type: 'created' | 'started' | 'exited' | 'paused' | 'removed';
  readonly workload: FakeWorkload;
}

/** What a workload does once started. A throw is exit code 1; to refuse a start, use `fail`. */
export type Behaviour = (workload: FakeWorkload) => unknown;

const LONGEST_LINE = 16_384;

export function fakeRuntime(options?: FakeOptions): FakeRuntime {
  return new FakeRuntime(options);
}

/** A test's handle on one workload. */
export class FakeWorkload {
  readonly id: string;
  readonly name: string;
  readonly labels: Labels;
  readonly spec: WorkloadSpec;
  readonly lines: string[] = [];
  state: WorkloadState = 'created';
  details: Partial<Workload> = {};
  /** What a probe finds wrong, or a function that says so. */
  unhealthy: string | undefined | ((probe: Probe) => string | undefined | Promise<string | undefined>);
  /** The exit code with which it answers a stop. */
  stopCode = 143;
  ignoresStop = false;
  readonly #now: () => string;
  readonly #announce: (change: Change) => void;
  #wakers: (() => void)[] = [];

  constructor(id: string, spec: WorkloadSpec, now: () => string, announce: (change: Change) => void) {
    this.id = id;
    this.name = spec.name;
    this.labels = spec.labels;
    this.spec = spec;
    this.#now = now;
    this.#announce = announce;
  }

  get alive(): boolean {
    return this.state === 'running' || this.state === 'unknown';
  }

  log(...lines: string[]): void {
    this.lines.push(...lines.map((line) => line.slice(0, LONGEST_LINE)));
    this.wake();
  }

  /** Does nothing unless it is alive. */
  exit(exitCode = 0, { outOfMemory = false } = {}): void {
    if (!this.alive) return;
    this.become('exited', 'exited', { exitCode, outOfMemory, finishedAt: this.#now(), reason: undefined });
  }

  pause(): void {
    if (this.state === 'running') this.become('unknown', 'paused', { reason: 'paused' });
  }

  become(state: WorkloadState, type: Change['type'], details: Partial<Workload> = {}): void {
    this.state = state;
    this.details = { ...this.details, ...details };
    this.#announce({ type, workload: this });
    this.wake();
  }

  view(): Workload {
    const { id, name, labels, state, spec } = this;
    return { id, name, labels, state, ...(spec.image && { imageId: spec.image }), ...this.details };
  }

  nextChange(): Promise<void> {
    return new Promise((resolve) => this.#wakers.push(resolve));
  }

  wake(): void {
    for (const wake of this.#wakers.splice(0)) wake();
  }
}

/**
 * A runtime in memory, with no timers. Its workloads outlive `close`, and it can be used again afterwards,
 * so one instance stands for the engine under several agents in turn. Faults are in runtime-faults.ts.
 */
export class FakeRuntime extends Faults implements Runtime {
  readonly kind: string;
  readonly isolated: boolean;
  /** Every change to a workload, in order. */
  readonly history: Change[] = [];
  /** What a pull finds: an id, or `undefined` for no such image. A name that is not here has an id made up for it. */
  readonly registry = new Map<string, string | undefined>();
  /** The images on the machine, from name to id. An id stays, as its own name, when a pull moves the tag. */
  readonly images = new Map<string, string>();
  /** The `HEALTHCHECK` of each image that has one, by its id. */
  readonly imageChecks = new Map<string, HealthCheck>();
  readonly networks = new Map<string, Labels>();
  readonly services = new Map<string, ServiceSpec>();
  /** The labels of the workloads that were given an unnamed volume. */
  volumes: Labels[] = [];
  registryDown = false;
  /** Watchers stay connected and hear of no change. */
  silent = false;

  readonly #workloads = new Map<string, FakeWorkload>();
  readonly #watchers = new Set<{ labels: Labels; listener: (event: RuntimeEvent) => void }>();
  readonly #observers = new Set<(change: Change) => void>();
  readonly #now: () => string;
  readonly #sleep: (ms: number) => Promise<void>;
  #behaviour: Behaviour = () => {};
  #outage: string | undefined;
  #closes = 0;
  #created = 0;

  constructor({ kind = 'fake', isolated = true, now = () => 0, sleep = async () => {} }: FakeOptions = {}) {
    super();
    this.kind = kind;
    this.isolated = isolated;
    this.#now = () => new Date(now()).toISOString();
    this.#sleep = sleep;
  }

  // Handles for tests

  workloads(labels: Labels = {}): FakeWorkload[] {
    return [...this.#workloads.values()].filter((workload) => carries(workload.labels, labels));
  }

  running(labels: Labels = {}): FakeWorkload[] {
    return this.workloads(labels).filter(({ state }) => state === 'running');
  }

  find(idOrName: string): FakeWorkload | undefined {
    const workload = this.#workloads.get(idOrName.replace(/\.\d+$/, ''));
    return workload?.id === idOrName || workload?.name === idOrName ? workload : undefined;
  }

  /** Without this, a started workload runs until it is told to `exit`. */
  onStart(behaviour: Behaviour): void {
    this.#behaviour = behaviour;
  }

  /** Called within each change, for checking invariants. */
  observe(observer: (change: Change) => void): void {
    this.#observers.add(observer);
  }

  /** Removes a workload behind the agent's back. */
  destroy(idOrName: string): void {
    const workload = this.find(idOrName);
    if (!workload) return;
    workload.exit(137);
    this.#workloads.delete(workload.name);
    workload.become(workload.state, 'removed');
  }

  /** Every call is `Unavailable` until the returned function is called. Workloads live on. */
  outage(reason = 'the engine is down'): () => void {
    if (this.#outage === undefined) this.#tell({ type: 'disconnected', reason });
    this.#outage = reason;
    for (const workload of this.#workloads.values()) workload.wake();
    return () => {
      if (this.#outage !== undefined) this.#tell({ type: 'connected' });
      this.#outage = undefined;
    };
  }

  // The port

  ensureImage({ image, pull, onProgress }: ImageRequest, signal?: AbortSignal): Promise<Image> {
    return this.#call('ensureImage', image, signal, () => {
      if (!this.isolated) return { id: image, pulled: false };
      const local = this.images.get(image) ?? (this.#hasImage(image) ? image : undefined);
      if (local && pull !== 'always') return this.#image(local, false);
      if (pull === 'never') throw new Refused(`the image ${image} is not on this machine`);
      const id = this.registry.has(image) ? this.registry.get(image) : `sha256:${image}`;
      if (this.registryDown || !id) {
        const failure = this.registryDown
          ? new Unavailable(`cannot pull ${image}: the registry is down`)
          : new Refused(`cannot pull ${image}: not found`);
        if (local && this.registryDown) return { ...this.#image(local, false), pullFailure: failure.message };
        throw failure;
      }
      const pulled = !this.#hasImage(id);
      if (pulled) onProgress?.({ doneBytes: 1000, totalBytes: 1000 });
      if (local && local !== id) this.images.set(local, local);
      this.images.set(image, id);
      return this.#image(id, pulled);
    });
  }

  removeImage(id: string, signal?: AbortSignal): Promise<boolean> {
    return this.#call('removeImage', id, signal, () => {
      if (this.workloads().some(({ spec }) => spec.image === id)) return false;
      for (const [name, each] of this.images) if (each === id) this.images.delete(name);
      return true;
    });
  }

  create(spec: WorkloadSpec, signal?: AbortSignal): Promise<Workload> {
    const { name, image = '', network, reaches = [] } = spec;
    return this.#call('create', name, signal, () => {
      const refuse = (why: string): Refused => new Refused(`cannot create ${name}: ${why}`);
      const flaw = flawOf(spec);
      if (flaw) throw refuse(flaw);
      const existing = this.#workloads.get(name);
      if (existing && carries(existing.labels, spec.labels)) return existing.view();
      if (existing) throw refuse('the name is taken by a workload with other labels');
      if (this.isolated) {
        if (!this.#hasImage(image)) throw refuse(`the image ${image} is not on this machine`);
        const missing = reaches.find((service) => !this.services.has(service));
        if (missing) throw new Unavailable(`${name} waits for the service ${missing} to be exposed`);
      }
      if (network?.kind === 'named') this.networks.set(network.name, network.labels);
      const unnamed = spec.mounts?.some(({ type, source }) => type === 'volume' && !source);
      if (unnamed && volumeOwnerOf(spec.labels)) this.volumes.push(spec.labels);
      const announce = (change: Change): void => this.#announce(change);
      const workload = new FakeWorkload(`${name}.${++this.#created}`, spec, this.#now, announce);
      this.#workloads.set(name, workload);
      workload.become('created', 'created');
      return workload.view();
    });
  }

  start(id: string, signal?: AbortSignal): Promise<void> {
    return this.#about('start', id, signal, (workload) => {
      if (!workload) throw new NotFound(`cannot start ${id}: there is no such workload`);
      if (workload.state !== 'created') return;
      workload.become('running', 'started', { startedAt: this.#now() });
      new Promise((resolve) => resolve(this.#behaviour(workload))).catch((error: unknown) => {
        workload.log(String(error));
        workload.exit(1);
      });
    });
  }

  stop(id: string, graceMs: number, signal?: AbortSignal): Promise<void> {
    return this.#about('stop', id, signal, (workload) => {
      if (!workload?.alive || !workload.ignoresStop) return workload?.exit(workload.stopCode);
      // As on Docker, giving up on a stop does not call it off.
      const killed = this.#sleep(graceMs).then(() => workload.exit(137));
      return orAbort(killed, signal);
    });
  }

  remove(id: string, signal?: AbortSignal): Promise<void> {
    return this.#about('remove', id, signal, () => this.destroy(id));
  }

  tidy(labels: Labels, signal?: AbortSignal): Promise<void> {
    return this.#call('tidy', '', signal, () => {
      const used = this.workloads().map(({ spec: { network } }) => network?.kind === 'named' && network.name);
      for (const [name, its] of this.networks) {
        if (carries(its, labels) && !used.includes(name)) this.networks.delete(name);
      }
    });
  }

  async hasVolumes(labels: Labels): Promise<boolean> {
    return this.volumes.some((its) => carries(its, labels));
  }

  removeVolumes(labels: Labels, signal?: AbortSignal): Promise<void> {
    return this.#call('removeVolumes', '', signal, () => {
      this.volumes = this.volumes.filter((its) => !carries(its, labels));
    });
  }

  inspect(id: string, signal?: AbortSignal): Promise<Workload | undefined> {
    return this.#about('inspect', id, signal, (workload) => workload?.view());
  }

  /** Leaves out what a real listing may leave out, so that no caller comes to rely on it. */
  list(labels: Labels, signal?: AbortSignal): Promise<Workload[]> {
    return this.#call('list', '', signal, () =>
      this.workloads(labels).map((workload) => {
        const {
          startedAt: _started,
          finishedAt: _finished,
          outOfMemory: _memory,
          ...listed
        } = workload.view();
        return listed;
      }),
    );
  }

  wait(id: string, signal?: AbortSignal): Promise<Workload | undefined> {
    return this.#about('wait', id, signal, async (workload) => {
      const closes = this.#closes;
      while (workload && this.find(workload.id)) {
        if (workload.state === 'exited') return workload.view();
        await orAbort(workload.nextChange(), signal);
        if (closes !== this.#closes) throw cancelled();
        this.#checkReachable();
      }
      return undefined;
    });
  }

  watch(labels: Labels, listener: (event: RuntimeEvent) => void): () => void {
    const watcher = { labels, listener };
    this.#watchers.add(watcher);
    const reason = this.#outage;
    this.#tell(reason === undefined ? { type: 'connected' } : { type: 'disconnected', reason }, [watcher]);
    return () => void this.#watchers.delete(watcher);
  }

  async *logs(id: string, { tail, follow }: LogRequest, signal?: AbortSignal): AsyncIterable<string> {
    const workload = await this.#about('logs', id, signal, (found) => found);
    if (!workload) return;
    const closes = this.#closes;
    let next = Math.max(0, workload.lines.length - (tail ?? workload.lines.length));
    for (;;) {
      while (next < workload.lines.length) yield workload.lines[next++] as string;
      if (!follow || !workload.alive) return;
      await orAbort(workload.nextChange(), signal).catch(() => {});
      if (signal?.aborted || closes !== this.#closes) return;
      this.#checkReachable();
    }
  }

  probe(id: string, probe: Probe, _timeoutMs: number, signal?: AbortSignal): Promise<string | undefined> {
    return this.#about('probe', id, signal, (workload) => {
      if (workload?.state !== 'running') return 'it is not running';
      return typeof workload.unhealthy === 'function' ? workload.unhealthy(probe) : workload.unhealthy;
    });
  }

  /** Nothing listens there: the host is the workload's id, under a domain that never resolves. */
  addressOf(id: string, port: number, signal?: AbortSignal): Promise<Address> {
    return this.#about('addressOf', id, signal, (workload) => {
      if (!workload) throw new NotFound(`there is no workload ${id}`);
      return { host: `${workload.id}.invalid`, port };
    });
  }

  agentHost(signal?: AbortSignal): Promise<string> {
    return this.#call('agentHost', '', signal, () => '127.0.0.1');
  }

  expose(service: ServiceSpec, signal: AbortSignal): Promise<string> {
    return this.#call('expose', service.name, signal, () => {
      this.services.set(service.name, service);
      return service.hostname;
    });
  }

  async close(): Promise<void> {
    this.#closes++;
    this.#watchers.clear();
    for (const workload of this.#workloads.values()) workload.wake();
  }

  #image(id: string, pulled: boolean): Image {
    const check = this.imageChecks.get(id);
    return { id, pulled, ...(check && { check }) };
  }

  #hasImage(image: string): boolean {
    return this.images.has(image) || [...this.images.values()].includes(image);
  }

  #checkReachable(): void {
    if (this.#outage !== undefined) throw new Unavailable(this.#outage);
  }

  #call<T>(
    method: RuntimeMethod,
    subject: string,
    signal: AbortSignal | undefined,
    effect: () => T | Promise<T>,
  ): Promise<T> {
    const proceed = async (): Promise<T> => {
      if (signal?.aborted) throw cancelled();
      // No real call takes effect before its caller has moved on.
      await Promise.resolve();
      this.#checkReachable();
      return effect();
    };
    return this.dispatch({ method, subject }, proceed, signal);
  }

  #about<T>(
    method: RuntimeMethod,
    id: string,
    signal: AbortSignal | undefined,
    effect: (workload: FakeWorkload | undefined) => T | Promise<T>,
  ): Promise<T> {
    return this.#call(method, id.replace(/\.\d+$/, ''), signal, () => effect(this.find(id)));
  }

  #announce(change: Change): void {
    this.history.push(change);
    for (const observer of this.#observers) observer(change);
    if (change.type === 'created' || this.silent || this.#outage !== undefined) return;
    const { id, labels } = change.workload;
    const interested = [...this.#watchers].filter((watcher) => carries(labels, watcher.labels));
    this.#tell({ type: 'changed', id, labels }, interested);
  }

  #tell(event: RuntimeEvent, watchers = [...this.#watchers]): void {
    for (const watcher of watchers) {
      queueMicrotask(() => {
        if (this.#watchers.has(watcher)) watcher.listener(event);
      });
    }
  }
}
