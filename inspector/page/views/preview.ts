import type { Preview } from '../../format.ts';
import { option, setOption } from '../route.ts';
import { type Child, h } from '../ui/dom.ts';
import { empty, table } from '../ui/parts.ts';
import { size } from '../ui/words.ts';

const textView = (text: string): Child => h('pre.log.scrolls', { tabindex: 0 }, text);

function tableView([heading = [], ...rows]: readonly (readonly string[])[]): Child {
  const line = (cell: string, texts: readonly string[]): Child =>
    h(
      'tr',
      texts.map((text) => h(cell, text)),
    );
  const body = rows.map((row) => line('td', row));
  return h('div.scrolls', { tabindex: 0 }, h('table', h('thead', line('th', heading)), h('tbody', body)));
}

function contentOf(preview: Preview): Child {
  switch (preview.kind) {
    case 'unreadable':
      return empty('The payload cannot be read', preview.text);
    case 'picture':
      return h('img', { src: preview.url, alt: 'The picture' });
    case 'folder': {
      const rows = preview.files.map(({ name, size: bytes }) =>
        h('tr', h('td.wide', name), h('td.number', bytes !== undefined && size(bytes))),
      );
      return rows.length === 0 ? empty('The folder is empty') : table(['File', '#Size'], rows);
    }
    case 'table': {
      const isText = option('as') === 'text';
      const onclick = (): void => setOption('as', isText ? '' : 'text');
      return [
        isText ? textView(preview.text) : tableView(preview.rows),
        h('button.more', { onclick }, isText ? 'Show as a table' : 'Show as text'),
      ];
    }
    default:
      return preview.text === '' ? empty('The payload is empty') : textView(preview.text);
  }
}

export function previewView(preview: Preview): Child {
  return h(
    'div.preview',
    contentOf(preview),
    preview.cut && h('p.muted.padded', 'This is the beginning. The download has all of it.'),
  );
}
