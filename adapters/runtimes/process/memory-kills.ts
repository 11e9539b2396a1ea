import { readFile } from 'node:fs/promises';
import { join } from 'node:path';

const textOf = (path: string): Promise<string> => readFile(path, 'utf8').catch(() => '');

/**
 * Whether Linux has killed a process for memory in the workload's cgroup while it ran. The keeper notes the
 * counter's path, its value at the start and, once the command has ended, its value then.
 */
export async function killedForMemory(folder: string): Promise<boolean> {
  const [counter, atStart, atEnd] = (await textOf(join(folder, 'memory-kills'))).split('\n');
  if (!counter || !atStart) return false;
  const latest = atEnd || /^oom_kill (\d+)$/m.exec(await textOf(counter))?.[1];
  return Number(latest) > Number(atStart);
}
