/**
 * A lock on a stream's settings, among all agents. It has no time limit, since a request that is held up can still
 * arrive after any. It ends with its holder's connection, after which none can.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { type Headers, type NatsConnection, NoResponders } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';
import { afterOnSubject, unlessConflict } from './conditions.ts';
import { newKey, type StreamLayout, tokenOf } from './layout.ts';
import type { Query, Stored } from './stored.ts';

const PAUSE_MS = 20;

/** The stream in which the locks are kept. */
interface Locks {
  readonly connection: NatsConnection;
  readonly layout: StreamLayout;
  publish(subject: string, body: Uint8Array, headers: Headers, signal?: AbortSignal): Promise<number>;
  get(query: Query, signal?: AbortSignal): Promise<Stored | undefined>;
  remove(sequence: number): Promise<void>;
}

/** The job must send its requests on this session. */
export async function whileLocked<T>(
  locks: Locks,
  name: string,
  session: Session,
  job: () => Promise<T>,
  signal?: AbortSignal,
): Promise<T> {
  const { connection, layout } = locks;
  const subject = `${layout.subject}.${tokenOf(name)}`;
  const holder = newKey();
  const deadline = performance.now() + connection.deadlines.requestMs;
  const stopAnswering = connection.listen({
    subject: holderSubject(holder),
    onMessage: (message) => message.respond(),
  });
  try {
    for (let asked = 0; performance.now() < deadline; await sleep(PAUSE_MS)) {
      const taking = locks.publish(subject, Buffer.from(holder), afterOnSubject(0), signal);
      const sequence = await unlessConflict(taking);
      // A lock that cannot be removed is taken over, once its holder has stopped answering.
      if (sequence) return await job().finally(() => locks.remove(sequence).catch(() => {}));
      const held = await locks.get({ last_by_subj: subject }, signal);
      if (held === undefined || held.sequence === asked) continue;
      asked = held.sequence;
      // Not awaited: if the holder is done, a client that listens to everything keeps any answer from coming.
      removeIfAbandoned(locks, held, session).catch(() => {});
    }
    throw new Unavailable(`Another agent is changing the NATS stream ${name}`);
  } finally {
    stopAnswering();
  }
}

function holderSubject(holder: string): string {
  return `troupe.holder.${holder}`;
}

async function removeIfAbandoned(locks: Locks, lock: Stored, session: Session): Promise<void> {
  try {
    await locks.connection.request(session, holderSubject(lock.body.toString()), new Uint8Array());
  } catch (error) {
    if (error instanceof NoResponders) await locks.remove(lock.sequence);
  }
}
