import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export async function collect<T = any>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export function failureOf(work: Promise<unknown>): Promise<Error> {
  return work.then(
    () => Promise.reject(new Error('It should have failed')),
    (error) => error,
  );
}

/** A process that has ended but has not been reaped does not count. */
export function isAlive(pid: number): boolean {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);
}

/** The text of each plain file below a folder, by its path there. */
export function filesIn(folder: string, below = ''): Record<string, string> {
  const entries = readdirSync(join(folder, below), { withFileTypes: true }).flatMap((entry) => {
    const path = join(below, entry.name);
    if (entry.isDirectory()) return Object.entries(filesIn(folder, path));
    return entry.isFile() ? [[path, readFileSync(join(folder, path), 'utf8')]] : [];
  });
  return Object.fromEntries(entries);
}
