import { canAct } from '../actions.ts';
import { linkTo } from '../route.ts';
import { type Child, h } from '../ui/dom.ts';
import { badge, card } from '../ui/parts.ts';
import { count, size } from '../ui/words.ts';
import { forgetUploads, type UploadItem, upload, uploads } from '../uploads.ts';

const hasFailed = ({ outcome }: UploadItem): boolean => outcome !== undefined && 'error' in outcome;

function itemView({ once, name, size: bytes, sent, outcome }: UploadItem): Child {
  const line = (label: Child, state: Child, error?: string): Child =>
    h('li', { key: once }, h('div.between', label, state), error && h('p.bad.toned', error));
  if (outcome && 'id' in outcome)
    return line(h('a', { href: linkTo('value', outcome.id) }, name), badge('stored', 'good'));
  if (outcome) return line(h('span', name), badge('failed'), outcome.error);
  if (sent === undefined) return line(h('span', name), badge('queued', 'quiet'));
  const progress = h('progress', { max: bytes || 1, value: sent, 'aria-label': name });
  return line(h('span', name), h('span.muted', progress, ` ${size(sent)} of ${size(bytes)}`));
}

export function uploadCard(pipeline: string, task: string): Child {
  function onchange({ target }: Event): void {
    const input = target as HTMLInputElement;
    upload(pipeline, task, [...(input.files ?? [])]);
    input.value = '';
  }
  function ondrop(event: DragEvent): void {
    event.preventDefault();
    if (canAct()) upload(pipeline, task, [...(event.dataTransfer?.files ?? [])]);
  }
  const isOwn = (item: UploadItem): boolean => item.pipeline === pipeline && item.task === task;
  const items = uploads.filter(isOwn);
  const [failed, open] = [items.filter(hasFailed), items.filter(({ outcome }) => !outcome)];
  const stored = items.filter((item) => item.outcome && !hasFailed(item));
  return card(
    'Upload',
    items.length > 0 &&
      h(
        'span.controls',
        h(
          'span.muted',
          `${count(stored.length)} stored, ${count(failed.length)} failed, ${count(open.length)} to go`,
        ),
        h('button.plain.link', { onclick: () => forgetUploads(isOwn) }, 'Clear'),
      ),
    h(
      'label.drop',
      { ondrop, ondragover: (event: DragEvent) => event.preventDefault() },
      h('input', { type: 'file', multiple: true, disabled: !canAct(), onchange }),
      h('strong', canAct() ? 'Drop files here, or choose some' : 'Uploads need the page to be live'),
      h('span.muted', `Each becomes a value of ${task}.`),
    ),
    items.length > 0 &&
      h('ol.rows.scrolls', { 'aria-label': 'Uploads' }, [...failed, ...open, ...stored].map(itemView)),
  );
}
