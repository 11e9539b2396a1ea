import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { REMOTE_METHODS, type RemoteControl } from '../../actors/ports/agent.ts';
import type { DeviceGuard, LineRequest } from '../../actors/ports/fleet.ts';
import type { Signed } from '../../machines/fleet/records.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { Notice } from '../../machines/kit/events.ts';
import { failureOf } from '../shared/failures.ts';
import { HOLD_MS, PIECE_BYTES, type RemoteLine, type RemoteMessage } from './remote-protocol.ts';

const MOST_CHALLENGES = 256;
/** A session whose operator has gone is ended after this. */
const ABANDONED_MS = 60_000;

export interface RemoteServerOptions {
  readonly device: string;
  readonly control: () => RemoteControl;
  readonly refusesExec: boolean;
  readonly report: (notice: Notice) => void;
}

interface RemoteSession {
  readonly output: Readable;
  readonly input: PassThrough;
  readonly timer: NodeJS.Timeout;
  readonly end: () => void;
  /** By step, the count of the last. */
  readonly counts: Map<string, number>;
}

type Opening = Extract<RemoteMessage, { do: 'open' }>;

async function* linesOf(answer: () => unknown, isStream: boolean): AsyncGenerator<string> {
  const line = (content: RemoteLine): string => `${JSON.stringify(content)}\n`;
  try {
    if (isStream) for await (const item of answer() as AsyncIterable<unknown>) yield line({ item });
    else yield line({ item: await answer() });
    yield line({ done: true });
  } catch (error) {
    yield line({ failure: failureOf(error) });
  }
}

const holdFor = (stream: Readable, event: string): Promise<unknown> =>
  once(stream, event, { signal: AbortSignal.timeout(HOLD_MS) }).catch(() => {});

/** Answers the commands that the fleet's key has signed for this device. */
export function remoteServer(
  { device, control, refusesExec, report }: RemoteServerOptions,
  guard: DeviceGuard,
): (request: LineRequest) => Promise<unknown> {
  /** With the revision that the device had when it gave each. */
  const challenges = new Map<string, number>();
  const sessions = new Map<string, RemoteSession>();

  function open({ challenge, revision, method, request }: Opening): void {
    const least = challenges.get(challenge);
    if (least === undefined) throw new Refused('this command has been used, or is too old');
    challenges.delete(challenge);
    if (revision < least)
      throw new Refused(
        `this command is of revision ${revision}, and ${device} has revision ${least}. If the desired state has gone back, "troupe status --fleet" says what to do`,
      );
    if (!Object.hasOwn(REMOTE_METHODS, method))
      throw new Refused(`${device} does not know this command; upgrade it`);
    if (method === 'exec' && refusesExec)
      throw new Refused(`${device} was started with --refuse remote-exec`);
    // Not the command's words, which may hold a secret.
    if (method === 'exec' || method === 'restart')
      report({
        type: `remote.${method}`,
        level: 'info',
        message: `the fleet's operator asks for ${method} of ${(request as { name: string }).name}`,
      });

    const ending = new AbortController();
    const input = new PassThrough({ highWaterMark: PIECE_BYTES });
    const answer = (): unknown =>
      (control()[method] as (given: object, signal: AbortSignal) => unknown)(
        { ...request, on: undefined, ...(method === 'exec' && { bytes: input }) },
        ending.signal,
      );
    const output = Readable.from(linesOf(answer, REMOTE_METHODS[method] === 'stream'), {
      objectMode: false,
      highWaterMark: PIECE_BYTES,
    });
    const end = (): void => {
      sessions.delete(challenge);
      clearTimeout(timer);
      ending.abort();
      input.end();
      output.destroy();
    };
    const timer = setTimeout(end, ABANDONED_MS).unref();
    sessions.set(challenge, { output, input, timer, end, counts: new Map() });
  }

  async function pull({ output }: RemoteSession): Promise<string> {
    const take = (): Buffer | null =>
      output.read(Math.min(output.readableLength, PIECE_BYTES)) as Buffer | null;
    if (output.readableLength === 0) await holdFor(output, 'readable');
    return take()?.toString('base64') ?? '';
  }

  /** Answers whether the bytes were taken. */
  async function feed({ input }: RemoteSession, base64: string | undefined): Promise<boolean> {
    if (input.writableNeedDrain) await holdFor(input, 'drain');
    if (input.writableNeedDrain) return false;
    if (base64 === undefined) input.end();
    else if (input.writable) input.write(Buffer.from(base64, 'base64'));
    return true;
  }

  return async (request) => {
    if (request.verb === 'challenge') {
      const challenge = randomBytes(18).toString('base64url');
      for (const old of [...challenges.keys()].slice(0, -MOST_CHALLENGES)) challenges.delete(old);
      challenges.set(challenge, guard.revision());
      return challenge;
    }
    const message = guard.verify<RemoteMessage>(request as LineRequest & Signed);
    if (message.device !== device) throw new Refused(`this command is for ${message.device}`);
    if (message.do === 'open') return open(message);
    const session = sessions.get(message.challenge);
    if (!session || message.count <= (session.counts.get(message.do) ?? 0))
      throw new Refused(`${device} no longer knows this command: its agent may have been restarted`);
    session.counts.set(message.do, message.count);
    session.timer.refresh();
    if (message.do === 'input') return feed(session, message.base64);
    return message.do === 'pull' ? pull(session) : session.end();
  };
}
