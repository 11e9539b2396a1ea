import { Refused } from '../../../machines/kit/errors.ts';
import {
  type ReadUri,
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

/** To print what is missing fails. */
export async function render(
  stage: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
  settings?: RenderSettings,
): Promise<string> {
  if (!template.includes('{{')) return template;
  return renderTemplate(template, data, readerOf(stage), { ...settings, isStrict: true });
}

/** As Go renders it, with `<no value>` for what is missing. */
export function renderBytes(
  stage: Pick<Stage, 'files'>,
  template: string,
  data: unknown,
): Promise<Uint8Array> {
  return renderTemplateBytes(template, data, readerOf(stage));
}

export function readerOf({ files }: Pick<Stage, 'files'>): ReadUri {
  return (uri) => bytesOf(bounded(files.read(uri)));
}
