/** What is decided before any file is merged: which files, which variables, and the project's name. */
import { basename, dirname, join, resolve } from 'node:path';
import type { DocumentReader } from './documents.ts';
import { type FileScope, refuse, textOf, type VariableLookup } from './item.ts';
import type { ProjectLoading } from './loading.ts';
import type { ProjectSource } from './source.ts';
import { dotEnvIn, withEnvFiles } from './variables.ts';

const OVERRIDES = ['compose', 'docker-compose'].flatMap((stem) => [
  `${stem}.override.yml`,
  `${stem}.override.yaml`,
]);
const NAME_RULE = 'lower-case letters, digits, "-" and "_", and start with a letter or digit';

export interface ProjectSetting {
  readonly files: readonly string[];
  readonly name: string;
  readonly scope: FileScope;
}

export function settingOf(
  source: ProjectSource,
  first: string,
  reader: DocumentReader,
  loading: ProjectLoading,
): ProjectSetting {
  const start = dirname(first);
  const paths = (text: string | undefined, separator: string): string[] =>
    (text ?? '').split(separator).flatMap((path) => (path ? [resolve(start, path)] : []));

  const named = source.envFiles?.length ? source.envFiles : paths(loading.variable('COMPOSE_ENV_FILES'), ',');
  const usesDotEnv =
    named.length === 0 && !/^(1|t|true)$/i.test(loading.variable('COMPOSE_DISABLE_ENV_FILE') ?? '');
  const envFiles = usesDotEnv ? dotEnvIn(loading, start) : named;
  // Compose reads its own variables first, so a line may refer to one that is set further down.
  const ahead = withEnvFiles(loading, loading.variable, envFiles, { onUnset: undefined });
  let outer = withEnvFiles(
    loading,
    (name) => (name.startsWith('COMPOSE_') ? ahead(name) : loading.variable(name)),
    envFiles,
  );

  let { files } = source;
  if (source.discovered) {
    const listed = outer('COMPOSE_FILE');
    files = listed
      ? paths(listed, outer('COMPOSE_PATH_SEPARATOR') || ':')
      : [first, ...overrideIn(start, loading)];
  }
  const folder = dirname(files[0] ?? first);
  if (folder !== start && usesDotEnv) outer = withEnvFiles(loading, outer, dotEnvIn(loading, folder));

  const unnamed = { folder, variable: outer };
  const name = givenName(source.name, outer, first) ?? derivedName(files, unnamed, reader);
  const variable: VariableLookup = (wanted) => (wanted === 'COMPOSE_PROJECT_NAME' ? name : outer(wanted));
  return { files, name, scope: { ...unnamed, variable } };
}

function overrideIn(folder: string, loading: ProjectLoading): string[] {
  const found = OVERRIDES.map((name) => join(folder, name)).find((path) => loading.text(path) !== undefined);
  return found ? [found] : [];
}

const normalName = (text: string): string =>
  text
    .toLowerCase()
    .replaceAll(/[^a-z\d_-]/g, '')
    .replace(/^[_-]+/, '');

function givenName(option: string | undefined, variable: VariableLookup, file: string): string | undefined {
  const name = option || variable('COMPOSE_PROJECT_NAME');
  if (name && name !== normalName(name))
    refuse({ file }, `${option ? "the project's name" : 'COMPOSE_PROJECT_NAME'} must be of ${NAME_RULE}`);
  return name || undefined;
}

function derivedName(files: readonly string[], scope: FileScope, reader: DocumentReader): string {
  const written = reader.name(files, scope);
  if (written) return normalName(textOf(written)) || refuse(written.at, `the name must hold ${NAME_RULE}`);
  const message = 'the name of the folder has no letter or digit to name the project by; give it a "name"';
  return normalName(basename(scope.folder)) || refuse({ file: files[0] ?? scope.folder }, message);
}
