import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { accessSync, closeSync, constants, openSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { until } from './wait.ts';

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'troupe');

/** PATH, then the system's daemons, then what set-up and CI put in the cache. */
export const searchPath = [
  process.env.PATH ?? '',
  '/usr/sbin',
  '/sbin',
  join(cache, 'bin'),
  join(cache, 'test-tools', 'bin'),
].join(delimiter);

export function findProgram(name: string): string | undefined {
  const candidates = name.includes('/') ? [name] : searchPath.split(delimiter).map((dir) => join(dir, name));
  return candidates.find((path) => {
    try {
      accessSync(path, constants.X_OK);
      return statSync(path).isFile();
    } catch {
      return false;
    }
  });
}

/** Runs a program to its end and gives its trimmed output. A non-zero exit throws, with its stderr. */
export async function runProgram(name: string, args: string[], input?: string): Promise<string> {
  const running = promisify(execFile)(findProgram(name) ?? name, args, {
    timeout: 120_000,
    maxBuffer: 2 ** 26,
  });
  // A program that exits without reading reports its own failure.
  running.child.stdin?.on('error', () => {}).end(input);
  return (await running).stdout.trim();
}

export interface DaemonOptions {
  program: string;
  args: () => string[];
  env?: Record<string, string>;
  logFile: string;
  /** Truthy once the daemon serves. */
  ready: () => unknown;
}

const live = new Set<ChildProcess>();
process.on('exit', () => {
  for (const child of live) child.kill('SIGKILL');
});

/** A server that a test may stop, kill and start again. It never keeps the test's process alive. */
export class Daemon {
  readonly #options: DaemonOptions;
  #child: ChildProcess | undefined;

  constructor(options: DaemonOptions) {
    this.#options = options;
  }

  get pid(): number | undefined {
    return this.running ? this.#child?.pid : undefined;
  }

  get running(): boolean {
    return this.#child !== undefined && live.has(this.#child);
  }

  log(): string {
    return readFileSync(this.#options.logFile, 'utf8');
  }

  /** Returns once it serves. Does nothing if it runs already. */
  async start(): Promise<void> {
    if (this.running) return;
    const { program, args, env, logFile, ready } = this.#options;
    const path = findProgram(program);
    if (!path) throw new Error(`${program} is not installed`);

    const log = openSync(logFile, 'a');
    const child = spawn(path, args(), { stdio: ['ignore', log, log], env: { ...process.env, ...env } });
    closeSync(log);
    child.once('exit', () => live.delete(child)).unref();
    live.add(child);
    this.#child = child;

    try {
      await until(() => !this.running || ready(), {
        what: 'it to serve',
        timeoutMs: 180_000,
        intervalMs: 50,
      });
      if (!this.running) throw new Error('It exited');
    } catch (cause) {
      await this.kill();
      throw new Error(`${program} did not start. Its log ends:\n${this.log().slice(-2000)}`, { cause });
    }
  }

  /** SIGTERM; returns once it is gone. */
  stop(): Promise<void> {
    return this.#end('SIGTERM');
  }

  /** SIGKILL; returns once it is gone. */
  kill(): Promise<void> {
    return this.#end('SIGKILL');
  }

  /** A crash and a new start. */
  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  /** Keeps its connections open but answers nothing, until `thaw`. */
  freeze(): void {
    this.#child?.kill('SIGSTOP');
  }

  thaw(): void {
    this.#child?.kill('SIGCONT');
  }

  async #end(signal: NodeJS.Signals): Promise<void> {
    this.#child?.kill(signal);
    this.thaw();
    await until(() => !this.running, { what: `${this.#options.program} to end`, timeoutMs: 60_000 });
  }
}
