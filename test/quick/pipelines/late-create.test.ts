import assert from 'node:assert/strict';
import { createRun } from '../../../actors/pipelines/runners/run.effects.ts';
import { fakeRuntime } from '../../../adapters/memory/runtime.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { suite } from '../../support/suite.ts';

const test = suite("creating a run's workload");

const spec = (version: string, name = 'work-1-1') => ({ name, labels: { version }, env: {}, args: ['true'] });
const { signal } = new AbortController();

test('a name that a late create took for an earlier spec is an outage, which costs no retry', async () => {
  const stage: any = { runtime: fakeRuntime({ isolated: false }) };
  await createRun(stage, spec('earlier'), signal);
  await assert.rejects(createRun(stage, spec('present'), signal), Unavailable);
  await assert.rejects(createRun(stage, spec('present', 'no such name!'), signal), Refused);
});

test.run();
