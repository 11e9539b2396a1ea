import { wholePlainText } from '../kit/text.ts';
import { decode, toArray } from './bytes.ts';
import { evaluate } from './evaluator.ts';
import type { ReadUri } from './functions.ts';
import { parseTemplate } from './syntax/parser.ts';

export { TemplateError } from './errors.ts';
export { LIMITS as TEMPLATE_LIMITS } from './limits.ts';
export type { Template } from './syntax/tree.ts';
export { taskData } from './task-data.ts';
export { parseTemplate, type ReadUri };

/**
 * Renders a Go `text/template` with the option `missingkey=zero`. Objects in `data` are Go maps, and whole
 * numbers are ints. An error of `readUri` passes through; any other is a `TemplateError`.
 */
export async function renderTemplate(text: string, data: unknown, readUri: ReadUri): Promise<string> {
  const read: ReadUri = async (uri, asText) =>
    asText ? wholePlainText(await readUri(uri), 'the payload that readURIAsText reads') : readUri(uri);
  return decode(await evaluate(parseTemplate(text), data, read));
}

/** The same with each payload's own bytes, for a result that need not be text, such as a request's body. */
export async function renderTemplateBytes(
  text: string,
  data: unknown,
  readUri: ReadUri,
): Promise<Uint8Array> {
  return toArray(await evaluate(parseTemplate(text), data, readUri));
}
