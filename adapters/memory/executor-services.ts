import type { ExecutorCalls, ExecutorServices, Listener } from '../../actors/ports/executor-services.ts';
import { Refused, Unavailable } from '../../machines/kit/errors.ts';

interface Open {
  readonly calls: ExecutorCalls;
  /** Aborts when the listener closes. */
  readonly closing: AbortController;
}

/** The executors' services with no network: a stand-in executor reaches them through `call`. */
export class FakeExecutorServices implements ExecutorServices {
  readonly open = new Map<number, Open>();
  #lastPort = 40_000;

  async listen(_host: string, wanted: number, calls: ExecutorCalls): Promise<Listener> {
    const port = wanted || ++this.#lastPort;
    if (this.open.has(port)) throw new Refused(`the port ${port} is taken`);
    const listening = { calls, closing: new AbortController() };
    this.open.set(port, listening);
    const close = async (): Promise<void> => {
      if (this.open.get(port) === listening) this.close(port);
    };
    return { port, close };
  }

  close(port: number): void {
    this.open.get(port)?.closing.abort();
    this.open.delete(port);
  }

  /** Rejects with `Unavailable` if nothing listens there, or if the listener closes before it has answered. */
  call<T>(port: number, ask: (calls: ExecutorCalls, signal: AbortSignal) => Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const hangUp = (): void => reject(new Unavailable(`nothing listens on port ${port}`));
      const listening = this.open.get(port);
      if (listening === undefined) return hangUp();
      const { signal } = listening.closing;
      signal.addEventListener('abort', hangUp);
      ask(listening.calls, signal)
        .finally(() => signal.removeEventListener('abort', hangUp))
        .then(resolve, reject);
    });
  }
}
