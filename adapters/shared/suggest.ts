import { distance } from 'fastest-levenshtein';

const LONGEST_SHOWN = 80;
const MOST_LISTED = 12;

/** A user's text as it may stand in a message: on one line, and short. */
export function quote(text: string): string {
  return JSON.stringify(text.length > LONGEST_SHOWN ? `${text.slice(0, LONGEST_SHOWN)}…` : text);
}

/** The candidate that `word` is probably a misspelling of. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const fold = (text: string): string => text.slice(0, 256).toLowerCase().replaceAll(/[-_]/g, '');
  let best: string | undefined;
  let least = Math.min(4, Math.max(2, Math.floor(word.length / 3))) + 1;
  for (const candidate of candidates) {
    const edits = distance(fold(word), fold(candidate));
    if (edits < least && edits < Math.max(word.length, candidate.length)) [best, least] = [candidate, edits];
  }
  return best;
}

/** The end of a message about a name that is none of these. */
export function hint(word: string, candidates: readonly string[]): string {
  const near = nearest(word, candidates);
  if (near !== undefined) return `; did you mean ${quote(near)}?`;
  return candidates.length > 0 && candidates.length <= MOST_LISTED ? `; use ${either(candidates)}` : '';
}

function either(words: readonly string[]): string {
  return words.length < 2 ? words.join('') : `${words.slice(0, -1).join(', ')} or ${words.at(-1)}`;
}
