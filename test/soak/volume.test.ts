import { createHash, randomBytes } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  taskStatus,
  untilTask,
} from '../support/pipelines.ts';
import { startNats } from '../support/rig.ts';
import { suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { until } from '../support/wait.ts';
import { split } from '../support/guarantees/helpers.ts';
import { startTap } from '../support/guarantees/tap.ts';

const MB = 1e6;
const LONG_MS = 1_500_000;

const test = suite('volume', { needs: ['docker', 'nats'], timeoutMs: 2 * LONG_MS });

const megabytes = (bytes: number) => `${(bytes / MB).toFixed(1)} MB`;
const lines = (count: number) => `${range(count).join('\n')}\n`;

/** Bytes in use, as `du` counts them. What vanishes meanwhile counts as nothing. */
function diskUse(path: string): number {
  try {
    const stats = lstatSync(path);
    const below = stats.isDirectory() ? readdirSync(path) : [];
    return below.reduce((sum, name) => sum + diskUse(join(path, name)), stats.blocks * 512);
  } catch {
    return 0;
  }
}

function memory(agent, field: 'VmRSS' | 'VmHWM'): number {
  const status = readFileSync(`/proc/${agent.pid}/status`, 'utf8');
  return 1024 * Number(new RegExp(`${field}:\\s*(\\d+)`).exec(status)?.[1]);
}

test('disk use levels off while 2,000 files go through three tasks', async (context) => {
  const [files, perRound, fileBytes, sweepGraceMs] = [2000, 250, 32_000, 5000];
  const settings = { pipelines: { retentionIntervalMs: 2000, sweepGraceMs } };
  const agent = await startPipelineAgent(context, { args: [], settings });
  const append = (name, from) =>
    shell(name, from, `cat ${IN} > ${OUT} && echo -n ${name} >> ${OUT}`, { warm: true });
  const tasks = [fileDrop(), append('a', 'drop'), append('b', 'a'), append('c', 'b')];
  const retention = { intermediates: { maxSize: '1MiB' }, results: { maxSize: '4MiB' } };
  await agent.apply(pipeline('p', tasks, { retention }), '--wait');

  const over = new AbortController();
  const of = { pipeline: 'p', task: 'c', output: 'out' };
  const results = agent.control.values({ of, follow: true }, over.signal)[Symbol.asyncIterator]();
  context.defer(() => over.abort());
  const levels: number[] = [];
  for (let sent = 0; sent < files; ) {
    // Few enough at a time to be read before retention takes them.
    const bodies = range(25).map(() => randomBytes(fileBytes / 2).toString('hex'));
    for (const body of bodies) await agent.drop('p/drop', body);
    for (const body of bodies) {
      const { id } = (await results.next()).value;
      assert.ok((await text(agent.control.read({ id }))) === `${body}abc`, `result ${++sent} is wrong`);
    }
    if (sent % perRound > 0) continue;
    const payloads = join(agent.stateDir, 'files');
    await until(() => diskUse(payloads) < 8 * MB, { what: 'the sweep', timeoutMs: 90_000, intervalMs: 1000 });
    levels.push(diskUse(agent.stateDir));
    const nats = diskUse(join(agent.stateDir, 'nats'));
    console.log(`${sent} files: ${megabytes(levels.at(-1)!)}, of which NATS ${megabytes(nats)}`);
  }
  assert.is((await taskStatus(agent, 'p/c'))?.published, files);
  const stored = 4 * (files - perRound) * fileBytes;
  assert.ok(levels.at(-1)! - levels[0] < stored / 10, `it grew from ${levels[0]} to ${levels.at(-1)} bytes`);
});

test('start-up does no more work after 20,000 snapshots than after 10', async (context) => {
  const nats = await startNats(context);
  const tap = await startTap(context, nats.port);
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--nats', tap.url] });
  await agent.apply(pipeline('p', [fileDrop(), split('lines', 'drop'), split('each', 'lines')]));

  let published = 0;
  async function startUpAfter(count: number) {
    await agent.drop('p/drop', lines(count));
    published += count;
    await untilTask(agent, 'p/each', (task) => task.published === published, LONG_MS);
    const tries: { ms: number; bytes: number }[] = [];
    for (const _ of range(3)) {
      await agent.kill();
      const [began, before] = [performance.now(), tap.bytesReceived()];
      await agent.start();
      await agent.drop('p/drop', 'one more');
      published++;
      await until(async () => (await taskStatus(agent, 'p/each'))?.published === published, {
        intervalMs: 200,
      });
      tries.push({ ms: performance.now() - began, bytes: tap.bytesReceived() - before });
    }
    const [ms, bytes] = (['ms', 'bytes'] as const).map((key) => Math.min(...tries.map((each) => each[key])));
    console.log(
      `After ${count} snapshots: a first result in ${Math.round(ms)} ms, ${bytes} bytes read from NATS`,
    );
    return bytes;
  }

  const young = await startUpAfter(10);
  assert.ok((await startUpAfter(20_000)) < 2 * young);
});

test('a slow consumer pauses its producer, and memory stays flat with 100,000 values offered', async (context) => {
  const [count, batch, backlogLimit] = [100_000, 500, 10_000];
  const gate = join(tempDir(context), 'go');
  const agent = await startPipelineAgent(context);
  const script = `until [ -e ${gate} ]; do sleep 0.2; done; awk 1 {{range .inputs.in}}{{.path}} {{end}} > ${OUT}`;
  const slow = shell('slow', { in: { from: 'lines', minSequenceLength: batch } }, script);
  await agent.apply(pipeline('p', [fileDrop(), split('lines', 'drop'), slow]), '--wait');
  console.log(`Idle: ${megabytes(memory(agent, 'VmRSS'))}`);

  await agent.drop('p/drop', lines(count));
  await untilTask(agent, 'p/lines', ({ reason }) => reason.includes('is full'), LONG_MS);
  await sleep(5000);
  const { backlog } = (await taskStatus(agent, 'p/slow'))!;
  console.log(`Paused at a backlog of ${backlog}: ${megabytes(memory(agent, 'VmRSS'))}`);
  assert.ok(backlog <= backlogLimit + 3 * batch);

  writeFileSync(gate, '');
  const peaks: number[] = [];
  for (const fifth of range(5)) {
    const done = (fifth * count) / 5;
    const reached = async () => (await taskStatus(agent, 'p/slow'))!.published * batch >= done;
    await until(reached, { timeoutMs: LONG_MS, intervalMs: 1000 });
    peaks.push(memory(agent, 'VmHWM'));
    console.log(`${done} values: ${megabytes(memory(agent, 'VmRSS'))}, peak ${megabytes(peaks.at(-1)!)}`);
  }
  assert.ok((await finalResults(agent, 'p/slow/out')).join('') === lines(count), 'the values differ');
  assert.ok(peaks[4] < 1.25 * peaks[0], 'memory grew');
});

test('a 2 GB file passes through two containers while the agent stays under 250 MB', async (context) => {
  const agent = await startPipelineAgent(context, { args: [] });
  const append = (name, from) => shell(name, from, `cat ${IN} > ${OUT} && echo -n ${name} >> ${OUT}`);
  await agent.apply(pipeline('p', [fileDrop(), append('a', 'drop'), append('b', 'a')]), '--wait');

  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  async function* chunks() {
    for (const _ of range(2048)) {
      const chunk = randomBytes(2 ** 20);
      sent.update(chunk);
      yield chunk;
    }
  }
  await agent.control.push({ to: { pipeline: 'p', task: 'drop', output: 'out' }, bytes: chunks() });
  await agent.control.drained({ name: 'p' }, AbortSignal.timeout(LONG_MS));
  const [{ id }] = await agent.json('values', 'p/b/out');
  for await (const chunk of agent.control.read({ id })) received.update(chunk);

  assert.is(received.digest('hex'), sent.update('ab').digest('hex'));
  console.log(`Peak: ${megabytes(memory(agent, 'VmHWM'))}`);
  assert.ok(memory(agent, 'VmHWM') < 250 * MB);
});

test.run();
