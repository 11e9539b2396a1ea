import type { ManifestReader } from '../../actors/ports/manifests.ts';
import type { PipelineSpec } from '../../machines/pipeline/spec.ts';

export { deviceVariables } from './device.ts';
export { readManifestFile } from '../shared/manifest-file.ts';

const load = (): Promise<typeof import('./reader.ts')> => import('./reader.ts');

export const manifestReader: ManifestReader = {
  read: async (file, variables) => (await load()).read(file, variables),
  readTogether: async (files, variables) => (await load()).readTogether(files, variables),
  resolve: async (document, executors, ownTypes) => (await load()).resolve(document, executors, ownTypes),
};

/** A reader that passes each pipeline through `revise` once its types are filled in. */
export function revisingReader(revise: (spec: PipelineSpec) => PipelineSpec): ManifestReader {
  return {
    ...manifestReader,
    async resolve(...request) {
      const { documents, problems } = await manifestReader.resolve(...request);
      const revised = documents.map((each) =>
        each.spec.kind === 'Pipeline' ? { ...each, spec: revise(each.spec) } : each,
      );
      return { documents: revised, problems };
    },
  };
}
