import type { Terminal } from '../../actors/ports/runtime.ts';
import type { FakeWorkload } from '../../adapters/memory/runtime.ts';
import { Unavailable } from '../../machines/kit/errors.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { Life } from './life.ts';

/** Runs a command in a warm worker, and gives its exit code. */
export type Execute = (worker: FakeWorkload, env: Labels) => Promise<number>;

/** A warm worker's shell. It understands just the line that the agent writes for each run. */
export function shellOf(life: Life, worker: FakeWorkload, execute: Execute, signal: AbortSignal): Terminal {
  const lines: string[] = [];
  let running: Promise<unknown> = Promise.resolve();
  let end: 'ended' | 'broken' | undefined;
  let wake = () => {};
  const tell = (change: () => unknown) =>
    life.hint('shell output', ['slow'], () => {
      change();
      wake();
    });
  // A shell leaves at the end of its input, once the command in hand is done.
  const hangUp = () => void running.then(() => worker.exit(0));
  signal.addEventListener('abort', hangUp);
  if (signal.aborted) hangUp();

  async function awaitExit(): Promise<void> {
    while (worker.alive) await worker.nextChange();
    tell(() => (end ??= 'ended'));
  }
  void awaitExit();

  return {
    write(text) {
      if (life.dead) return;
      const mark = /(\S+) \$1\n$/.exec(text)?.[1];
      const env = Object.fromEntries(
        [...text.matchAll(/export '(\w+)=([^']*)'/g)].map(([, name, value]) => [name, value]),
      );
      running = running.then(async () => {
        const exitCode = text.includes('exec ') ? await execute(worker, env) : 0;
        if (worker.alive) tell(() => lines.push(`${mark}${exitCode}`));
      });
      if (life.world.fate(`${life.name} shell input`, ['failed']).fault === undefined) return;
      hangUp();
      tell(() => (end ??= 'broken'));
    },
    lines: (async function* () {
      while (!signal.aborted && end === undefined) {
        if (lines.length > 0) yield lines.shift() as string;
        else await new Promise<void>((resolve) => (wake = resolve));
      }
      if (end === 'broken') throw new Unavailable('the connection broke');
    })(),
  };
}
