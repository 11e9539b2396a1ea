import type { Labels } from '../../../machines/workloads/workload.ts';

export interface Substituted {
  readonly text: string;
  /** Variables that were used without a default, and are not set. */
  readonly unset: readonly string[];
  /** Names the form that is not supported. Never quotes the text, which may be a password. */
  readonly error?: string;
}

const DEEPEST_DEFAULT = 16;
const LONGEST_GROWTH = 1024 * 1024;
const FORMS = 'use ${VAR}, ${VAR:-default} or ${VAR:offset:length}, or write $$ for a literal $';

class Unsupported extends Error {}

/** Expands `${...}` and `$$`. Any other `$` is left alone, and what a variable holds is not expanded again. */
export function substitute(source: string, variables: Labels): Substituted {
  const unset = new Set<string>();
  let position = 0;

  function take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = position;
    const match = pattern.exec(source);
    if (match) position = pattern.lastIndex;
    return match;
  }

  /** Up to the end, or inside a default up to its closing brace. An unused default warns of nothing. */
  function sequence(depth: number, used: boolean): string {
    let text = '';
    while (position < source.length && !(depth > 0 && source[position] === '}')) {
      if (take(/\$\$/y)) text += '$';
      else if (take(/\$\{/y)) text += expression(depth, used);
      else text += take(/[^][^$}]*/y)?.[0];
      if (text.length > source.length + LONGEST_GROWTH)
        throw new Unsupported('variables add more than 1 MiB');
    }
    return text;
  }

  function expression(depth: number, used: boolean): string {
    const name = take(/[A-Za-z_]\w*/y)?.[0];
    if (name === undefined) throw unsupported('${');
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    if (take(/:-/y)) {
      if (depth >= DEEPEST_DEFAULT) throw new Unsupported(`defaults nest deeper than ${DEEPEST_DEFAULT}`);
      const fallback = sequence(depth + 1, used && !value);
      if (!take(/\}/y)) throw unsupported('${VAR:-');
      return value || fallback;
    }
    const form = take(/(?::( *\d+| +-\d+)(?:: *(-?\d+))?)?\}/y);
    if (!form) throw unsupported('${VAR');
    if (value === undefined && used) unset.add(name);
    return form[1] === undefined ? (value ?? '') : substring(value ?? '', Number(form[1]), form[2]);
  }

  function unsupported(start: string): Unsupported {
    if (!source.includes('}', position)) return new Unsupported(`"\${" is never closed; ${FORMS}`);
    const operator = take(/:[=?+]|##?|%%?|\/\/?|\^\^?|,,?|[-=?+!:@[]/y)?.[0] ?? '';
    return new Unsupported(`the form ${start}${operator}…} is not supported; ${FORMS}`);
  }

  try {
    return { text: sequence(0, true), unset: [...unset] };
  } catch (error) {
    if (error instanceof Unsupported) return { text: source, unset: [], error: error.message };
    throw error;
  }
}

/** As in bash: a negative offset counts from the end, and a negative length says where to stop. */
function substring(value: string, offset: number, length: string | undefined): string {
  const characters = Array.from(value);
  const start = offset < 0 ? characters.length + offset : offset;
  if (start < 0) return '';
  const count = length === undefined ? characters.length : Number(length);
  return characters.slice(start, count < 0 ? count : start + count).join('');
}
