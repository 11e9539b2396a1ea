import { wholePlainText } from '../kit/text.ts';
import { decode, toArray } from './bytes.ts';
import { evaluate } from './evaluator.ts';
import type { ReadUri, Surroundings } from './functions.ts';
import { parseTemplate } from './syntax/parser.ts';

export { TemplateError } from './errors.ts';
export { LIMITS as TEMPLATE_LIMITS } from './limits.ts';
export type { Template } from './syntax/tree.ts';
export { converted as preparedData } from './values.ts';
export { taskData } from './task-data.ts';
export { parseTemplate, type ReadUri };

export type RenderSettings = Omit<Surroundings, 'readUri'>;

/**
 * Renders a Go `text/template` with the option `missingkey=zero`. Objects in `data` are Go maps, and whole
 * numbers are ints. An error of `readUri` passes through; any other is a `TemplateError`.
 */
export async function renderTemplate(
  text: string,
  data: unknown,
  readUri: ReadUri,
  settings: RenderSettings = {},
): Promise<string> {
  const read: ReadUri = async (uri, asText) =>
    asText ? wholePlainText(await readUri(uri), 'the payload that readURIAsText reads') : readUri(uri);
  return decode(await evaluate(parseTemplate(text), data, { ...settings, readUri: read }));
}

/** The same with each payload's own bytes, for a result that need not be text, such as a request's body. */
export async function renderTemplateBytes(
  text: string,
  data: unknown,
  readUri: ReadUri,
  settings: RenderSettings = {},
): Promise<Uint8Array> {
  return toArray(await evaluate(parseTemplate(text), data, { ...settings, readUri }));
}
