import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import { NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import {
  carries,
  LABEL,
  type Labels,
  type Workload,
  type WorkloadSpec,
} from '../../../machines/workloads/workload.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import { hasCode } from '../../shared/disk/basics.ts';
import { cancelled } from '../shared/signals.ts';
import { type Keeper, startKeeper } from './keeper.ts';
import { commandOf, environmentWith, findProgram, whyNotAProcess } from './launch.ts';
import { Launcher, type LauncherSettings } from './launcher/launcher.ts';
import type { Definition, ProcessRun, ProcessStore } from './store.ts';
import { type ProcessTable, signalGroup } from './table.ts';

export interface ProcessSettings extends LauncherSettings {
  /** The size at which a log is moved aside. One older log is kept. */
  readonly logBytes: number;
  /** How often a process that an earlier agent started is looked at. We are told when our own end. */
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
  readonly #launcher: Launcher;
  /** By id: the keepers of whose end we will be told. */
  readonly #keepers = new Map<string, Keeper>();
  /** By id: the sockets of our interactive children. */
  readonly #terminals = new Map<string, Duplex>();

  constructor(store: ProcessStore, settings: ProcessSettings, closed: AbortSignal) {
    this.#store = store;
    this.#settings = settings;
    this.#closed = closed;
    this.#launcher = new Launcher(settings, closed);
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
      name,
      labels,
      interactive,
      command: [program = '', ...args],
    } = definition;
    const { logBytes, table, callTimeoutMs } = this.#settings;
    const cwd = this.#store.workDirOf(definition);
    const env = environmentWith(definition.env);
    const command = [findProgram(name, program, cwd, env), ...args];

    const launch = { folder: this.#store.folderOf(name), command, cwd, env, logBytes, interactive };
    // An exec lives long, and would keep the launcher alive with it.
    const isDirect = interactive === true || LABEL.application in labels;
    const keeper = await (isDirect ? startKeeper(launch) : this.#launcher.start(launch)).catch(
      (error: unknown) => {
        if (!hasCode(error, 'E2BIG')) throw error;
        throw new Refused(`cannot start ${name}: its args and env are longer than the system allows`);
      },
    );
    this.#follow(definition, keeper);
    let timer: NodeJS.Timeout | undefined;
    try {
      const birth = await table.birthOf(keeper.pid);
      if (!birth) throw new Unavailable(`cannot start ${name}: its shell ended at once`);
      this.#store.recordRun(name, { pid: keeper.pid, birth, startedAt: new Date().toISOString() });
    } finally {
      // One that was not recorded ends by itself.
      const overdue = new Promise((resolve) => (timer = setTimeout(resolve, callTimeoutMs)));
      await Promise.race([keeper.release(), overdue]);
      clearTimeout(timer);
    }
    this.#changes.emit('change', definition);
  }

  #follow(definition: Definition, keeper: Keeper): void {
    const { id } = definition;
    this.#keepers.set(id, keeper);
    if (keeper.terminal) this.#terminals.set(id, keeper.terminal);
    const changed = (): void => void this.#changes.emit('change', definition);
    void keeper.ended.then((hasEnded) => {
      if (this.#keepers.get(id) === keeper) this.#keepers.delete(id);
      this.#terminals.get(id)?.destroy();
      this.#terminals.delete(id);
      changed();
      if (!hasEnded) this.wait(id).then(changed, changed);
    });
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
    // We are told of such a keeper's end, so the first look can be spared.
    let isSpared = this.isFollowed(id);
    const ended = async (): Promise<boolean> => {
      if (isSpared) return (isSpared = false);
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

  isFollowed(id: string): boolean {
    return this.#keepers.has(id);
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
    const hasEnded = async (): Promise<boolean> =>
      !this.#store.find(definition.id) || !(await this.#liveRun(definition));
    return this.#until(definition.id, hasEnded, ms, signal);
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
      let wake = (): void => {};
      const woken = new Promise<void>((resolve) => (wake = resolve));
      const listeners = [
        this.onChange((changed) => changed.id === id && wake()),
        onAbort(signal, wake),
        onAbort(this.#closed, wake),
      ];
      let timer: NodeJS.Timeout | undefined;
      try {
        if (await holds()) return true;
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) return false;
        timer = setTimeout(wake, Math.min(leftMs, this.isFollowed(id) ? this.#settings.pollMs : nextMs));
        await woken;
      } finally {
        clearTimeout(timer);
        for (const forget of listeners) forget();
      }
    }
  }

  /** The workload's run if it goes on. A pid alone proves nothing, as the system hands pids out again. */
  async #liveRun({ id, name }: Definition, run = this.#store.runOf(name)): Promise<ProcessRun | undefined> {
    const { table } = this.#settings;
    if (!run?.pid) return undefined;
    if (this.#keepers.get(id)?.isOurChild) return run;
    const birth = await table.birthOf(run.pid);
    if (birth !== undefined) return birth === run.birth ? run : undefined;
    if (this.#store.exitOf(name) || !signalGroup(run.pid, 0)) return undefined;
    // The keeper is gone and a group of its number is not. It is ours if the keeper's helpers are in it.
    const mark = `troupe-keeper ${this.#store.folderOf(name)} `;
    return (await table.membersOf(run.pid)).some((command) => command.includes(mark)) ? run : undefined;
  }

  async #describe(definition: Definition): Promise<Workload> {
    const { id, name, labels } = definition;
    const run = this.#store.runOf(name);
    if (!run) return { id, name, labels, state: 'created' };
    const live = await this.#liveRun(definition, run);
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
