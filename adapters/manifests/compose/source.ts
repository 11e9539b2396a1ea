/** A project's files, as they were gathered. */
import { basename, dirname, join } from 'node:path';
import type { Companion } from '../../../actors/ports/manifests.ts';
import { COMPOSE_FILES } from '../../shared/compose-files.ts';
import { NO_FILE } from '../../shared/manifest-file.ts';

/** Nothing if there is no such file. */
export function contentsOf(
  companion: Companion | undefined,
): Uint8Array | { readonly error: string } | undefined {
  if (companion && 'base64' in companion) return Buffer.from(companion.base64, 'base64');
  return companion?.error === NO_FILE ? undefined : companion;
}

/** The override files that Compose would add to this one, had it not been named. */
export function overrideBeside(path: string): string[] {
  const names = COMPOSE_FILES.includes(basename(path)) ? COMPOSE_FILES : [];
  return names.map((name) => join(dirname(path), name.replace('.', '.override.')));
}
