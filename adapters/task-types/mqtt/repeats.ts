/** The key by which the inbox knows a message that comes again. Where in doubt there is none: a repeat beats a loss. */
import { createHash } from 'node:crypto';
import { findNodeAtLocation, parseTree } from 'jsonc-parser';
import type { IPublishPacket } from 'mqtt';
import { wholePlainText } from '../../../machines/kit/text.ts';
import type { BrokerSession } from './session.ts';

/** It is parsed in memory, and the agent does nothing else meanwhile. */
const LARGEST_SEARCHED = 2 ** 20;
/** An id that falls by more than this has wrapped around. */
const WRAP = 5000;

/** The text or number in a field of a JSON payload, as it was written. */
export function idIn(payload: Buffer, field: string): string | undefined {
  if (payload.length > LARGEST_SEARCHED) return undefined;
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(wholePlainText(payload, 'the message'));
    const root = parseTree(text);
    const node = root && findNodeAtLocation(root, field.replace(/^\./, '').split('.'));
    const isId = node?.type === 'number' || (node?.type === 'string' && node.value !== '');
    return isId ? text.slice(node.offset, node.offset + node.length) : undefined;
  } catch {
    return undefined;
  }
}

export function digestOf({ topic, payload }: IPublishPacket): string {
  return createHash('sha256').update(`${topic}\0`).update(payload).digest('base64url');
}

/**
 * A broker sends what was not acknowledged again at the start of the next connection, marked `dup` and under its
 * packet id. Ids are used again for other messages, so each counts only within a round. Save the session before
 * using a key.
 */
export class PacketKeys {
  readonly #session: BrokerSession;
  #hasOwnRound = false;
  #lastId = 0;

  /** For one connection. */
  constructor(session: BrokerSession) {
    this.#session = session;
  }

  /** Nothing more is expected from the connection before. */
  beginRound(): void {
    if (!this.#hasOwnRound) this.#nextRound();
    this.#hasOwnRound = true;
  }

  keyOf(packet: IPublishPacket): string | undefined {
    const { qos, dup, messageId = 0 } = packet;
    if (qos === 0 || this.#session.facts.reusesIds) return undefined;
    if (!dup) {
      this.beginRound();
      const fall = this.#lastId - messageId;
      this.#lastId = messageId;
      if (fall > WRAP) this.#nextRound();
      else if (fall >= 0) {
        this.#session.change({ reusesIds: true });
        return undefined;
      }
    }
    return `packet ${this.#session.facts.round} ${messageId} ${digestOf(packet)}`;
  }

  #nextRound(): void {
    this.#session.change({ round: this.#session.facts.round + 1 });
  }
}
