import type { IncomingMessage } from 'node:http';
import type Docker from 'dockerode';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { cancelled, childController, duration, sharedController } from '../../shared/signals.ts';
import { onAbort, orAbort } from '../../../../machines/kit/waiting.ts';
import type { DockerSettings } from '../settings.ts';
import { chooseApiVersion, getJson, loadClient } from '../client/client.ts';
import { type Endpoint, findEndpoint } from '../client/endpoint.ts';
import { ConcurrencyLimit } from './concurrency.ts';

/** The engine answered with an error status. */
export class EngineRefusal extends Refused {
  readonly status: number;
  /** The engine's own words. */
  readonly said: string;

  constructor(what: string, status: number, said: string) {
    super(`cannot ${what}: ${said}`);
    this.status = status;
    this.said = said;
  }
}

/** For `catch`: turns these statuses into `undefined`. */
export function tolerate(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof EngineRefusal && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

export interface EngineCall {
  /** Completes "cannot ...". */
  readonly what: string;
  readonly signal: AbortSignal | undefined;
  readonly timeoutMs?: number;
  /** The engine uses status 500 both for its own trouble and, in these calls, to turn a request down. */
  readonly refusesWith500?: boolean;
}

export interface StreamRequest {
  readonly method: 'GET' | 'POST' | 'PUT';
  readonly path: string;
  readonly query?: object;
  readonly body?: object;
  readonly auth?: object;
  /** A build's logins, by registry. */
  readonly logins?: object;
  /** A tar archive, in place of `body`. */
  readonly file?: NodeJS.ReadableStream;
}

type Send<T> = (docker: Docker, abortSignal: AbortSignal) => Promise<T>;

const ENGINE_TROUBLE = /context canceled|shutting down|containerd\.sock|transport is closing|no space left/i;

/** What an engine says with status 500 of a container that ends or goes while it answers, and the status that fits. */
const MEANWHILE: readonly [RegExp, number][] = [
  [/: (?:no such container|container has already been removed)$/, 404],
  [/: container state improper$|^Container \w+ is not running/, 409],
];

/** From a proxy in front of the engine. */
const PROXY_IS_BUSY = [408, 429];

/** The connection to one Docker engine: API version, deadlines, the pool of calls, and the two kinds of error. */
export class Engine {
  readonly settings: DockerSettings;
  readonly pulls: ConcurrencyLimit;
  readonly #calls: ConcurrencyLimit;
  readonly #stops: ConcurrencyLimit;
  readonly #host: string | undefined;
  readonly #life = sharedController();
  #client: Promise<Docker> | undefined;
  #endpoint: Endpoint | undefined;
  #podmanMajor: number | undefined;
  #hasSelinux: boolean | undefined;
  #answers = 0;

  constructor(host: string | undefined, settings: DockerSettings) {
    this.#host = host;
    this.settings = settings;
    this.#calls = new ConcurrencyLimit(settings.concurrentCalls);
    this.#stops = new ConcurrencyLimit(settings.concurrentStops);
    this.pulls = new ConcurrencyLimit(settings.concurrentPulls);
  }

  get closed(): AbortSignal {
    return this.#life.signal;
  }

  /** Found once, so that `docker context use` does not move a running agent away from its containers. */
  get endpoint(): Endpoint {
    return (this.#endpoint ??= findEndpoint(this.#host));
  }

  /** Podman serves the same API, with ways of its own. */
  async podmanMajor(signal?: AbortSignal): Promise<number | undefined> {
    await this.scoped(signal, (scope) => orAbort(this.#connect(), scope.signal));
    return this.#podmanMajor;
  }

  async isPodman(signal?: AbortSignal): Promise<boolean> {
    return (await this.podmanMajor(signal)) !== undefined;
  }

  async hasSelinux(signal?: AbortSignal): Promise<boolean> {
    return (this.#hasSelinux ??=
      (await this.call({ what: 'ask about the engine', signal }, async (docker, abortSignal) => {
        const info = await getJson<{ SecurityOptions?: string[] | null }>(docker, '/info', abortSignal);
        return (info.SecurityOptions ?? []).includes('name=selinux');
      }).catch(tolerate(403))) ?? false);
  }

  close(): void {
    this.#life.abort(cancelled());
  }

  /** Runs `job` with a signal that aborts with the caller's, on `close`, and when the job is over. */
  async scoped<T>(signal: AbortSignal | undefined, job: (scope: AbortController) => Promise<T>): Promise<T> {
    const scope = childController(signal, this.closed);
    try {
      return await job(scope);
    } finally {
      scope.abort(cancelled());
    }
  }

  call<T>(call: EngineCall, send: Send<T>): Promise<T> {
    return this.#inLane(this.#calls, call, send);
  }

  /** A stop can last its whole grace period, so stops queue apart from other calls. */
  callToStop<T>(call: EngineCall, send: Send<T>): Promise<T> {
    return this.#inLane(this.#stops, call, send);
  }

  /**
   * Opens a streamed reply outside the pool. The deadline covers its headers; aborting `scope` ends it.
   * This dials by hand, because dockerode gathers some of these replies in memory.
   */
  open(
    call: Omit<EngineCall, 'signal'>,
    scope: AbortController,
    request: StreamRequest,
  ): Promise<IncomingMessage> {
    const { method, path, query = {}, body = {}, auth, logins, file } = request;
    return this.#attempt(call, scope, (docker, abortSignal) => {
      const options = { _query: query, _body: body };
      // dockerode would write it in the other base64, which the engine ignores without a word.
      const registryconfig = logins && {
        base64: Buffer.from(JSON.stringify(logins))
          .toString('base64')
          .replaceAll('+', '-')
          .replaceAll('/', '_'),
      };
      const login = { authconfig: auth, registryconfig };
      const dial = { method, path: `${path}?`, options, file, ...login, abortSignal, isStream: true };
      return new Promise((resolve, reject) => {
        docker.modem.dial({ ...dial, statusCodes: { 200: true } }, (error, reply) => {
          if (error) reject(error);
          // Whoever reads the stream sees its error. One that comes before that must not end the process.
          else resolve((reply as IncomingMessage).on('error', () => {}));
        });
      });
    });
  }

  /** Unlike `scoped`, this aborts nothing after a whole reply, which would cost a tenth of the call. */
  async #inLane<T>(lane: ConcurrencyLimit, call: EngineCall, send: Send<T>): Promise<T> {
    const scope = sharedController();
    const cancel = (): void => scope.abort(cancelled());
    const listeners = [onAbort(call.signal, cancel), onAbort(this.closed, cancel)];
    try {
      return await lane.run(scope.signal, () => this.#attempt(call, scope, send, lane));
    } catch (error) {
      cancel();
      throw error;
    } finally {
      for (const forget of listeners) forget();
    }
  }

  async #attempt<T>(
    call: Omit<EngineCall, 'signal'>,
    scope: AbortController,
    send: Send<T>,
    lane?: ConcurrencyLimit,
  ): Promise<T> {
    const { what, timeoutMs = this.settings.callTimeoutMs } = call;
    const answersBefore = this.#answers;
    const timer = setTimeout(() => {
      const silence = `Docker did not answer within ${duration(timeoutMs)}`;
      scope.abort(new Unavailable(`cannot ${what}: ${silence}`));
      // A queue behind a busy engine moves on. Behind a silent one, each call would sit out a deadline in turn.
      if (this.#answers === answersBefore) lane?.refuseWaiting(new Unavailable(silence));
    }, timeoutMs);
    try {
      scope.signal.throwIfAborted();
      const docker = await orAbort(this.#connect(), scope.signal);
      // dockerode never settles a call whose reply is cut short, even when it is aborted.
      const reply = await orAbort(send(docker, scope.signal), scope.signal);
      this.#answers++;
      return reply;
    } catch (error) {
      throw this.#classify(call, error);
    } finally {
      clearTimeout(timer);
    }
  }

  #connect(): Promise<Docker> {
    this.#client ??= this.#negotiate().catch((error: unknown) => {
      this.#client = undefined;
      throw error;
    });
    return this.#client;
  }

  async #negotiate(): Promise<Docker> {
    const clientFor = await loadClient(this.endpoint);
    return this.scoped(undefined, async (scope) => {
      const { callTimeoutMs } = this.settings;
      const silent = new Unavailable(`Docker did not answer within ${duration(callTimeoutMs)}`);
      const timer = setTimeout(() => scope.abort(silent), callTimeoutMs);
      try {
        const asking = getJson<Docker.DockerVersion>(clientFor(), '/version', scope.signal);
        const version = await orAbort(asking, scope.signal);
        const podman = version.Components?.find(({ Name }) => Name.startsWith('Podman'));
        this.#podmanMajor = podman && Number.parseInt(podman.Version, 10);
        this.#hasSelinux = undefined;
        return clientFor(chooseApiVersion(version));
      } catch (error) {
        throw error instanceof Unavailable ? error : this.#unreachable(error);
      } finally {
        clearTimeout(timer);
      }
    });
  }

  #classify({ what, refusesWith500 }: Omit<EngineCall, 'signal'>, error: unknown): Error {
    if (error instanceof Unavailable || error instanceof Refused) return error;
    const { statusCode } = error as { statusCode?: number };
    const said = messageOf(error)
      .replace(/^\(HTTP code \d+\) .*? - /, '')
      .trim();
    if (statusCode === undefined || /client version .* is too (old|new)/.test(said)) {
      // The engine may come back as another version.
      this.#client = undefined;
      return this.#unreachable(error);
    }
    this.#answers++;
    const meant = statusCode === 500 && MEANWHILE.find(([words]) => words.test(said))?.[1];
    if (meant) return new EngineRefusal(what, meant, said);
    // 501: it cannot do this at all, as with logs under the driver "none".
    const refused =
      (statusCode < 500 && !PROXY_IS_BUSY.includes(statusCode)) ||
      statusCode === 501 ||
      (statusCode === 500 && refusesWith500 && !ENGINE_TROUBLE.test(said));
    return refused ? new EngineRefusal(what, statusCode, said) : new Unavailable(`cannot ${what}: ${said}`);
  }

  #unreachable(error: unknown): Unavailable {
    const denied = (error as NodeJS.ErrnoException).code === 'EACCES';
    const advice = denied ? " (is the agent's user in the docker group?)" : '';
    return new Unavailable(`cannot reach Docker: ${messageOf(error).trim()}${advice}`);
  }
}
