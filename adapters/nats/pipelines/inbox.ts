import { setTimeout as sleep } from 'node:timers/promises';
import type { Inbox, InboxEntry, InboxRequest } from '../../../actors/ports/links.ts';
import { Corrupt, Unavailable } from '../../../machines/kit/errors.ts';
import type { Damaged } from '../../../machines/pipelines/values/extent.ts';
import { fieldsInHeaders } from '../../../machines/pipelines/values/labelling.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { type Documents, HEADER_BYTES, type Packed, partsOf, toJson } from '../streams/documents.ts';
import { paddingSubject, storedSubject, tokenOf } from '../streams/layout.ts';
import type { LogKind } from '../streams/mender.ts';
import type { Stored } from '../streams/stored.ts';
import { afterOnSubject, unlessConflict } from '../streams/conditions.ts';
import type { Stream } from '../streams/stream.ts';
import { type LogSupport, StreamLog } from '../streams/stream-log.ts';

const RETRY_MS = 50;
/** Parts this old that no entry lists are from an add that was cut off. */
const ABANDONED_MS = 3_600_000;
const UNKEYED = 'any';

interface Outgoing {
  readonly id: string;
  readonly json: Buffer;
  readonly key: string | undefined;
}

export class NatsInbox extends StreamLog<InboxEntry> implements Inbox {
  readonly #documents: Documents;
  /** Adds that are being repeated, and may or may not have been stored. */
  readonly #inDoubt = new Set<string>();
  /** The furthest entry that is known to have been read. */
  #read?: { readonly position: number; readonly storedAt: string };

  constructor(
    key: string,
    stream: Stream,
    documents: Documents,
    support: LogSupport,
    reportLoss: LogKind['reportLoss'],
  ) {
    super(key, stream, storedSubject(key), support, {
      name: 'inbox',
      isSound: () => true,
      afterMending: (last, signal) => this.#rescue(last, signal),
      reportLoss,
    });
    this.#documents = documents;
  }

  async add(request: InboxRequest, key?: string, signal?: AbortSignal): Promise<number> {
    return this.#add(this.#outgoing(request, key), signal);
  }

  async *addAll(
    requests: readonly InboxRequest[],
    signal?: AbortSignal,
    keys: readonly (string | undefined)[] = [],
  ): AsyncGenerator<number> {
    const outgoing = requests.map((request, index) => this.#outgoing(request, keys[index]));
    for (const { id } of outgoing) this.#inDoubt.add(id);
    try {
      const positions = await this.#sendChain(outgoing, signal).catch(() => []);
      if (positions.length < outgoing.length) this.lostTrack();
      else this.wake();
      yield* positions;
      for (const each of outgoing.slice(positions.length)) yield await this.#add(each, signal);
    } finally {
      for (const { id } of outgoing) this.#inDoubt.delete(id);
    }
  }

  #outgoing(request: InboxRequest, key: string | undefined): Outgoing {
    return {
      key,
      id: this.newMessageId(),
      json: toJson(request, `A request for the ${this.stream.layout.purpose}`),
    };
  }

  /**
   * Sends without waiting in between, and gives the positions of those known to be stored. Each message names the
   * one before it, so none is stored after one that was not. A replica that restarts forgets that name.
   */
  async #sendChain(outgoing: readonly Outgoing[], signal?: AbortSignal): Promise<number[]> {
    await this.mender.mendAfterOutage(signal);
    const session = await this.stream.writable(signal);
    const room = session.maxPayload - HEADER_BYTES;
    if (session.isCluster || outgoing.some(({ json }) => json.length > room)) return [];
    const sent = outgoing.map(({ id, json, key }, index) => {
      const before = outgoing[index - 1];
      const headers = { 'Nats-Msg-Id': id, ...(before && { 'Nats-Expected-Last-Msg-Id': before.id }) };
      if (key === undefined) return this.stream.send(session, this.#subject(UNKEYED), json, headers);
      // A key that is taken ends the chain.
      const subject = this.#subject(tokenOf(`key ${key}`));
      return this.stream.send(session, subject, json, { ...headers, ...afterOnSubject(0) });
    });
    const positions: number[] = [];
    for (const result of await Promise.allSettled(sent)) {
      if (result.status === 'rejected') break;
      positions.push(result.value);
      this.mender.saw(result.value);
    }
    return positions;
  }

