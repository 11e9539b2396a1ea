import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { SiteReply } from '../../actors/ports/site.ts';
import { messageOf, NotFound } from '../../machines/kit/errors.ts';
import { attachment, json } from './replies.ts';

export const DOWNLOADS = '/inspector/downloads/';
const MOST_TICKETS = 100;
const TICKET_MS = 60_000;

type Contents = (signal: AbortSignal) => AsyncIterable<string | Uint8Array>;

interface Ticket {
  readonly name: string;
  readonly contents: Contents;
  readonly until: number;
  isUsed?: true;
  outcome?: { readonly error?: string };
}

/** A browser keeps the address of a download, so that address holds a ticket for one use, and not the token. */
export class Downloads {
  readonly #tickets = new LRUCache<string, Ticket>({ max: MOST_TICKETS });

  offer(name: string, contents: Contents): SiteReply {
    const ticket = randomBytes(24).toString('hex');
    this.#tickets.set(ticket, { name, contents, until: performance.now() + TICKET_MS });
    return json({ url: DOWNLOADS + ticket, ticket });
  }

  redeem(id: string, signal: AbortSignal): SiteReply {
    const ticket = this.#tickets.get(id);
    if (!ticket || ticket.isUsed || ticket.until < performance.now())
      throw new NotFound('this download was used or has expired');
    ticket.isUsed = true;
    async function* watched(of: Ticket): AsyncGenerator<string | Uint8Array> {
      try {
        yield* of.contents(signal);
      } catch (error) {
        if (!signal.aborted) of.outcome = { error: messageOf(error) };
        throw error;
      } finally {
        of.outcome ??= {};
      }
    }
    return attachment(ticket.name, watched(ticket));
  }

  /** A browser does not tell the page why a download broke off. Nothing while it goes on. */
  outcomeOf(id: string): Ticket['outcome'] {
    const ticket = this.#tickets.get(id);
    return ticket && (ticket.isUsed || ticket.until >= performance.now()) ? ticket.outcome : {};
  }
}
