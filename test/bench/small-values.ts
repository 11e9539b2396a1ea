import { startTestAgent } from '../support/agent.ts';
import { fileDrop, pipeline } from '../support/pipelines.ts';
import type { Scope } from '../support/suite.ts';
import { indexes } from './line-counts.ts';
import { elapsedMs } from './measure.ts';
import { awaitValues, checkValues, natsOf } from './publications.ts';

export const CONCURRENCY = 64;
const BATCH = 500;

/** Gives `send` the numbers below `count`, a batch at a time. */
export async function inBatches(count: number, send: (numbers: number[]) => Promise<unknown>): Promise<void> {
  for (let first = 0; first < count; first += BATCH)
    await send(indexes(Math.min(BATCH, count - first)).map((index) => first + index));
}

export function queryPipeline(name: string) {
  const outputs = [{ name: 'out', ready: 'Auto', options: { query: '.n' } }];
  const inputs = [{ name: 'in', from: 'drop' }];
  return pipeline(name, [
    fileDrop(),
    { name: 'work', type: 'JSONQuery', concurrency: CONCURRENCY, inputs, outputs },
  ]);
}

/** An agent, and a function that times `count` values through a new pipeline of it. */
export async function startQueries(scope: Scope, sync = false) {
  const agent = await startTestAgent(scope, {
    args: ['--runtime', 'process', ...(sync ? [] : ['--no-sync'])],
  });
  const client = await natsOf(scope, agent);
  const stream = client.jetstream({ timeout: 60_000 });
  let made = 0;

  async function timeValues(count: number): Promise<number> {
    const name = `values${made++}`;
    await agent.apply(queryPipeline(name), '--wait');
    const { all } = await awaitValues(client, name, count);
    const publish = (n: number) => stream.publish(`troupe.in.${name}.drop.out`, JSON.stringify({ n }));
    const ms = await elapsedMs(() =>
      Promise.all([inBatches(count, (batch) => Promise.all(batch.map(publish))), all]),
    );
    await checkValues(agent, name, count, (index) => index);
    await agent.control.delete({ name, purge: true });
    return ms;
  }
  return { agent, client, timeValues };
}
