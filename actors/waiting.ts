import type { Clock } from '../machines/kit/tree.ts';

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
    return await Promise.race([work(either), aborted(deadline.signal)]);
  } finally {
    clock.clearTimeout(timer);
  }
}

/** Rejects when the signal aborts, and never resolves. */
export function aborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    signal.throwIfAborted();
    signal.addEventListener('abort', () => reject(signal.reason as Error), { once: true });
  });
}
