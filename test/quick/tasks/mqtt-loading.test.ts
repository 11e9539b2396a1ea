import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { taskTypesFor } from '../../../assembly/task-types.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the MQTT library');

test('it is loaded at the first use', async () => {
  const isLoaded = () =>
    Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes('/node_modules/mqtt/'));
  const types = taskTypesFor();
  assert.equal(isLoaded(), false);
  await types.get('MQTT')?.();
  assert.equal(isLoaded(), true);
});

test.run();
