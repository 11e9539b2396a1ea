/** Finds the Compose projects among some files, and notes all that each reads, so that it can be read anywhere. */
import { basename, dirname, join } from 'node:path';
import type { Companion, Gathering, ManifestFile } from '../../../actors/ports/manifests.ts';
import { own } from '../../../machines/kit/own.ts';
import { COMPOSE_FILES } from '../../shared/compose-files.ts';
import { decode } from '../decode.ts';
import { loadProject } from './load/index.ts';
import type { ComposeProject } from './model.ts';
import { contentsOf, overrideBeside } from './source.ts';

function hasKey({ bytes }: ManifestFile, keys: string): boolean {
  const decoded = decode(bytes);
  if (!('text' in decoded)) return false;
  const atTop = decoded.text.trimStart().startsWith('{') ? `"(${keys})"\\s*:` : `^["']?(${keys})["']? *:`;
  return new RegExp(atTop, 'm').test(decoded.text);
}

const isOurs = (file: ManifestFile): boolean => hasKey(file, 'spec|apiVersion');

function isCompose(file: ManifestFile): boolean {
  const keys = file.file.endsWith('.json') ? 'services' : 'services|include';
  return file.folder !== undefined && file.companions === undefined && hasKey(file, keys) && !isOurs(file);
}

const pathOf = ({ file, folder = '' }: ManifestFile): string => join(folder, basename(file));

function bindsOf({ services }: ComposeProject): string[] {
  return Object.values(services).flatMap(({ volumes = [] }) =>
    volumes.flatMap(({ type, source }) => (type === 'bind' && source) || []),
  );
}

function gathered<File extends ManifestFile>(
  file: File,
  overrides: readonly string[],
  discovered: boolean,
  how: Gathering,
  companionAt: (path: string) => Companion,
): File {
  const path = pathOf(file);
  const companions = new Map<string, Companion>();
  const variables = new Map<string, string>();
  const fetch = (wanted: string): Companion => {
    const found = companions.get(wanted) ?? companionAt(wanted);
    companions.set(wanted, found);
    return found;
  };
  const { projectName, profiles, envFiles, travels } = how;
  const files = [path, ...overrides];
  const { project } = loadProject({
    files,
    discovered,
    name: projectName,
    profiles,
    envFiles,
    variable(name) {
      const value = own(process.env, name);
      if (value !== undefined) variables.set(name, value);
      return own(how.variables ?? {}, name) ?? value;
    },
    read: (wanted) => (wanted === path ? file.bytes : contentsOf(fetch(wanted))),
  });
  if (!discovered && overrides.length === 0) overrideBeside(path).forEach(fetch);
  for (const { file: source } of Object.values({ ...project?.secrets })) if (source) fetch(source);
  for (const { file: source } of Object.values({ ...project?.configs })) if (source) fetch(source);
  const mounted = project ? bindsOf(project) : [];
  if (travels) mounted.filter((source) => source.startsWith(`${dirname(path)}/`)).forEach(fetch);
  return {
    ...file,
    companions: Object.fromEntries(companions),
    mounted,
    project: {
      files,
      discovered,
      travels,
      projectName,
      profiles,
      envFiles,
      variables: Object.fromEntries(variables),
    },
  };
}

/**
 * Compose files of one folder that were named together are one project, as with `-f`. A folder that has a file of a
 * usual name is that project's, and its other files count only if they look like ours.
 */
export function withProjects<File extends ManifestFile>(
  files: readonly File[],
  how: Gathering,
  reader: () => (path: string) => Companion,
): File[] {
  const compose = files.filter(isCompose);
  const [usual] = how.isFolder
    ? COMPOSE_FILES.flatMap((name) => files.filter((file) => basename(file.file) === name && !isOurs(file)))
    : [];
  return files.flatMap((file) => {
    if (file === usual) return gathered(file, [], true, how, reader());
    // An empty file may be one of ours that is being written.
    if (usual) return isOurs(file) || file.bytes.length === 0 ? file : [];
    if (!compose.includes(file)) return file;
    // Without its project's file, an override is half a project.
    if (how.isFolder && basename(file.file).includes('compose.override.')) return [];
    const [first, ...others] = how.isFolder ? [file] : compose.filter(({ folder }) => folder === file.folder);
    return first === file
      ? gathered(file, [...others.map(pathOf), ...(how.overrides ?? [])], false, how, reader())
      : [];
  });
}
