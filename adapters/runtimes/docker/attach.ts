import type { Duplex } from 'node:stream';
import type { Terminal } from '../../../actors/ports/runtime.ts';
import { childController } from '../shared/signals.ts';
import type { Engine } from './engine/engine.ts';
import { chunksOf, outputLinesOf } from './engine/streams.ts';

/** This dials by hand, because dockerode's own `attach` writes its options into the container's input. */
export async function attach(engine: Engine, id: string, signal: AbortSignal): Promise<Terminal> {
  const scope = childController(signal, engine.closed);
  const options = { _query: { stream: true, stdin: true, stdout: true, stderr: true }, _body: {} };
  const path = `/containers/${encodeURIComponent(id)}/attach?`;
  const dial = {
    method: 'POST',
    path,
    options,
    isStream: true,
    hijack: true,
    statusCodes: { 200: true },
  };
  const socket = await engine.call(
    { what: `attach to ${id}`, signal },
    (docker) =>
      new Promise<Duplex>((resolve, reject) => {
        docker.modem.dial(dial, (error, reply) => {
          if (error) return reject(error);
          const opened = (reply as Duplex).on('error', () => {});
          if (scope.signal.aborted) opened.destroy();
          else scope.signal.addEventListener('abort', () => opened.destroy(), { once: true });
          resolve(opened);
        });
      }),
  );
  return { write: (text) => void socket.write(text), lines: outputLinesOf(chunksOf(socket, scope.signal)) };
}
