/** Which nats-server may serve a folder. One that is too old would lose writes, or damage the store. */
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, dirname, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';
import { ignoring } from '../../shared/disk/basics.ts';
import { readRecord } from './folder.ts';
import { FIRST_TO_SYNC, isAtLeast, type Line, lineOf, MAINTAINED, newer, OLDEST } from './versions.ts';

/** The line that `troupe doctor --fix` can be relied on to bring. */
const BROUGHT: Line = '2.15';
const VERSION_MS = 20_000;

export interface Binary {
  readonly path: string;
  readonly line: Line;
}

export interface Choice {
  /** The oldest line that will do. */
  readonly least: Line;
  /** The first that is new enough and maintained, or else the first that is new enough. */
  readonly binary?: Binary;
  /** What to tell the user if there is none. */
  readonly advice: string;
}

export function usualPlaces(env: NodeJS.ProcessEnv = process.env): string[] {
  const cache = env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const path = (env.PATH ?? '').split(delimiter).filter(isAbsolute);
  // A bundle has its server beside its Node.
  return [...path, '/usr/sbin', join(cache, 'troupe', 'bin'), dirname(process.execPath)];
}

export async function chooseServer(
  folder: string,
  sync: boolean,
  places: readonly string[] = usualPlaces(),
): Promise<Choice> {
  const written = await lineThatWrote(folder);
  const least = sync ? newer(written, FIRST_TO_SYNC) : written;
  let tooOld: Binary | undefined;
  let willDo: Binary | undefined;
  for (const place of new Set(places)) {
    const binary = await binaryAt(join(place, 'nats-server'));
    if (binary === undefined) continue;
    if (isAtLeast(binary.line, newer(least, MAINTAINED))) return { least, binary, advice: '' };
    if (isAtLeast(binary.line, least)) willDo ??= binary;
    else tooOld ??= binary;
  }
  if (willDo) return { least, binary: willDo, advice: '' };
  const cause =
    least === written && written !== OLDEST
      ? `, since that version wrote ${folder} and an older one would damage it`
      : sync
        ? ', since an older one loses acknowledged data in a power cut'
        : '';
  const remedy = isAtLeast(BROUGHT, least)
    ? 'Get it with `troupe doctor --fix`'
    : 'Put one from https://github.com/nats-io/nats-server/releases on PATH';
  const found = tooOld ? `${tooOld.path} is ${tooOld.line}` : 'None was found';
  return { least, advice: `Pipelines need nats-server ${least} or later${cause}. ${found}. ${remedy}` };
}

/** Nothing if no program there gives a version. */
async function binaryAt(path: string): Promise<Binary | undefined> {
  if (!existsSync(path)) return undefined;
  const answer = await promisify(execFile)(path, ['-v'], { timeout: VERSION_MS }).catch(() => undefined);
  const line = answer && lineOf(answer.stdout);
  return line ? { path, line } : undefined;
}

/** The newest line that has had the store. The record may not say, so the streams' files are asked too. */
async function lineThatWrote(folder: string): Promise<Line> {
  const lines = [(await readRecord(folder))?.line ?? OLDEST];
  const streams = join(folder, 'jetstream', '$G', 'streams');
  const absent = ignoring('ENOENT', 'ENOTDIR');
  for (const name of (await readdir(streams).catch(absent)) ?? []) {
    const settings = await readFile(join(streams, name, 'meta.inf'), 'utf8').catch(absent);
    if (settings?.includes('"_nats.')) lines.push('2.11');
    if (settings?.includes('"compression"') || existsSync(join(streams, name, 'msgs', 'index.db')))
      lines.push('2.10');
  }
  return lines.reduce(newer);
}
