/** Applied manifests follow the device's variables, as watched ones do. */
import { fromBase64, toBase64 } from '../../machines/kit/base64.ts';
import { type AppliedFile, applied, type Catalog, offerOf } from '../../machines/desired/catalog.ts';
import { keyOf } from '../../machines/desired/identity.ts';
import { byKey } from '../../machines/kit/sorting.ts';
import type { ManifestFile } from '../ports/manifests.ts';
import type { SourcesDeps } from './deps.ts';
import { readFile } from './intake.ts';
import type { DesiredStore } from './store.ts';

function variablesDigest({ environment }: SourcesDeps, { variables }: DesiredStore): string {
  return environment.sha256(JSON.stringify(Object.entries(variables).sort(byKey)));
}

export function storable(
  deps: SourcesDeps,
  store: DesiredStore,
  { file: _, bytes, ...beside }: ManifestFile,
): AppliedFile {
  // With `companions` given, no file is looked for on the disk.
  return {
    base64: toBase64(bytes),
    beside: { companions: {}, ...beside },
    variables: variablesDigest(deps, store),
  };
}

/** The stored catalog, with what its applied files say under the present variables. */
export async function readAgain(deps: SourcesDeps, store: DesiredStore): Promise<Catalog> {
  let { catalog } = store.plan;
  const variables = variablesDigest(deps, store);
  for (const [digest, stored] of Object.entries(catalog.files ?? {})) {
    const own = catalog.entries.filter((entry) => entry.digest === digest && entry.source === undefined);
    if (stored.variables === variables || !own[0]) continue;
    const bytes = fromBase64(stored.base64);
    const { documents, problems, whole } = await readFile(deps, store, {
      ...stored.beside,
      file: own[0].document.file,
      bytes,
    });
    const offers = documents
      .filter(({ spec }) => spec.kind === 'Application' && own.some(({ key }) => key === keyOf(spec)))
      .map((document) => offerOf(document, digest, undefined));
    store.remark(digest, problems);
    const files = whole ? { ...catalog.files, [digest]: { ...stored, variables } } : catalog.files;
    catalog = { ...applied(catalog, offers, store.plan.survey), files };
  }
  return catalog;
}
