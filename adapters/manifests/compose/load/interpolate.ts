/** Compose's `$V` and `${V:-default}` forms, in its YAML files and in env files. */
import { quote } from '../../../shared/suggest.ts';
import type { VariableLookup } from './item.ts';

const NESTING_LIMIT = 32;
/** What variables may add to one value. Linux passes a program no longer string than an eighth of this. */
const GROWTH_LIMIT = 1024 * 1024;

export type Interpolated =
  | { readonly text: string; readonly unset: readonly string[] }
  /** `error` quotes nothing. `detail` says it with the template's own words, but no variable's value. */
  | { readonly error: string; readonly detail?: string };

const MALFORMED = {
  error:
    'a "${" starts none of ${NAME}, ${NAME:-default}, ${NAME:+other} and ${NAME:?message}; write "$$" for a "$"',
};

export function interpolate(template: string, lookup: VariableLookup): Interpolated {
  const unset: string[] = [];
  let text = '';

  function append(source: string, depth: number): Interpolated | undefined {
    if (depth > NESTING_LIMIT) return { error: `variables are nested deeper than ${NESTING_LIMIT} levels` };
    const reference = /\$(?:\$|([a-z_]\w*)|\{(?:([a-z_]\w*)(\}|:?[-+?]))?)/gi;
    let done = 0;
    for (let match = reference.exec(source); match; match = reference.exec(source)) {
      const [whole, bare, name = bare, operator = '}'] = match;
      text += source.slice(done, match.index);
      done = reference.lastIndex;
      if (whole === '$$') text += '$';
      else if (name === undefined) return MALFORMED;
      else if (operator === '}') {
        const value = lookup(name);
        if (value === undefined) unset.push(name);
        text += value ?? '';
      } else {
        const end = closingBrace(source, done);
        const fault = end < 0 ? MALFORMED : choose(name, operator, source.slice(done, end), depth);
        if (fault) return fault;
        done = reference.lastIndex = end + 1;
      }
      if (text.length > template.length + GROWTH_LIMIT)
        return { error: 'variables add over 1 MiB to this value' };
    }
    text += source.slice(done);
    return undefined;
  }

  function choose(name: string, operator: string, operand: string, depth: number): Interpolated | undefined {
    const value = lookup(name);
    const given = value !== undefined && (value !== '' || !operator.startsWith(':'));
    if (operator.endsWith(given ? '+' : '-')) return append(operand, depth + 1);
    if (given || operator.endsWith('+')) {
      text += value ?? '';
      return undefined;
    }
    const state = value === undefined ? 'not set' : 'empty';
    return {
      error: `a required variable is ${state}`,
      detail: `the required variable ${quote(name)} is ${state}${operand && `: ${quote(operand)}`}`,
    };
  }

  return append(template, 0) ?? { text, unset };
}

/** Compose pairs braces within the line, overlooks what follows a `{`, and failing that takes the last `}`. */
function closingBrace(source: string, start: number): number {
  let [open, last, overlooked] = [1, -1, -1];
  for (let index = start; index < source.length && source[index] !== '\n'; index++) {
    if (source[index] === '}') last = index;
    if (index === overlooked) continue;
    if (source[index] === '{') [open, overlooked] = [open + 1, index + 1];
    else if (source[index] === '}' && --open === 0) break;
  }
  return last;
}