  async #add({ id, json, key }: Outgoing, signal?: AbortSignal): Promise<number> {
    const { connection } = this.stream;
    const giveUpAt = performance.now() + connection.deadlines.addMs;
    const token = tokenOf(key === undefined ? `id ${id}` : `key ${key}`);
    let packed: Packed | undefined;
    try {
      for (;;) {
        try {
          await this.mender.mendAfterOutage(signal);
          packed ??= await this.#documents.pack(json, `inbox.${token}`, signal);
          // An entry with parts needs a subject of its own, by which `free` finds it. So does any on a cluster,
          // where a replica that was away for longer than the duplicate window would alone store the repeat.
          const { isCluster } = await connection.session(signal);
          const hasSubject = key !== undefined || packed.parts.length > 0 || isCluster;
          const position = await this.#store(packed, id, hasSubject ? token : UNKEYED, signal);
          this.mender.saw(position);
          this.wake();
          return position;
        } catch (error) {
          this.#inDoubt.add(id);
          if (!(error instanceof Unavailable) || connection.closed || performance.now() > giveUpAt)
            throw error;
          await sleep(RETRY_MS);
        }
      }
    } catch (error) {
      this.lostTrack();
      throw error;
    } finally {
      this.#inDoubt.delete(id);
    }
  }

  wasRead(position: number, storedAt: string): void {
    if (position > (this.#read?.position ?? 0)) this.#read = { position, storedAt };
  }

  /**
   * Senders to `troupe.in` do not wait for the padding, so they can get the places of lost entries that were read
   * long ago. What is newer than the entry that had such a place is stored again, behind it.
   */
  async #rescue(last: number, signal?: AbortSignal): Promise<void> {
    if (this.#read === undefined) return;
    const { position, storedAt } = this.#read;
    const hidden: number[] = [];
    for (let seq = Math.min(last, position); seq > 0; seq--) {
      const message = await this.stream.get({ seq }, signal);
      if (message === undefined || message.storedAt <= storedAt) break;
      if (isFromOutside(message)) hidden.push(seq);
    }
    for (const seq of hidden.toReversed()) {
      const message = await this.stream.get({ seq }, signal);
      if (message === undefined) continue;
      const headers = { ...sendersHeaders(message), 'Nats-Msg-Id': `rescued ${seq} ${message.storedAt}` };
      await this.stream.publish(message.subject, message.body, headers, signal);
    }
    if (hidden.length > 0) this.#read = undefined;
  }

  protected async decode(message: Stored, signal?: AbortSignal): Promise<InboxEntry | undefined> {
    const { storedAt, subject, rawHeaders, body } = message;
    this.wasRead(message.sequence, storedAt);
    if (isFromOutside(message)) {
      const output = decodeURIComponent(subject.slice(subject.lastIndexOf('.') + 1));
      const fields = fieldsInHeaders(rawHeaders);
      return {
        storedAt,
        kind: 'bytes',
        output,
        bytes: new Uint8Array(body),
        ...(fields.length > 0 && { fields }),
      };
    }
    if (subject === paddingSubject(this.stream.layout)) {
      return {
        storedAt,
        kind: 'unreadable',
        reason: 'NATS lost the entry that had this place',
        padding: true,
      };
    }
    try {
      const unpacked = await this.#documents.unpack<unknown>(message, signal);
      if (unpacked === undefined) return undefined;
      if (isRequest(unpacked.document)) return Object.assign(unpacked.document, { storedAt });
      return {
        storedAt,
        kind: 'unreadable',
        reason: `Message ${message.sequence} on ${subject} is no request`,
      };
    } catch (error) {
      if (!(error instanceof Corrupt)) throw error;
      return { storedAt, kind: 'unreadable', reason: error.message };
    }
  }

  protected override unreadable({ message }: Damaged): InboxEntry {
    return { storedAt: new Date(0).toISOString(), kind: 'unreadable', reason: message };
  }

  protected override async free(through: number, signal?: AbortSignal): Promise<void> {
    // A restarted server knows a repeat only by the message that it still holds. The next trim frees these.
    if (this.#inDoubt.size > 0) return;
    for await (const { token, newest } of this.#documents.slotsUnder('inbox', signal)) {
      const entry = await this.stream.get({ last_by_subj: this.#subject(token) }, signal);
      if (entry && entry.sequence <= (await this.trimmed(signal))) {
        await this.#documents.release(`inbox.${token}`, partsOf(entry));
      } else if (!entry && Date.now() - Date.parse(newest.storedAt) > ABANDONED_MS) {
        await this.#documents.release(`inbox.${token}`, [newest.sequence]);
      }
    }
    await super.free(through, signal);
  }

  async #store({ body, headers }: Packed, id: string, token: string, signal?: AbortSignal): Promise<number> {
    const subject = this.#subject(token);
    const once = { ...headers, 'Nats-Msg-Id': id };
    if (token === UNKEYED) return this.stream.publish(subject, body, once, signal);
    const ifFirst = this.stream.publish(subject, body, { ...once, ...afterOnSubject(0) }, signal);
    const position = await unlessConflict(ifFirst);
    if (position !== undefined) return position;
    const earlier = await this.stream.get({ last_by_subj: subject }, signal);
    const isHeld = earlier && earlier.sequence > (await this.trimmed(signal));
    if (earlier && (isHeld || earlier.headers.get('nats-msg-id') === id)) return earlier.sequence;
    return this.stream.publish(subject, body, { ...once, ...afterOnSubject(earlier?.sequence ?? 0) }, signal);
  }

  #subject(token: string): string {
    return `${this.stream.layout.subject}.${token}`;
  }
}

function isFromOutside({ subject }: Stored): boolean {
  return subject.startsWith('troupe.in.');
}

/** Those that describe its value, the first of each, in a form that the client will send. */
function sendersHeaders({ rawHeaders }: Stored): Record<string, string> {
  const own = rawHeaders.filter((header) => fieldsInHeaders([header]).length > 0).toReversed();
  return Object.fromEntries(
    own.map(([name, text]) => [name.replace(/[^!-~]/g, '?'), text.replace(/[\r\n]/g, ' ')]),
  );
}

function isRequest(document: unknown): document is InboxRequest {
  const { kind, output, payload, inputs, absent } = Object(document) as Record<string, unknown>;
  if (kind === 'value')
    return typeof output === 'string' && typeof (payload as Payload | undefined)?.uri === 'string';
  if (kind === 'flush') return true;
  if (kind === 'absent') return absent instanceof Object && 'descent' in absent;
  return (
    (kind === 'rerun' || kind === 'admit') &&
    inputs instanceof Object &&
    Object.values(inputs).every(Array.isArray)
  );
}
