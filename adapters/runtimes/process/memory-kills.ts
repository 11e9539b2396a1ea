import { readFileSync } from 'node:fs';
import { join } from 'node:path';

function textOf(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/**
 * Whether Linux has killed a process for memory in the workload's cgroup while it ran. The keeper notes the
 * counter's path, its value at the start and, once the command has ended, its value then.
 */
export function killedForMemory(folder: string): boolean {
  const [counter, atStart, atEnd] = textOf(join(folder, 'memory-kills')).split('\n');
  if (!counter || !atStart) return false;
  const latest = atEnd || /^oom_kill (\d+)$/m.exec(textOf(counter))?.[1];
  return Number(latest) > Number(atStart);
}
