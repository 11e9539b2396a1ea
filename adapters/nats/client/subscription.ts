import type { Msg } from 'nats';
import type { Message } from '../../../actors/ports/links.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { isSubject } from '../../shared/subjects.ts';
import type { NatsConnection } from './connection.ts';
import { orAbort } from '../../../machines/kit/waiting.ts';

const MOST_WAITING = 65_536;
const MOST_WAITING_BYTES = 64 * 1024 * 1024;

/** The client parses headers when they are first read, and throws on those that it would not send. */
function headersOf(message: Msg): Message['headers'] {
  try {
    return [...(message.headers ?? [])].flatMap(([name, texts]) =>
      texts.map((text) => [name, text] as const),
    );
  } catch {
    return [];
  }
}

function sizeOf({ bytes, headers = [] }: Message): number {
  return headers.reduce((sum, [name, text]) => sum + name.length + text.length, bytes.length);
}

/** Plain NATS has no backpressure, so what a slow reader leaves waiting is bounded, and the rest is dropped. */
export async function subscribe(
  connection: NatsConnection,
  subject: string,
  signal: AbortSignal,
  report: (notice: Notice) => void,
): Promise<AsyncIterable<Message>> {
  if (!isSubject(subject, true)) throw new Refused(`${JSON.stringify(subject)} is not a NATS subject`);
  const { client } = await connection.session(signal);
  const waiting: Message[] = [];
  let waitingBytes = 0;
  let isDropping = false;
  let isOver = false;
  let refusal: Refused | undefined;
  let wake = (): void => {};

  const throwIfRefused = (): void => {
    if (refusal) throw refusal;
  };
  const end = (): void => {
    isOver = true;
    stopListening();
    signal.removeEventListener('abort', end);
    wake();
  };
  const stopListening = connection.listen({
    subject,
    onMessage: (message) => {
      if (waiting.length >= MOST_WAITING || waitingBytes >= MOST_WAITING_BYTES) {
        const text = `Messages on ${subject} come faster than they are stored, and some are being dropped`;
        if (!isDropping) report({ type: 'nats.dropping', level: 'warn', message: text });
        isDropping = true;
        return;
      }
      const respond = (bytes: Uint8Array): void => {
        if (message.reply) connection.publish(message.reply, bytes);
      };
      const taken = {
        subject: message.subject,
        bytes: new Uint8Array(message.data),
        headers: headersOf(message),
        respond,
      };
      waiting.push(taken);
      waitingBytes += sizeOf(taken);
      wake();
    },
    onRefusal: (error) => {
      refusal = error;
      end();
    },
    onClose: end,
  });
  signal.addEventListener('abort', end);

  try {
    await orAbort(client.flush(), AbortSignal.timeout(connection.deadlines.requestMs));
    signal.throwIfAborted();
  } catch {
    end();
    signal.throwIfAborted();
    throw new Unavailable(`NATS did not confirm the subscription to ${subject}`);
  }
  throwIfRefused();

  return (async function* () {
    try {
      while (!isOver) {
        const message = waiting.shift();
        if (message) {
          waitingBytes -= sizeOf(message);
          yield message;
        } else {
          isDropping = false;
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
      }
      throwIfRefused();
    } finally {
      end();
    }
  })();
}
