import type { ContainerInspectOptions, Exec } from 'dockerode';
import type { Address, Connection, LogRequest } from '../../../actors/ports/runtime.ts';
import { NotFound, Unavailable } from '../../../machines/kit/errors.ts';
import type { Probe, Workload } from '../../../machines/workloads/workload.ts';
import { linesOf } from '../shared/lines.ts';
import { checkWithin, commandVerdict, dial, PROBE_OUTPUT_KEPT, type ProbeResult } from '../shared/probes.ts';
import { cancelled, childController, duration, pause } from '../shared/signals.ts';
import { findContainer, fromInspection, hostOf, isOnlyAName } from './containers.ts';
import { type Engine, type EngineCall, EngineRefusal, tolerate } from './engine/engine.ts';
import { chunksOf, messagesOf, outputLinesOf } from './engine/streams.ts';
import { isOnOurNetworks } from './networks/subnets.ts';

export const POLL_MS = 100;
const LOOKS_FOR_EXIT = 10;

/** Nothing while the command runs, for which time Podman gives the code 0. */
export async function exitCodeOf(engine: Engine, exec: Exec, call: EngineCall): Promise<number | undefined> {
  const { Running, ExitCode } = await engine.call(call, (_, abortSignal) => exec.inspect({ abortSignal }));
  return Running ? undefined : (ExitCode ?? undefined);
}

export function waitForExit(engine: Engine, id: string, signal?: AbortSignal): Promise<Workload | undefined> {
  return engine.scoped(signal, async (scope) => {
    for (;;) {
      const container = await findContainer(engine, id, scope.signal);
      if (!container) return undefined;
      if (['exited', 'dead'].includes(container.State.Status)) return fromInspection(container);
      // The engine's own wait returns at once for a container that has yet to start.
      if (container.State.Running) await whileRunning(engine, container.Id, scope.signal);
      else await pause(POLL_MS, scope.signal);
    }
  });
}

/** Returns when the container stops running, or when it is time to look again. */
function whileRunning(engine: Engine, id: string, signal: AbortSignal): Promise<void> {
  return engine.scoped(signal, async (scope) => {
    const recheck = new Unavailable('time to look again');
    const timer = setTimeout(() => scope.abort(recheck), engine.settings.recheckMs);
    try {
      const request = { method: 'POST', path: `/containers/${id}/wait` } as const;
      const reply = await engine.open({ what: `wait for ${id}` }, scope, request).catch(tolerate(404));
      if (reply) await messagesOf(chunksOf(reply, scope.signal)).next();
    } catch (error) {
      if (error !== recheck) throw error;
    } finally {
      clearTimeout(timer);
    }
  });
}

export async function* readLogs(
  engine: Engine,
  id: string,
  request: LogRequest,
  signal?: AbortSignal,
): AsyncGenerator<string, void> {
  const { tail, follow } = request;
  if (!tail || !(await engine.isPodman(signal))) return yield* streamLogs(engine, id, request, signal);
  // Podman's own tail joins a last line that has no end to the one before.
  const whole = { ...request, tail: undefined };
  let count = 0;
  for await (const _ of streamLogs(engine, id, { ...whole, follow: false }, signal)) count++;
  for await (const line of streamLogs(engine, id, { ...whole, follow }, signal))
    if (count-- <= tail) yield line;
}

async function* streamLogs(
  engine: Engine,
  id: string,
  { tail, follow = false, since, timestamps = false }: LogRequest,
  signal?: AbortSignal,
): AsyncGenerator<string, void> {
  const { callTimeoutMs } = engine.settings;
  const scope = childController(signal, engine.closed);
  const what = `read the logs of ${id}`;
  try {
    const container = isOnlyAName(id) ? undefined : await findContainer(engine, id, scope.signal);
    const exact = isOnlyAName(id) ? id : container?.Id;
    if (!exact) return;
    const from = since && { since: (Date.parse(since) / 1000).toFixed(3) };
    const query = { stdout: true, stderr: true, follow, timestamps, tail: tail ?? 'all', ...from };
    const request = { method: 'GET', path: `/containers/${exact}/logs`, query } as const;
    // 409: it is being removed.
    const reply = await engine.open({ what }, scope, request).catch(tolerate(404, 409));
    if (!reply) return;
    const lines = (container?.Config.Tty ? linesOf : outputLinesOf)(chunksOf(reply, scope.signal));
    const silent = new Unavailable(`cannot ${what}: Docker sent nothing for ${duration(callTimeoutMs)}`);
    for (;;) {
      // The deadline runs while we wait for the engine, not while our reader takes its time.
      const timer = follow ? undefined : setTimeout(() => scope.abort(silent), callTimeoutMs);
      const next = await lines.next().finally(() => clearTimeout(timer));
      if (next.done) return;
      yield next.value;
    }
  } catch (error) {
    if (!(follow && (signal?.aborted || engine.closed.aborted))) throw error;
  } finally {
    scope.abort(cancelled());
  }
}

