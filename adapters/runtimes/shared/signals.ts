import { setMaxListeners } from 'node:events';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';

export function cancelled(): Unavailable {
  return new Unavailable('the call was cancelled');
}

/** A controller that any number of calls may listen to. */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** A controller that also aborts with its parents. `AbortSignal.any` leaks under a long-lived parent on Node 20. */
export function childController(...parents: (AbortSignal | undefined)[]): AbortController {
  const controller = sharedController();
  for (const parent of parents) {
    onAbort(
      controller.signal,
      onAbort(parent, () => controller.abort(cancelled())),
    );
  }
  return controller;
}

/** Resolves after `ms`, or early when the signal aborts. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => {
      forget();
      resolve();
    }, ms);
    const forget = onAbort(signal, () => {
      clearTimeout(timer);
      resolve();
    });
  });
}

export function duration(ms: number): string {
  return ms < 1000 ? `${ms} ms` : `${ms / 1000} s`;
}
