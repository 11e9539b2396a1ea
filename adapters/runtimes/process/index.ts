import { join } from 'node:path';
import { addAbortSignal } from 'node:stream';
import type { Runtime, RuntimeDefinition } from '../../../actors/ports/runtime.ts';
import { NotFound, Refused } from '../../../machines/kit/errors.ts';
import { usedBytes } from '../../shared/disk/usage.ts';
import { classified } from '../shared/failures.ts';
import { Forwarders } from '../shared/forwarder.ts';
import { linesOf } from '../shared/lines.ts';
import { checkWithin, dial } from '../shared/probes.ts';
import { cancelled, childController, pause, sharedController } from '../shared/signals.ts';
import { runCheck } from './check.ts';
import { diallerByLsof, diallerInProc, speaksFor } from './diallers.ts';
import { environmentWith, whyNotAProcess } from './launch.ts';
import { readLogs } from './logs.ts';
import { killedForMemory } from './memory-kills.ts';
import { Processes, type ProcessSettings } from './processes.ts';
import { ProcessStore } from './store.ts';
import { procTable, psTable } from './table.ts';
import { watchProcesses } from './watch.ts';

export interface ProcessOptions extends Partial<ProcessSettings> {
  /** A private folder for the workloads' records and logs. */
  readonly folder: string;
}

export const defaultProcessSettings = {
  logBytes: 5 * 2 ** 20,
  pollMs: 500,
  callTimeoutMs: 30_000,
  launcherAfter: 10,
  launcherIdleMs: 5000,
};

const LOOPBACK = '127.0.0.1';
const FOLLOW_MS = 100;

/** Runs workloads as detached processes on this machine, which a later agent with the same folder adopts. */
export function processRuntime({
  folder,
  logBytes = defaultProcessSettings.logBytes,
  pollMs = defaultProcessSettings.pollMs,
  callTimeoutMs = defaultProcessSettings.callTimeoutMs,
  launcherAfter = defaultProcessSettings.launcherAfter,
  launcherIdleMs = defaultProcessSettings.launcherIdleMs,
  launcherArgs,
  table = process.platform === 'linux' ? procTable : psTable,
}: ProcessOptions): Runtime {
  const life = sharedController();
  const store = new ProcessStore(folder);
  const settings = { logBytes, pollMs, callTimeoutMs, launcherAfter, launcherIdleMs, launcherArgs, table };
  const processes = new Processes(store, settings, life.signal);
  const forwarders = new Forwarders(life.signal);

  function call<T>(what: string, signal: AbortSignal | undefined, job: () => Promise<T>): Promise<T> {
    return signal?.aborted || life.signal.aborted ? Promise.reject(cancelled()) : classified(what, job);
  }

  return {
    kind: 'process',
    isolated: false,
    ignoresImages: true,

    ensureImage: async ({ image }) => ({ id: image, pulled: false }),
    removeImage: async () => true,

    objectionTo: whyNotAProcess,
    create: (spec, signal) => call(`create ${spec.name}`, signal, () => processes.create(spec)),
    start: (id, signal) => call(`start ${id}`, signal, () => processes.start(id)),
    stop: (id, graceMs, signal) => call(`stop ${id}`, signal, () => processes.stop(id, graceMs, signal)),
    remove: (id, signal) => call(`remove ${id}`, signal, () => processes.remove(id, signal)),
    tidy: (_, signal) => call('tidy', signal, () => processes.tidy()),
    hasVolumes: async (labels) => store.volumes.has(labels),
    removeVolumes: (labels, signal) =>
      call('remove working folders', signal, () => store.volumes.remove(labels)),

    inspect: (id, signal) => call(`inspect ${id}`, signal, () => processes.inspect(id)),
    list: (labels, signal) => call('list processes', signal, () => processes.list(labels)),
    wait: (id, signal) => call(`wait for ${id}`, signal, () => processes.wait(id, signal)),
    watch: (labels, listener) => watchProcesses(processes, labels, listener, life.signal),

    async *logs(id, request, signal) {
      const definition = store.find(id);
      if (!definition) return;
      yield* readLogs(store.folderOf(definition.name), request, async () => {
        await pause(FOLLOW_MS, signal);
        if (signal?.aborted || life.signal.aborted) return false;
        return (await processes.inspect(definition.id))?.state === 'running';
      });
    },

    async attach(id, signal) {
      const socket = processes.takeTerminal(id);
      if (!socket) throw new Refused(`cannot attach to ${id}: it is not running, or not interactive`);
      addAbortSignal(childController(signal, life.signal).signal, socket);
      return { write: (text) => void socket.write(text), lines: linesOf(socket) };
    },

    killedForMemory: async (name) => killedForMemory(store.folderOf(name)),
    scratchBytes: async (id) => {
      const definition = store.find(id);
      return definition ? usedBytes(store.folderOf(definition.name)) : 0;
    },

    probe: (id, probe, timeoutMs, signal) =>
      call(`check ${id}`, signal, async () => {
        const definition = store.find(id);
        if (!definition || (await processes.inspect(id))?.state !== 'running') return 'it is not running';
        const place = { cwd: store.workDirOf(definition), env: environmentWith(definition.env) };
        return checkWithin(timeoutMs, [signal, life.signal], (limit) =>
          probe.kind === 'command'
            ? runCheck(probe.command, place, limit)
            : dial({ host: LOOPBACK, port: probe.port }, probe, limit),
        );
      }),

    addressOf: (id, port, signal) =>
      call(`find ${id}`, signal, async () => {
        if (!store.find(id)) throw new NotFound(`there is no process ${id}`);
        return { host: LOOPBACK, port };
      }),
    dialled: (id, connection, signal) =>
      call(`find who called for ${id}`, signal, async () => {
        const running = (await processes.list({})).filter(({ state }) => state === 'running');
        const keepers = running.flatMap(({ name }) => store.runOf(name)?.pid ?? []);
        const own = running.find((workload) => workload.id === id || workload.name === id);
        const findDialler = table === procTable ? diallerInProc : diallerByLsof;
        return speaksFor(own && store.runOf(own.name)?.pid, await findDialler(connection, keepers));
      }),
    agentHost: async () => LOOPBACK,

    async expose({ name, ports, selector }, signal) {
      // Where the two numbers are the same, clients reach the process itself.
      const forwarded = ports.filter(({ port, targetPort }) => port !== targetPort);
      const locate = async (): Promise<string | undefined> =>
        (await processes.list(selector)).some(({ state }) => state === 'running') ? LOOPBACK : undefined;
      await forwarders.serve(name, { name, ports: forwarded }, LOOPBACK, locate, signal);
      return LOOPBACK;
    },

    close: async () => life.abort(cancelled()),
  };
}

export const definition: RuntimeDefinition<typeof defaultProcessSettings> = {
  defaults: defaultProcessSettings,
  create: ({ stateFolder }, settings) =>
    processRuntime({ folder: join(stateFolder, 'processes'), ...settings }),
};
