import type { ManifestReader } from '../../actors/ports/manifests.ts';
import type { TaskTypeDefinitions } from '../../actors/ports/task-types.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import { completed, withCompanions } from './executor/companions.ts';

export { withCompanions };
export { readManifestFile } from '../shared/manifest-file.ts';
export { deviceVariables } from './device.ts';

const load = (): Promise<typeof import('./reader.ts')> => import('./reader.ts');

export function manifestReaderFor(types: TaskTypeDefinitions): ManifestReader {
  return {
    read: async (file, variables) => (await load()).read(types, await completed(file), variables),
    readTogether: async (files, variables) =>
      (await load()).readTogether(types, await withCompanions(files), variables),
    resolve: async (...request) => (await load()).resolve(types, ...request),
  };
}

/** A reader that passes each pipeline through `revise` once its types are filled in. */
export function revisingReader(
  reader: ManifestReader,
  revise: (spec: PipelineSpec) => PipelineSpec,
): ManifestReader {
  return {
    ...reader,
    async resolve(...request) {
      const { documents, problems } = await reader.resolve(...request);
      const revised = documents.map((each) =>
        each.spec.kind === 'Pipeline' ? { ...each, spec: revise(each.spec) } : each,
      );
      return { documents: revised, problems };
    },
  };
}
