import * as assert from 'uvu/assert';
import { createActor, fromPromise, SimulatedClock } from 'xstate';
import { natsServerMachine } from '../../../machines/agent/nats-server.machine.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the chart of the private NATS server');

function supervise() {
  const clock = new SimulatedClock();
  const calls: string[] = [];
  let pending = { resolve: (_output: any) => {}, reject: (_error: Error) => {} };
  const effect = <T>(name: string) =>
    fromPromise<T>(() => {
      calls.push(name);
      return new Promise((resolve, reject) => (pending = { resolve, reject }));
    });
  const actors = { end: effect<void>('end'), launch: effect<void>('launch'), exit: effect<string>('exit') };
  const input = { startMs: 5000, stopMs: 3000, stableMs: 1000, backoff: { firstMs: 10, longestMs: 40 } };
  const actor = createActor(natsServerMachine.provide({ actors }), { input, clock }).start();
  const finish = async (outcome?: unknown) => {
    if (outcome instanceof Error) pending.reject(outcome);
    else pending.resolve(outcome);
    await new Promise(setImmediate);
  };
  const state = () => actor.getSnapshot().value;
  const waitedMs = () => {
    const began = clock.now();
    while (state() === 'backingOff') clock.increment(1);
    return clock.now() - began;
  };
  actor.send({ type: 'needed' });
  return { actor, clock, calls, finish, waitedMs };
}

test('restarts back off, and a stable run forgets them', async () => {
  const { clock, finish, waitedMs } = supervise();
  const waits = [];
  for (const runMs of [0, 0, 999, 0, 1000]) {
    await finish();
    await finish(4222);
    clock.increment(runMs);
    await finish('died');
    waits.push(waitedMs());
  }
  assert.equal(waits, [10, 20, 40, 40, 10]);
});

test('nothing is launched until what ran before has been seen to end', async () => {
  const { actor, clock, calls, finish, waitedMs } = supervise();
  await finish(new Error('cannot end it'));
  waitedMs();
  clock.increment(3000);
  waitedMs();
  await finish();
  clock.increment(5000);
  waitedMs();
  await finish();
  await finish(4222);
  actor.send({ type: 'unwell', reason: 'hung' });
  waitedMs();
  assert.equal(calls, ['end', 'end', 'end', 'launch', 'end', 'launch', 'exit', 'end']);
});

test.run();
