/** Compose's own flags, and the folders that stand for a project. */
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Command } from 'commander';
import type { ComposeChoice, Gathering, ManifestFile } from '../../../actors/ports/manifests.ts';
import { COMPOSE_FILES } from '../../shared/compose-files.ts';
import type { Toolbox } from '../toolbox.ts';
import { readManifests } from './input.ts';
import { nonEmpty, several } from './parse.ts';

export interface ComposeFlags {
  readonly projectName?: string;
  readonly profile?: readonly string[];
  readonly envFile?: readonly string[];
}

export function withComposeFlags(command: Command): Command {
  return command
    .option('-p, --project-name <name>', "for Compose: the project's name", nonEmpty)
    .option('--profile <name>', 'for Compose: also the services of this profile (repeatable)', several)
    .option('--env-file <file>', 'for Compose: read this in place of .env (repeatable)', several);
}

export function withComposeWishes(command: Command): Command {
  return command
    .option('--build', 'for Compose: build images even if the device has them')
    .option('--take-over', 'for Compose: replace the containers that Compose made, and keep their volumes');
}

export function choiceOf({ projectName, profile, envFile }: ComposeFlags): ComposeChoice {
  return { projectName, profiles: profile, envFiles: envFile?.map((path) => resolve(path)) };
}

/** The manifests at these paths, with the files that they use. A folder stands for its Compose project. */
export async function gatherManifests(
  tools: Toolbox,
  paths: readonly string[],
  how: Gathering,
  nameOf?: (path: string) => string,
): Promise<ManifestFile[]> {
  const usual = paths.map((path) =>
    COMPOSE_FILES.map((name) => join(path, name)).find((file) => existsSync(file)),
  );
  const files = await tools.withCompanions(
    await readManifests(
      paths.filter((_, index) => !usual[index]),
      nameOf,
    ),
    how,
  );
  for (const path of usual)
    if (path)
      files.push(
        ...(await tools.withCompanions(await readManifests([path], nameOf), { ...how, isFolder: true })),
      );
  return files;
}
