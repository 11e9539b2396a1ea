import type { ContainerSpec } from '../applications/spec.ts';
import { secretUses } from '../applications/version/version.ts';
import type { ExecutorSpec } from '../pipelines/spec.ts';
import { secretsNamedIn } from '../template/secrets.ts';
import type { Manifest } from './identity.ts';

/** No user's secret can have such a name, since theirs hold no colon. */
const PREFIX = 'registry:';

export const isPasswordName = (name: string): boolean => name.startsWith(PREFIX);

/** Gives the spec with each written password replaced by the name under which it serves as a secret. */
function takePasswords(spec: Manifest, take: (name: string, password: string) => void): Manifest {
  function without<Owner extends Pick<ExecutorSpec, 'auth'>>(owner: Owner, ...path: string[]): Owner {
    const { password, ...auth } = owner.auth ?? {};
    if (password === undefined) return owner;
    const fromSecret = PREFIX + path.join('/');
    take(fromSecret, password);
    return { ...owner, auth: { ...auth, fromSecret } };
  }
  function withoutWritten(container: ContainerSpec): ContainerSpec {
    const secrets = container.secrets.map(({ password, ...secret }) => {
      if (password === undefined) return secret;
      const name = `${PREFIX}${spec.name}//${secret.name}`;
      take(name, password);
      return { ...secret, name };
    });
    return { ...container, secrets };
  }
  switch (spec.kind) {
    case 'Application':
      return {
        ...spec,
        containers: spec.containers.map((each) => without(withoutWritten(each), spec.name, each.name)),
      };
    case 'TaskExecutor':
      return { ...spec, executor: without(spec.executor, spec.kind, spec.namespace, spec.name) };
    case 'Pipeline': {
      if (spec.tasks.every(({ executor }) => executor?.auth?.password === undefined)) return spec;
      const tasks = spec.tasks.map((task) =>
        task.executor ? { ...task, executor: without(task.executor, spec.kind, spec.name, task.name) } : task,
      );
      return { ...spec, tasks };
    }
  }
}

/** The passwords written in a manifest, by the names under which they serve as secrets. */
export function passwordsOf(spec: Manifest): Record<string, string> {
  const passwords: Record<string, string> = {};
  takePasswords(spec, (name, password) => (passwords[name] = password));
  return passwords;
}

/** The spec as it may be shown or sent in an event. */
export function withoutPasswords<Spec extends Manifest>(spec: Spec): Spec {
  return takePasswords(spec, () => {}) as Spec;
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(textsIn) : [];
}

export function namesSecret(spec: Manifest, name: string): boolean {
  if (spec.kind === 'Application') return secretUses(spec).some((use) => use.name === name);
  const executors = spec.kind === 'Pipeline' ? spec.tasks.map(({ executor }) => executor) : [spec.executor];
  const given = executors.flatMap((each) => [each?.auth?.fromSecret, ...Object.values(each?.secrets ?? {})]);
  return given.includes(name) || textsIn(spec).flatMap(secretsNamedIn).includes(name);
}
