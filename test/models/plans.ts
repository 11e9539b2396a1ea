/** Small pipelines and outcomes for the models. */

import { plansOf, type TaskPlan } from '../../machines/pipelines/plan.ts';
import { defaultPipelineSettings } from '../../machines/pipelines/settings.ts';
import { failure } from '../../machines/pipelines/snapshot/failures.ts';
import type { PipelineSpec, TaskSpec } from '../../machines/pipelines/spec.ts';
import type { Result } from '../../machines/pipelines/task/ledger.ts';
import type { ValueRef } from '../../machines/pipelines/values/value.ts';

export const settings = { ...defaultPipelineSettings, lookahead: 1, registryPatienceMs: 200 };

function task(name: string, fields: object): TaskSpec {
  const outputs = [{ name: 'out', ready: 'Succeeded' }];
  const limits = { concurrency: 1, retries: 1, warm: false, cache: false };
  const policies = { snapshotPolicy: 'AllNew', launchPolicy: 'Auto' };
  return { name, inputs: [], outputs, servicePorts: [], ...limits, ...policies, ...fields } as any;
}

/** A drop that feeds the task `work`, which has these fields. */
export function pipelineOf(fields: object = {}): PipelineSpec {
  const inputs = [{ name: 'in', min: 1, max: 1, slide: 1 }];
  const work = task('work', { inputs, executor: { image: 'work:1', command: ['work'] }, ...fields });
  const link = { name: 'link', from: { task: 'drop', output: 'out' }, to: { task: 'work', input: 'in' } };
  const tasks = [task('drop', { type: 'FileDrop' }), work];
  return { name: 'line', namespace: 'default', tasks, links: work.inputs.length > 0 ? [link] : [] } as any;
}

export const planOf = (fields: object = {}): TaskPlan => plansOf(pipelineOf(fields))[1] as TaskPlan;

export const SERVER = { launchPolicy: 'Restart' };
export const CUSTOM = { launchPolicy: 'Custom' };
export const STEP = { executor: undefined, type: 'JSONQuery' };
export const SOURCE = { executor: undefined, type: 'Schedule', inputs: [] };
export const CALLS_AGENT = { outputs: [{ name: 'out', ready: 'Auto' }] };
export const TIMEOUT = { timeoutMs: 1000 };

export function value(position: number): ValueRef {
  const createdAt = new Date(0).toISOString();
  return { id: `value-${position}`, task: 'drop', output: 'out', createdAt, uri: 'data:,', size: 0 };
}

export const RESULT: Result = {
  kind: 'succeeded',
  pages: [],
  values: [{ output: 'out', uri: 'data:,', size: 0 }],
  run: { command: [] },
  storedAt: '',
};
export const FAILURE = failure('exited with code 1', 1);
export const IMAGE = { kind: 'ready', id: 'image', defaults: undefined };
export const CRASH = new Error('a bug');
