import { PIPELINE, type PipelineShape, type TaskShape } from './scenario.ts';

/** A database that is the same in each, a job that needs it, and a service that needs both. */
export const isStack = (variant: number) => variant >= 12;

/** The names of the containers and execs of one variant of an application. */
export function membersOf(variant: number): { containers: string[]; execs: string[] } {
  if (isStack(variant)) return { containers: ['main', 'migrate', 'store'], execs: [] };
  return {
    containers: [['main'], ['main', 'db'], [], ['main']][variant % 4] ?? [],
    execs: variant % 4 > 1 ? ['tool'] : [],
  };
}

export const rollsBack = (variant: number) => variant % 3 === 0;
export const isChecked = (variant: number) => variant % 5 === 1;
/** Its workloads crash soon after they start, until the faults end. */
export const isFlaky = (variant: number) =>
  variant >= 9 && variant !== 12 && variant !== 13 && variant !== 16;

export function applicationManifest(name: string, variant: number): string {
  const { containers, execs } = membersOf(variant);
  const member = (called: string) => ({
    name: called,
    command: 'serve',
    stopGracePeriod: '1s',
    env: [
      { name: 'VARIANT', value: String(variant) },
      { name: 'TOKEN', fromSecret: 'token' },
    ],
    ...(isChecked(variant) && { healthCheck: { command: ['check'], interval: '10s', retries: 1 } }),
  });
  const inStack = {
    main: { dependsOn: { store: 'healthy', migrate: 'completed' } },
    migrate: {
      job: true,
      restartPolicy: { name: 'on-failure' },
      healthCheck: undefined,
      dependsOn: ['store'],
    },
    store: { image: 'store:1', env: [], healthCheck: { command: ['check'], interval: '10s', retries: 1 } },
  };
  const spec = {
    rollback: rollsBack(variant),
    containers: containers.map((called) => ({
      ...member(called),
      image: `app:${variant}`,
      ...(isStack(variant) && inStack[called]),
    })),
    execs: execs.map(member),
  };
  return JSON.stringify({ name, spec });
}

const INPUT_FIELDS: Partial<Record<TaskShape['kind'], object[]>> = {
  pairs: [{ requiredSequenceLength: 2 }],
  window: [{ requiredSequenceLength: 2, slide: 1 }],
  merge: [{}, { mergeInto: 'a' }],
  kept: [{}, { keep: 'latest' }],
};

const TASK_FIELDS: Partial<Record<TaskShape['kind'], object>> = {
  window: { snapshotPolicy: 'SlidingWindow' },
  latest: { snapshotPolicy: 'SwapNew4Old' },
  split: { type: 'FileSplit', executor: undefined },
  custom: { launchPolicy: 'Custom' },
  server: { launchPolicy: 'Restart' },
  batch: { batch: { max: 3, wait: '300ms' } },
  keyed: { join: { by: 'k' } },
  group: { group: { by: 'k', size: 2 } },
  quiet: { group: { by: 'k', quiet: '300ms' } },
  timed: { window: { by: 'k', size: '10s', grace: '5s' } },
  gather: { gather: 'split1' },
};

const INPUTS = ['a', 'b'];

/** Most executors have a second output, which shows a result that was pieced together from two runs. */
export function outputsOf({ kind }: TaskShape): { name: string; ready: 'Auto' | 'Succeeded' }[] {
  if (kind === 'server') return [];
  if (['split', 'auto', 'filter', 'custom'].includes(kind)) return [{ name: 'out', ready: 'Auto' }];
  return ['out', 'copy'].map((name) => ({ name, ready: 'Succeeded' }));
}

/** Variants differ in nothing that changes a result. The odd ones make runs under way outdated. */
export function pipelineManifest({ drops, tasks, retention }: PipelineShape, variant: number): string {
  const typed = (port: object) => ({ ...port, typeRef: 'text' });
  const task = (shape: TaskShape) => ({
    name: shape.name,
    inputs: shape.from.map((_, index) =>
      typed({ name: INPUTS[index], ...INPUT_FIELDS[shape.kind]?.[index] }),
    ),
    outputs: outputsOf(shape).map(typed),
    concurrency: shape.concurrency > 1 && variant > 1 ? 5 - shape.concurrency : shape.concurrency,
    retries: shape.retries,
    warm: shape.warm,
    cache: shape.cache,
    executor: {
      image: 'worker:1',
      command: ['work'],
      env: [{ name: 'EDITION', value: String(variant % 2) }],
    },
    ...TASK_FIELDS[shape.kind],
  });
  const spec = {
    types: [{ name: 'text', protocol: 'File' }],
    tasks: [
      ...drops.map((name) => ({ name, type: 'FileDrop', outputs: [typed({ name: 'out', ready: 'Auto' })] })),
      ...tasks.map(task),
    ],
    links: tasks.flatMap(({ name, from }) =>
      from.map((feeder, index) => ({
        name: `${name}-${INPUTS[index]}`,
        sourceRef: `${feeder}/out`,
        destinationRef: `${name}/${INPUTS[index]}`,
      })),
    ),
    ...(retention && { retention: { intermediates: { maxAge: '1s' }, results: { maxAge: '5s' } } }),
  };
  return JSON.stringify({
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name: PIPELINE },
    spec,
  });
}
