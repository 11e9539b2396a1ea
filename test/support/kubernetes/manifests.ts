/** Pipelines for the cluster's tests. */

const file = (name: string, more: object = {}) => ({ name, typeRef: 'text', ...more });

export const IN = '{{.inputs.in.path}}';
export const OUT = '{{.outputs.out.path}}';

export const shell = (script: string, more: object = {}) => ({
  image: 'alpine:latest',
  command: ['sh', '-c', script],
  ...more,
});

/** A `FileDrop` called `drop`, and then these tasks in a row. Each has the input `in` and the output `out`. */
export function chain(name: string, tasks: Record<string, object>): any {
  const names = ['drop', ...Object.keys(tasks)];
  return {
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name },
    spec: {
      types: [{ name: 'text', protocol: 'File', format: 'Text' }],
      tasks: [
        { name: 'drop', type: 'FileDrop', outputs: [file('out', { ready: 'Auto' })] },
        ...Object.entries(tasks).map(([task, more]) => ({
          name: task,
          inputs: [file('in')],
          outputs: [file('out')],
          ...more,
        })),
      ],
      links: names.slice(1).map((task, index) => ({
        name: `to-${task}`,
        sourceRef: `${names[index]}/out`,
        destinationRef: `${task}/in`,
      })),
    },
  };
}
