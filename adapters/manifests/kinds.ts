import type { Manifest } from '../../machines/desired/identity.ts';
import { nearest, quote } from '../shared/suggest.ts';
import type { Report } from './report.ts';
import { type Tree, textAt } from './tree.ts';

export const VERSIONS = new Map<'Pipeline' | 'TaskExecutor', string>([
  ['Pipeline', 'koalja.aljabr.io/v1alpha1'],
  ['TaskExecutor', 'agents.aljabr.io/v1alpha1'],
]);

/** Koalja's operator keeps these for itself. */
const OPERATOR_KINDS = [
  'koalja.aljabr.io/v1alpha1 PipelineRevision',
  'agents.aljabr.io/v1alpha1 Task',
  'agents.aljabr.io/v1alpha1 Link',
  'agents.aljabr.io/v1alpha1 Pipeline',
];

/**
 * What a document is. One of another product's kinds is skipped with a note, but a misspelling of ours is an
 * error: skipping it would withdraw what it declared.
 */
export function kindOf(tree: Tree, report: Report): Manifest['kind'] | undefined {
  if (tree.kind !== 'mapping') {
    return report.error([], 'this is not a manifest, which is a map with "name" and "spec", or with "kind"');
  }
  if (!['apiVersion', 'kind', 'metadata'].some((key) => tree.fields.has(key))) {
    if (tree.fields.has('services') && !tree.fields.has('spec')) {
      return report.error(
        [],
        'a Compose file must be a file of its own on a disk, since its name and paths come from its folder',
      );
    }
    return 'Application';
  }
  const kind = textAt(tree, 'kind')?.trim();
  const version = textAt(tree, 'apiVersion')?.trim();
  if (!kind) return report.error(['kind'], 'is required, such as Pipeline or TaskExecutor');
  const meant = [...VERSIONS.keys()].find((ours) => nearest(kind, [ours]));
  const expected = meant && VERSIONS.get(meant);
  if (!version) return report.error(['apiVersion'], `is required${expected ? `; write ${expected}` : ''}`);
  if (kind === meant && version === expected) return meant;

  const isKoalja = /aljabr|koalja/i.test(version) || nearest(version, VERSIONS.values()) !== undefined;
  const isOperators =
    OPERATOR_KINDS.includes(`${version} ${kind}`) && textAt(tree, 'spec', 'tasks', 0, 'name') === undefined;
  if (!isKoalja || isOperators) {
    report.note([], `skipped a document of kind ${quote(kind)} (${quote(version)})`);
    return undefined;
  }
  if (kind === meant) return report.error(['apiVersion'], `must be ${expected} for a ${kind}`);
  return report.error(
    ['kind'],
    `unknown kind ${quote(kind)}; ${meant ? `did you mean "${meant}"?` : 'use Pipeline or TaskExecutor'}`,
  );
}
