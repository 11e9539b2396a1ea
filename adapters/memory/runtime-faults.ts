import type { Runtime } from '../../actors/ports/runtime.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { onAbort } from '../../machines/kit/waiting.ts';

export type RuntimeMethod = Exclude<keyof Runtime, 'kind' | 'isolated' | 'watch' | 'close'>;

export interface FakeCall {
  readonly method: RuntimeMethod;
  /** The workload's name, the image or the service. Empty for `list`, `tidy` and `agentHost`. */
  readonly subject: string;
}

export interface FaultOptions {
  /** Only calls about this subject. */
  readonly subject?: string | RegExp;
  /** It clears itself after this many calls. */
  readonly times?: number;
}

export interface FakeFault {
  readonly hits: number;
  /** Spares later calls, and lets those that hang go on. */
  clear(): void;
}

/** Runs in place of a call. `proceed` has the call's effect. */
export type Interceptor = (
  call: FakeCall,
  proceed: () => Promise<unknown>,
  signal?: AbortSignal,
) => Promise<unknown>;

export function cancelled(): Unavailable {
  return new Unavailable('the call was cancelled');
}

export function orAbort<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(cancelled()));
    promise.then(resolve, reject).finally(forget);
  });
}

/** The record of a fake runtime's calls, and the faults that strike them. The newest matching fault strikes. */
export class Faults {
  readonly calls: FakeCall[] = [];
  readonly #rules = new Map<FakeFault, { matches: (call: FakeCall) => boolean; strike: Interceptor }>();

  callsTo(method: RuntimeMethod): FakeCall[] {
    return this.calls.filter((call) => call.method === method);
  }

  /** The call waits, with no effect, until it is aborted or the fault is cleared. */
  hang(method: RuntimeMethod | '*', options?: FaultOptions): FakeFault {
    let release = (): void => {};
    const released = new Promise<void>((resolve) => {
      release = resolve;
    });
    const strike: Interceptor = (_, proceed, signal) => orAbort(released, signal).then(proceed);
    return this.#add(method, strike, options, release);
  }

  /** The call rejects, with no effect. */
  fail(
    method: RuntimeMethod | '*',
    error: Error = new Unavailable('injected'),
    options?: FaultOptions,
  ): FakeFault {
    return this.intercept(method, () => Promise.reject(error), options);
  }

  /** The call takes effect, and then rejects with `Unavailable`. */
  loseReply(method: RuntimeMethod | '*', options?: FaultOptions): FakeFault {
    const strike: Interceptor = async (_, proceed) => {
      await proceed();
      throw new Unavailable('the reply was lost');
    };
    return this.intercept(method, strike, options);
  }

  /** For a fault of your own, such as a delay on a simulated clock. */
  intercept(method: RuntimeMethod | '*', strike: Interceptor, options?: FaultOptions): FakeFault {
    return this.#add(method, strike, options, () => {});
  }

  clearFaults(): void {
    for (const fault of this.#rules.keys()) fault.clear();
  }

  protected dispatch<T>(call: FakeCall, proceed: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    this.calls.push(call);
    const rule = [...this.#rules.values()].findLast(({ matches }) => matches(call));
    return rule ? (rule.strike(call, proceed, signal) as Promise<T>) : proceed();
  }

  #add(
    method: RuntimeMethod | '*',
    strike: Interceptor,
    options: FaultOptions = {},
    onClear: () => void,
  ): FakeFault {
    const { subject = /^/, times = Number.POSITIVE_INFINITY } = options;
    const fault = {
      hits: 0,
      clear: (): void => {
        this.#rules.delete(fault);
        onClear();
      },
    };
    this.#rules.set(fault, {
      matches: (call) =>
        fault.hits < times &&
        (method === '*' || method === call.method) &&
        (typeof subject === 'string' ? subject === call.subject : subject.test(call.subject)),
      strike: (...args) => {
        fault.hits++;
        return strike(...args);
      },
    });
    return fault;
  }
}
