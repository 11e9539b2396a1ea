import { encodingsOf } from '../machines/kit/secret-encodings.ts';

export const REMOVED = '[removed]';

/** A shorter value would match all over. */
const SHORTEST_SECRET = 4;
const SHORTEST_LINE = 8;
const LONGEST_TEXT = 400;

/** Whatever stands under these keys is removed. `written` is a task as its manifest has it, `env` and all. */
const PRIVATE_KEY =
  /^(contents|written|variables|base64|bytes|body)$|passw|token|authorization|header|credential|api.?key/i;
const URL_USER = /(:\/\/)[^\s/@]+@/g;
const URL_QUERY = /(\bhttps?:\/\/[^\s?"']{1,2000}\?)[^\s"']+/g;

export interface SampleLimits {
  readonly depth: number;
  /** Of one list or object. */
  readonly items: number;
  /** Under each key at the top, so that one large field cannot crowd out the others. */
  readonly values: number;
}

/** Keeps secrets out of whatever is recorded or sent. */
export class Redactor {
  /** Longest first, so that a secret which contains another goes whole. */
  #secrets: string[] = [];
  readonly #scrubbers: ((news: Redactor) => Promise<void>)[] = [];
  /** Resolves when the scrubbers are done with all that it has learnt. */
  scrubbed: Promise<unknown> = Promise.resolve();

  /** `scrub` removes a new secret from what was written before it was known. `news` knows only that one. */
  follow(scrub: (news: Redactor) => Promise<void>): void {
    this.#scrubbers.push(scrub);
  }

  /** A value is never forgotten, since a log may quote it long after it was changed. */
  learn(secret: Uint8Array | string): void {
    const text = (typeof secret === 'string' ? secret : Buffer.from(secret).toString()).trim();
    const lines = text.split('\n').map((line) => line.trim());
    const forms = [
      text,
      JSON.stringify(text).slice(1, -1),
      ...encodingsOf(text),
      ...lines.filter((l) => l.length >= SHORTEST_LINE),
    ];
    if (text.length < SHORTEST_SECRET || forms.every((form) => this.#secrets.includes(form))) return;
    this.#secrets = [...new Set([...this.#secrets, ...forms])].sort((a, b) => b.length - a.length);
    const news = new Redactor();
    news.#secrets = this.#secrets.filter((secret) => forms.includes(secret));
    this.scrubbed = Promise.all(this.#scrubbers.map((scrub) => scrub(news)));
  }

  /** One that knows the same, and can be taught more. */
  copy(): Redactor {
    const copy = new Redactor();
    copy.#secrets = this.#secrets;
    return copy;
  }

  /** Whether a string in this JSON text may hold a secret. */
  mayBeIn(json: string): boolean {
    return this.#secrets.some((secret) => json.includes(JSON.stringify(secret).slice(1, -1)));
  }

  /** How far past a cut a secret that begins before it can reach, in bytes. */
  get reach(): number {
    return this.#secrets.reduce((most, secret) => Math.max(most, Buffer.byteLength(secret)), 0);
  }

  withoutSecrets(text: string): string {
    let clean = text;
    for (const secret of this.#secrets) if (clean.includes(secret)) clean = clean.replaceAll(secret, REMOVED);
    return clean;
  }

  /** Free text, which is cut only after the secrets are out. */
  text(text: string, longest = 4000): string {
    let clean = this.withoutSecrets(text);
    if (clean.includes('://'))
      clean = clean.replace(URL_USER, `$1${REMOVED}@`).replace(URL_QUERY, `$1${REMOVED}`);
    return clean.length > longest ? `${clean.slice(0, longest)}…` : clean;
  }

  lines(lines: readonly string[]): string[] {
    return lines.slice(-50).map((line) => this.text(line));
  }

  /** A bounded JSON copy of a context or an event. */
  summary(value: unknown, bounds: SampleLimits): unknown {
    let left = 0;
    const copy = (item: unknown, depth: number): unknown => {
      left = depth <= 1 ? bounds.values : left - 1;
      if (typeof item === 'string')
        return item.startsWith('data:') ? 'data:…' : this.text(item, LONGEST_TEXT);
      if (typeof item === 'bigint') return String(item);
      if (typeof item !== 'object' || item === null) return typeof item === 'function' ? undefined : item;
      if (item instanceof Error) return this.text(item.message, LONGEST_TEXT);
      // A map's values may be secrets under any name, so only its keys are shown.
      if (item instanceof Map) return copy([...item.keys()], depth);
      const spent = (): boolean => depth > 0 && (left <= 0 || depth >= bounds.depth);
      if (Array.isArray(item)) {
        const items: unknown[] = [];
        while (items.length < Math.min(item.length, bounds.items) && !spent())
          items.push(copy(item[items.length], depth + 1));
        return items.length < item.length ? [...items, `… ${item.length - items.length} more`] : items;
      }
      if (![Object.prototype, null].includes(Object.getPrototypeOf(item) as object | null))
        return '(not data)';
      const keys = Object.keys(item);
      const fields: [string, unknown][] = [];
      for (const key of keys) {
        if (spent() || (depth > 0 && fields.length >= bounds.items)) break;
        const field = (item as Record<string, unknown>)[key];
        fields.push([this.withoutSecrets(key), hidden(key, field) ?? copy(field, depth + 1)]);
      }
      if (fields.length < keys.length) fields.push(['…', `${keys.length - fields.length} more`]);
      return Object.fromEntries(fields);
    };
    return copy(value, 0);
  }
}

/** What stands in for a field that may hold a secret. Variables and options keep their names. */
function hidden(key: string, field: unknown): string | undefined {
  if (field === undefined) return undefined;
  const isObject = typeof field === 'object' && field !== null;
  if ((key === 'env' || key === 'options') && isObject) {
    const names = Array.isArray(field)
      ? field.map((each: { name?: string }) => each.name)
      : Object.keys(field);
    return names.length === 0 ? 'none' : `${REMOVED}: ${names.join(', ').slice(0, LONGEST_TEXT)}`;
  }
  return key === 'env' || (key === 'container' && isObject) || PRIVATE_KEY.test(key) ? REMOVED : undefined;
}
