import type { Msg } from 'nats';
import type { Value } from '../../../machines/pipelines/values/value.ts';
import type { NatsConnection } from '../client/connection.ts';
import type { Session } from '../client/dial.ts';

/** Announces the values of groups one by one, unless the server says of the first that nobody listens. */
export class Announcer {
  readonly #connection: NatsConnection;
  readonly #subject: string;
  /** While somebody listens a group goes out at once, so that a kill seldom cuts it in two. */
  #wasHeard = true;

  constructor(connection: NatsConnection, subject: string) {
    this.#connection = connection;
    this.#subject = subject;
  }

  async announce(session: Session, [first, ...rest]: readonly Value[]): Promise<void> {
    if (session.client.isClosed()) return;
    const isHeard = this.#ask(session, JSON.stringify(first));
    if (!this.#wasHeard && !(await isHeard)) return;
    if (session.client.isClosed()) return;
    for (const value of rest) session.client.publish(this.#subject, Buffer.from(JSON.stringify(value)));
  }

  async #ask(session: Session, json: string): Promise<boolean> {
    const { client, nats } = session;
    let isHeard = true;
    const answers = client.subscribe(nats.createInbox(), {
      callback(error, answer) {
        if (!error && isNoResponders(answer)) isHeard = false;
      },
    });
    client.publish(this.#subject, json, { reply: answers.getSubject() });
    await this.#connection.flush(session).catch(() => {});
    answers.unsubscribe();
    return (this.#wasHeard = isHeard);
  }
}

/** A subscriber may answer too, with headers that the client cannot read. */
function isNoResponders(answer: Msg): boolean {
  try {
    return answer.data.length === 0 && answer.headers?.code === 503;
  } catch {
    return false;
  }
}
