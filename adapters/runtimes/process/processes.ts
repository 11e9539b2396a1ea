import { EventEmitter, once } from 'node:events';
import type { Duplex, Readable } from 'node:stream';
import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import {
  carries,
  type Labels,
  type Workload,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { cancelled, childController, pause } from '../shared/signals.ts';
import { spawnKeeper } from './keeper.ts';
import { commandOf, environmentWith, findProgram, whyNotAProcess } from './launch.ts';
import type { Definition, ProcessRun, ProcessStore } from './store.ts';
import { type ProcessTable, signalGroup } from './table.ts';

export interface ProcessSettings {
  /** The size at which a log is moved aside. One older log is kept. */
  readonly logBytes: number;
  /** How often a process that an earlier agent started is looked at. Our own children tell us when they end. */
  readonly pollMs: number;
  /** How long a process may take to appear, or to go once it has been killed. */
  readonly callTimeoutMs: number;
  readonly table: ProcessTable;
}

const KILLED = 137;

/** The life of host processes, from their definition to their removal. */
export class Processes {
  readonly #store: ProcessStore;
  readonly #settings: ProcessSettings;
  readonly #closed: AbortSignal;
  readonly #turns = new Turns();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** Ids of the workloads whose keepers are our own living children. */
  readonly #children = new Set<string>();
  /** By id: the sockets of our interactive children. */
  readonly #terminals = new Map<string, Duplex>();

  constructor(store: ProcessStore, settings: ProcessSettings, closed: AbortSignal) {
    this.#store = store;
    this.#settings = settings;
    this.#closed = closed;
  }

  onChange(listener: (definition: Definition) => void): () => void {
    this.#changes.on('change', listener);
    return () => this.#changes.off('change', listener);
  }

  async create(spec: WorkloadSpec): Promise<Workload> {
    const { name, labels, env, workDir, interactive } = spec;
    const flaw = whyNotAProcess(spec);
    if (flaw) throw new Refused(`cannot create ${name}: ${flaw}`);
    return this.#turns.take(name, async () => {
      const definition =
        this.#store.find(name) ??
        this.#store.define({ name, labels, env, workDir, interactive, command: commandOf(spec) });
      if (!carries(definition.labels, labels)) {
        throw new Refused(`cannot create ${name}: the name is taken by a process with other labels`);
      }
      return this.#describe(definition);
    });
  }

  async start(id: string): Promise<void> {
    const found = await this.#inTurn(id, async (definition) => {
      if (!this.#store.runOf(definition.name)) await this.#launch(definition);
    });
    if (!found) throw new NotFound(`cannot start ${id}: there is no such process`);
  }

  async #launch(definition: Definition): Promise<void> {
    const {
      id,
      name,
      interactive,
      command: [program = '', ...args],
    } = definition;
    const { logBytes, table, callTimeoutMs } = this.#settings;
    const cwd = this.#store.workDirOf(definition);
    const env = environmentWith(definition.env);
    const command = [findProgram(name, program, cwd, env), ...args];

    let keeper: ReturnType<typeof spawnKeeper>;
    try {
      keeper = spawnKeeper({ folder: this.#store.folderOf(name), command, cwd, env, logBytes, interactive });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'E2BIG') throw error;
      throw new Refused(`cannot start ${name}: its args and env are longer than the system allows`);
    }
    const { pid } = keeper;
    if (pid === undefined) throw (await once(keeper, 'error'))[0];

    this.#children.add(id);
    if (interactive)
      this.#terminals.set(
        id,
        (keeper.stdio[4] as Duplex).on('error', () => {}),
      );
    keeper.unref();
    keeper.on('exit', () => {
      // If somebody killed the keeper alone, nothing of its group may run on unseen.
      signalGroup(pid, 'SIGKILL');
      this.#children.delete(id);
      this.#terminals.get(id)?.destroy();
      this.#terminals.delete(id);
      this.#changes.emit('change', definition);
    });
    const ready = keeper.stdio[3] as Readable;
    const scope = childController();
    const running = new Promise((resolve) =>
      ready.on('data', resolve).on('close', resolve).on('error', resolve),
    );
    try {
      const birth = await table.birthOf(pid);
      if (!birth) throw new Unavailable(`cannot start ${name}: its shell ended at once`);
      this.#store.recordRun(name, { pid, birth, startedAt: new Date().toISOString() });
      keeper.stdin?.destroy();
      await Promise.race([running, pause(callTimeoutMs, scope.signal)]);
    } catch (error) {
      keeper.kill('SIGKILL');
      throw error;
    } finally {
      scope.abort();
      ready.destroy();
    }
    this.#changes.emit('change', definition);
  }

  async stop(id: string, graceMs: number, signal?: AbortSignal): Promise<void> {
    // The turn is not held through the grace period, so that a removal can cut it short.
    const definition = await this.#inTurn(id, async (found) => {
      const run = await this.#liveRun(found);
      if (run) signalGroup(run.pid, 'SIGTERM');
    });
    if (!definition || (await this.#endsWithin(definition, graceMs, signal))) return;
    await this.#inTurn(definition.id, (found) => this.#kill(found, signal));
  }

  async remove(id: string, signal?: AbortSignal): Promise<void> {
    await this.#inTurn(id, async (definition) => {
      await this.#kill(definition, signal);
      this.#store.handOver(definition);
      await this.#store.erase(definition.name);
      this.#changes.emit('change', definition);
    });
  }

  /** Erases what a creation or a removal that was cut short has left. */
  async tidy(): Promise<void> {
    for (const name of this.#store.names()) {
      await this.#turns.take(name, async () => {
        if (!this.#store.find(name)) await this.#store.erase(name);
      });
    }
  }

  async inspect(id: string): Promise<Workload | undefined> {
    const definition = this.#store.find(id);
    if (!definition) return undefined;
    const workload = await this.#describe(definition);
    // It may have been removed while we asked the system about it.
    return this.#store.find(definition.id) && workload;
  }

  async list(labels: Labels): Promise<Workload[]> {
    const workloads: Workload[] = [];
    for (const name of this.#store.names()) {
      const workload = await this.inspect(name);
      if (workload && carries(workload.labels, labels)) workloads.push(workload);
    }
    return workloads;
  }

  async wait(idOrName: string, signal?: AbortSignal): Promise<Workload | undefined> {
    const id = this.#store.find(idOrName)?.id;
    if (!id) return undefined;
    let workload: Workload | undefined;
    const ended = async (): Promise<boolean> => {
      workload = await this.inspect(id);
      return !workload || workload.state === 'exited';
    };
    await this.#until(id, ended, Number.POSITIVE_INFINITY, signal);
    return workload;
  }

  /** The socket of an interactive workload. Only the agent that started it has one, and gives it once. */
  takeTerminal(idOrName: string): Duplex | undefined {
    const id = this.#store.find(idOrName)?.id ?? '';
    const terminal = this.#terminals.get(id);
    this.#terminals.delete(id);
    return terminal;
  }

  isOurChild(id: string): boolean {
    return this.#children.has(id);
  }

  /** Runs `job` in the workload's turn if it still exists then, and gives its definition if it did. */
  async #inTurn(id: string, job: (definition: Definition) => Promise<void>): Promise<Definition | undefined> {
    return this.#turns.take(id.split('.')[0] ?? id, async () => {
      const definition = this.#store.find(id);
      if (definition) await job(definition);
      return definition;
    });
  }

  async #kill(definition: Definition, signal?: AbortSignal): Promise<void> {
    const run = await this.#liveRun(definition);
    if (!run) return;
    signalGroup(run.pid, 'SIGKILL');
    try {
      this.#store.recordRun(definition.name, { ...run, killedAt: new Date().toISOString() });
    } catch {
      // The note only makes the report exact, and a full disk must not keep a process from being removed.
    }
    if (!(await this.#endsWithin(definition, this.#settings.callTimeoutMs, signal))) {
      throw new Unavailable(`${definition.name} is still there after being killed`);
    }
  }

  #endsWithin(definition: Definition, ms: number, signal?: AbortSignal): Promise<boolean> {
    return this.#until(definition.id, async () => !(await this.#liveRun(definition)), ms, signal);
  }

  /** Tries `holds` at each change of the workload, and on a timer, for at most `ms`. */
  async #until(
    id: string,
    holds: () => Promise<boolean>,
    ms: number,
    signal?: AbortSignal,
  ): Promise<boolean> {
    const deadline = performance.now() + ms;
    for (let nextMs = 10; ; nextMs = Math.min(2 * nextMs, this.#settings.pollMs)) {
      if (signal?.aborted || this.#closed.aborted) throw cancelled();
      const wake = childController(signal, this.#closed);
      const forget = this.onChange((changed) => changed.id === id && wake.abort());
      try {
        if (await holds()) return true;
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) return false;
        await pause(Math.min(leftMs, this.#children.has(id) ? this.#settings.pollMs : nextMs), wake.signal);
      } finally {
        forget();
        wake.abort();
      }
    }
  }

  /** The workload's run if it goes on. A pid alone proves nothing, as the system hands pids out again. */
  async #liveRun({ id, name }: Definition): Promise<ProcessRun | undefined> {
    const { table } = this.#settings;
    const run = this.#store.runOf(name);
    if (!run?.pid || !this.#store.find(id)) return undefined;
    if (this.#children.has(id)) return run;
    const birth = await table.birthOf(run.pid);
    if (birth !== undefined) return birth === run.birth ? run : undefined;
    if (this.#store.exitOf(name) || !signalGroup(run.pid, 0)) return undefined;
    // The keeper is gone and a group of its number is not. It is ours if the keeper's helpers are in it.
    const mark = `troupe-keeper ${this.#store.folderOf(name)} `;
    return (await table.membersOf(run.pid)).some((command) => command.includes(mark)) ? run : undefined;
  }

  async #describe(definition: Definition): Promise<Workload> {
    const { id, name, labels } = definition;
    if (!this.#store.runOf(name)) return { id, name, labels, state: 'created' };
    const live = await this.#liveRun(definition);
    const { startedAt, killedAt, birth } = live ?? this.#store.runOf(name) ?? {};
    if (live) return { id, name, labels, state: 'running', startedAt };
    const end = this.#store.exitOf(name) ?? {
      exitCode: KILLED,
      finishedAt: killedAt ?? startedAt,
      ...(!killedAt && { reason: 'it left no exit code: it was killed, or the machine restarted' }),
    };
    const interrupted = birth !== undefined && this.#settings.table.predatesBoot?.(birth);
    const exited = { id, name, labels, state: 'exited', startedAt, outOfMemory: false, ...end } as const;
    return interrupted ? { ...exited, interrupted } : exited;
  }
}
