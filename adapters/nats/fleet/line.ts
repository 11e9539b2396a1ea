import type { Msg } from 'nats';
import { type FleetLine, type LineRequest, NoAnswer } from '../../../actors/ports/fleet.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';
import { errorOf, failureOf, type SentFailure } from '../../shared/failures.ts';
import type { NatsConnection } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';
import { newKey } from '../streams/layout.ts';

/** Requests of one device that are answered at once. More are dropped, so that it cannot starve the others. */
const MOST_AT_ONCE = 32;

type Side = 'hub' | 'device';

/** All that one side hears about one device. A device may write only below `hub`, and read only below `device`. */
export function branchOf(side: Side, fleet: string, device: string): string {
  return `troupe.${side}.${fleet}.${device.replaceAll('.', '~')}`;
}

const deviceIn = (subject: string): string => subject.split('.')[3]?.replaceAll('~', '.') ?? '';

/** A line of JSON, and then any bytes. */
function pack({
  bytes,
  ...head
}: {
  readonly bytes?: Uint8Array;
  readonly [field: string]: unknown;
}): Buffer {
  return Buffer.concat([Buffer.from(`${JSON.stringify(head)}\n`), bytes ?? new Uint8Array()]);
}

function unpack<Head>(data: Uint8Array): Head & { bytes: Uint8Array } {
  const end = data.indexOf(0x0a);
  try {
    return {
      ...(JSON.parse(Buffer.from(data.subarray(0, end)).toString()) as Head),
      bytes: data.subarray(end + 1),
    };
  } catch {
    throw new Refused('a message of the fleet is not JSON');
  }
}

/**
 * Request and reply without the client's inboxes. NATS does not check a reply subject against the sender's rights,
 * so each side answers only within the asking device's own branch.
 */
export class NatsLine implements FleetLine {
  readonly #connection: NatsConnection;
  readonly #fleet: string;
  readonly #mine: Side;
  readonly #theirs: Side;
  /** The start of the subjects that this end listens to. */
  readonly #heard: string;
  readonly #replies = `reply.${newKey()}`;
  readonly #waiting = new Map<
    string,
    { readonly session: Session; readonly settle: (data?: Uint8Array) => void }
  >();
  #asked = 0;

  constructor(connection: NatsConnection, fleet: string, device?: string) {
    this.#connection = connection;
    this.#fleet = fleet;
    [this.#mine, this.#theirs] = device === undefined ? ['hub', 'device'] : ['device', 'hub'];
    this.#heard = branchOf(this.#mine, fleet, device ?? '*');
  }

  isConnected(): boolean {
    return this.#connection.current !== undefined;
  }

  async ask<Answer>(
    device: string,
    request: LineRequest,
    withinMs: number,
    signal?: AbortSignal,
  ): Promise<Answer> {
    if (this.#asked === 0) this.#hearReplies();
    const reply = `${branchOf(this.#mine, this.#fleet, device)}.${this.#replies}.${++this.#asked}`;
    const session = await this.#connection.session(signal);
    const body = pack(request);
    if (body.length > session.maxPayload)
      throw new Refused(`A message is over the NATS server's max_payload of ${session.maxPayload} bytes`);
    let timer: NodeJS.Timeout | undefined;
    const answered = new Promise<Uint8Array | undefined>((settle) => {
      this.#waiting.set(reply, { session, settle });
      timer = setTimeout(() => settle(undefined), withinMs);
    });
    try {
      if (session === this.#connection.current)
        session.client.publish(`${branchOf(this.#theirs, this.#fleet, device)}.ask`, body, { reply });
      const data = await orAbort(answered, signal);
      if (!data && session !== this.#connection.current)
        throw new Unavailable('The connection to NATS was lost');
      // An empty message is the server's word that nobody listens.
      if (!data?.length)
        throw new NoAnswer(
          `${this.#theirs === 'hub' ? 'the hub' : device} ${data ? 'is not connected' : 'does not answer'}`,
        );
      const { answer, failure } = unpack<{ answer: Answer; failure?: SentFailure }>(data);
      if (failure) throw errorOf(failure);
      return answer;
    } finally {
      clearTimeout(timer);
      this.#waiting.delete(reply);
    }
  }

  serve(answer: (device: string, request: LineRequest) => Promise<unknown>): () => void {
    const busy = new Map<string, number>();
    const respond = async (device: string, { data }: Msg): Promise<Buffer> => {
      try {
        return pack({ answer: await answer(device, unpack<LineRequest>(data)) });
      } catch (error) {
        return pack({ failure: failureOf(error) });
      }
    };
    return this.#connection.listen({
      subject: `${this.#heard}.ask`,
      onMessage: (message) => {
        const { subject, reply = '' } = message;
        const device = deviceIn(subject);
        const start = `${branchOf(this.#theirs, this.#fleet, device)}.reply.`;
        const count = busy.get(device) ?? 0;
        if (
          !reply.startsWith(start) ||
          !/^\w{1,32}\.\d{1,16}$/.test(reply.slice(start.length)) ||
          count >= MOST_AT_ONCE
        )
          return;
        busy.set(device, count + 1);
        void respond(device, message).then((body) => {
          const left = (busy.get(device) ?? 1) - 1;
          if (left > 0) busy.set(device, left);
          else busy.delete(device);
          this.#connection.publish(reply, body);
        });
      },
    });
  }

  nudge(device: string): void {
    this.#connection.publish(`${branchOf(this.#theirs, this.#fleet, device)}.news`, new Uint8Array());
  }

  onNudge(listener: (isReconnected: boolean) => void): () => void {
    return this.#connection.listen({
      subject: `${this.#heard}.news`,
      // Only devices are nudged. Otherwise one of them could keep the hub busy.
      onMessage: () => this.#mine === 'device' && listener(false),
      onStanding: () => listener(true),
    });
  }

  #hearReplies(): void {
    const giveUp = (): void => {
      for (const { session, settle } of this.#waiting.values())
        if (session !== this.#connection.current || this.#connection.closed) settle();
    };
    this.#connection.listen({
      subject: `${this.#heard}.${this.#replies}.*`,
      onMessage: ({ subject, data }) => this.#waiting.get(subject)?.settle(data),
      onStanding: giveUp,
      onClose: giveUp,
    });
  }
}
