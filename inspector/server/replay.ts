import { basename } from 'node:path';
import type { Site } from '../../actors/ports/site.ts';
import { NotFound } from '../../machines/kit/errors.ts';
import { isBundle, openBundle, RECORDING } from '../bundle/archive.ts';
import { logFileOf, logLinesIn } from '../bundle/contents.ts';
import type { About } from '../format.ts';
import { findRecording, joined } from '../recorder/recordings.ts';
import { scrubbed } from '../recorder/scrubbing.ts';
import type { Redactor } from '../redaction.ts';
import { json, jsonLines, parameter } from './replies.ts';
import { siteOf } from './site.ts';

async function bundleSite(path: string): Promise<Site> {
  const files = await openBundle(path);
  function textOf(name: string): string {
    const contents = files.get(name);
    if (contents === undefined) throw new NotFound(`the bundle has no ${name}`);
    return contents.toString();
  }
  return siteOf({
    'GET about': () => json({ live: false, file: basename(path), isBundle: true } satisfies About),
    'GET stream': () => jsonLines(files.get(RECORDING) ?? ''),
    'GET files': () => json([...files.keys()].filter((name) => name !== RECORDING)),
    'GET file': (request) => json(textOf(parameter(request, 'name'))),
    'GET logs'(request) {
      const [name = '', task] = parameter(request, 'name').split('/');
      return json(logLinesIn(textOf(logFileOf(name, task))));
    },
  });
}

/** The inspector of a recording, given as a file, a support bundle or a state folder. */
export async function replaySite(path: string, redactor: Redactor): Promise<Site> {
  if (await isBundle(path)) return bundleSite(path);
  await findRecording(path);
  return siteOf({
    'GET about': () => json({ live: false, file: basename(path) } satisfies About),
    'GET stream': async () => jsonLines(scrubbed(joined(await findRecording(path)), redactor)),
  });
}
