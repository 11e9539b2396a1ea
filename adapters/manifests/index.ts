import type { ManifestReader } from '../../actors/ports/manifests.ts';
import type { TaskTypeDefinitions } from '../../actors/ports/task-types.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import { withCompanions } from './companions.ts';
import { withLateChecks } from './late-checks.ts';

export { withCompanions };
export { readManifestFile } from '../shared/manifest-file.ts';
export { deviceVariables } from './device.ts';

const load = (): Promise<typeof import('./reader.ts')> => import('./reader.ts');

export function manifestReaderFor(types: TaskTypeDefinitions): ManifestReader {
  return {
    async read(file, variables) {
      const [whole = file] = await withCompanions([file]);
      return withLateChecks(types, async (all) => (await load()).read(all, whole, variables));
    },
    async readTogether(files, variables) {
      const whole = await withCompanions(files, { variables });
      return withLateChecks(types, async (all) => (await load()).readTogether(all, whole, variables));
    },
    resolve: (...request) => withLateChecks(types, async (all) => (await load()).resolve(all, ...request)),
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
