/** What goes to a Pod's container over a WebSocket. */
import { PassThrough, Readable, Writable } from 'node:stream';
import type { V1Status } from '@kubernetes/client-node';
import type { ExecRequest, ExecSession, Terminal } from '../../../../actors/ports/runtime.ts';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { LineSplitter } from '../../shared/lines.ts';
import { commandVerdict, PROBE_OUTPUT_KEPT, type ProbeResult } from '../../shared/probes.ts';
import { cancelled, childController, duration } from '../../shared/signals.ts';
import { onAbort, orAbort } from '../../../../machines/kit/waiting.ts';
import { CONTAINER } from '../names.ts';
import type { Api } from './api.ts';

interface Socket {
  terminate(): void;
  pause(): void;
  resume(): void;
  on(event: 'close', listener: () => void): unknown;
}

const sink = (take: (chunk: Buffer) => void): Writable =>
  new Writable({
    write(chunk: Buffer, _, next): void {
      take(chunk);
      next();
    },
  });

/** A socket rejects with an event, not an error. */
const failure = (what: string, error: unknown): Unavailable =>
  new Unavailable(`cannot ${what}: ${(error as { message?: string }).message ?? messageOf(error)}`);

/** The library has no deadline for a socket to open, and takes no signal. */
async function promptly(
  api: Api,
  what: string,
  opening: Promise<Socket>,
  signal: AbortSignal,
): Promise<Socket> {
  const { callTimeoutMs } = api.settings;
  const scope = childController(signal, api.closed);
  const late = new Error(`no answer within ${duration(callTimeoutMs)}`);
  const timer = setTimeout(() => scope.abort(late), callTimeoutMs);
  try {
    return await orAbort(opening, scope.signal);
  } catch (error) {
    opening.then(
      (socket) => socket.terminate(),
      () => {},
    );
    throw failure(what, error);
  } finally {
    clearTimeout(timer);
    scope.abort(cancelled());
  }
}

export async function execute(
  api: Api,
  pod: string,
  command: readonly string[],
  over: AbortSignal,
): Promise<ProbeResult> {
  const [{ Exec }, { config, namespace }] = await Promise.all([
    import('@kubernetes/client-node'),
    api.session(),
  ]);
  let output = '';
  const keep = (chunk: Buffer): void => {
    output = (output + chunk.toString()).slice(-PROBE_OUTPUT_KEPT);
  };
  const status = await new Promise<V1Status>((resolve, reject) => {
    new Exec(config)
      .exec(namespace, pod, CONTAINER, [...command], sink(keep), sink(keep), null, false, resolve)
      .then((socket: Socket) => {
        onAbort(over, () => socket.terminate());
        socket.on('close', () => reject(new Error('the connection closed')));
      }, reject);
  }).catch((error: unknown) => {
    throw failure(`run a command in ${pod}`, error);
  });
  const exitCode = exitCodeOf(status);
  return exitCode === undefined ? (status.message ?? 'the command failed') : commandVerdict(exitCode, output);
}

function exitCodeOf({ status, details }: V1Status): number | undefined {
  const code =
    status === 'Success' ? 0 : details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  return code === undefined ? undefined : Number(code);
}

export async function execIn(
  api: Api,
  pod: string,
  { command, input, terminal }: ExecRequest,
  signal: AbortSignal,
): Promise<ExecSession> {
  const [{ Exec }, { config, namespace }] = await Promise.all([
    import('@kubernetes/client-node'),
    api.session(),
  ]);
  let socket: Socket | undefined;
  const output = new PassThrough({ objectMode: true })
    .on('drain', () => socket?.resume())
    .on('error', () => {});
  const into = (stream: string): Writable =>
    sink((bytes) => {
      if (!output.write({ stream, bytes })) socket?.pause();
    });
  // The library takes the terminal's size from this stream.
  const stdout = Object.assign(into('stdout'), terminal);
  const ended = (status: V1Status): void => {
    const exitCode = exitCodeOf(status);
    if (exitCode === undefined) output.destroy(new Refused(`cannot run the command: ${status.message}`));
    else output.end({ exitCode });
  };
  const stdin = Readable.from(input, { objectMode: false }).on('error', () => {});
  const opening = new Exec(config).exec(
    namespace,
    pod,
    CONTAINER,
    [...command],
    stdout,
    terminal ? null : into('stderr'),
    stdin,
    terminal !== undefined,
    ended,
  );
  const opened = await promptly(api, `run a command in ${pod}`, opening, signal);
  socket = opened;
  const scope = childController(signal, api.closed);
  onAbort(scope.signal, () => opened.terminate());
  opened.on('close', () => {
    scope.abort();
    if (!output.writableEnded) output.destroy(new Unavailable('the connection to the Pod closed'));
  });
  return { output, resize: async (size) => void Object.assign(stdout, size).emit('resize') };
}

/** `settle` is awaited between the end of the connection and the end of the lines. */
export async function attach(
  api: Api,
  pod: string,
  settle: () => Promise<unknown>,
  signal: AbortSignal,
): Promise<Terminal> {
  const [{ Attach }, { config, namespace }] = await Promise.all([
    import('@kubernetes/client-node'),
    api.session(),
  ]);
  const input = new PassThrough();
  const lines = new PassThrough({ objectMode: true });
  const output = (): Writable => {
    const splitter = new LineSplitter();
    return sink((chunk) => splitter.push(chunk).forEach((line) => lines.write(line)));
  };
  const opening = new Attach(config).attach(namespace, pod, CONTAINER, output(), output(), input, false);
  const socket = await promptly(api, `attach to ${pod}`, opening, signal);
  const scope = childController(signal, api.closed);
  onAbort(scope.signal, () => socket.terminate());
  socket.on('close', () => {
    scope.abort();
    const end = (): void => void lines.end();
    settle().then(end, end);
  });
  return { write: (text) => void input.write(text), lines };
}
