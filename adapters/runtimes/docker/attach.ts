/** Connections to a container's input and output. */
import { type Duplex, Readable } from 'node:stream';
import type { ExecRequest, ExecSession, Terminal, TerminalSize } from '../../../actors/ports/runtime.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import { childController, pause } from '../shared/signals.ts';
import type { Engine } from './engine/engine.ts';
import { chunksOf, outputLinesOf, outputOf } from './engine/streams.ts';
import { exitCodeOf, POLL_MS } from './observing.ts';

/** This dials by hand, because dockerode's own `attach` writes its options into the container's input. */
function hijack(
  engine: Engine,
  what: string,
  path: string,
  request: { options: object; file?: Buffer },
  signal: AbortSignal,
): Promise<Duplex> {
  const dial = { method: 'POST', path, ...request, isStream: true, hijack: true, statusCodes: { 200: true } };
  return engine.call(
    { what, signal },
    (docker) =>
      new Promise<Duplex>((resolve, reject) => {
        docker.modem.dial(dial, (error, reply) => {
          if (error) return reject(error);
          const opened = (reply as Duplex).on('error', () => {});
          onAbort(signal, () => opened.destroy());
          resolve(opened);
        });
      }),
  );
}

export async function attach(engine: Engine, id: string, signal: AbortSignal): Promise<Terminal> {
  const scope = childController(signal, engine.closed);
  const options = { _query: { stream: true, stdin: true, stdout: true, stderr: true }, _body: {} };
  // With no body at all the request is chunked, and Podman passes its last chunk on as input.
  const request = { options, file: Buffer.alloc(0) };
  const path = `/containers/${encodeURIComponent(id)}/attach?`;
  const socket = await hijack(engine, `attach to ${id}`, path, request, scope.signal);
  return { write: (text) => void socket.write(text), lines: outputLinesOf(chunksOf(socket, scope.signal)) };
}

export async function execIn(
  engine: Engine,
  id: string,
  { command, input, terminal }: ExecRequest,
  signal: AbortSignal,
): Promise<ExecSession> {
  const scope = childController(signal, engine.closed);
  const call = { what: 'run the command', signal };
  const Tty = terminal !== undefined;
  const streams = { AttachStdin: true, AttachStdout: true, AttachStderr: true };
  const exec = await engine.call(call, (docker, abortSignal) =>
    docker
      .getContainer(id)
      .exec({ _query: {}, _body: { Cmd: command, Tty, ...streams }, abortSignal } as never),
  );
  const socket = await hijack(
    engine,
    call.what,
    `/exec/${exec.id}/start`,
    { options: { _body: { Tty } } },
    scope.signal,
  );
  // The command may have ended already.
  const resize = ({ rows: h, columns: w }: TerminalSize): Promise<void> =>
    engine
      .call(call, (_, abortSignal) => exec.resize({ h, w, abortSignal }))
      .then(
        () => {},
        () => {},
      );
  if (terminal) await resize(terminal);
  Readable.from(input)
    .on('error', () => socket.end())
    .pipe(socket);

  async function* output(): ExecSession['output'] {
    try {
      yield* outputOf(chunksOf(socket, scope.signal), Tty);
      for (;;) {
        const exitCode = await exitCodeOf(engine, exec, call);
        if (exitCode !== undefined) {
          yield { exitCode };
          return;
        }
        await pause(POLL_MS, signal);
      }
    } finally {
      scope.abort();
    }
  }
  return { output: output(), resize };
}
