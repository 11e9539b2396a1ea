import { messageOf } from '../../machines/kit/errors.ts';
import { type Value, valueId } from '../../machines/pipelines/values/value.ts';
import type { Lineage, Preview, ValueCard } from '../format.ts';
import type { Subject } from '../recorder/overview.ts';
import type { Redactor } from '../redaction.ts';
import { attachment, type Calls, json, parameter } from './replies.ts';
import type { Downloads } from './site.ts';

const PREVIEW_BYTES = 32 * 1024;
const HEX_BYTES = 512;
const RECENT_VALUES = 12;
/** In each direction. */
const RELATIVES = 40;

function hexLines(bytes: Buffer): string {
  const rows = bytes.toString('hex').match(/.{1,32}/g) ?? [];
  return rows.map((row) => row.replace(/..(?!$)/g, '$& ')).join('\n');
}

export function valueCalls({ control, links }: Subject, redactor: Redactor, downloads: Downloads): Calls {
  const cardOf = ({ id, pipeline, task, output, name, size, createdAt, inputs, run }: Value): ValueCard => ({
    id,
    pipeline,
    task,
    output,
    size,
    createdAt,
    name: name && redactor.text(name),
    parents: Object.entries(inputs).flatMap(([input, ids]) =>
      ids.slice(0, RELATIVES).map((parent) => [input, parent] as const),
    ),
    image: run?.image,
    command: run && redactor.lines(run.command),
  });

  async function preview(id: string, signal: AbortSignal): Promise<Preview> {
    // A secret that lies across the cut is read whole, so that it is still recognised.
    const wanted = PREVIEW_BYTES + redactor.reach;
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const chunk of control.read({ id }, signal)) {
      chunks.push(chunk);
      if ((size += chunk.length) > wanted) break;
    }
    const bytes = Buffer.concat(chunks).subarray(0, wanted + 1);
    const raw = bytes.toString();
    const text = redactor.withoutSecrets(raw);
    if (bytes.subarray(0, PREVIEW_BYTES).includes(0)) {
      const shown = text === raw ? hexLines(bytes.subarray(0, HEX_BYTES)) : 'It holds a secret.';
      return { kind: 'binary', text: shown, cut: size > HEX_BYTES };
    }
    const kept = size > wanted ? text.slice(0, Math.max(0, text.length - redactor.reach)) : text;
    return { kind: 'text', text: kept, cut: size > wanted };
  }

  async function lineage(id: string, signal: AbortSignal): Promise<Lineage> {
    const values = new Map([[id, cardOf(await control.value({ id }, signal))]]);
    let cut = false;
    for (const forwards of [false, true]) {
      let count = 0;
      for await (const { value } of control.lineage({ id, forwards }, signal)) {
        cut ||= ++count > RELATIVES;
        if (count > RELATIVES) break;
        values.set(value.id, cardOf(value));
      }
    }
    return { values: [...values.values()], cut };
  }

  return {
    /** A task's newest values, or the first that one of its snapshots gave each output. */
    async 'GET values'(request) {
      const { signal, url } = request;
      const [pipeline, task] = [parameter(request, 'pipeline'), parameter(request, 'task')];
      // Asking for the store of a pipeline that is not declared would start NATS.
      await control.why({ name: `${pipeline}/${task}` }, signal);
      const snapshot = Number(url.searchParams.get('snapshot'));
      const values: Value[] = [];
      for (const log of (await links.find(pipeline, signal))?.tasks.get(task)?.outputs.values() ?? []) {
        if (snapshot > 0) {
          const id = valueId(log.key, { kind: 'snapshot', snapshot, index: 0 });
          values.push(...(await control.value({ id }, signal).then(Array.of<Value>, () => [])));
        } else {
          const after = Math.max(0, (await log.extent(signal)).last - RECENT_VALUES);
          values.push(...(await log.read(after, RECENT_VALUES, signal)).map(({ entry }) => entry).reverse());
        }
      }
      return json(values.map(cardOf));
    },
    'GET lineage': async (request) => json(await lineage(parameter(request, 'id'), request.signal)),
    'GET preview': async (request) =>
      json(
        await preview(parameter(request, 'id'), request.signal).catch(
          (error: unknown): Preview => ({ kind: 'unreadable', text: messageOf(error), cut: false }),
        ),
      ),
    async 'POST download'(request) {
      const { id, name } = await control.value({ id: parameter(request, 'id') }, request.signal);
      return downloads.offer((signal) => attachment(name ?? id, control.read({ id }, signal)));
    },
  };
}
