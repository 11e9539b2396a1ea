import type { NatsConnection } from 'nats';
import * as assert from 'uvu/assert';
import type { AssemblyOptions } from '../../assembly/settings.ts';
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

/** As with BullMQ's addBulk, a batch has one answer. Its sequence shows that all before it are stored. */
export function sendNumbers(client: NatsConnection, subject: string, count: number, before = 0) {
  const stream = client.jetstream({ timeout: 60_000 });
  return inBatches(count, async (batch) => {
    const last = batch[batch.length - 1];
    for (const n of batch.slice(0, -1)) client.publish(subject, JSON.stringify({ n }));
    assert.is((await stream.publish(subject, JSON.stringify({ n: last }))).seq, before + last + 1);
  });
}

export function queryPipeline(name: string) {
  const outputs = [{ name: 'out', ready: 'Auto', options: { query: '.n' } }];
  const inputs = [{ name: 'in', from: 'drop' }];
  return pipeline(name, [
    fileDrop(),
    { name: 'work', type: 'JSONQuery', concurrency: CONCURRENCY, inputs, outputs },
  ]);
}

/** A `JQ` task that takes its values in batches. */
export function batchQuery(from: string, query: string) {
  const batch = { max: 1000, wait: '20ms' };
  return { name: 'work', type: 'JQ', inputs: [{ name: 'in', from }], batch, options: { query } };
}

export function manifestOf(name: string, tasks: object[]) {
  return { apiVersion: 'koalja.aljabr.io/v1alpha1', kind: 'Pipeline', metadata: { name }, spec: { tasks } };
}

export interface Ground {
  sync?: boolean;
  /** More for `troupe run`. */
  args?: string[];
  settings?: AssemblyOptions['settings'];
}

export async function startAgent(scope: Scope, { sync = false, args = [], settings }: Ground = {}) {
  const agent = await startTestAgent(scope, {
    args: ['--runtime', 'process', ...(sync ? [] : ['--no-sync']), ...args],
    settings,
  });
  return { agent, client: await natsOf(scope, agent) };
}

/** An agent, and a function that times `count` values through a new pipeline of it. */
export async function startQueries(
  scope: Scope,
  ground: Ground = {},
  pipelineOf: (name: string) => object = queryPipeline,
) {
  const { agent, client } = await startAgent(scope, ground);
  let made = 0;

  async function timeValues(count: number): Promise<number> {
    const name = `values${made++}`;
    await agent.apply(pipelineOf(name), '--wait');
    const { all } = await awaitValues(client, name, count);
    const subject = `troupe.in.${name}.drop.out`;
    const ms = await elapsedMs(() => Promise.all([sendNumbers(client, subject, count), all]));
    await checkValues(agent, name, count, (index) => index);
    await agent.control.delete({ name, purge: true });
    return ms;
  }
  return { agent, client, timeValues };
}
