import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { whyNotSandboxed } from '../support/rig-sandbox.ts';
import { type Result, type RowName, ROWS } from './rows.ts';
import { figure } from './table.ts';

export const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
export const LONG = { timeoutMs: 3_600_000 };

/** Where scripts/install-peers.sh puts things. */
export const peerPath = (path: string): string =>
  join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'troupe', 'bench-peers', path);

/** A count, scaled by `--size`. */
export const sized = (count: number): number =>
  Math.max(2, Math.round(count * Number(process.env.BENCH_SIZE ?? 1)));

export function record(result: Result): void {
  const list = (samples: number[]) => samples.map(figure).join('  ');
  const against = result.peer.length > 0 ? `  against  ${list(result.peer)}` : '';
  const bare = result.bare ? `  bare  ${list(result.bare)}` : '';
  console.log(`\n${result.row} (${ROWS[result.row].unit}):  ${list(result.troupe)}${against}${bare}`);
  if (process.env.BENCH_RESULTS) appendFileSync(process.env.BENCH_RESULTS, `${JSON.stringify(result)}\n`);
}

type Side = (round: number) => Promise<number>;

/** Runs every side in each round. The order turns round, so that none always follows the same one. */
export async function compare(
  row: RowName,
  sides: { troupe: Side; peer: Side; bare?: Side },
  rounds = ROUNDS,
) {
  const result: Result = { row, troupe: [], peer: [] };
  const order = ['troupe', 'peer', 'bare'] as const;
  for (let round = 0; round < rounds; round++) {
    for (const name of round % 2 ? order.toReversed() : order) {
      const side = sides[name];
      if (side) (result[name] ??= []).push(await side(round));
    }
  }
  record(result);
}

export async function elapsedMs(work: () => Promise<unknown>): Promise<number> {
  const now = process.env.BENCH_CPU ? sandboxCpuMs : () => performance.now();
  const began = now();
  await work();
  return now() - began;
}

export async function perSecond(count: number, work: () => Promise<unknown>): Promise<number> {
  return (1000 * count) / (await elapsedMs(work));
}

export function residentMb(pid: number | undefined): number {
  return Number(/VmRSS:\s+(\d+) kB/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

export function peakMb(pid: number | undefined): number {
  return Number(/VmHWM:\s+(\d+) kB/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** The CPU time of a process and of its children that have ended. Linux counts it in hundredths of a second. */
export function cpuMs(pid: number | undefined): number {
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const fields = stat.slice(stat.lastIndexOf(') ') + 2).split(' ');
  return 10 * fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0);
}

function sandboxCpuMs(): number {
  const outside = whyNotSandboxed();
  if (outside) throw new Error(`--cpu cannot be used: ${outside}`);
  let sum = 0;
  for (const pid of readdirSync('/proc').map(Number).filter(Boolean)) {
    try {
      sum += cpuMs(pid);
    } catch {
      // It has just ended.
    }
  }
  return sum;
}
