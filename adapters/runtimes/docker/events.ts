import type { RuntimeEvent } from '../../../actors/ports/runtime.ts';
import { backoffMs } from '../../../machines/kit/backoff.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import { carries, type Labels } from '../../../machines/workloads/workload.ts';
import { cancelled, childController, pause } from '../shared/signals.ts';
import { findContainer, labelFilter, visibleLabels } from './containers.ts';
import type { Engine } from './engine/engine.ts';
import { chunksOf, messagesOf } from './engine/streams.ts';

/** The fields that every API version has. */
export interface EngineEvent {
  readonly Action?: string;
  readonly Actor?: { readonly ID: string; readonly Attributes?: Labels };
}

type Listener = (event: RuntimeEvent) => void;

const ACTIONS = ['start', 'die', 'destroy', 'pause', 'unpause', 'kill'];
/** Podman's filter has its own words for an end and a removal, and its `stop` is announced with no `kill`. */
const PODMAN_ACTIONS = [...ACTIONS, 'died', 'remove', 'stop'];
/** The usual way to have a server read its settings again. */
const SIGHUP = '1';
/** The engine may announce these before its listing shows them. An inspection waits until it does. */
const ANNOUNCED_EARLY = new Set(['die', 'pause', 'unpause']);
/** The engine mixes these in with the container's labels. */
const NOT_LABELS = new Set(['name', 'image', 'exitCode', 'execDuration', 'containerExitCode', 'podId']);

/** Keeps in `signalled` the ids of the containers that were told to end, which no inspection shows. */
export function watchEvents(
  engine: Engine,
  labels: Labels,
  signalled: Set<string>,
  listener: Listener,
): () => void {
  const watching = childController(engine.closed);
  void keepReading(engine, labels, signalled, watching.signal, (event) => {
    // Apart from the reading loop, so that a listener's bug is not taken for a lost connection.
    queueMicrotask(() => {
      if (!watching.signal.aborted) listener(event);
    });
  });
  return () => watching.abort(cancelled());
}

async function keepReading(
  engine: Engine,
  labels: Labels,
  signalled: Set<string>,
  signal: AbortSignal,
  emit: Listener,
): Promise<void> {
  const { reconnectMs } = engine.settings;
  let failures = 0;
  while (!signal.aborted) {
    const reason = await engine
      .scoped(signal, async (scope) => {
        const event = (await engine.isPodman(scope.signal)) ? PODMAN_ACTIONS : ACTIONS;
        const filters = { type: ['container'], event, label: labelFilter(labels) };
        const request = { method: 'GET', path: '/events', query: { filters } } as const;
        const reply = await engine.open({ what: 'watch containers' }, scope, request);
        failures = 0;
        emit({ type: 'connected' });
        for await (const { Action = '', Actor } of messagesOf<EngineEvent>(chunksOf(reply, scope.signal))) {
          // For Podman, any one of the labels is enough.
          if (!Actor || !carries(Actor.Attributes ?? {}, labels)) continue;
          if (Action === 'kill' || Action === 'stop') {
            if (Actor.Attributes?.signal !== SIGHUP) signalled.add(Actor.ID);
            continue;
          }
          if (['start', 'destroy', 'remove'].includes(Action)) signalled.delete(Actor.ID);
          const hint = (): void =>
            emit({ type: 'changed', id: Actor.ID, labels: labelsAmong(Actor.Attributes) });
          if (ANNOUNCED_EARLY.has(Action)) findContainer(engine, Actor.ID, signal).then(hint, hint);
          else hint();
        }
        return 'Docker ended the event stream';
      })
      .catch(messageOf);
    if (++failures === 1) emit({ type: 'disconnected', reason });
    await pause(backoffMs({ firstMs: reconnectMs, longestMs: 20 * reconnectMs }, failures), signal);
  }
}

function labelsAmong(attributes: Labels = {}): Labels {
  return visibleLabels(
    Object.fromEntries(Object.entries(attributes).filter(([key]) => !NOT_LABELS.has(key))),
  );
}
