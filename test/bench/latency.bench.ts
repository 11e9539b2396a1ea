import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgentOptions } from '../support/agent.ts';
import { buildRelease } from '../support/compatibility/release.ts';
import { fileDrop, pipeline } from '../support/pipelines.ts';
import { type Scope, suite } from '../support/suite.ts';
import { LONG, record, ROUNDS, sized } from './measure.ts';
import { natsOf } from './publications.ts';
import { median } from './table.ts';

const WARM_UP = 50;
const IDLE_MS = 30;

const query = (name: string, from: string) => ({
  name,
  type: 'JSONQuery',
  inputs: [{ name: 'in', from }],
  outputs: [{ name: 'out', ready: 'Auto', options: { query: '.n' } }],
});

/** Gives a function that sends one value through an idle pipeline, and says how long its result took. */
async function sender(scope: Scope, options: TestAgentOptions) {
  const agent = await startTestAgent(scope, options);
  await agent.apply(pipeline('p', [fileDrop(), query('first', 'drop'), query('work', 'first')]), '--wait');
  const client = await natsOf(scope, agent);
  const results = client.subscribe('troupe.out.p.work.out')[Symbol.asyncIterator]();
  return async (n: number): Promise<number> => {
    await sleep(IDLE_MS);
    const began = performance.now();
    client.publish('troupe.in.p.drop.out', JSON.stringify({ n: { n } }));
    const { value } = await results.next();
    const ms = performance.now() - began;
    assert.is(atob(value.json().uri.split(',')[1]), `${n}`);
    return ms;
  };
}

const test = suite('latency', { needs: ['nats'], ...LONG });

test('idle-latency', async (context) => {
  const args = ['--runtime', 'process'];
  const sides = {
    troupe: await sender(context, { args: [...args, '--no-sync'] }),
    peer: await sender(context, { args, main: await buildRelease(context, '0.1.0') }),
  };
  const times = { troupe: [] as number[], peer: [] as number[] };
  for (let n = -WARM_UP; n < ROUNDS * sized(200); n++) {
    for (const side of ['troupe', 'peer'] as const) {
      const ms = await sides[side](n);
      if (n >= 0) times[side].push(ms);
    }
  }
  const slow = (all: number[]) => all.toSorted((a, b) => a - b)[Math.ceil(0.99 * all.length) - 1];
  record({ row: 'idle-latency', troupe: [median(times.troupe)], peer: [median(times.peer)] });
  record({ row: 'idle-latency-99', troupe: [slow(times.troupe)], peer: [slow(times.peer)] });
});

test.run();
