import { type Moment, msOf } from '../model/moments.ts';

const numbers = new Intl.NumberFormat('en');
const padded = (value: number, digits = 2): string => String(value).padStart(digits, '0');

export const count = (value: number): string => numbers.format(value);
export const counted = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const byName = new Intl.Collator('en', { numeric: true }).compare;

export function timeOfDay(date: Date): string {
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map((part) => padded(part)).join(':');
}

export function clock(at: Moment): string {
  return `${timeOfDay(new Date(msOf(at)))}.${padded(msOf(at) % 1000, 3)}`;
}

export function dateAndTime(date: Date): string {
  return `${date.getFullYear()}-${padded(date.getMonth() + 1)}-${padded(date.getDate())} ${timeOfDay(date)}`;
}

/** With its date, unless that is today. */
export function dayAndTime(date: Date): string {
  return date.toDateString() === new Date().toDateString() ? timeOfDay(date) : dateAndTime(date);
}

export const duration = (from: Moment, to: Moment): string => lengthOfTime(Math.abs(msOf(to) - msOf(from)));

export function lengthOfTime(ms: number): string {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3_600_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

const ruler = document.createElement('canvas').getContext('2d');
const widths = new Map<string, number>();

/** In pixels, in the page's font. For the words of charts, which are few. */
export function widthOf(text: string, font: string): number {
  const key = `${font} ${text}`;
  if (!widths.has(key) && ruler) {
    ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
    widths.set(key, Math.ceil(ruler.measureText(text).width));
  }
  return widths.get(key) ?? text.length * 8;
}
