/**
 * Leaf nodes keep the JetStream of each domain apart, but pass on ordinary subjects. So if two domains of one account
 * both held Troupe's streams, each would store the other's records and inputs.
 */
import { Refused } from '../../../machines/kit/errors.ts';
import type { Session } from '../client/dial.ts';
import type { Stream } from './stream.ts';

/** `shared` is a stream that every site has. An answer from another site is awaited for `waitMs`. */
export async function refuseSecondSite(shared: Stream, waitMs: number, signal?: AbortSignal): Promise<void> {
  const own = async (): Promise<number> => ((await shared.info(signal)) ? 1 : 0);
  const before = await own();
  const session = await shared.connection.session(signal);
  if (before > 0 && session.account.domain === undefined) return;
  const found = await streamsAnswering(shared, session, before + 1, waitMs);
  // Another agent of this site may have made it meanwhile.
  if (found <= before || found <= (await own())) return;
  throw new Refused(
    'Another JetStream domain in this NATS account holds pipelines too, and each would store the messages of ' +
      'the other. Give each site an account of its own, or put "troupe.>" in the deny_imports and ' +
      'deny_exports of the leaf node',
  );
}

/** Counts the refusals of a message that no stream will store. */
function streamsAnswering(
  { layout }: Stream,
  { client, nats }: Session,
  enough: number,
  waitMs: number,
): Promise<number> {
  if (client.isClosed()) return Promise.resolve(0);
  return new Promise((resolve) => {
    let count = 0;
    const end = (): void => {
      clearTimeout(timer);
      answers.unsubscribe();
      resolve(count);
    };
    const timer = setTimeout(end, waitMs);
    const answers = client.subscribe(nats.createInbox(), {
      callback(error, answer) {
        // An empty answer is the server's, and says that nothing listens.
        if (error || answer.data.length === 0) end();
        else if (answer.string().includes(`"${layout.name}"`) && ++count === enough) end();
      },
    });
    const headers = nats.headers();
    headers.set('Nats-Expected-Stream', 'none');
    client.publish(`${layout.subject}.probe`, undefined, { headers, reply: answers.getSubject() });
  });
}
