import { KEY_NAME, KEY_NAME_RULE } from '../../../machines/pipelines/values/traits.ts';

/** An escape, a class of characters, a lone word in braces, or a brace of a list such as `{csv,tsv}`. */
const TOKEN = /\\.|\[[^\]]+\]|\{([\p{L}\p{N}_ -]+)\}|[{}]/gu;
const MOST_CAPTURES = 32;

export function withCaptures(pattern: string, replacement: (name: string) => string): string {
  return pattern.replace(TOKEN, (token, name?: string) => (name === undefined ? token : replacement(name)));
}

export function captures(pattern: string, key: string): boolean {
  return [...pattern.matchAll(TOKEN)].some(([, name]) => name === key);
}

export function patternFault(pattern: string): string | undefined {
  if (/^\/|(^|\/)\.\.(\/|$)/.test(pattern)) return 'must stay inside the folder; put the rest into "path"';
  if (pattern.endsWith('/')) return `matches files, so it cannot end in "/"; write ${pattern}*`;
  if (/\{\{[ .]/.test(pattern)) return 'is no template; write a capture as {sample}';
  let depth = 0;
  const names = new Set<string>();
  for (const [token, name] of pattern.matchAll(TOKEN)) {
    if (token === '{' || token === '}') depth += token === '{' ? 1 : -1;
    if (name === undefined) continue;
    if (!KEY_NAME.test(name))
      return `the name of the capture ${token} ${KEY_NAME_RULE}; a plain brace is \\{`;
    if (depth > 0 || /^!(?!\()/.test(pattern))
      return `the capture ${token} cannot stand in a list or after "!"`;
    names.add(name);
  }
  return names.size > MOST_CAPTURES ? `may have at most ${MOST_CAPTURES} captures` : undefined;
}
