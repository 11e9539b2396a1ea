import { remote } from '../remote.ts';
import { linkTo, passesFilter, route } from '../route.ts';
import { connection } from '../session.ts';
import { type Child, h } from '../ui/dom.ts';
import { card, empty, filterBox } from '../ui/parts.ts';
import type { View } from './view.ts';

const SHOWN = { files: 100, characters: 500_000 };

function fileView(name: string): Child {
  const { value, error } = remote<string>('file', { name });
  if (value === undefined) return empty(error ?? 'Loading…');
  return [
    value === '' ? empty('It is empty') : h('pre.log', { tabindex: 0 }, value.slice(0, SHOWN.characters)),
    value.length > SHOWN.characters &&
      h('p.muted.padded', 'This is the beginning. Unpack the bundle for the rest.'),
  ];
}

/** The files of a support bundle, other than its recording. */
export function bundleView(): View {
  if (!connection.about?.isBundle) return { title: 'Bundle', content: empty('This is no support bundle') };
  const open = route.subject || 'why.txt';
  const names = (remote<string[]>('files', {}).value ?? []).filter((name) => passesFilter(name));
  const links = names
    .slice(0, SHOWN.files)
    .map((name) => h('li', h('a', { href: linkTo('bundle', name), 'aria-current': name === open }, name)));
  const more = names.length > SHOWN.files && h('li.muted', 'There are more: use the filter');
  return {
    title: 'Bundle',
    content: h(
      'div.page',
      h('header.heading', h('h1', 'Support bundle'), filterBox('Filter files')),
      h(
        'div.beside',
        card(open, undefined, fileView(open)),
        card('Files', undefined, h('ul.rows', links, more)),
      ),
    ),
  };
}
