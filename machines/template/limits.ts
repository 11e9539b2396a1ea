import { TemplateFault } from './errors.ts';

export const LIMITS = {
  /** Of the template's text, in characters. */
  length: 1024 * 1024,
  /** Of controls and parentheses in the text, and of `template` calls while rendering. */
  depth: 100,
  /** A step is a node, an operand, a turn of a loop, or a share of the text that a function handles. */
  steps: 1_000_000,
  bytesPerStep: 64,
  /** In scope at once. */
  variables: 256,
  /** Of the output, and of any text on the way to it. */
  bytes: 16 * 1024 * 1024,
} as const;

export function checkSize(bytes: number): void {
  if (bytes > LIMITS.bytes)
    throw new TemplateFault(`the text exceeds the limit of ${LIMITS.bytes / 2 ** 20} MiB`);
}
