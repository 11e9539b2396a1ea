import type { IPublishPacket } from 'mqtt';

const MOST = 2000;
const MOST_BYTES = 8 * 2 ** 20;
const GROUP = 128;

/** Messages that have come and are not stored yet. A broker may overshoot its window, so past a limit none is read. */
export class Arrivals {
  readonly #packets: IPublishPacket[] = [];
  readonly #onArrival: () => void;
  #bytes = 0;
  #readOn: (() => void) | undefined;

  constructor(onArrival: () => void) {
    this.#onArrival = onArrival;
  }

  readonly add = (packet: IPublishPacket, next: () => void): void => {
    this.#packets.push(packet);
    this.#bytes += packet.payload.length;
    this.#readOn = next;
    this.#onArrival();
    this.#readIfRoom();
  };

  /** The oldest few. Those that were sent again come apart from the rest, to be done with before a new round. */
  take(): IPublishPacket[] {
    const dup = this.#packets[0]?.dup;
    const end = this.#packets.findIndex((packet, index) => index === GROUP || packet.dup !== dup);
    const group = this.#packets.splice(0, end < 0 ? GROUP : end);
    for (const { payload } of group) this.#bytes -= payload.length;
    this.#readIfRoom();
    return group;
  }

  #readIfRoom(): void {
    if (this.#packets.length >= MOST || this.#bytes >= MOST_BYTES) return;
    const next = this.#readOn;
    this.#readOn = undefined;
    next?.();
  }
}
