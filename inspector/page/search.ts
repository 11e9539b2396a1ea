/** The one search for values that is on show. The agent does a part of it at each call. */
import type { ValuePage } from '../../actors/ports/control.ts';
import type * as Format from '../format.ts';
import { call, messageOf, type Parameters, sleep } from './api.ts';
import type { Answer } from './remote.ts';
import { route } from './route.ts';
import { connection } from './session.ts';
import { redrawSoon } from './ui/redraw.ts';

const PAGE_ITEMS: typeof Format.PAGE_ITEMS = 20;
const REST_MS = 1000;
/** A search rests this many times as long as it took, before new values have it made again. */
const REST_FACTOR = 10;

export interface FoundValues extends ValuePage<Format.ValueCard> {
  /** No value has the very name, so these hold the text in theirs. */
  readonly isPartly: boolean;
  readonly isOver: boolean;
}

interface Search extends Answer<FoundValues> {
  readonly key: string;
  version?: unknown;
  isBusy?: boolean;
}

let current: Search | undefined;

async function pageOf(search: Search, question: Parameters, isWanted: () => boolean): Promise<FoundValues> {
  const isPartly = Boolean(question.partly);
  const values: Format.ValueCard[] = [];
  let damage: string | undefined;
  for (let from = question.from ?? ''; ; ) {
    const page = await call<ValuePage<Format.ValueCard>>('values', { ...question, from });
    values.push(...page.values);
    damage ??= page.damage;
    const isOver = page.next === undefined || values.length >= PAGE_ITEMS;
    const found = { ...page, values, damage, isPartly, isOver };
    if (isOver || !isWanted()) return found;
    if (!search.value?.isOver) search.value = found;
    redrawSoon();
    from = String(page.next);
  }
}

async function run(search: Search, question: Parameters): Promise<void> {
  const startedAt = performance.now();
  const { view } = route;
  const isWanted = (): boolean => current === search && route.view === view;
  try {
    let found = await pageOf(search, question, isWanted);
    const isFruitless = found.isOver && found.values.length === 0 && !question.from && !found.isPartly;
    if (isFruitless && question.q && !question.q.includes('=') && isWanted())
      found = await pageOf(search, { ...question, partly: 'true' }, isWanted);
    Object.assign(search, { value: found, error: undefined });
    if (!isWanted() && current === search) current = undefined;
  } catch (error) {
    Object.assign(search, { value: undefined, error: messageOf(error) });
  }
  redrawSoon();
  await sleep(search.error ? REST_MS : Math.max(REST_MS, (performance.now() - startedAt) * REST_FACTOR));
  search.isBusy = false;
  redrawSoon();
}

/** It is made again when `version` changes. */
export function searchValues(question: Parameters, version: unknown): Answer<FoundValues> {
  const key = JSON.stringify([question, connection.edition]);
  if (current?.key !== key) current = { key };
  const isStale = current.version !== version || current.error !== undefined;
  if (isStale && !current.isBusy && connection.state === 'live') {
    Object.assign(current, { version, isBusy: true });
    void run(current, question);
  }
  return current;
}
