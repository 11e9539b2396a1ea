import { REMOTE_METHODS, type RemoteControl } from '../../actors/ports/agent.ts';
import type { Bytes } from '../../actors/ports/files.ts';
import type { DeviceChannel } from '../../actors/ports/fleet.ts';
import type { RemoteTarget } from '../../actors/ports/fleet-control.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { errorOf } from '../shared/failures.ts';
import {
  HOLD_MS,
  PIECE_BYTES,
  type RemoteLine,
  type RemoteMessage,
  type RemoteStep,
} from './remote-protocol.ts';

const ANSWER_MS = HOLD_MS + 15_000;
const CLOSING_MS = 1000;
const LONGEST_LINE = 16 * 2 ** 20;

type Send = <Answer>(step: RemoteStep, signal?: AbortSignal) => Promise<Answer>;

async function sendInput(send: Send, bytes: Bytes, over: AbortSignal): Promise<void> {
  const deliver = async (base64?: string): Promise<void> => {
    while (!(await send<boolean>({ do: 'input', base64 }, over)));
  };
  for await (const chunk of bytes)
    for (let at = 0; at < chunk.length; at += PIECE_BYTES)
      await deliver(Buffer.from(chunk.subarray(at, at + PIECE_BYTES)).toString('base64'));
  await deliver();
}

/** A device of a fleet, as if it were the local agent. */
export function remoteClient(
  target: RemoteTarget,
  connect: (signal?: AbortSignal) => Promise<DeviceChannel>,
): RemoteControl {
  async function* exchange(method: keyof RemoteControl, given: object, signal?: AbortSignal): AsyncGenerator {
    const { bytes = [], ...request } = given as { bytes?: Bytes };
    const channel = await connect(signal);
    const challenge = await channel.ask<string>({ verb: 'challenge' }, ANSWER_MS, signal);
    let count = 0;
    const send: Send = (step, until) => {
      const message: RemoteMessage = {
        ...step,
        fleet: target.fleet,
        device: target.device,
        challenge,
        count: ++count,
      };
      return channel.ask({ verb: 'command', ...channel.sign(message) }, ANSWER_MS, until);
    };
    await send({ do: 'open', method, request, revision: await channel.revision(signal) }, signal);

    const over = new AbortController();
    const until = signal ? AbortSignal.any([signal, over.signal]) : over.signal;
    // A command that got only a part of its input must not look as if it had all.
    if (method === 'exec') sendInput(send, bytes, until).catch((error: unknown) => over.abort(error));
    try {
      const decoder = new TextDecoder();
      for (let partial = ''; ; ) {
        const piece = Buffer.from(String(await send({ do: 'pull' }, until)), 'base64');
        const lines = (partial + decoder.decode(piece, { stream: true })).split('\n');
        partial = lines.pop() ?? '';
        if (partial.length > LONGEST_LINE)
          throw new Refused(`${target.device} sends a line of more than 16 MiB`);
        for (const line of lines.map((text) => JSON.parse(text) as RemoteLine)) {
          if ('done' in line) return;
          if ('failure' in line) throw errorOf(line.failure);
          yield line.item;
        }
      }
    } finally {
      over.abort();
      await send({ do: 'close' }, AbortSignal.timeout(CLOSING_MS)).catch(() => {});
    }
  }

  async function single(items: AsyncIterable<unknown>): Promise<unknown> {
    let result: unknown;
    for await (const item of items) result = item;
    return result;
  }

  const methods = Object.entries(REMOTE_METHODS).map(([name, shape]) => [
    name,
    (request: object, signal?: AbortSignal) => {
      const items = exchange(name as keyof RemoteControl, request, signal);
      return shape === 'stream' ? items : single(items);
    },
  ]);
  return Object.fromEntries(methods) as RemoteControl;
}
