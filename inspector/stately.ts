import { PassThrough } from 'node:stream';
import { createInspector } from '@statelyai/inspect';
import { WebSocket } from 'ws';
import type { AnyActorRef, AnyMachineSnapshot, InspectionEvent } from 'xstate';
import { Refused } from '../machines/kit/errors.ts';
import { snapshotOf, type Tracker } from './recorder/tracker.ts';
import type { Redactor, SampleLimits } from './redaction.ts';

const BOUNDS: SampleLimits = { depth: 6, items: 20, values: 100 };
/** Past these, a receiver misses events until it has caught up. */
const WAITING_BYTES = 4 * 1024 * 1024;
const WAITING_EVENTS = 2000;
const REDIAL_MS = 2000;

interface Receiver {
  send(message: string): void;
  waitingBytes(): number;
}

interface Attached extends Receiver {
  readonly inspector: ReturnType<typeof createInspector>;
  readonly announced: WeakSet<AnyActorRef>;
  /** Handed to the library, which converts each on a timer of its own. */
  converting: number;
}

/** The standard XState stream, for machine actors. The library is given only copies that hold no secret. */
export class StatelyFeed {
  readonly #tracker: Tracker;
  readonly #redactor: Redactor;
  readonly #receivers = new Set<Attached>();
  readonly #closed = new AbortController();

  constructor(tracker: Tracker, redactor: Redactor) {
    this.#tracker = tracker;
    this.#redactor = redactor;
  }

  observe(inspected: InspectionEvent): void {
    if (inspected.type !== '@xstate.event' && inspected.type !== '@xstate.snapshot') return;
    const ref = inspected.actorRef as AnyActorRef;
    if (this.#receivers.size === 0 || snapshotOf(ref)?.machine === undefined) return;
    for (const receiver of this.#receivers) {
      if (receiver.converting > WAITING_EVENTS || receiver.waitingBytes() > WAITING_BYTES) continue;
      this.#announce(receiver, ref);
      const event = this.#redactor.summary(inspected.event, BOUNDS);
      const rest =
        inspected.type === '@xstate.event'
          ? { sourceRef: inspected.sourceRef && { sessionId: inspected.sourceRef.sessionId } }
          : { snapshot: this.#copyOf(inspected.snapshot as AnyMachineSnapshot) };
      this.#pass(receiver, ref, { type: inspected.type, event, ...rest });
    }
  }

  /** The stream as JSON lines, for the page that frames Stately's. */
  async *lines(signal: AbortSignal): AsyncGenerator<Uint8Array> {
    const lines = new PassThrough();
    const detach = this.#attach({
      send: (message) => lines.writable && lines.write(`${message}\n`),
      waitingBytes: () => lines.writableLength,
    });
    const end = (): void => void lines.end();
    for (const each of [signal, this.#closed.signal]) each.addEventListener('abort', end);
    try {
      yield* lines as AsyncIterable<Uint8Array>;
    } finally {
      this.#closed.signal.removeEventListener('abort', end);
      detach();
    }
  }

  /** Sends the stream to a WebSocket server, and dials again whenever that is gone. */
  dial(url: string): void {
    if (!/^wss?:\/\/[^#]+$/.test(url) || !URL.canParse(url))
      throw new Refused('--stately-url takes a WebSocket address, such as ws://localhost:8080');
    if (this.#closed.signal.aborted) return;
    const socket = new WebSocket(url, { handshakeTimeout: 10_000 });
    const hangUp = (): void => socket.terminate();
    let detach = (): void => {};
    this.#closed.signal.addEventListener('abort', hangUp);
    socket.on('open', () => {
      detach = this.#attach({
        send: (message) => socket.send(message),
        waitingBytes: () => socket.bufferedAmount,
      });
    });
    socket.on('error', () => {});
    socket.on('close', () => {
      detach();
      this.#closed.signal.removeEventListener('abort', hangUp);
      setTimeout(() => this.dial(url), REDIAL_MS).unref();
    });
  }

  close(): void {
    this.#closed.abort();
  }

  #attach(receiver: Receiver): () => void {
    const attached: Attached = {
      ...receiver,
      announced: new WeakSet(),
      converting: 0,
      inspector: createInspector({
        send(event) {
          attached.converting -= 1;
          receiver.send(JSON.stringify(event));
        },
      }),
    };
    this.#receivers.add(attached);
    for (const ref of this.#tracker.live.keys()) this.#announce(attached, ref);
    return () => this.#receivers.delete(attached);
  }

  #announce(receiver: Attached, ref: AnyActorRef): void {
    if (receiver.announced.has(ref)) return;
    receiver.announced.add(ref);
    if (ref._parent) this.#announce(receiver, ref._parent);
    this.#pass(receiver, ref, { type: '@xstate.actor' });
  }

  #pass(receiver: Attached, ref: AnyActorRef, fields: object): void {
    let root = ref;
    while (root._parent) root = root._parent;
    const snapshot = snapshotOf(ref);
    const actorRef = {
      id: ref.id,
      sessionId: ref.sessionId,
      _parent: ref._parent && { sessionId: ref._parent.sessionId },
      logic: { config: snapshot?.machine.config as unknown },
      getSnapshot: () => snapshot && this.#copyOf(snapshot),
    };
    receiver.converting += 1;
    receiver.inspector.inspect.next?.({
      ...fields,
      actorRef,
      rootId: root.sessionId,
    } as unknown as InspectionEvent);
  }

  #copyOf({ status, value, context }: AnyMachineSnapshot): object {
    return { status, value: value as unknown, context: this.#redactor.summary(context, BOUNDS) };
  }
}
