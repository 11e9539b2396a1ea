import { rejects } from 'node:assert/strict';
import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('until');

test('tries again after a throw or a falsy answer, and gives the first truthy one', async () => {
  const answers = [() => Promise.reject(new Error('not yet')), () => 0, () => 'here'];
  assert.is(await until<unknown>(() => answers.shift()?.()), 'here');
});

test('names what it waited for and the last error', async () => {
  const refused = () => Promise.reject(new Error('refused'));
  await rejects(
    until(refused, { what: 'the server', timeoutMs: 50 }),
    /50 ms in vain for the server: refused/,
  );
});

test('gives up on a condition that never answers', async () => {
  await rejects(
    until(() => new Promise(() => {}), { timeoutMs: 50 }),
    /did not finish/,
  );
});

test.run();
