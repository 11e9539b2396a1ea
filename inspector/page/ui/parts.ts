import type * as Format from '../../format.ts';
import type { Tone, Trouble } from '../model/health.ts';
import { toneOf } from '../model/health.ts';
import type { Answer } from '../remote.ts';
import { option, setOption } from '../route.ts';
import { connection, isRecording } from '../session.ts';
import { type Child, h } from './dom.ts';

const PAGE_ITEMS: typeof Format.PAGE_ITEMS = 20;

const ICONS = {
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  play: 'M5 3.2v9.6L12.5 8z',
  back: 'M10 3.5 5.5 8l4.5 4.5',
  forward: 'M6 3.5 10.5 8 6 12.5',
  theme: 'M13.5 9.5a5.7 5.7 0 1 1-7-7 4.6 4.6 0 0 0 7 7z',
  plus: 'M8 3.5v9M3.5 8h9',
  minus: 'M3.5 8h9',
  fit: 'M3 6V3h3M10 3h3v3M13 10v3h-3M6 13H3v-3',
};

export function icon(name: keyof typeof ICONS): Child {
  return h('svg.icon', { viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: ICONS[name] }));
}

export function iconButton(
  name: keyof typeof ICONS,
  label: string,
  onclick: () => void,
  key?: string,
): Child {
  return h(
    'button.square',
    { onclick, 'aria-label': label, title: key ? `${label} (${key})` : label },
    icon(name),
  );
}

export function badge(state: string, tone = toneOf(state)): Child {
  return state && h('span.badge', { class: tone }, state);
}

export function card(title: string, aside: Child, ...content: Child[]): Child {
  return h('section.card', { key: title, 'aria-label': title }, h('header', h('h2', title), aside), content);
}

export function tile(label: string, value: string, note: string, tone?: Tone): Child {
  return h('div.tile', { class: tone }, h('span.muted', label), h('strong', value), h('span.muted', note));
}

export function empty(title: string, ...advice: Child[]): Child {
  return h('div.empty', h('strong', title), advice.length > 0 && h('p', advice));
}

export function table(headings: readonly string[], rows: Child): Child {
  const heading = (text: string): Child =>
    text.startsWith('#') ? h('th.number', text.slice(1)) : h('th', text);
  return h('div.scrolls', h('table', h('thead', h('tr', headings.map(heading))), h('tbody', rows)));
}

const lastHeights = new WeakMap<Element, number>();

/** Keeps the last line in sight, unless the user has scrolled away from it. */
export function followEnd(element: HTMLElement): void {
  const wasAtEnd = element.scrollTop + element.clientHeight >= (lastHeights.get(element) ?? 0) - 4;
  if (wasAtEnd) element.scrollTop = element.scrollHeight;
  lastHeights.set(element, element.scrollHeight);
}

export function logView(lines: readonly string[] | undefined): Child {
  return (
    lines !== undefined &&
    lines.length > 0 &&
    h('pre.log', { tabindex: 0, drawn: followEnd }, lines.join('\n'))
  );
}

/** The agent writes commands between backticks. */
function withCode(text: string): Child {
  return text.split('`').map((part, index) => (index % 2 === 1 ? h('code', part) : part));
}

export function whyView(why: Trouble['why']): Child {
  return why.map(({ reason, advice, logTail }) =>
    h('div.why', h('p', reason), advice && h('p.muted', withCode(advice)), logView(logTail)),
  );
}

/** It is bound to the option `name`. A change also drops the options that say which page of its list is shown. */
export function filterBox(placeholder: string, name = 'q', ...places: string[]): Child {
  return h('input.filter', {
    type: 'search',
    placeholder,
    'aria-label': placeholder,
    value: option(name),
    oninput(event: InputEvent) {
      for (const place of places) setOption(place, '');
      setOption(name, (event.target as HTMLInputElement).value);
    },
  });
}

export function pager(labels: readonly [string, string], back?: () => void, on?: () => void): Child {
  const button = (label: string, onclick?: () => void): Child =>
    h('button', { onclick, disabled: !onclick }, label);
  return (back ?? on) && h('footer.pager', button(labels[0], back), button(labels[1], on));
}

/** For a list whose option `name` holds how many items are passed over. */
export function excerptPager(name: string, { items, hasMore }: Format.Excerpt<unknown>): Child {
  const skip = Number(option(name)) || 0;
  const to = (place: number) => (): void => setOption(name, place > 0 ? String(place) : '');
  return pager(
    ['Previous', 'Next'],
    skip > 0 ? to(skip - PAGE_ITEMS) : undefined,
    hasMore ? to(skip + items.length) : undefined,
  );
}

export function keysView(keys: Readonly<Record<string, string>> = {}): Child {
  return Object.entries(keys).map(([key, text]) => h('code.key', `${key}=${text}`));
}

/** What only a live agent can say, or why it is not there. */
export function answered<T>({ value, error }: Answer<T>, view: (value: T) => Child): Child {
  if (value !== undefined) return view(value);
  if (isRecording() && error === undefined) return empty('Not in a recording', 'This needs the live agent.');
  if (connection.state === 'gone') return empty('The agent does not answer');
  return error === undefined ? empty('Loading…') : empty('Not available', error);
}
