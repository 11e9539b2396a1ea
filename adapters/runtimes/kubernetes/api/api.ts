import { Agent as HttpAgent, request as httpRequest, type IncomingMessage } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest, type RequestOptions } from 'node:https';
import { text } from 'node:stream/consumers';
import type { KubeConfig, V1ListMeta, V1Status } from '@kubernetes/client-node';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { certain } from '../../../../machines/kit/invariant.ts';
import { HeldUp } from '../../../../machines/workloads/workload.ts';
import { LineSplitter } from '../../shared/lines.ts';
import { cancelled, childController, duration, pause, sharedController } from '../../shared/signals.ts';
import { orAbort } from '../../../../machines/kit/waiting.ts';
import { isDnsLabel } from '../names.ts';
import { type ClusterOptions, defaultKubernetesSettings, type KubernetesSettings } from '../settings.ts';
import { findCluster } from './kubeconfig.ts';

/** A kind of object, by the start of its path and its plural. */
export interface Kind {
  readonly root: string;
  readonly plural: string;
  readonly clusterWide?: boolean;
}

const core = (plural: string): Kind => ({ root: '/api/v1', plural });
export const PODS = core('pods');
export const SECRETS = core('secrets');
export const CONFIG_MAPS = core('configmaps');
export const SERVICES = core('services');
export const EVENTS = core('events');
export const NODES: Kind = { ...core('nodes'), clusterWide: true };

const PAGE = 500;
/** How often a call is sent to a server that asks for time, as in Kubernetes' own client. */
const TRIES = 10;

export interface ApiCall {
  /** Completes "cannot ...". */
  readonly what: string;
  readonly kind: Kind;
  readonly name?: string;
  readonly subresource?: string;
  readonly method?: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly query?: Readonly<Record<string, string | number | boolean | undefined>>;
  /** For `PATCH`, a list is a JSON patch and anything else a merge patch. */
  readonly body?: object;
  readonly signal?: AbortSignal;
}

export interface ResourceList<T> {
  readonly items: T[];
  readonly metadata: V1ListMeta;
}

/** The API server said no. */
export class ApiRefusal extends Refused {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

/** For `catch`: these answers give nothing in place of an error. */
export function tolerate(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiRefusal && codes.includes(error.code)) return undefined;
    throw error;
  };
}

function failureOf(what: string, code: number, body: string): Error {
  let said = body.trim().slice(0, 500) || `status ${code}`;
  try {
    said = (JSON.parse(body) as V1Status).message ?? said;
  } catch {
    // A proxy in between answers in plain text.
  }
  const message = `cannot ${what}: ${said}`;
  if (code === 403 && /exceeded quota|status unknown for quota/.test(said)) return new HeldUp(message);
  // Creations in one namespace race to update its quota. Unlike other conflicts, this says nothing of our object.
  if (code === 409 && said.includes('on resourcequotas')) return new Unavailable(message);
  // Missing rights are no fault of the work, and an API server that has just started knows of none.
  const lacksRights = code === 401 || (code === 403 && /cannot \w+ resource|service ?account/.test(said));
  const isPassing = lacksRights || code === 408 || code === 429 || code >= 500;
  return isPassing ? new Unavailable(message) : new ApiRefusal(code, message);
}

interface Session {
  readonly config: KubeConfig;
  readonly server: string;
  readonly namespace: string;
}

/**
 * JSON calls to the API server. The client library finds the cluster and the credentials. Its generated calls are
 * not used: they drop the fields that they do not know, and open a connection each.
 */
export class Api {
  readonly settings: KubernetesSettings;
  readonly #options: ClusterOptions;
  readonly #closing = sharedController();
  readonly #pools: { readonly http: HttpAgent; readonly https: HttpsAgent };
  #session?: Promise<Session>;
  /** By `performance.now()`, when the server has asked us to come back. */
  #quietUntil = 0;
  /** This machine's end of the latest connection. */
  localAddress?: string;

  constructor(options: ClusterOptions) {
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    this.settings = { ...defaultKubernetesSettings, ...Object.fromEntries(given) };
    this.#options = options;
    const pool = { keepAlive: true, maxSockets: this.settings.concurrentCalls, timeout: 30_000 };
    this.#pools = { http: new HttpAgent(pool), https: new HttpsAgent(pool) };
    if (options.namespace !== undefined && !isDnsLabel(options.namespace))
      throw new Refused('a namespace is up to 63 lower-case letters and digits, with hyphens between them');
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    this.#closing.abort(cancelled());
    for (const pool of Object.values(this.#pools)) pool.destroy();
  }

  session(): Promise<Session> {
    return (this.#session ??= this.#load().catch((error: unknown) => {
      this.#session = undefined;
      throw new Unavailable(`cannot find a Kubernetes cluster: ${messageOf(error)}`);
    }));
  }

  async #load(): Promise<Session> {
    const config = await findCluster(this.#options.kubeconfig);
    const cluster = certain(config.getCurrentCluster() ?? undefined);
    const usual = config.getContextObject(config.getCurrentContext())?.namespace?.trim();
    const namespace = this.#options.namespace ?? (usual || 'default');
    return { config, server: cluster.server.replace(/\/$/, ''), namespace };
  }

