import { setTimeout } from 'node:timers/promises';
import { type FleetLine, type LineRequest, NoAnswer } from '../../actors/ports/fleet.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import { errorOf, failureOf } from '../shared/failures.ts';
import type { Wire } from './links.ts';

export interface LineWire {
  /** Whether this end is cut off. */
  readonly isDown?: () => boolean;
  readonly sleep?: (ms: number) => Promise<void>;
}

interface End extends Required<Pick<Wire, 'hint'> & Pick<LineWire, 'isDown'>> {
  /** Absent for an operator. */
  readonly device: string | undefined;
}

/** Who listens on the lines of one fleet. */
export class FakeExchange {
  readonly servers = new Set<
    End & { readonly answer: (device: string, request: LineRequest) => Promise<unknown> }
  >();
  readonly listeners = new Set<End & { readonly listener: (isReconnected: boolean) => void }>();

  tell(isReconnected: boolean, isMeant: (end: End) => boolean): void {
    for (const end of this.listeners)
      if (isMeant(end)) end.hint(() => this.listeners.has(end) && end.listener(isReconnected));
  }

  reconnectAll(): void {
    this.tell(true, () => true);
  }
}

const copyOf = <T>(value: T): T => (value === undefined ? value : (JSON.parse(JSON.stringify(value)) as T));
const realSleep = (ms: number): Promise<void> => setTimeout(ms, undefined, { ref: false });

export function fakeLine(
  exchange: FakeExchange,
  device: string | undefined,
  wire: Required<Wire> & LineWire,
): FleetLine {
  const { around, hint, isDown = () => false, sleep = realSleep } = wire;
  const end = { device, hint, isDown };

  function carry(about: string, { bytes, ...head }: LineRequest, withinMs: number): Promise<unknown> {
    if (isDown()) throw new Unavailable('NATS is down');
    const other = device === undefined ? about : undefined;
    const server = [...exchange.servers].find((each) => each.device === other && !each.isDown());
    if (server === undefined) throw new NoAnswer(`${other ?? 'the hub'} is not connected`);
    return new Promise((resolve, reject) => {
      let isTaken = false;
      server.hint(() => {
        if (isTaken || !exchange.servers.has(server)) return;
        isTaken = true;
        server.answer(about, { ...copyOf(head), bytes }).then(
          (answer) => resolve(copyOf(answer)),
          (error: unknown) => reject(errorOf(failureOf(error))),
        );
      });
      void sleep(withinMs).then(() => reject(new NoAnswer(`${other ?? 'the hub'} does not answer`)));
    });
  }

  return {
    isConnected: () => !isDown(),
    ask: async <Answer>(about: string, request: LineRequest, withinMs: number, signal?: AbortSignal) =>
      (await around(`line.${request.verb}`, () => carry(about, request, withinMs), signal)) as Answer,
    serve(answer) {
      const server = { ...end, answer };
      exchange.servers.add(server);
      return () => void exchange.servers.delete(server);
    },
    nudge: (about) => exchange.tell(false, (each) => each.device === about && !isDown()),
    onNudge(listener) {
      const own = { ...end, listener };
      exchange.listeners.add(own);
      exchange.tell(true, (each) => each === own);
      return () => void exchange.listeners.delete(own);
    },
  };
}
