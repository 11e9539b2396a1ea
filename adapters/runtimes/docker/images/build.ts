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
import { messageOf, Refused } from '../../../../machines/kit/errors.ts';
import { type Engine, EngineRefusal } from '../engine/engine.ts';
import { chunksOf, messagesOf } from '../engine/streams.ts';

const IGNORE_FILE = '.dockerignore';
/** What a Dockerfile from outside the context is called in it. */
const BORROWED = '.troupe.Dockerfile';
/** The engine answers only when it has the whole context. */
const UPLOAD_MS = 3_600_000;
const SHOWN_LINES = 5;

/** The engine needs the Dockerfile and the ignore file, and drops them itself if they are ignored. */
async function fill(archive: Pack, context: string, dockerfile: string): Promise<void> {
  const rules = existsSync(join(context, IGNORE_FILE))
    ? new TextDecoder().decode(await readFile(join(context, IGNORE_FILE)))
    : '';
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
  const refusal = (reason: string): Refused => new Refused(`cannot build ${image}: ${reason}`);
  const path = resolve(build.context, build.dockerfile ?? 'Dockerfile');
  if (!existsSync(path)) throw refusal(`there is no ${path}`);
  const inside = relative(build.context, path);
  const dockerfile = inside.startsWith('../') || isAbsolute(inside) ? BORROWED : inside;
  const archive = pack().on('error', () => {});
  if (dockerfile === BORROWED) archive.entry({ name: BORROWED }, await readFile(path));
  scope.signal.addEventListener('abort', () => archive.destroy());
  fill(archive, build.context, dockerfile).then(
    () => archive.finalize(),
    (error: unknown) => scope.abort(refusal(messageOf(error))),
  );

  const { target, variables: buildargs, labels, network: networkmode, noCache: nocache, pull } = build;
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
      file: Readable.from(archive, { objectMode: false }),
    })
    .catch((error: unknown) =>
      Promise.reject(error instanceof EngineRefusal ? refusal(error.said) : (error as Error)),
    );
  let lines: string[] = [];
  for await (const { stream = '', error } of messagesOf<{ stream?: string; error?: string }>(
    chunksOf(reply, scope.signal),
  )) {
    if (error) throw refusal([error, ...lines].join(' | '));
    const step = /^Step (\d+)\/(\d+) /.exec(stream);
    if (step) onProgress?.({ doneBytes: 0, totalBytes: 0, step: `step ${step[1]} of ${step[2]}` });
    const said = stripVTControlCharacters(stream)
      .split('\n')
      .map((line) => line.trim().slice(0, 200));
    const kept = said.filter((line) => line && !/^(--->|Removing intermediate)/.test(line));
    lines = step ? [] : [...lines, ...kept].slice(-SHOWN_LINES);
  }
}
