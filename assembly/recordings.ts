// Reads what an agent has left in its state folder, with no agent.

import { stat } from 'node:fs/promises';
import type { StoredSecret } from '../actors/desired/deps.ts';
import { readToken } from '../adapters/storage/state/folder.ts';
import { peekRecords } from '../adapters/storage/state/records.ts';
import { findRecording, joined } from '../inspector/recorder/recordings.ts';
import { scrubbed } from '../inspector/recorder/scrubbing.ts';
import { Redactor } from '../inspector/redaction.ts';
import type { Catalog } from '../machines/desired/catalog.ts';
import { askDoctor } from './doctor.ts';

/** It knows the secrets of a state folder, and none if the path is a file. */
export async function redactorOf(path: string): Promise<Redactor> {
  const redactor = new Redactor();
  if (!(await stat(path).catch(() => undefined))?.isDirectory()) return redactor;
  for (const { base64 } of await peekRecords<StoredSecret>(path, 'secrets'))
    redactor.learn(Buffer.from(base64, 'base64'));
  redactor.learn(await readToken(path).catch(() => ''));
  return redactor;
}

/** `path` is a recording or a state folder. */
export async function readRecording(path: string): Promise<AsyncIterable<string>> {
  return scrubbed(joined(await findRecording(path)), await redactorOf(path));
}

export async function bundleOfFolder(folder: string, cause: string): Promise<AsyncIterable<Uint8Array>> {
  const { packed } = await import('../inspector/bundle/archive.ts');
  const { commonFiles, strictRedactor } = await import('../inspector/bundle/contents.ts');
  const recording = joined(await findRecording(folder));
  const catalogs = await peekRecords<Catalog>(folder, 'catalog').catch(() => []);
  const manifests = catalogs.flatMap(({ entries }) => entries.map(({ document }) => document));
  return packed(
    commonFiles({
      origin: `A support bundle from a state folder, as of its last recording and without logs: ${cause}`,
      redactor: strictRedactor(await redactorOf(folder), manifests),
      recording,
      manifests,
      doctor: () => askDoctor(folder),
    }),
  );
}
