import { keyOf } from '../../machines/desired/identity.ts';
import { refusalOf } from '../../machines/fleet/privileges.ts';
import type { ManifestDocument, Reading } from '../ports/manifests.ts';
import type { FleetPart } from '../ports/source.ts';

function without(
  { documents, problems }: Reading,
  objectionTo: (document: ManifestDocument) => string | undefined,
): Reading {
  const refusals = documents.flatMap((document) => {
    const { file, line, spec } = document;
    const message = objectionTo(document);
    return message === undefined
      ? []
      : { severity: 'error' as const, file, line, document: spec.name, message };
  });
  return {
    documents: documents.filter((document) => objectionTo(document) === undefined),
    problems: [...problems, ...refusals],
  };
}

/** What an agent that shares a fleet's tasks takes from a file that is not the fleet's. */
export function besideFleet(reading: Reading, fleet: string): Reading {
  const message = `on an agent of a fleet, pipelines are the fleet's: use "troupe apply --fleet ${fleet}"`;
  return without(reading, ({ spec }) => (spec.kind === 'Pipeline' ? message : undefined));
}

/** What a device takes from one of the fleet's files. */
export function partOf(
  { documents, problems }: Reading,
  { key, fleet, isPlaced, refused = [] }: FleetPart,
): Reading {
  const own = documents
    .filter(({ spec }) => keyOf(spec) === key)
    .map(({ spec, ...place }): ManifestDocument => {
      if (spec.kind === 'Pipeline') return { ...place, spec: { ...spec, fleet } };
      return {
        ...place,
        spec: spec.kind === 'Application' && isPlaced ? { ...spec, scheduling: undefined } : spec,
      };
    });
  // Without its document, any of the file's problems may be the cause.
  const about =
    own.length > 0
      ? problems.filter(({ document }) => key.endsWith(`/${document?.toLowerCase()}`))
      : problems;
  return without({ documents: own, problems: about }, ({ spec }) =>
    spec.kind === 'Application' ? refusalOf(spec, refused) : undefined,
  );
}
