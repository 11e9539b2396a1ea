import { type ChildProcess, spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { onAbort } from '../../../../machines/kit/waiting.ts';
import { type Keeper, type Launch, startKeeper } from '../keeper.ts';
import type { LauncherReport, LauncherRequest } from './messages.ts';

export interface LauncherSettings {
  /** How many starts in quick succession the agent makes by itself. */
  readonly launcherAfter: number;
  /** How long the launcher stays once its last process has ended. */
  readonly launcherIdleMs: number;
  /** Node's arguments for the launcher, where the built program is not at hand. */
  readonly launcherArgs?: readonly string[];
  readonly callTimeoutMs: number;
}

const QUICK_SUCCESSION_MS = 1000;
/** The less memory it writes to, the less each fork costs. */
const SMALL = ['--max-semi-space-size=1', '--single-threaded', '--no-opt'];
const PROGRAM = [...SMALL, fileURLToPath(new URL('main.js', import.meta.url))];

/** Gets each report about one keeper, and nothing when the launcher has gone. */
type Listener = (report?: LauncherReport) => void;

/**
 * Starts keepers. A fork costs in proportion to the memory of whoever forks, so in a burst a small process does it for
 * the agent. Whatever that one fails to start, the agent starts itself.
 */
export class Launcher {
  readonly #settings: LauncherSettings;
  readonly #listeners = new Map<number, Listener>();
  #child: ChildProcess | undefined;
  #idleness: NodeJS.Timeout | undefined;
  #numbered = 0;
  #inSuccession = 0;
  #lastStartAt = Number.NEGATIVE_INFINITY;
  /** A launcher went without a word, as it does where its program is missing. */
  #isUnusable = false;

  constructor(settings: LauncherSettings, closed: AbortSignal) {
    this.#settings = settings;
    onAbort(closed, () => this.#dismiss());
  }

  async start(launch: Launch): Promise<Keeper> {
    const now = performance.now();
    this.#inSuccession = now - this.#lastStartAt < QUICK_SUCCESSION_MS ? this.#inSuccession + 1 : 0;
    this.#lastStartAt = now;
    if (!this.#isUnusable && this.#inSuccession >= this.#settings.launcherAfter)
      this.#child ??= this.#spawn();
    return (this.#child && (await this.#startThrough(this.#child, launch))) ?? startKeeper(launch);
  }

  #spawn(): ChildProcess | undefined {
    const child = spawn(process.execPath, this.#settings.launcherArgs ?? PROGRAM, {
      argv0: 'troupe-launcher',
      cwd: '/',
      env: { PATH: process.env.PATH },
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    let hasSpoken = false;
    const gone = (): void => {
      if (this.#child !== child) return;
      this.#isUnusable = !hasSpoken;
      this.#dismiss();
    };
    child.on('error', gone).on('disconnect', gone);
    child.on('message', (report: LauncherReport) => {
      hasSpoken = true;
      this.#listeners.get(report.number)?.(report);
    });
    child.unref();
    child.channel?.unref();
    return child.pid === undefined ? undefined : child;
  }

  /** A keeper that we never hear of is never recorded, so it runs nothing. */
  #startThrough(child: ChildProcess, launch: Launch): Promise<Keeper | undefined> {
    const number = ++this.#numbered;
    const ask = (request: LauncherRequest): void => void child.send(request, () => {});
    clearTimeout(this.#idleness);
    return new Promise((resolve) => {
      const overdue = setTimeout(() => this.#dismiss(), this.#settings.callTimeoutMs);
      let noteRunning = (): void => {};
      let noteEnd = (_hasEnded: boolean): void => {};
      const running = new Promise<void>((resolve) => (noteRunning = resolve));
      const ended = new Promise<boolean>((resolve) => (noteEnd = resolve));
      const release = (): Promise<void> => {
        ask({ number, type: 'release' });
        return running;
      };
      this.#listeners.set(number, (report) => {
        clearTimeout(overdue);
        if (report?.type === 'started')
          return resolve({ pid: report.pid, isOurChild: false, release, ended });
        noteRunning();
        if (report?.type === 'running') return;
        resolve(undefined);
        noteEnd(report !== undefined);
        this.#forget(number);
      });
      ask({ number, type: 'start', launch });
    });
  }

  #forget(number: number): void {
    this.#listeners.delete(number);
    if (this.#listeners.size === 0 && this.#child)
      this.#idleness = setTimeout(() => this.#dismiss(), this.#settings.launcherIdleMs).unref();
  }

  /** Its keepers run on. */
  #dismiss(): void {
    this.#child?.kill('SIGKILL');
    this.#child = undefined;
    this.#inSuccession = 0;
    clearTimeout(this.#idleness);
    for (const listener of this.#listeners.values()) listener();
  }
}
