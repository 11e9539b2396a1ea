import type { AgentStatus } from '../../actors/ports/agent.ts';
import type { ContainerStats } from '../../actors/ports/control.ts';
import type { AgentEvent } from '../../machines/kit/events.ts';
import type { Collected } from './registry.ts';

/** So many events may wait for the first scrape. One more loads the library, so that none is lost. */
const MOST_WAITING = 1000;

const OUTAGES = new Map<string, readonly [dependency: string, isOut: boolean]>([
  ['nats.unavailable', ['nats', true]],
  ['nats.available', ['nats', false]],
  ['runtime.unreachable', ['runtime', true]],
  ['runtime.reachable', ['runtime', false]],
]);

export interface Metrics {
  hear(event: AgentEvent): void;
  /** Which of `nats` and `runtime` did not answer when last needed. */
  unreachable(): string[];
  /** In Prometheus' text format. */
  scrape(status: AgentStatus, usage?: readonly ContainerStats[]): Promise<string>;
}

/** Gauges are read from the status at each scrape, so only counting events costs anything between scrapes. */
export function createMetrics(): Metrics {
  const waiting: AgentEvent[] = [];
  const out = new Set<string>();
  let collected: Collected | undefined;
  let loading: Promise<Collected> | undefined;

  const load = (): Promise<Collected> =>
    (loading ??= import('./registry.ts').then(({ collect }) => {
      collected = collect();
      for (const event of waiting.splice(0)) collected.count(event);
      return collected;
    }));

  return {
    hear(event) {
      const [dependency, isOut] = OUTAGES.get(event.type) ?? [];
      if (dependency) out[isOut ? 'add' : 'delete'](dependency);
      if (event.level === 'debug' && event.type !== 'snapshot.succeeded') return;
      if (collected) collected.count(event);
      else if (waiting.push(event) > MOST_WAITING) load().catch(() => (waiting.length = 0));
    },
    unreachable: () => [...out].sort(),
    scrape: async (status, usage = []) => (await load()).text(status, usage, out),
  };
}
