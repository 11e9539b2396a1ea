import type { ShownValue, ValuePage, ValueSearch } from '../../actors/ports/control.ts';
import type { SiteRequest } from '../../actors/ports/site.ts';
import { messageOf, NotFound } from '../../machines/kit/errors.ts';
import { KEY_NAME } from '../../machines/pipelines/values/traits.ts';
import { isFolder } from '../../machines/pipelines/values/uri.ts';
import { type Value, valueId } from '../../machines/pipelines/values/value.ts';
import { type Kin, type Lineage, PAGE_ITEMS, type Preview, type ValueCard } from '../format.ts';
import { cleanTexts } from '../recorder/cleaning.ts';
import type { Live } from './agent.ts';
import type { Downloads } from './downloads.ts';
import { filePreview, folderPreview, pictureTypeOf } from './previews.ts';
import { type Calls, excerptOf, json, optional, optionalNumber, parameter, taskIn } from './replies.ts';

/** In the graph, in each direction. */
const RELATIVES = 8;

/** Each `KEY=TEXT` or `KEY="TEXT"` is a key, and the rest is a name. Under `partly`, all is part of a name. */
function searchIn(request: SiteRequest): ValueSearch {
  const text = optional(request, 'q')?.trim() || undefined;
  const place = {
    limit: PAGE_ITEMS,
    from: optionalNumber(request, 'from'),
    madeBy: optionalNumber(request, 'by'),
  };
  if (text === undefined || optional(request, 'partly')) return { ...place, partOfName: text };
  const keys = new Map<string, string>();
  const name = text.replace(
    /(?<=^| )(\w+)=(?:"([^"]*)"|(\S*))/g,
    (whole, key: string, quoted?: string, plain = '') => {
      if (!KEY_NAME.test(key)) return whole;
      keys.set(key, quoted ?? String(plain));
      return '';
    },
  );
  return { ...place, name: name.trim() || undefined, keys: Object.fromEntries(keys) };
}

export function valueCalls({ control, insight, links, redactor }: Live, downloads: Downloads): Calls {
  function cardOf(value: Value | ShownValue): ValueCard {
    const { id, pipeline, task, output, name, keys = {}, uri, size, createdAt, time, inputs, run } = value;
    const paged = 'parents' in value ? (value.parents ?? []) : [];
    return {
      id,
      pipeline,
      task,
      output,
      size,
      createdAt,
      time: time === createdAt ? undefined : time,
      name: name && redactor.text(name),
      keys: cleanTexts(redactor, keys),
      isFolder: isFolder(uri),
      parentCount: paged.reduce((sum, { count }) => sum + count, Object.values(inputs).flat().length),
      parents: Object.entries(inputs).flatMap(([input, ids]) =>
        ids.slice(0, RELATIVES).map((parent) => [input, parent] as const),
      ),
      image: run?.image,
      command: run && redactor.lines(run.command),
    };
  }

  const valueIn = (request: SiteRequest): Promise<ShownValue> =>
    control.value({ id: parameter(request, 'id') }, request.signal);

  async function cardIfKept(id: string, signal: AbortSignal): Promise<ValueCard | undefined> {
    try {
      return cardOf(await control.value({ id }, signal));
    } catch (error) {
      if (error instanceof NotFound) return undefined;
      throw error;
    }
  }

  async function lineage(value: ShownValue, signal: AbortSignal): Promise<Lineage> {
    const { id } = value;
    const values = new Map([[id, cardOf(value)]]);
    let cut = false;
    for (const forwards of [false, true]) {
      let count = 0;
      for await (const { value: relative } of control.lineage({ id, forwards }, signal)) {
        cut ||= ++count > RELATIVES;
        if (count > RELATIVES) break;
        const card = cardOf(relative);
        // It may lie past the first few parents of a large result, and its arrow must still be drawn.
        const [input] = Object.entries(relative.inputs).find(([, ids]) => ids.indexOf(id) >= RELATIVES) ?? [];
        values.set(card.id, input ? { ...card, parents: [...card.parents, [input, id]] } : card);
      }
    }
    return { values: [...values.values()], cut };
  }

  /** One without a name is called after its task, with the ending that its bytes suggest. */
  async function fileNameOf(
    { id, name, task, output, uri }: ShownValue,
    signal: AbortSignal,
  ): Promise<string> {
    const own = name?.split('/').findLast(Boolean);
    const stem = redactor.withoutSecrets(own ?? `${task}-${output}-${id}`);
    if (isFolder(uri)) return `${stem}.tar`;
    if (own !== undefined) return stem;
    for await (const start of control.read({ id }, signal)) {
      const type = pictureTypeOf(start);
      return type ? `${stem}.${type.replace('+xml', '')}` : stem;
    }
    return stem;
  }

  return {
    async 'GET values'(request) {
      const of = { ...taskIn(request), output: parameter(request, 'output') };
      const page = await insight.browse(of, searchIn(request), request.signal);
      return json({ ...page, values: page.values.map(cardOf) } satisfies ValuePage<ValueCard>);
    },
    /** The first value that a snapshot gave each output. */
    async 'GET made'(request) {
      const { signal } = request;
      const { pipeline, task } = taskIn(request);
      // Asking for the store of a pipeline that is not declared would start NATS.
      await control.why({ name: `${pipeline}/${task}` }, signal);
      const origin = {
        kind: 'snapshot',
        snapshot: optionalNumber(request, 'snapshot') ?? 0,
        index: 0,
      } as const;
      const logs = (await links.find(pipeline, signal))?.tasks.get(task)?.outputs.values() ?? [];
      const cards = await Promise.all([...logs].map(({ key }) => cardIfKept(valueId(key, origin), signal)));
      return json(cards.filter(Boolean));
    },
    'GET lineage': async (request) => json(await lineage(await valueIn(request), request.signal)),
    async 'GET inputs'(request) {
      const parents = Object.entries((await valueIn(request)).inputs).flatMap(([input, ids]) =>
        ids.map((id) => ({ input, id })),
      );
      const { items, hasMore } = await excerptOf(request, parents);
      const kin = items.map(
        async (each): Promise<Kin> => ({ ...each, value: await cardIfKept(each.id, request.signal) }),
      );
      return json({ items: await Promise.all(kin), hasMore });
    },
    async 'GET results'(request) {
      const all = control.lineage({ id: parameter(request, 'id'), forwards: true }, request.signal);
      const { items, hasMore } = await excerptOf(request, all);
      return json({
        items: items.map(({ value }): Kin => ({ id: value.id, value: cardOf(value) })),
        hasMore,
      });
    },
    async 'GET preview'(request) {
      const value = await valueIn(request);
      const payload = control.read({ id: value.id }, request.signal);
      const preview = isFolder(value.uri)
        ? folderPreview(payload, redactor)
        : filePreview(payload, value, redactor);
      return json(
        await preview.catch(
          (error: unknown): Preview => ({
            kind: 'unreadable',
            text: redactor.text(messageOf(error)),
            cut: false,
          }),
        ),
      );
    },
    async 'POST download'(request) {
      const value = await valueIn(request);
      const name = await fileNameOf(value, request.signal);
      return downloads.offer(name, (signal) => control.read({ id: value.id }, signal));
    },
  };
}
