import type { Excerpt, Kin, Lineage, Preview, ValueCard } from '../../format.ts';
import { save } from '../actions.ts';
import { cardGraph } from '../graphs/cards.ts';
import { NOW } from '../model/moments.ts';
import { remote } from '../remote.ts';
import { linkTo, option, route } from '../route.ts';
import { connection, history } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, card, empty, excerptPager, keysView, table } from '../ui/parts.ts';
import { count, dateAndTime, size } from '../ui/words.ts';
import { previewView } from './preview.ts';
import { valueLink } from './values.ts';
import type { View } from './view.ts';

const NODE = { width: 210, height: 76 };
const LABEL = { width: 64, height: 20 };

/** Changes when a value may have got a descendant. */
function publishedSoFar(): number {
  const tasks = history.entriesAt(NOW).flatMap((entry) => (entry.kind === 'pipeline' ? entry.tasks : []));
  return tasks.reduce((total, { published }) => total + published, 0);
}

function lineageGraph(values: readonly ValueCard[], subject: string): Child {
  const nodes = values.map(({ id, name, task, output, size: bytes }) => ({
    id,
    ...NODE,
    content: h(
      'a.node',
      { href: linkTo('value', id), title: name ?? id, 'aria-current': id === subject },
      h('strong.label', `${task} / ${output}`),
      h('div.label', name ?? id),
      h('div.muted.label', size(bytes)),
    ),
  }));
  const links = values.flatMap(({ id, parents }) =>
    parents.map(([input, from]) => ({
      from,
      to: id,
      label: { ...LABEL, content: h('div.flow', { title: input }, h('div.label', input)) },
    })),
  );
  return cardGraph('The lineage graph', nodes, links);
}

function origin({
  id,
  pipeline,
  task,
  output,
  createdAt,
  size: bytes,
  image,
  command,
  parentCount,
  keys,
  time,
}: ValueCard): Child {
  const fact = (name: string, value: Child): Child => value && [h('dt', name), h('dd', value)];
  return h(
    'dl.padded',
    fact('Id', h('code', id)),
    fact('Task', h('a', { href: linkTo('pipeline', pipeline, { task }) }, `${pipeline} / ${task}`)),
    fact('Output', output),
    fact('Keys', Object.keys(keys).length > 0 && keysView(keys)),
    fact('Time', time && dateAndTime(new Date(time))),
    fact('Made', dateAndTime(new Date(createdAt))),
    fact('Size', size(bytes)),
    fact('From', parentCount === 0 && 'Outside the pipeline'),
    fact('Image', image && h('code', image)),
    fact('Command', command && h('code', command.join(' '))),
  );
}

function kinRow({ id, input, value }: Kin): Child {
  if (!value)
    return h('tr', h('td.wide', id, h('p.warn.toned', 'Retention has removed it')), h('td', input), h('td'));
  return h(
    'tr',
    h('td.wide', valueLink(value)),
    h('td', input ?? `${value.task} / ${value.output}`),
    h('td.number', size(value.size)),
  );
}

function kinCard(name: 'inputs' | 'results', id: string, version: number, aside?: Child): Child {
  const [title, column] = name === 'inputs' ? ['Inputs', 'Input'] : ['Results', 'Made by'];
  return card(
    title,
    aside,
    answered(remote<Excerpt<Kin>>(name, { id, skip: option(name) }, version), (excerpt) => [
      excerpt.items.length === 0
        ? empty('Nothing has been made from it')
        : table(['Value', column, '#Size'], excerpt.items.map(kinRow)),
      excerptPager(name, excerpt),
    ]),
  );
}

export function valueView(): View {
  const id = route.subject;
  const published = publishedSoFar();
  const answer = remote<Lineage>('lineage', { id }, published);
  const value = answer.value?.values.find((each) => each.id === id);
  const content = answered(answer, ({ values, cut }) => {
    const download = h(
      'button.primary',
      { disabled: connection.state !== 'live', onclick: () => save('download', { id }) },
      'Download',
    );
    return h(
      'div.page',
      h('header.heading', h('h1', value?.name ?? id), h('span.controls', download)),
      h(
        'div.beside',
        card('Preview', undefined, answered(remote<Preview>('preview', { id }), previewView)),
        card('How it was made', undefined, value && origin(value)),
      ),
      card('Lineage', cut && h('span.muted', 'The nearest only'), h('div.graph', lineageGraph(values, id))),
      h(
        'div.cards',
        value && value.parentCount > 0 && kinCard('inputs', id, 0, h('span.muted', count(value.parentCount))),
        kinCard('results', id, published),
      ),
    );
  });
  return { title: value?.name ?? id, content };
}
