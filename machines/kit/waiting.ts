/** Waiting for a promise, a time or a condition, until a signal aborts. Time is the actor system's clock. */
import type { Clock } from './tree.ts';

/** Calls `listener` now if the signal has aborted, else when it does. Returns how to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  else signal?.addEventListener('abort', listener, { once: true });
  return () => signal?.removeEventListener('abort', listener);
}

/** Not `AbortSignal.any`, which on Node 20 leaks each signal that it derives from a long-lived one. */
export function either(...sources: (AbortSignal | undefined)[]): {
  signal: AbortSignal;
  release: () => void;
} {
  const joined = new AbortController();
  const forgets = sources.map((source) => onAbort(source, () => joined.abort(source?.reason)));
  return { signal: joined.signal, release: () => forgets.forEach((forget) => forget()) };
}

/** Stops waiting, with the signal's reason, when it aborts. The work itself goes on. */
export function orAbort<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    const forget = onAbort(signal, () => reject(signal.reason));
    void work.then(resolve, reject).finally(forget);
  });
}

/** Rejects when the signal aborts, and never resolves. */
export function aborted(signal: AbortSignal): Promise<never> {
  return orAbort(new Promise(() => {}), signal);
}

export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => {
      clock.clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    const timer: unknown = clock.setTimeout(() => {
      signal?.removeEventListener('abort', abort);
      resolve();
    }, ms);
    signal?.addEventListener('abort', abort, { once: true });
  });
}

/** Asks until there is an answer: soon at first, then four times a second. */
export async function poll<T>(
  clock: Clock,
  signal: AbortSignal | undefined,
  ask: () => T | undefined | Promise<T | undefined>,
): Promise<T> {
  for (let waitMs = 5; ; waitMs = Math.min(250, waitMs * 2)) {
    const answer = await ask();
    if (answer !== undefined) return answer;
    await sleep(clock, waitMs, signal);
  }
}

/** Gives `work` a signal that also aborts, with this error, when the time is up. */
export async function within<T>(
  clock: Clock,
  { ms, error, signal }: { ms: number; error: () => Error; signal?: AbortSignal | undefined },
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const deadline = new AbortController();
  const timer: unknown = clock.setTimeout(() => deadline.abort(error()), ms);
  const either = signal === undefined ? deadline.signal : AbortSignal.any([signal, deadline.signal]);
  try {
    return await orAbort(work(either), deadline.signal);
  } finally {
    clock.clearTimeout(timer);
  }
}
