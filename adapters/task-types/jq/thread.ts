/** jq in a worker thread, where a runaway expression can be ended and holds up nothing else. */
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import type { JqResult } from 'jq-wasm';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';

const IDLE_MS = 60_000;
/** It is text, so that the same runs from source and from the build. jq's runtime would print its own crashes. */
const SCRIPT = `
const { parentPort, workerData } = require('node:worker_threads');
console.error = console.log = () => {};
require(workerData).loadJq().then((jq) => {
  parentPort.on('message', (call) => parentPort.postMessage(jq.raw(...call)));
  parentPort.postMessage('ready');
});`;

export interface JqCall {
  readonly input: string;
  readonly program: string;
  readonly flags?: readonly string[];
  readonly limitMs: number;
  readonly signal?: AbortSignal;
}

/** A call went past its time, or past jq's memory. */
export class Runaway extends Refused {}

/** Takes one call at a time. Its worker is there only while it is used. */
class Thread {
  readonly #turns = new Turns();
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  /** `make` is asked when the turn has come. */
  call(make: () => JqCall): Promise<JqResult> {
    return this.#turns.next(async () => {
      const call = make();
      call.signal?.throwIfAborted();
      clearTimeout(this.#idle);
      try {
        return await answerOf((this.#worker ??= await started()), call);
      } catch (error) {
        // What was stopped midway would give the dead run's output to the next call.
        this.#end();
        throw error;
      } finally {
        this.#worker?.unref();
        this.#idle = setTimeout(() => this.#end(), IDLE_MS).unref();
      }
    });
  }

  #end(): void {
    void this.#worker?.terminate();
    this.#worker = undefined;
  }
}

async function started(): Promise<Worker> {
  const workerData = createRequire(import.meta.url).resolve('jq-wasm');
  const worker = new Worker(SCRIPT, { eval: true, workerData, env: {}, execArgv: [] });
  // An error that comes after its call was given up is of no interest.
  await once(
    worker.on('error', () => {}),
    'message',
  );
  return worker;
}

async function answerOf(
  worker: Worker,
  { input, program, flags = [], limitMs, signal }: JqCall,
): Promise<JqResult> {
  const over = new AbortController();
  const end = (): void => over.abort();
  signal?.throwIfAborted();
  signal?.addEventListener('abort', end);
  // Timers come before messages, so a busy agent would miss an answer that is there.
  const timer = setTimeout(() => setImmediate(end), limitMs);
  try {
    worker.postMessage([input, program, ['-c', ...flags, '--']]);
    const [answer] = (await once(worker, 'message', { signal: over.signal })) as [JqResult];
    return answer;
  } catch (error) {
    signal?.throwIfAborted();
    throw new Runaway(
      over.signal.aborted
        ? `it did not end within ${limitMs / 1000} s`
        : `it needs more than jq's 256 MiB of memory, or nests too deeply (${messageOf(error).split('.')[0]})`,
    );
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', end);
  }
}

/** For the short calls of all tasks. */
export const quickThread = new Thread();
/** For what is large, or took too long on the other. */
export const slowThread = new Thread();
