import { Absent, call, messageOf, type Parameters } from './api.ts';
import { connection } from './session.ts';
import { redrawSoon } from './ui/redraw.ts';

const MOST_ANSWERS = 40;
const REST_MS = 1000;

/** As a `version`, it has the question asked again and again. */
export const FOLLOWING = Symbol();
/** What a support bundle can answer. */
const IN_A_BUNDLE = ['logs', 'files', 'file'];

export interface Answer<T> {
  value?: T;
  error?: string;
}

interface Kept extends Answer<unknown> {
  version?: unknown;
  busy?: boolean;
}

const answers = new Map<string, Kept>();

/** The last answer to a question. It is asked again when `version` changes or it failed, at most once a second. */
export function remote<T>(name: string, parameters: Parameters, version: unknown = 0): Answer<T> {
  const key = JSON.stringify([name, parameters, connection.edition]);
  const kept = answers.get(key) ?? {};
  answers.delete(key);
  answers.set(key, kept);
  for (const old of [...answers.keys()].slice(0, -MOST_ANSWERS)) answers.delete(old);
  const isLive = connection.state === 'live';
  const isStale = kept.version !== version || (isLive && (version === FOLLOWING || kept.error !== undefined));
  if (isStale && !kept.busy && (isLive || (connection.about?.isBundle && IN_A_BUNDLE.includes(name)))) {
    Object.assign(kept, { version, busy: true });
    void refresh(kept, name, parameters);
  }
  return kept as Answer<T>;
}

async function refresh(kept: Kept, name: string, parameters: Parameters): Promise<void> {
  try {
    Object.assign(kept, { value: await call(name, parameters), error: undefined });
  } catch (error) {
    kept.error = messageOf(error);
    if (error instanceof Absent) kept.value = undefined;
  }
  redrawSoon();
  setTimeout(() => {
    kept.busy = false;
    redrawSoon();
  }, REST_MS);
}
