/** `{{secret "NAME"}}` in text that is no template, where all other braces stay as they are. */
const REFERENCE = /\{\{\s*secret\s+(?:"([^"\\]*)"|`([^`]*)`)\s*\}\}/g;

export const SECRET_FORM = 'write a secret as {{secret "NAME"}}, with its name in quotes';

export function secretsNamedIn(text: string): string[] {
  return [...text.matchAll(REFERENCE)].map(([, quoted, raw]) => quoted ?? raw ?? '');
}

export function withSecrets(text: string, secret: (name: string) => string): string {
  return text.replace(REFERENCE, (_, quoted?: string, raw?: string) => secret(quoted ?? raw ?? ''));
}

/** Whether something is meant as a secret, and would be taken literally. */
export function hasGarbledSecret(text: string): boolean {
  return /\{\{-?\s*secret\b/.test(withSecrets(text, () => ''));
}
