import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import * as assert from 'uvu/assert';
import { Daemon } from '../support/rig-programs.ts';
import { startNatsCluster } from '../support/rig-nats.ts';
import { type Scope, suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { bareValues } from './bare/values.ts';
import { startLines } from './lines.ts';
import { compare, LONG, peerPath, perSecond, sized } from './measure.ts';
import { batchQuery, CONCURRENCY, inBatches, manifestOf, startQueries } from './small-values.ts';

const REDIS = peerPath('conda/bin/redis-server');
const BULLMQ = peerPath('node_modules/bullmq');

/** Like the agent, BullMQ's worker is a process of its own, and keeps its results. */
async function bullMq(scope: Scope, count: number, fsync: 'always' | 'everysec' = 'everysec') {
  const folder = tempDir(scope);
  const connection = { path: `${folder}/redis.sock` };
  const redis = new Daemon({
    program: REDIS,
    args: () => [
      '--port',
      '0',
      '--unixsocket',
      connection.path,
      '--dir',
      folder,
      '--appendonly',
      'yes',
      '--appendfsync',
      fsync,
      '--save',
      '',
    ],
    logFile: `${folder}/redis.log`,
    ready: () => existsSync(connection.path),
  });
  scope.defer(() => redis.kill());
  await redis.start();

  const script = `
    const { Worker } = require(${JSON.stringify(BULLMQ)});
    let done = 0;
    new Worker('values', async (job) => job.data.n, ${JSON.stringify({ connection, concurrency: CONCURRENCY })})
      .on('ready', () => process.send('ready'))
      .on('completed', () => ++done % ${count} || process.send('done'));`;
  const worker = spawn(process.execPath, ['--eval', script], {
    stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
  });
  scope.defer(() => worker.kill('SIGKILL'));
  await once(worker, 'message');

  const { Queue } = createRequire(import.meta.url)(BULLMQ);
  const queue = new Queue('values', { connection });
  scope.defer(() => queue.close());
  const add = (batch: number[]) => queue.addBulk(batch.map((n) => ({ name: 'pick', data: { n } })));

  return async () => {
    const rate = await perSecond(count, () => Promise.all([once(worker, 'message'), inBatches(count, add)]));
    const jobs = await queue.getCompleted(0, -1);
    assert.is(jobs.length, count);
    assert.ok(jobs.every((job) => job.returnvalue === job.data.n));
    await queue.clean(0, 0, 'completed');
    return rate;
  };
}

const test = suite('queues', { needs: ['nats', REDIS], ...LONG });

/** Troupe's side of a row, in values a second. */
async function queries(scope: Scope, count: number, ...setUp) {
  const { timeValues } = await startQueries(scope, ...setUp);
  return async () => (1000 * count) / (await timeValues(count));
}

const COUNT = sized(50_000);

test('small-values', async (context) => {
  await compare('small-values', {
    troupe: await queries(context, COUNT),
    peer: await bullMq(context, COUNT),
    bare: await bareValues(context, COUNT, 'each'),
  });
});

test('durable-values', async (context) => {
  const troupe = await queries(context, COUNT, { sync: true });
  const bare = await bareValues(context, COUNT, 'each', true);
  await compare('durable-values', { troupe, bare, peer: await bullMq(context, COUNT, 'always') });
});

test('batched-values', async (context) => {
  const batched = (name: string) =>
    manifestOf(name, [{ name: 'drop', type: 'FileDrop' }, batchQuery('drop', '.n')]);
  const troupe = await queries(context, COUNT, {}, batched);
  const bare = await bareValues(context, COUNT, 'batched');
  await compare('batched-values', { troupe, bare, peer: await bullMq(context, COUNT) });
});

test('split-lines', async (context) => {
  const { timeLines } = await startLines(context);
  const count = sized(1_000_000);
  const troupe = async () => (1000 * count) / (await timeLines(count)).ms;
  await compare('split-lines', { troupe, peer: await bullMq(context, COUNT) });
});

test('cluster-values', async (context) => {
  const urls = (await startNatsCluster(context)).map(({ url }) => url);
  const troupe = await queries(context, COUNT, { args: ['--nats', urls.join(), '--replicas', '3'] });
  await compare('cluster-values', { troupe, peer: await queries(context, COUNT) });
});

test.run();
