import type { EventLog } from '../../actors/ports/state.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';

/** An event log in memory. Keep the same one across a simulated crash. */
export function fakeEventLog(keptEvents = 2000): EventLog {
  const events: AgentEvent[] = [];
  const followers = new Set<() => void>();

  function news(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const wake = (): void => {
        followers.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      followers.add(wake);
      signal.addEventListener('abort', wake);
    });
  }

  return {
    add(event) {
      events.push(event);
      for (const wake of followers) wake();
    },
    async *read({ follow }, signal) {
      const end = follow ? Infinity : events.length;
      for (let next = 0; next < end && !signal.aborted; ) {
        next = Math.max(next, events.length - keptEvents);
        if (next < events.length) yield events[next++] as AgentEvent;
        else await news(signal);
      }
    },
  };
}