  async json<T>(call: ApiCall): Promise<T> {
    const scope = childController(call.signal, this.closed);
    try {
      return await this.#promptly(call, scope, async () => {
        return JSON.parse(await text(await this.#send(call, scope.signal, true))) as T;
      });
    } finally {
      scope.abort(cancelled());
    }
  }

  /** All pages, which are of one moment. A page may be empty and yet not the last. */
  async list<T>(call: ApiCall): Promise<ResourceList<T>> {
    const items: T[] = [];
    for (let next: string | undefined; ; ) {
      const query = { ...call.query, limit: PAGE, continue: next };
      const page = await this.json<{ items: T[] | null; metadata?: V1ListMeta & { continue?: string } }>({
        ...call,
        query,
      }).catch((error: unknown) => {
        tolerate(410)(error);
        throw new Unavailable(`cannot ${call.what}: the listing expired before its last page`);
      });
      items.push(...(page.items ?? []));
      next = page.metadata?.continue;
      if (!next) return { items, metadata: page.metadata ?? {} };
    }
  }

  /** The lines of an answer that may go on for ever. Only its start has a deadline. */
  async *lines(call: ApiCall, longest?: number): AsyncGenerator<string> {
    const scope = childController(call.signal, this.closed);
    const splitter = new LineSplitter(longest);
    try {
      const response = await this.#promptly(call, scope, () => this.#send(call, scope.signal, false));
      for await (const chunk of response) yield* splitter.push(chunk as Buffer);
      yield* splitter.end();
    } catch (error) {
      throw unanswered(call, error);
    } finally {
      scope.abort(cancelled());
    }
  }

  async #promptly<T>(call: ApiCall, scope: AbortController, job: () => Promise<T>): Promise<T> {
    const { callTimeoutMs } = this.settings;
    const late = (): void => scope.abort(new Error(`no answer within ${duration(callTimeoutMs)}`));
    const timer = setTimeout(late, callTimeoutMs);
    try {
      scope.signal.throwIfAborted();
      return await orAbort(job(), scope.signal);
    } catch (error) {
      throw unanswered(call, error);
    } finally {
      clearTimeout(timer);
    }
  }

  async #send(call: ApiCall, signal: AbortSignal, pooled: boolean): Promise<IncomingMessage> {
    for (let tries = 1; ; tries++) {
      if (this.#quietUntil > performance.now()) await pause(this.#quietUntil - performance.now(), signal);
      const response = await this.#request(call, signal, pooled);
      const code = response.statusCode ?? 500;
      if (code < 300) return response;
      const failure = failureOf(call.what, code, await text(response));
      const waitMs = 1000 * Number(response.headers['retry-after'] ?? Number.NaN);
      if (!(code === 429 || code >= 500) || !(waitMs >= 0)) throw failure;
      const { callTimeoutMs } = this.settings;
      this.#quietUntil = Math.max(this.#quietUntil, performance.now() + Math.min(waitMs, callTimeoutMs));
      if (tries === TRIES || waitMs >= callTimeoutMs) throw failure;
    }
  }

  async #request(call: ApiCall, signal: AbortSignal, pooled: boolean): Promise<IncomingMessage> {
    const { config, server, namespace } = await this.session();
    const { kind, name, subresource, method = 'GET', body } = call;
    const steps = [...(kind.clusterWide ? [] : ['namespaces', namespace]), kind.plural, name, subresource];
    const path = steps.flatMap((step) => (step === undefined ? [] : encodeURIComponent(step))).join('/');
    const url = new URL(`${server}${kind.root}/${path}`);
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }

    const payload = body && Buffer.from(JSON.stringify(body));
    const flavour = method !== 'PATCH' ? '' : Array.isArray(body) ? 'json-patch+' : 'merge-patch+';
    const content = payload && {
      'content-type': `application/${flavour}json`,
      'content-length': payload.length,
    };
    const options: RequestOptions = { method, headers: { 'user-agent': 'troupe', ...content } };
    await config.applyToHTTPSOptions(options);
    const secure = url.protocol === 'https:';
    if (pooled && !config.getCurrentCluster()?.proxyUrl)
      options.agent = this.#pools[secure ? 'https' : 'http'];
    signal.throwIfAborted();

    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (secure ? httpsRequest : httpRequest)(url, options, resolve).on('error', reject);
      // Not the `signal` option: that would also end the connection once it is back in the pool.
      const abandon = (): void => void request.destroy(cancelled());
      signal.addEventListener('abort', abandon, { once: true });
      request.on('response', (answer) =>
        answer.on('end', () => signal.removeEventListener('abort', abandon)),
      );
      request.end(payload);
    });
    this.localAddress = response.socket.localAddress ?? this.localAddress;
    return response;
  }
}

function unanswered({ what }: ApiCall, error: unknown): Error {
  if (error instanceof Refused || error instanceof Unavailable) return error;
  return new Unavailable(`cannot ${what}: Kubernetes does not answer (${messageOf(error)})`);
}
