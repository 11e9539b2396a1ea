import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import type { SiteReply } from '../../actors/ports/site.ts';
import { NotFound } from '../../machines/kit/errors.ts';
import { reply } from './replies.ts';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

const TYPES = new Map([
  ['js', 'text/javascript; charset=utf-8'],
  ['css', 'text/css; charset=utf-8'],
  ['svg', 'image/svg+xml'],
]);

/** Served as their makers ship them. */
const LIBRARIES = new Map([
  ['elk-api.js', 'elkjs/lib/elk-api.js'],
  ['elk-worker.js', 'elkjs/lib/elk-worker.min.js'],
]);

const inPage = (name: string): URL => new URL(`../page/${name}`, import.meta.url);

/** `frames` is the one other origin that the page may show. */
export async function page(name: string, frames?: string): Promise<SiteReply> {
  return reply('text/html; charset=utf-8', await readFile(inPage(name)), {
    'content-security-policy': frames ? `${POLICY}; frame-src ${frames}` : POLICY,
  });
}

export async function asset(name: string): Promise<SiteReply> {
  const type = TYPES.get(/^(?:[a-z-]+\/)?[a-z-]+\.([a-z]+)$/.exec(name)?.[1] ?? '');
  const library = LIBRARIES.get(name);
  const path = library ? createRequire(import.meta.url).resolve(library) : inPage(name);
  const bytes = type && (await readFile(path).catch(() => undefined));
  if (!type || !bytes) throw new NotFound('the inspector has no such file');
  return reply(type, bytes, { 'content-security-policy': POLICY });
}
