/** `$(NAME)` in a command. Only the manifest's own text has such references, and never what a template prints. */
import { own } from '../../kit/own.ts';
import type { Labels } from '../../workloads/workload.ts';

/** Text, with the name of a variable at each odd index. */
export type Word = readonly string[];

export const REFERENCE = /\$\(([A-Za-z_][\w.-]*)\)/g;

/** As Kubernetes does it: a reference to a variable that is not there stays. `left` has where each of those starts. */
export function expanded(word: Word, env: Labels): { text: string; left: number[] } {
  const left: number[] = [];
  let text = '';
  for (const [index, part] of word.entries()) {
    const value = index % 2 === 0 ? part : own(env, part);
    if (value === undefined) left.push(text.length);
    text += value ?? `$(${part})`;
  }
  return { text, left };
}
