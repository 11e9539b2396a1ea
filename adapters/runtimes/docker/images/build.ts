/** Builds an image from a folder of this machine. */
import { createReadStream, existsSync } from 'node:fs';
import { lstat, readdir, readFile, readlink } from 'node:fs/promises';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { stripVTControlCharacters } from 'node:util';
import dockerignore from '@balena/dockerignore';
import { type Pack, pack } from 'tar-stream';
import type { ImageRequest } from '../../../../actors/ports/runtime.ts';
import type { ImageBuild } from '../../../../machines/applications/spec.ts';
import { messageOf, Refused, Unavailable } from '../../../../machines/kit/errors.ts';
import { proxyVariables } from '../client/config.ts';
import { storedLogins, withoutSecrets } from '../client/logins.ts';
import { type Engine, EngineRefusal } from '../engine/engine.ts';
import { chunksOf, messagesOf } from '../engine/streams.ts';

const IGNORE_FILE = '.dockerignore';
/** What a Dockerfile from outside the context is called in it. */
const BORROWED = '.troupe.Dockerfile';
/** The engine answers only when it has the whole context. */
const UPLOAD_MS = 3_600_000;
const SHOWN_LINES = 5;
/** Newer engines take the first line for the whole command, and so leave the rest out without a word. */
const HERE_DOCUMENT = /^[ \t]*(?:RUN|COPY|ADD)[ \t](?:[^'"\n]*[ \t])?\d?<<-?(["']?)(\w+)\1[^]*?^\t*\2\r?$/im;

interface BuildMessage {
  readonly stream?: string;
  readonly aux?: { readonly ID?: string };
  readonly error?: string;
  readonly errorDetail?: { readonly message?: string };
}

/** The engine needs the Dockerfile and the ignore file, and drops them itself if they are ignored. */
async function fill(archive: Pack, context: string, dockerfile: string, source: string): Promise<void> {
  const ignoreFile = [source + IGNORE_FILE, join(context, IGNORE_FILE)].find((path) => existsSync(path));
  const rules = ignoreFile ? new TextDecoder().decode(await readFile(ignoreFile)) : '';
  // Its types describe an ES module, which it is not.
  const ignore = (dockerignore as unknown as typeof dockerignore.default)({ ignorecase: false }).add(rules);
  const hasExceptions = /^\s*!/m.test(rules);

  async function add(name: string): Promise<void> {
    const path = join(context, name);
    const stats = await lstat(path);
    const isLeftOut = name !== dockerfile && name !== IGNORE_FILE && ignore.ignores(name);
    const header = { name, mode: stats.mode & 0o7777, mtime: stats.mtime };
    if (stats.isDirectory()) {
      if (!isLeftOut) archive.entry({ ...header, type: 'directory' });
      if (isLeftOut && !hasExceptions && !dockerfile.startsWith(`${name}/`)) return;
      for (const entry of await readdir(path)) await add(join(name, entry));
    } else if (stats.isSymbolicLink() && !isLeftOut) {
      archive.entry({ ...header, type: 'symlink', linkname: await readlink(path) });
    } else if (stats.isFile() && !isLeftOut) {
      await pipeline(createReadStream(path), archive.entry({ ...header, size: stats.size }));
    }
  }
  for (const entry of await readdir(context)) await add(entry);
}

export async function buildImage(
  engine: Engine,
  { image, platform, onProgress }: ImageRequest,
  build: ImageBuild,
  scope: AbortController,
): Promise<void> {
  const logins = await storedLogins(scope.signal);
  const refusal = (reason: string): Refused =>
    new Refused(`cannot build ${image}: ${withoutSecrets(reason, Object.values(logins))}`);
  const path = resolve(build.context, build.dockerfile ?? 'Dockerfile');
  if (!existsSync(path)) throw refusal(`there is no ${path}`);
  const recipe = await readFile(path).catch((error: unknown) => Promise.reject(refusal(messageOf(error))));
  const hereDocument = HERE_DOCUMENT.exec(recipe.toString());
  if (hereDocument && !(await engine.isPodman(scope.signal))) {
    const line = hereDocument.input.slice(0, hereDocument.index).split('\n').length;
    throw refusal(`${path}:${line}: a here-document needs BuildKit; build it with "docker compose build"`);
  }
  const buildargs = { ...proxyVariables(engine.endpoint.host), ...build.variables };
  const inside = relative(build.context, path);
  const dockerfile = inside.startsWith('../') || isAbsolute(inside) ? BORROWED : inside;
  const archive = pack().on('error', () => {});
  if (dockerfile === BORROWED) archive.entry({ name: BORROWED }, recipe);
  scope.signal.addEventListener('abort', () => archive.destroy());
  fill(archive, build.context, dockerfile, path).then(
    () => archive.finalize(),
    (error: unknown) => scope.abort(refusal(messageOf(error))),
  );

  const { target, labels, network: networkmode, noCache: nocache, pull } = build;
  const options = {
    t: image,
    dockerfile,
    forcerm: true,
    target,
    buildargs,
    labels,
    networkmode,
    nocache,
    pull,
    platform,
  };
  const query = Object.fromEntries(Object.entries(options).filter(([, value]) => value !== undefined));
  const reply = await engine
    .open({ what: `build ${image}`, timeoutMs: UPLOAD_MS, refusesWith500: true }, scope, {
      method: 'POST',
      path: '/build',
      query,
      logins,
      file: Readable.from(archive, { objectMode: false }),
    })
    .catch((error: unknown) =>
      Promise.reject(error instanceof EngineRefusal ? refusal(error.said) : (error as Error)),
    );
  let lines: string[] = [];
  let isBuilt = false;
  for await (const message of messagesOf<BuildMessage>(chunksOf(reply, scope.signal))) {
    const { stream = '', aux, errorDetail, error = errorDetail?.message } = message;
    if (error !== undefined || errorDetail) throw refusal([error ?? 'it failed', ...lines].join(' | '));
    const step = /^Step (\d+)\/(\d+)\b/i.exec(stream);
    isBuilt = !step && (isBuilt || aux?.ID !== undefined);
    if (step) onProgress?.({ doneBytes: 0, totalBytes: 0, step: `step ${step[1]} of ${step[2]}` });
    const said = stripVTControlCharacters(stream)
      .split('\n')
      .map((line) => line.trim().slice(0, 200));
    const kept = said.filter((line) => line && !/^(--->|Removing intermediate)/.test(line));
    lines = step ? [] : [...lines, ...kept].slice(-SHOWN_LINES);
  }
  // An earlier image may still have the name.
  if (!isBuilt) throw new Unavailable(`cannot build ${image}: the build ended without an image`);
}
