import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { docker, runProgram } from '../rig.ts';
import type { Scope } from '../suite.ts';
import { tempDir } from '../temp.ts';

/** A command that runs this shell script and then idles, and stops as soon as it is asked to. */
export const idling = (script = 'true') => [
  'sh',
  '-c',
  `trap "exit 0" TERM; ${script}; sleep 3600 & wait`.replaceAll('$', '$$$$'),
];

/** A project's folder, and Compose itself on it. */
export function project(
  scope: Scope,
  name: string,
  compose: object,
  files: Record<string, string> = {},
  parent = tempDir(scope),
) {
  const folder = join(parent, name);
  for (const [file, text] of Object.entries({ 'compose.yaml': JSON.stringify(compose), ...files })) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), text);
  }
  return { folder, compose: composeIn(folder) };
}

export const composeIn =
  (folder: string) =>
  (...args: string[]) =>
    runProgram('docker-compose-5', ['--project-directory', folder, ...args]);

/** What the engine says of a project's containers, by their names. */
export async function inspectProject(name: string): Promise<Record<string, any>> {
  const ids = (await docker('ps', '--all', '--quiet', `--filter=label=com.docker.compose.project=${name}`))
    .split('\n')
    .filter(Boolean);
  const all = ids.length > 0 ? JSON.parse(await docker('inspect', ...ids)) : [];
  return Object.fromEntries(all.map((each) => [each.Name.slice(1), each]));
}
