import { resolve } from 'node:path';
import { type ActorRefFrom, fromPromise, waitFor } from 'xstate';
import type { Branch } from '../../../actors/ports/branch.ts';
import type { Runtime } from '../../../actors/ports/runtime.ts';
import { natsServerMachine, type ServerTimes } from '../../../machines/agent/nats-server.machine.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { usualPlaces } from './choice.ts';
import { OFFICIAL_IMAGE } from './container.ts';
import { hasRun } from './folder.ts';
import { endRun, type ServerRun, type ServerSettings, startRun } from './runs.ts';
import type { NatsServer } from './server.ts';

export const defaultServerTimes: ServerTimes = {
  startMs: 600_000,
  stopMs: 20_000,
  stableMs: 10_000,
  backoff: { firstMs: 50, longestMs: 5_000 },
};

export interface PrivateServerOptions extends Partial<ServerTimes>, Pick<ServerSettings, 'public'> {
  /** For its data, settings and credentials, and nothing else. Made on first use. */
  readonly folder: string;
  readonly report?: (notice: Notice) => void;
  /** Unless false, each write is flushed before it is acknowledged. */
  readonly sync?: boolean;
  /** Runs `image` when no binary is new enough, if it is Docker. Close it after the server. */
  readonly runtime?: Runtime;
  readonly image?: string;
  /** For the container's `troupe.agent` label. */
  readonly agentName?: string;
  /** The folders to look in for `nats-server`: `PATH`, /usr/sbin and Troupe's cache unless given. */
  readonly places?: readonly string[];
}

type ServerActor = ActorRefFrom<typeof natsServerMachine>;

const stopped = (): Error => new Unavailable('The private NATS server has been stopped');

/** A nats-server of the agent's own on loopback, started when first needed. Its branch keeps it running. */
export function privateServer(options: PrivateServerOptions): NatsServer & Branch<void> {
  const times: ServerTimes = {
    startMs: options.startMs ?? defaultServerTimes.startMs,
    stopMs: options.stopMs ?? defaultServerTimes.stopMs,
    stableMs: options.stableMs ?? defaultServerTimes.stableMs,
    backoff: options.backoff ?? defaultServerTimes.backoff,
  };
  const settings: ServerSettings = {
    public: options.public,
    folder: resolve(options.folder),
    sync: options.sync ?? true,
    places: options.places ?? usualPlaces(),
    runtime: options.runtime?.kind === 'docker' ? options.runtime : undefined,
    image: options.image ?? OFFICIAL_IMAGE,
    agentName: options.agentName,
    graceMs: times.stopMs / 4,
  };
  const closing = new AbortController();
  // A start that was called off must have come to rest before the end that follows it looks at the folder.
  const turns = new Turns();
  let run: ServerRun | undefined;
  let logTail: readonly string[] | undefined;

  const machine = natsServerMachine.provide({
    actors: {
      end: fromPromise(({ signal }) => turns.next(() => endRun(settings, signal))),
      launch: fromPromise(async ({ signal }) => {
        run = await turns.next(() => startRun(settings, signal, closing.signal));
        logTail = undefined;
      }),
      exit: fromPromise(async () => {
        const ending = await run?.ended;
        logTail = ending?.logTail;
        return `nats-server ${ending?.how}`;
      }),
    },
    actions: {
      reportFailure: ({ context: { outage } }) =>
        options.report?.({
          type: 'nats.restarting',
          level: outage?.times === 1 ? 'warn' : 'debug',
          message: `Restarting the private NATS server: ${outage?.reason}`,
          ...(logTail && { logTail }),
        }),
    },
  });
  let current = (): ServerActor | undefined => undefined;
  const live = (): ServerActor | undefined =>
    current()?.getSnapshot().status === 'active' ? current() : undefined;

  return {
    logic: machine,
    input: times,
    control(find) {
      current = find;
    },
    sync: settings.sync ? 'required' : 'waived',
    async address(signal) {
      const actor = live();
      if (actor === undefined) throw stopped();
      actor.send({ type: 'needed' });
      const before = actor.getSnapshot().context.outage;
      const now = await waitFor(
        actor,
        (next) =>
          next.matches('running') ||
          (next.matches('backingOff') && (next.context.outage !== before || next.context.wasRefused)),
        { signal },
      ).catch(() => {
        throw signal?.aborted ? signal.reason : stopped();
      });
      const { context } = now;
      if (now.matches('running') && run) return run.address;
      throw new (context.wasRefused ? Refused : Unavailable)(certain(context.outage).reason);
    },
    mayHoldData: async () => (live()?.getSnapshot().value ?? 'idle') !== 'idle' || hasRun(settings.folder),
    unwell(address, reason) {
      if (address === run?.address) live()?.send({ type: 'unwell', reason });
    },
    async close() {
      const deadline = AbortSignal.timeout(times.stopMs);
      await turns.next(() => endRun(settings, deadline), deadline).catch(() => {});
      closing.abort();
    },
  };
}
