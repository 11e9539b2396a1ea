/** Merges a project's files, and those that they include, into one tree. */
import { dirname, resolve } from 'node:path';
import { withContexts } from './build.ts';
import type { ComposeDocument, DocumentReader } from './documents.ts';
import { withExtended } from './extends.ts';
import {
  type FileScope,
  type Item,
  isMap,
  itemAt,
  listOf,
  mapFields,
  refuse,
  textOf,
  withFields,
} from './item.ts';
import type { ProjectLoading } from './loading.ts';
import { merge, resetsOf, without } from './merge.ts';
import { namedFile } from './named-file.ts';
import { includes, project, sections } from './project.ts';
import { expand, mustBe, verify } from './shape.ts';
import { dotEnvIn, withEnvFiles } from './variables.ts';

const DEPTH_LIMIT = 16;
const INCLUDE_LIMIT = 500;

/** Nothing if the files are empty. */
export function assemble(
  paths: readonly string[],
  scope: FileScope,
  reader: DocumentReader,
  loading: ProjectLoading,
): Item | undefined {
  let included = 0;

  /** `trail` holds the files through which these were included. */
  function mergeFiles(
    files: readonly string[],
    within: FileScope,
    trail: readonly string[],
  ): Item | undefined {
    let merged: Item | undefined;
    for (const file of files) {
      for (const { root, resets } of reader.read(file, within)) {
        const own = withIncluded({ root: loading.stage(() => expand(project, root, loading)), resets }, [
          ...trail,
          file,
        ]);
        const extended = loading.stage(() => withExtended({ root: own, resets }, reader, loading));
        const next = merge(project, merged && without(merged, resets), extended, loading);
        loading.stage(() => verify(project, next, loading));
        merged = next;
      }
    }
    return merged && withContexts(merged, within.folder);
  }

  function withIncluded({ root, resets }: ComposeDocument, trail: readonly string[]): Item {
    const [services, entries] = [itemAt(root, 'services'), itemAt(root, 'include')];
    // Unlike any other empty key, this one is refused in an override too.
    if (services && !isMap(services.value)) mustBe(services, 'a map of services');
    if (!entries) return root;
    loading.stage(() => verify(includes, entries, loading));
    const whole = listOf(entries).reduce((over, entry) => {
      const other = include(entry, trail);
      if (!other) return over;
      // Only tags inside a service count here: one that is included cannot be reset as a whole.
      const base = mapFields(other, (section, key) =>
        Object.hasOwn(sections, key)
          ? mapFields(section, (each, name) => without(each, resetsOf(resets, key, name)))
          : undefined,
      );
      return { at: root.at, value: merge(project, base, over, loading).value };
    }, root);
    return withFields(whole, { include: undefined });
  }

  function include(entry: Item, trail: readonly string[]): Item | undefined {
    const { at } = entry;
    if (trail.length > DEPTH_LIMIT) refuse(at, `files include each other deeper than ${DEPTH_LIMIT} levels`);
    if (++included > INCLUDE_LIMIT) refuse(at, `the project passes the limit of ${INCLUDE_LIMIT} includes`);
    const files = listOf(entry, 'path').map((path) => namedFile(path, loading));
    if (files[0] === undefined) return undefined;
    if (files.some((file) => trail.includes(file))) refuse(at, 'files include each other in a circle');
    const folder = resolve(at.scope.folder, textOf(entry, 'project_directory') || dirname(files[0]));
    const envFiles = listOf(entry, 'env_file').map((path) => namedFile(path, loading));
    const variable = withEnvFiles(
      loading,
      at.scope.variable,
      envFiles.length > 0 ? envFiles : dotEnvIn(loading, folder),
    );
    return mergeFiles(files, { folder, variable }, trail);
  }

  return mergeFiles(paths, scope, []);
}
