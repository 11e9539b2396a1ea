import { Unavailable } from '../../../machines/kit/errors.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { cancelled, childController } from '../shared/signals.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';
import type { Engine } from './engine/engine.ts';
import { chunksOf, messagesOf } from './engine/streams.ts';

interface EngineEvent {
  readonly Action?: string;
  readonly Actor?: { readonly Attributes?: { readonly name?: string } };
}

type Filters = Readonly<Record<string, readonly string[]>>;

/** The engine sends the events that it remembers at once, but goes on if `until` is ahead of its own clock. */
const PAST_EVENTS_MS = 2000;
const OF_MEMORY = { type: ['container'], event: ['oom', 'destroy'], label: [LABEL.task] };

async function openEvents(
  engine: Engine,
  scope: AbortController,
  query: { filters: Filters; until?: string; stream?: boolean },
): Promise<AsyncIterable<EngineEvent>> {
  const request = { method: 'GET', path: '/events', query: { since: 1, ...query } } as const;
  const reply = await engine.open({ what: "read the engine's events" }, scope, request);
  return messagesOf<EngineEvent>(chunksOf(reply, scope.signal));
}

/** Those among the engine's last 256. */
function pastEvents(engine: Engine, filters: Filters, signal?: AbortSignal): Promise<EngineEvent[]> {
  return engine.scoped(signal, async (scope) => {
    // Given an `until` that has come, Podman stops before it has read its log.
    const end = (await engine.isPodman(scope.signal))
      ? { stream: false }
      : { until: ((Date.now() + 1) / 1000).toFixed(3) };
    const stream = await openEvents(engine, scope, { filters, ...end });
    const enough = new Unavailable('the rest lies in the future');
    const timer = setTimeout(() => scope.abort(enough), PAST_EVENTS_MS);
    const events: EngineEvent[] = [];
    try {
      for await (const event of stream) events.push(event);
    } catch (error) {
      if (error !== enough) throw error;
    } finally {
      clearTimeout(timer);
    }
    return events;
  });
}

/** A container's state does not tell an exit from an answer to `docker stop`. Only the engine's events do. */
export async function wasSignalled(engine: Engine, id: string, signal?: AbortSignal): Promise<boolean> {
  const event = (await engine.isPodman(signal)) ? ['kill', 'stop'] : ['kill'];
  return (await pastEvents(engine, { container: [id], event }, signal)).length > 0;
}

/** Follows the engine's events from the first question on, since older engines set `OOMKilled` only at the exit. */
export class ContainerMemoryKills {
  readonly #engine: Engine;
  /** The names of the executors' containers in which a process was killed. */
  #following: Promise<Set<string>> | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async struck(name: string, signal: AbortSignal = this.#engine.closed): Promise<boolean> {
    return (await orAbort((this.#following ??= this.#follow()), signal)).has(name);
  }

  async #follow(): Promise<Set<string>> {
    const names = new Set<string>();
    const note = ({ Action, Actor }: EngineEvent): void => {
      const name = Actor?.Attributes?.name ?? '';
      if (Action === 'oom') names.add(name);
      else names.delete(name);
    };
    const scope = childController(this.#engine.closed);
    const end = (): void => {
      scope.abort(cancelled());
      this.#following = undefined;
    };
    try {
      for (const event of await pastEvents(this.#engine, OF_MEMORY)) note(event);
      const stream = await openEvents(this.#engine, scope, { filters: OF_MEMORY });
      const read = async (): Promise<void> => {
        for await (const event of stream) note(event);
      };
      read().then(end, end);
    } catch (error) {
      end();
      throw error;
    }
    return names;
  }
}
