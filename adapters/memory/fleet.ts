import type { Bucket, FleetStore, Objects } from '../../actors/ports/fleet.ts';
import { Corrupt, Unavailable } from '../../machines/kit/errors.ts';
import { FakeExchange, fakeLine, type LineWire } from './line.ts';
import { bounded, type FakeNats, type Wire } from './links.ts';

interface Kept {
  readonly revision: number;
  readonly json: string;
  readonly storedAt: number;
}

/** What a NATS server holds of one fleet. It outlives the agents that use it. */
export class FakeFleet {
  readonly name: string;
  readonly buckets = {
    desired: new Map<string, Kept>(),
    files: new Map<string, Kept>(),
    devices: new Map<string, Kept>(),
    leases: new Map<string, Kept>(),
  };
  readonly objects = new Map<string, { readonly bytes: Uint8Array; storedAt: number }>();
  readonly watchers = new Set<{ readonly path: string; readonly wake: () => void }>();
  readonly exchange = new FakeExchange();
  revision = 0;

  constructor(name: string) {
    this.name = name;
  }

  /** What the end of an outage does. Without it, agents learn of what they missed at their next poll. */
  wakeAll(): void {
    for (const { wake } of this.watchers) wake();
    this.exchange.reconnectAll();
  }
}

/**
 * One agent's view of a fleet, with no timer. Calls are named like `leases.swap` and `objects.put`, and pass through
 * `around` and `outage` as those of the links do. Give each agent its own `wire` to cut off only that one.
 */
export function fakeFleetStore(
  fleet: FakeFleet,
  nats: Pick<FakeNats, 'around' | 'outage' | 'now'>,
  wire: Wire & LineWire = {},
): FleetStore {
  const { around = (name, effect) => nats.around(name, effect), hint = queueMicrotask } = wire;

  async function call<T>(name: string, signal: AbortSignal | undefined, effect: () => T): Promise<T> {
    signal?.throwIfAborted();
    const arrive = (): T => {
      if (nats.outage) throw new Unavailable('NATS is down');
      return effect();
    };
    return around(name, arrive, signal);
  }

  function bucket<T>(name: keyof FakeFleet['buckets']): Bucket<T> {
    const kept = fleet.buckets[name];
    function store(key: string, item: T): void {
      const json = bounded(item);
      kept.delete(key);
      kept.set(key, { revision: ++fleet.revision, json, storedAt: nats.now() });
      for (const { path, wake } of fleet.watchers) if (path === `${name}/${key}`) wake();
    }
    return {
      get: (key, signal) =>
        call(`${name}.get`, signal, () => {
          const found = kept.get(key);
          return { revision: found?.revision ?? 0, item: found && (JSON.parse(found.json) as T) };
        }),
      swap: (key, revision, item, signal) =>
        call(`${name}.swap`, signal, () => {
          if ((kept.get(key)?.revision ?? 0) !== revision) return false;
          store(key, item);
          return true;
        }),
      put: (key, item, signal) => call(`${name}.put`, signal, () => store(key, item)),
      delete: (key, signal) => call(`${name}.delete`, signal, () => void kept.delete(key)),
      async *all(signal, after = 0) {
        for (const { json, revision, storedAt } of await call(`${name}.all`, signal, () => [
          ...kept.values(),
        ]))
          if (revision > after)
            yield { item: JSON.parse(json) as T, revision, storedAt: new Date(storedAt).toISOString() };
      },
      watch(key, listener) {
        const wake = (): void => hint(() => fleet.watchers.has(watcher) && !nats.outage && listener());
        const watcher = { path: `${name}/${key}`, wake };
        fleet.watchers.add(watcher);
        wake();
        return () => void fleet.watchers.delete(watcher);
      },
    };
  }

  const objects: Objects = {
    async put(name, bytes, signal) {
      const isRenewed = await call('objects.renew', signal, () => {
        const found = fleet.objects.get(name);
        if (found) found.storedAt = nats.now();
        return found !== undefined;
      });
      if (isRenewed) return;
      const chunks: Uint8Array[] = [];
      for await (const chunk of bytes()) chunks.push(Buffer.from(chunk));
      await call('objects.put', signal, () =>
        fleet.objects.set(name, { bytes: Buffer.concat(chunks), storedAt: nats.now() }),
      );
    },
    async *read(name, signal) {
      const found = await call('objects.read', signal, () => fleet.objects.get(name));
      if (found === undefined)
        throw new Corrupt(`the payload ${name} is missing from the fleet's object store`);
      yield Buffer.from(found.bytes);
    },
    async sweep(needed, graceMs, signal) {
      const cutoff = nats.now() - graceMs;
      const kept = new Set<string>();
      for await (const name of needed) kept.add(name);
      return call('objects.sweep', signal, () => {
        const old = [...fleet.objects].filter(([name, { storedAt }]) => !kept.has(name) && storedAt < cutoff);
        for (const [name] of old) fleet.objects.delete(name);
        return { removed: old.length, freedBytes: old.reduce((sum, [, { bytes }]) => sum + bytes.length, 0) };
      });
    },
  };

  return {
    name: fleet.name,
    desired: bucket('desired'),
    files: bucket('files'),
    devices: bucket('devices'),
    leases: bucket('leases'),
    objects,
    line: (device) =>
      fakeLine(fleet.exchange, device, {
        ...wire,
        around,
        hint,
        isDown: () => nats.outage || wire.isDown?.() === true,
      }),
  };
}
