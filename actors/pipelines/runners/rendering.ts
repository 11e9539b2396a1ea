import { Refused } from '../../../machines/kit/errors.ts';
import {
  type RenderSettings,
  renderTemplate,
  renderTemplateBytes,
  TEMPLATE_LIMITS,
} from '../../../machines/template/index.ts';
import type { Stage } from '../stage.ts';
import { bytesOf } from '../../ports/files.ts';

async function* bounded(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > TEMPLATE_LIMITS.bytes)
      throw new Refused(`a template cannot read a payload of more than ${TEMPLATE_LIMITS.bytes} bytes`);
    yield chunk;
  }
}

export async function render(
  { files }: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
  settings?: RenderSettings,
): Promise<string> {
  if (!template.includes('{{')) return template;
  return renderTemplate(template, data, (uri) => bytesOf(bounded(files.read(uri))), settings);
}

export function renderBytes(
  { files }: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
  settings?: RenderSettings,
): Promise<Uint8Array> {
  return renderTemplateBytes(template, data, (uri) => bytesOf(bounded(files.read(uri))), settings);
}
