import * as assert from 'uvu/assert';
import { UnheardAnswers } from '../../../actors/pipelines/runners/repeated-outputs.ts';
import { suite } from '../../support/suite.ts';

const test = suite('an OutputReady call that is made again');

function setUp() {
  const answers = new UnheardAnswers();
  let taken = 0;
  const call = (name: string, { givesUp = false } = {}) => {
    const caller = new AbortController();
    const answer = answers.answer(name, caller.signal, async () => `value ${++taken}`);
    if (givesUp) caller.abort();
    // gRPC also cancels a call that it has answered.
    return answer.finally(() => caller.abort());
  };
  return { answers, call };
}

test('gets the answer that its caller gave up on, once', async () => {
  const { call } = setUp();
  await call('a', { givesUp: true });
  assert.equal([await call('b'), await call('a'), await call('a')], ['value 2', 'value 1', 'value 3']);
});

test('is a value of its own once the earlier one was dropped', async () => {
  const { answers, call } = setUp();
  await call('a', { givesUp: true });
  answers.forget();
  assert.is(await call('a'), 'value 2');
});

test.run();
