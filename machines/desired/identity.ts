import type { ApplicationSpec } from '../applications/spec.ts';
import type { PipelineSpec, TaskExecutorSpec } from '../pipelines/spec.ts';

export type Manifest = ApplicationSpec | PipelineSpec | TaskExecutorSpec;

/** Two documents with one key compete for one name. Case does not tell names apart. */
export function keyOf(spec: Manifest): string {
  const scope = spec.kind === 'TaskExecutor' ? `${spec.namespace}/` : '';
  return `${spec.kind}/${scope}${spec.name}`.toLowerCase();
}

/** Such as `application "web"`. */
export function titleOf({ kind, name }: Pick<Manifest, 'kind' | 'name'>): string {
  return `${kind === 'TaskExecutor' ? kind : kind.toLowerCase()} "${name}"`;
}

export const SECRET_NAME = /^\w[\w.-]{0,252}$/;
export const SECRET_NAME_RULE = 'a secret\'s name holds only ASCII letters, digits, ".", "_" and "-"';
