import { readFile } from 'node:fs/promises';
import type { Secret } from '../../actors/ports/state.ts';
import type { Source, SourceContents, SourceFile } from '../../actors/ports/source.ts';
import { messageOf, Postponed, Refused } from '../../machines/kit/errors.ts';
import { ApiClient, Unanswered } from './api.ts';
import { agentFor, proxyFor, type Variables } from './proxy.ts';

type Item = Readonly<Record<string, unknown>> & { readonly name: string };

const POLL_SECONDS = 5;

/** A Synpse-shaped API. Each application counts as a file of its own, so a bad one affects no other. */
export async function httpSource(url: string, variables: Variables): Promise<Source> {
  const base = baseOf(url);
  const seconds = Number(variables.TROUPE_SOURCE_INTERVAL || POLL_SECONDS);
  if (!(seconds > 0 && seconds <= 86_400)) {
    throw new Refused('TROUPE_SOURCE_INTERVAL must be a number of seconds, above 0 and at most 86400');
  }
  await accessKey(variables);
  const proxy = proxyFor(new URL(base), variables);
  // The key is read for each request, so that it can be replaced while the agent runs.
  const api = new ApiClient(
    base,
    () => accessKey(variables),
    proxy && (await agentFor(new URL(base), proxy)),
  );
  const secrets = secretsOf(api);

  return {
    name: base,
    local: false,
    pollMs: seconds * 1000,
    covers: () => false,
    async fetch(signal): Promise<SourceContents> {
      const { items, exhaustive } = await list(api, '/applications', signal);
      const found = await secrets(signal);
      const errors = exhaustive ? [] : ['an application has no name, so none is removed for now'];
      return { files: filesOf(items, base), exhaustive, ...found, errors: [...errors, ...found.errors] };
    },
  };
}

/** No message repeats the address, since it may hold credentials. */
function baseOf(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Refused("a source's address must start with http:// or https://");
  }
  if (url.username || url.password || url.search) {
    throw new Refused(
      "a source's address takes no credentials and no query; put the key in TROUPE_SOURCE_KEY or TROUPE_SOURCE_KEY_FILE",
    );
  }
  return url.origin + url.pathname.replace(/(\/applications)?\/*$/, '');
}

async function accessKey({
  TROUPE_SOURCE_KEY,
  TROUPE_SOURCE_KEY_FILE,
}: Variables): Promise<string | undefined> {
  if (!TROUPE_SOURCE_KEY_FILE) return TROUPE_SOURCE_KEY?.trim();
  try {
    return (await readFile(TROUPE_SOURCE_KEY_FILE, 'utf8')).trim();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    // The variable is not quoted, in case the key itself was put there.
    throw new Refused(`cannot read TROUPE_SOURCE_KEY_FILE: ${code}`);
  }
}

async function list(
  api: ApiClient,
  path: string,
  signal: AbortSignal,
): Promise<{ items: Item[]; exhaustive: boolean }> {
  const body = (await api.list(path, signal)) as (Partial<Item> | null)[];
  const items = body.filter((item): item is Item => typeof item?.name === 'string' && item.name !== '');
  return { items, exhaustive: items.length === body.length };
}

/** A lone surrogate cannot be percent-encoded, so the name goes through UTF-8 first. */
const segment = (name: string): string => encodeURIComponent(Buffer.from(name).toString());

function filesOf(items: readonly Item[], base: string): SourceFile[] {
  const files = new Map<string, SourceFile>();
  // These change when the application does not.
  for (const { version, createdAt, updatedAt, deploymentStatus, ...manifest } of items) {
    const file = `${base}/applications/${segment(manifest.name)}`;
    const bytes = Buffer.from(JSON.stringify(manifest, undefined, 1));
    files.set(
      file,
      files.has(file) ? { file, error: 'the API lists this application twice' } : { file, bytes },
    );
  }
  return [...files.values()];
}

type SecretNews = Pick<SourceContents, 'secrets'> & { readonly errors: readonly string[] };

/** A secret is asked for again only when its entry in the list changes. */
function secretsOf(api: ApiClient): (signal: AbortSignal) => Promise<SecretNews> {
  let known = new Map<string, { stamp: string; secret: Secret }>();

  async function one(item: Item, stamp: string, signal: AbortSignal): Promise<Secret> {
    const before = known.get(item.name);
    const isStamped = Boolean(item.version) || Boolean(item.updatedAt);
    if (isStamped && before?.stamp === stamp) return before.secret;
    const whole = item.data ? item : await api.get(`/secrets/${segment(item.name)}`, signal);
    const { name, type, data: given } = (whole ?? {}) as Partial<Item>;
    // Go leaves empty text out.
    const data = given ?? (name === item.name ? '' : undefined);
    if (typeof data !== 'string' || !/^[\w+/\s-]*={0,2}\s*$/.test(data))
      throw new Refused('its data is not base64');
    const value = Buffer.from(data, 'base64');
    return type === 'Environment' || type === 'File' ? { type, value } : { value };
  }

  return async (signal) => {
    const errors: string[] = [];
    const listing = await list(api, '/secrets', signal).catch((error: unknown) => {
      signal.throwIfAborted();
      // An API without secrets is no fault.
      if (!(error instanceof Unanswered && error.status === 404)) errors.push(messageOf(error));
    });
    if (!listing) return { errors };
    if (!listing.exhaustive) return { errors: ['a secret has no name, so the secrets are left as they are'] };

    const secrets = new Map<string, Secret | undefined>(listing.items.map(({ name }) => [name, undefined]));
    for (const item of listing.items) {
      const stamp = JSON.stringify(item);
      try {
        const secret = await one(item, stamp, signal);
        // Kept at once, so that a slow link gets further with each try.
        known.set(item.name, { stamp, secret });
        secrets.set(item.name, secret);
      } catch (error) {
        signal.throwIfAborted();
        errors.push(`secret ${JSON.stringify(item.name)}: ${messageOf(error)}`);
        if (error instanceof Postponed) break;
      }
    }
    for (const name of known.keys()) if (!secrets.has(name)) api.forget(`/secrets/${segment(name)}`);
    known = new Map([...known].filter(([name]) => secrets.has(name)));
    return { secrets, errors };
  };
}
