import { keyOf } from '../../machines/desired/identity.ts';
import type { Problem, Reading } from '../ports/manifests.ts';
import type { FleetPart } from '../ports/source.ts';

/** What an agent of a fleet takes from a file. Without a `part`, the file is not the fleet's. */
export function onFleet(
  { documents, problems }: Reading,
  fleet: string,
  part: FleetPart | undefined,
): Reading {
  if (part === undefined) {
    const message = `on an agent of a fleet, pipelines are the fleet's: use "troupe apply --fleet ${fleet}"`;
    const refusals = documents.flatMap(({ file, line, spec }): Problem[] =>
      spec.kind === 'Pipeline' ? [{ severity: 'error', file, line, document: spec.name, message }] : [],
    );
    return {
      documents: documents.filter(({ spec }) => spec.kind !== 'Pipeline'),
      problems: [...problems, ...refusals],
    };
  }
  return {
    documents: documents
      .filter(({ spec }) => keyOf(spec) === part.key)
      .map((each) =>
        each.spec.kind === 'Pipeline' ? { ...each, spec: { ...each.spec, fleet: part.fleet } } : each,
      ),
    // Without its document, any of the file's problems may be the cause.
    problems: documents.some(({ spec }) => keyOf(spec) === part.key)
      ? problems.filter(({ document }) => part.key.endsWith(`/${document?.toLowerCase()}`))
      : problems,
  };
}
