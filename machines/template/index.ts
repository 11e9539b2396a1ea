import { wholePlainText } from '../kit/text.ts';
import { type ByteString, decode, toArray } from './bytes.ts';
import { evaluate } from './evaluator.ts';
import type { ReadUri, TemplateHost } from './functions.ts';
import { parseTemplate } from './syntax/parser.ts';
import type { Piece } from './tracing.ts';

export { TemplateError } from './errors.ts';
export { LIMITS as TEMPLATE_LIMITS } from './limits.ts';
export type { Template } from './syntax/tree.ts';
export { OutsideText, preparedData } from './values.ts';
export { taskData } from './task-data.ts';
export { parseTemplate, type ReadUri };

export type RenderSettings = Omit<TemplateHost, 'readUri'>;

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
  return decode(textOf(await renderTemplatePieces(text, data, asText(readUri), settings)));
}

export function asText(readUri: ReadUri): ReadUri {
  return async (uri, isText) =>
    isText ? wholePlainText(await readUri(uri), 'the payload that readURIAsText reads') : readUri(uri);
}

function textOf(pieces: readonly Piece[]): ByteString {
  return pieces.map(({ text }) => text).join('');
}

/** The output with the origin of each part, for a caller that escapes by place. */
export async function renderTemplatePieces(
  text: string,
  data: unknown,
  readUri: ReadUri,
  settings: RenderSettings,
): Promise<Piece[]> {
  return evaluate(parseTemplate(text), data, { ...settings, readUri });
}

/** The same with each payload's own bytes, for a result that need not be text, such as a request's body. */
export async function renderTemplateBytes(
  text: string,
  data: unknown,
  readUri: ReadUri,
  settings: RenderSettings = {},
): Promise<Uint8Array> {
  return toArray(textOf(await renderTemplatePieces(text, data, readUri, settings)));
}
