export function manifestOf(name: string, tasks: object[]): string {
  const head = { apiVersion: 'koalja.aljabr.io/v1alpha1', kind: 'Pipeline', metadata: { name } };
  return JSON.stringify({ ...head, spec: { tasks } });
}
