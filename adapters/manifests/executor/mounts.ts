/** An executor's `volumes` and `files`. */
import { posix } from 'node:path';
import { FILES_LIMIT_BYTES } from '../../../actors/ports/manifests.ts';
import type { ExecutorFile } from '../../../machines/pipelines/spec.ts';
import { quote } from '../../shared/suggest.ts';
import { companionOf, sourceOf } from '../beside.ts';
import type { WrittenExecutor } from '../pipeline/executor-schema.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';

function readVolume(written: string, path: Path, report: Report): string | undefined {
  const [source = '', target = '', ...mode] = written.split(':');
  const whole = sourceOf(source, path, report);
  return whole && [whole, posix.resolve(target), ...mode].join(':');
}

function readFile(
  { filepath, from, contents }: NonNullable<WrittenExecutor['files']>[number],
  path: Path,
  report: Report,
): ExecutorFile | undefined {
  if ((from === undefined) === (contents === undefined))
    return report.error(path, 'needs exactly one of "from" and "contents"');
  const at = [...path, from === undefined ? 'contents' : 'from'];
  const found =
    from === undefined
      ? { base64: Buffer.from(contents ?? '').toString('base64') }
      : companionOf(from, 'contents', at, report);
  if (!found) return undefined;
  const start = Buffer.from(found.base64.slice(0, 400), 'base64').toString();
  if (/^(?:\uFEFF#!|#![^\n]*\r)/.test(start))
    return report.error(
      at,
      'its "#!" line would not work; save it with Unix line ends (LF) and no byte order mark',
    );
  return { path: posix.resolve(filepath), ...found, ...(start.startsWith('#!') && { executable: true }) };
}

function checkTargets(written: WrittenExecutor, path: Path, report: Report): void {
  const lists = {
    volumes: (written.volumes ?? []).map((volume) => volume.split(':')[1] ?? ''),
    files: (written.files ?? []).map(({ filepath }) => filepath),
  };
  const taken = new Set<string>();
  for (const [list, targets] of Object.entries(lists)) {
    targets.forEach((target, index) => {
      const place = posix.resolve('/', target);
      const refuse = (message: string): undefined => report.error([...path, list, index], message);
      if (place === '/') refuse('nothing can be mounted at /');
      else if (/^\/koalja(?:$|\/(?:in|out)puts(?:\/|$))/.test(place))
        refuse(`${quote(place)} is where inputs and outputs are`);
      else if (taken.has(place)) refuse(`${quote(place)} is mounted twice`);
      taken.add(place);
    });
  }
}

export function readMounts(
  written: WrittenExecutor,
  path: Path,
  report: Report,
): { volumes: string[]; files: ExecutorFile[] } {
  checkTargets(written, path, report);
  const files = (written.files ?? []).flatMap(
    (file, index) => readFile(file, [...path, 'files', index], report) ?? [],
  );
  if (files.reduce((sum, { base64 }) => sum + Buffer.byteLength(base64, 'base64'), 0) > FILES_LIMIT_BYTES)
    report.error([...path, 'files'], 'hold more than 512 KiB together; mount the large ones under "volumes"');
  const volumes = (written.volumes ?? []).flatMap(
    (volume, index) => readVolume(volume, [...path, 'volumes', index], report) ?? [],
  );
  return { volumes, files };
}
