import { type Child, h, type Tag } from './dom.ts';
import { redraw } from './redraw.ts';

const SHOWN_MS = { good: 5000, warn: 12_000, bad: 12_000 };
const MOST = 4;

const toasts = new Set<Tag>();

export function toast(tone: keyof typeof SHOWN_MS, ...content: Child[]): void {
  const tag = h('div.toast', { class: tone }, content);
  toasts.add(tag);
  redraw();
  setTimeout(() => {
    toasts.delete(tag);
    redraw();
  }, SHOWN_MS[tone]);
}

export function toastsView(): Child {
  return h('div.toasts', { role: 'status' }, [...toasts].slice(-MOST));
}
