import type { TaskEntry, ValueCard } from '../../format.ts';
import { linkTo, option, setOption, settledOption } from '../route.ts';
import { type FoundValues, searchValues } from '../search.ts';
import { isPresent } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { answered, card, empty, filterBox, keysView, pager, table } from '../ui/parts.ts';
import { counted, dayAndTime, size } from '../ui/words.ts';

/** The options that say which page is shown: where each after the first begins, and how names are matched. */
const PLACE = ['pages', 'partly'];

const pagesSoFar = (): string[] => option('pages').split(',').filter(Boolean);

function choose(name: string, value: string): void {
  for (const place of PLACE) setOption(place, '');
  setOption(name, value);
}

export function valueLink({ id, name, keys, isFolder }: ValueCard): Child {
  return [h('a', { href: linkTo('value', id) }, name ?? id, isFolder && '/'), keysView(keys)];
}

function row(value: ValueCard): Child {
  return h(
    'tr',
    { key: value.id },
    h('td.wide', valueLink(value)),
    h('td.number', size(value.size)),
    h('td.number', dayAndTime(new Date(value.createdAt))),
  );
}

function listView({ values, left, next, damage, isPartly, isOver }: FoundValues, isSearch: boolean): Child {
  const pages = pagesSoFar();
  const turnTo = (all: readonly string[]) => (): void => {
    setOption('partly', isPartly && all.length > 0 ? 'true' : '');
    setOption('pages', all.join());
  };
  const none = pages.length > 0 ? 'No older values' : isSearch ? 'No value matches' : 'No values yet';
  return [
    isPartly &&
      values.length > 0 &&
      h('p.muted.note', 'No value has just this name. These have it in theirs.'),
    damage && h('p.bad.toned.note', `Some values cannot be read: ${damage}`),
    values.length > 0 ? table(['Value', '#Size', '#Made'], values.map(row)) : isOver && empty(none),
    isOver
      ? pager(
          ['Newer', 'Older'],
          pages.length > 0 ? turnTo(pages.slice(0, -1)) : undefined,
          next === undefined ? undefined : turnTo([...pages, String(next)]),
        )
      : empty('Searching…', `${counted(left, 'older value')} to go`),
  ];
}

export function valuesCard(pipeline: string, { name: task, outputs = [], published }: TaskEntry): Child {
  const output = outputs.find((each) => each === option('output')) ?? outputs[0] ?? '';
  const q = settledOption('value');
  // The box gives whole seconds, and means all of the last one.
  const until = Date.parse(option('until')) + 999;
  const by = until > 0 ? String(until) : '';
  const from = pagesSoFar().at(-1) ?? '';
  const question = { pipeline, task, output, q, by, from, partly: option('partly') };
  const choices = outputs.map((name) =>
    h('button', { 'aria-pressed': name === output, onclick: () => choose('output', name) }, name),
  );
  return card(
    'Values',
    !isPresent() && h('span.muted', 'as of now'),
    h(
      'div.tools',
      outputs.length > 1 && h('span.segments', choices),
      filterBox('Name, or KEY=TEXT', 'value', ...PLACE),
      h(
        'label.muted',
        'Made until ',
        h('input', {
          type: 'datetime-local',
          step: 1,
          // A time that is half typed has no value, and setting one would wipe it.
          drawn: (box) => box !== document.activeElement && Reflect.set(box, 'value', option('until')),
          oninput: ({ target }: InputEvent) => choose('until', (target as HTMLInputElement).value),
        }),
      ),
    ),
    answered(searchValues(question, from || published), (found) => listView(found, q + by !== '')),
  );
}
