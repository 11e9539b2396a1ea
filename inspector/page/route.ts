import type { Parameters } from './api.ts';
import type { Actor } from './model/actor.ts';
import { type Moment, NOW } from './model/moments.ts';
import { redraw } from './ui/redraw.ts';

/** Browsers limit how often the address may be replaced. */
const WRITE_MS = 120;
const TYPING_MS = 250;

/** What the address says: `#/VIEW/SUBJECT?at=MOMENT&...`. */
export const route = { view: '', subject: '', at: NOW, options: new URLSearchParams() };

let writing: ReturnType<typeof setTimeout> | undefined;

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function readRoute(): void {
  clearTimeout(writing);
  const [, view = '', subject = '', query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const options = new URLSearchParams(query);
  const at = Number(options.get('at')) || NOW;
  options.delete('at');
  Object.assign(route, { view, subject: decoded(subject), at, options });
  redraw();
}

/** A link within the page. It keeps the moment unless it is given one. */
export function linkTo(view: string, subject = '', options: Parameters = {}, at = route.at): string {
  const query = new URLSearchParams({ ...options, ...(at !== NOW && { at: String(at) }) }).toString();
  const path = encodeURIComponent(subject).replaceAll('%2F', '/').replaceAll('%3A', ':');
  return `#/${view}${path && `/${path}`}${query && `?${query}`}`;
}

export const linkToApplication = (name: string): string => linkTo('application', name);

export function linkToActor(actor: Actor, options?: Parameters): string {
  return linkTo('actor', (!actor.end && actor.path) || actor.key, options);
}

function write(): void {
  clearTimeout(writing);
  const address = linkTo(route.view, route.subject, Object.fromEntries(route.options));
  const before = location.hash;
  writing = setTimeout(() => location.hash === before && history.replaceState(null, '', address), WRITE_MS);
  redraw();
}

export function goTo(at: Moment): void {
  route.at = at;
  write();
}

export function option(name: string): string {
  return route.options.get(name) ?? '';
}

export function setOption(name: string, value: string): void {
  if (value) route.options.set(name, value);
  else route.options.delete(name);
  write();
}

const typing = new Map<string, { text: string; settled: string; timer?: ReturnType<typeof setTimeout> }>();

/** An option as it stood when typing last paused, for what is costly to ask. */
export function settledOption(name: string): string {
  const text = option(name).trim();
  const state = typing.get(name) ?? { text, settled: text };
  typing.set(name, state);
  if (state.text !== text) {
    clearTimeout(state.timer);
    state.text = text;
    state.timer = setTimeout(() => {
      state.settled = text;
      redraw();
    }, TYPING_MS);
  }
  return text && state.settled;
}

/** Whether one of these texts holds what was typed into the filter. */
export function passesFilter(...texts: string[]): boolean {
  const wanted = option('q').trim().toLowerCase();
  return texts.some((text) => text.toLowerCase().includes(wanted));
}