export async function addressOf(
  engine: Engine,
  id: string,
  port: number,
  signal?: AbortSignal,
): Promise<Address> {
  const container = await findContainer(engine, id, signal);
  if (!container) throw new NotFound(`there is no container ${id}`);
  const host = container.State.Running ? hostOf(container) : undefined;
  if (!host) throw new Unavailable(`${id} has no address, as it is not running`);
  return { host, port };
}

export async function dialled(
  engine: Engine,
  id: string,
  { from }: Connection,
  signal?: AbortSignal,
): Promise<boolean> {
  const container = await findContainer(engine, id, signal);
  if (!container?.State.Running) return false;
  return Object.values(container.NetworkSettings.Networks).some(({ IPAddress }) => IPAddress === from.host);
}

/** The size of a container's writable layer. */
export async function scratchBytes(engine: Engine, id: string, signal?: AbortSignal): Promise<number> {
  const found = await engine
    .call({ what: `measure ${id}`, signal }, (docker, abortSignal) =>
      docker.getContainer(id).inspect({ size: true, abortSignal } as ContainerInspectOptions),
    )
    .catch(tolerate(404));
  return (found as { SizeRw?: number } | undefined)?.SizeRw ?? 0;
}

export async function probeContainer(
  engine: Engine,
  id: string,
  probe: Probe,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<ProbeResult> {
  const container = await findContainer(engine, id, signal);
  if (container?.State.Status !== 'running') return 'it is not running';
  if (probe.kind === 'command') return runCheck(engine, container.Id, probe.command, timeoutMs, signal);
  const host = hostOf(container);
  if (!host) return 'it has no address';
  const problem = await checkWithin(timeoutMs, [signal, engine.closed], (limit) =>
    dial({ host, port: probe.port }, probe, limit),
  );
  if (problem === undefined || isOnOurNetworks(host)) return problem;
  return `${problem} (${host} is on no network of this machine: with a remote or rootless engine, use a command check)`;
}

/** Only the command's own time counts against `timeoutMs`: a slow engine says nothing of a workload's health. */
function runCheck(
  engine: Engine,
  id: string,
  command: readonly string[],
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<ProbeResult> {
  const call = { what: `run a check in ${id}`, signal };
  return engine.scoped(signal, async (scope): Promise<ProbeResult> => {
    try {
      const exec = await engine.call(call, (docker, abortSignal) =>
        docker
          .getContainer(id)
          .exec({ Cmd: [...command], AttachStdout: true, AttachStderr: true, abortSignal }),
      );
      const request = { method: 'POST', path: `/exec/${exec.id}/start`, body: { Detach: false } } as const;
      const reply = await engine.open(call, scope, request);
      let output = '';
      const late = await checkWithin(timeoutMs, [scope.signal], async () => {
        for await (const line of outputLinesOf(chunksOf(reply, scope.signal))) {
          output = `${output}\n${line}`.slice(-PROBE_OUTPUT_KEPT);
        }
        return undefined;
      });
      // Podman closes the output a moment before it knows the exit code.
      for (let look = 0; look < LOOKS_FOR_EXIT; look++) {
        const exitCode = await exitCodeOf(engine, exec, call);
        if (exitCode !== undefined) return commandVerdict(exitCode, output);
        if (late) return late;
        await pause(POLL_MS, scope.signal);
      }
      throw new Unavailable(`cannot ${call.what}: its output ended before it did`);
    } catch (error) {
      if (error instanceof EngineRefusal) return error.said;
      throw error;
    }
  });
}
