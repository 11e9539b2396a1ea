export type SplitCommand =
  /** `cutAt` is the shell operator at which Compose stopped reading. */
  { readonly words: readonly string[]; readonly cutAt?: string } | { readonly error: string };

const NAMES: Readonly<Record<string, string>> = { ')': 'a "$("', '`': 'a backtick' };

/** Splits a command as Compose does: by quotes and backslashes, with no shell. */
export function splitCommand(text: string): SplitCommand {
  const words: string[] = [];
  let word: string | undefined;
  /** The character that ends the quotes, backticks or `$(` that are open. */
  let closer: string | undefined;
  let previous = '';
  const add = (part: string): void => {
    word = (word ?? '') + part;
    previous = part || previous;
  };
  const endWord = (): void => {
    if (word !== undefined) words.push(word);
    [word, previous] = [undefined, ''];
  };

  for (let index = 0; index < text.length; index++) {
    const character = text.charAt(index);
    // What a shell would run stays whole, with its marks.
    const verbatim = closer === '`' || closer === ')';
    if (character === '\\' && closer !== "'") {
      const next = text[++index];
      if (next === undefined) return { error: 'the command ends in a backslash' };
      add(verbatim ? `\\${next}` : next === 'n' ? '\n' : next === 't' ? '\t' : next);
    } else if (character === closer) {
      add(verbatim ? character : '');
      closer = undefined;
    } else if (character === '(' && closer === undefined && previous === '$') {
      add(character);
      closer = ')';
    } else if (closer === undefined ? '()'.includes(character) : closer === ')' && character === '(') {
      return { error: 'a bracket in a command must be quoted; no shell reads it' };
    } else if (closer !== undefined) add(character);
    else if (' \t\r\n'.includes(character)) endWord();
    else if ('"\'`'.includes(character)) {
      add(character === '`' ? character : '');
      closer = character;
    } else if (';&|<>'.includes(character)) {
      // The 2 of `2>` belongs to the operator.
      if (character !== '>' || !/^\d+$/.test(word ?? '')) endWord();
      return { words, cutAt: text[index + 1] === character ? character + character : character };
    } else add(character);
  }
  if (closer !== undefined) return { error: `${NAMES[closer] ?? 'a quote'} in the command is never closed` };
  endWord();
  return { words };
}
