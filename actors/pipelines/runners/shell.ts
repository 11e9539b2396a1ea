import { Refused } from '../../../machines/kit/errors.ts';
import { COUNT_MEMORY_KILLS } from '../../../machines/workloads/memory-kills.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import type { Terminal } from '../../ports/runtime.ts';
import { LINES_KEPT } from '../executors/recent-logs.ts';

export const LOG_TAIL_LINES = 20;
/** Starts the line that ends each run in a worker's output. */
export const EXIT_MARK = 'troupe-exit-';

function quoted(word: string): string {
  if (word.includes('\0')) throw new Refused('an argument cannot hold a NUL character');
  return `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

/** As process 1 the shell has a container to itself, and ends whatever a run left behind. Never on the host. */
const CLEAR_UP = '[ $$ != 1 ] || kill -9 -1 2>/dev/null';

const BEFORE = 'troupe_count_kills; troupe_before=$troupe_kills';
const OUT_OF_MEMORY = ':memory';
/** Leaves the exit code in `$1`, with a suffix if a process was killed for memory meanwhile. */
const AFTER = `set -- $?; troupe_count_kills; [ "$troupe_kills" = "$troupe_before" ] || set -- $1${OUT_OF_MEMORY}`;

export interface Exit {
  readonly exitCode: number;
  readonly outOfMemory: boolean;
}

/** The conversation with a warm worker's `/bin/sh`. Every word goes in quotes, so an argument stays one. */
export class Shell {
  /** The last lines of the newest run. */
  tail: string[] = [];
  /** Those of the worker, which say what it was given. */
  readonly labels: Labels;
  readonly #terminal: Terminal;
  readonly #newMark: () => string;
  #waiting: { readonly mark: string; readonly resolve: (exit: Exit) => void } | undefined;

  /** A mark ends a run's output, so the run must not be able to guess it. */
  constructor(terminal: Terminal, newMark: () => string, labels: Labels = {}) {
    this.labels = labels;
    this.#terminal = terminal;
    this.#newMark = newMark;
  }

  /** Reads the shell's output until it ends. */
  async listen(): Promise<void> {
    for await (const line of this.#terminal.lines) {
      const waiting = this.#waiting;
      if (waiting !== undefined && line.startsWith(waiting.mark)) {
        this.#waiting = undefined;
        if (this.tail.at(-1) === '') this.tail.pop();
        this.tail = this.tail.slice(-LINES_KEPT);
        const exitCode = Number.parseInt(line.slice(waiting.mark.length), 10);
        waiting.resolve({ exitCode, outOfMemory: line.endsWith(OUT_OF_MEMORY) });
      } else if (this.tail.push(line) > LINES_KEPT + 1) this.tail.shift();
    }
  }

  /** Resolves once the shell answers. */
  greet(): Promise<Exit> {
    return this.#send(COUNT_MEMORY_KILLS);
  }

  get isBusy(): boolean {
    return this.#waiting !== undefined;
  }

  /** It never settles if the shell ends first. */
  run(words: readonly string[], variables: Labels): Promise<Exit> {
    const exports = Object.entries(variables).map(
      ([name, value]) => `export ${quoted(`${name}=${value}`)}; `,
    );
    return this.#send(`${BEFORE}; (${exports.join('')}exec ${words.map(quoted).join(' ')}) </dev/null 2>&1`);
  }

  #send(command: string): Promise<Exit> {
    const mark = `${EXIT_MARK}${this.#newMark()}:`;
    this.tail = [];
    return new Promise((resolve) => {
      this.#waiting = { mark, resolve };
      this.#terminal.write(`${command}; ${AFTER}; ${CLEAR_UP}; printf '\\n%s%s\\n' ${mark} $1\n`);
    });
  }
}
