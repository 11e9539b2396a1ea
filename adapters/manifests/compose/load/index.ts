/** Reads a Compose project as `docker-compose config` does. It is synchronous, and pure but for its source. */
import type { Path } from '../../tree.ts';
import type { ComposeProject } from '../model.ts';
import { assemble } from './assemble.ts';
import { checkProject } from './checks.ts';
import { activeServices, withDefaultNetwork, withUsed } from './complete.ts';
import { DocumentReader } from './documents.ts';
import { dataOf, fieldsOf, type Item, itemAt, placeOf, refuse } from './item.ts';
import { ProjectLoading } from './loading.ts';
import { project } from './project.ts';
import { settingOf } from './setting.ts';
import { settle } from './shape.ts';
import type { LoadedProject, ProjectSource } from './source.ts';

export type { LoadedProject, ProjectSource };

export function loadProject(source: ProjectSource): LoadedProject {
  const [first] = source.files;
  if (first === undefined) throw new Error('a Compose project needs a file');
  const loading = new ProjectLoading(source);
  const root = loading.run(() => load(source, first, loading));
  const { problems } = loading;
  if (!root) return { problems, place: () => ({ file: first }) };
  return {
    project: dataOf(root) as ComposeProject,
    problems,
    place: (path) => placeOf(nearest(root, path).at),
  };
}

function load(source: ProjectSource, first: string, loading: ProjectLoading): Item {
  const reader = new DocumentReader(loading);
  const setting = settingOf(source, first, reader, loading);
  const merged = assemble(setting.files, setting.scope, reader, loading);
  const version = itemAt(merged, 'version');
  if (version) loading.report('note', version.at, 'Compose no longer reads this, and it can be removed');
  if (!merged || fieldsOf(merged).size === (version ? 1 : 0))
    refuse({ file: setting.files[0] ?? first }, 'the file is empty');

  const root = withDefaultNetwork(loading.stage(() => settle(project, merged, loading)));
  const services = activeServices(root, source.profiles, setting, loading);
  loading.stage(() => checkProject(root, services, loading));
  return withUsed(root, services, setting, loading);
}

function nearest(item: Item, [key, ...rest]: Path): Item {
  const next = key === undefined ? undefined : itemAt(item, key);
  return next ? nearest(next, rest) : item;
}
