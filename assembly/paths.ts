import { dirname, resolve } from 'node:path';
import type { ComposeChoice, ManifestFile } from '../actors/ports/manifests.ts';
import type { Source } from '../actors/ports/source.ts';
import { readManifestFile, withCompanions } from '../adapters/manifests/index.ts';
import { pathSource } from '../adapters/sources/index.ts';
import type { Labels } from '../machines/workloads/workload.ts';

/** A source for each path, but one for the Compose files that are one project. */
export async function pathSources(
  paths: readonly string[],
  { projectName, profiles, envFiles }: ComposeChoice,
  variables: Labels,
): Promise<Source[]> {
  const how = { projectName, profiles, envFiles, variables };
  const hasNeighbour = (path: string): boolean =>
    paths.some((other) => other !== path && dirname(resolve(other)) === dirname(resolve(path)));
  const files: ManifestFile[] = [];
  for (const path of paths.filter(hasNeighbour))
    files.push(
      ...(await readManifestFile(path).then(
        (file) => [file],
        () => [],
      )),
    );
  const projects = (await withCompanions(files, how)).flatMap(({ project }) =>
    project ? [project.files] : [],
  );
  return paths.flatMap((path) => {
    const [first, ...overrides] = projects.find((each) => each.includes(resolve(path))) ?? [];
    if (first !== undefined && first !== resolve(path)) return [];
    return pathSource(path, {
      withCompanions: (found, more) => withCompanions(found, { ...how, ...more, overrides }),
    });
  });
}
