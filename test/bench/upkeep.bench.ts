import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { collect } from '../contracts/links-samples.ts';
import { startTestAgent, type TestAgent } from '../support/agent.ts';
import { drop, manifestOf } from '../support/collecting.ts';
import { fileDrop, pipeline } from '../support/pipelines.ts';
import { type Scope, suite } from '../support/suite.ts';
import { tempDir } from '../support/temp.ts';
import { indexes } from './line-counts.ts';
import { compare, elapsedMs, LONG, peakMb, record, sized } from './measure.ts';
import { CONCURRENCY, inBatches } from './small-values.ts';

const upkeep = suite('upkeep', { needs: ['nats'], ...LONG });
const IN = { pipeline: 'p', task: 'in', output: 'out' };
const query = {
  name: 'work',
  type: 'JSONQuery',
  inputs: [{ name: 'in', from: 'in' }],
  options: { query: '.n' },
  concurrency: CONCURRENCY,
  retries: 0,
};

async function started(scope: Scope, flags: string[] = [], settings = {}): Promise<TestAgent> {
  return startTestAgent(scope, { args: ['--runtime', 'process', ...flags], settings });
}

async function pushTexts(agent: TestAgent, count: number, textOf: (n: number) => string): Promise<string[]> {
  const ids: string[] = [];
  await inBatches(count, async (numbers) => {
    const files = numbers.map((n) => ({ contents: Buffer.from(textOf(n)), name: `${n}` }));
    ids.push(...(await collect(agent.control.pushAll({ to: IN, files }))));
  });
  return ids;
}

upkeep('scale-watch', async (context) => {
  const path = tempDir(context);
  const names = indexes(sized(50_000)).map(String);
  for (const name of names) writeFileSync(join(path, name), `reading ${name}\n`);
  const peaks: number[] = [];
  const timeOf = async (isWatched: boolean) => {
    const agent = await started(context);
    await agent.apply(pipeline('other', [fileDrop()]), '--wait');
    const watch = { name: 'in', type: 'FolderWatch', options: { path, settle: '1ms' } };
    const ms = await elapsedMs(async () => {
      await agent.apply(manifestOf([isWatched ? watch : drop('in')]), '--wait');
      if (!isWatched) await agent.run(['push', 'p/in/out', ...names], { cwd: path });
      await agent.control.drained({ name: 'p', flush: true });
    });
    if (isWatched) peaks.push(peakMb(agent.pid));
    const values = await collect(agent.control.values({ of: IN }));
    assert.is(values.length, names.length);
    assert.is(new Set([...names, ...values.map(({ name }) => name)]).size, names.length);
    assert.is(new Set(values.map(({ uri }) => uri)).size, names.length);
    await agent.stop();
    return ms;
  };
  await compare('scale-watch', { troupe: () => timeOf(true), peer: () => timeOf(false) });
  record({ row: 'scale-watch-memory', troupe: [Math.max(...peaks)], peer: [] });
});

// The pipeline is stopped meanwhile, so that neither side pays for the runs that follow.
for (const row of ['scale-retry-all', 'scale-retry-ids'] as const) {
  upkeep(row, async (context) => {
    const count = sized(10_000);
    const timeOf = async (isRetry: boolean) => {
      const agent = await started(context);
      await agent.apply(manifestOf([drop('in'), query]), '--wait');
      const push = () => pushTexts(agent, count, (n) => `no JSON ${n}`);
      if (isRetry) await push();
      await agent.control.drained({ name: 'p' });
      await agent.run(['stop', 'p']);
      const ids = (await collect(agent.control.failed({}))).map(({ id }) => id);
      const retry = () => agent.run(['retry', ...(row === 'scale-retry-all' ? ['--all'] : ids)]);
      const ms = await elapsedMs(isRetry ? retry : push);
      assert.equal(await collect(agent.control.failed({})), []);
      await agent.run(['start', 'p']);
      await agent.control.drained({ name: 'p' });
      assert.is((await collect(agent.control.failed({}))).length, count);
      await agent.stop();
      return ms;
    };
    await compare(row, { troupe: () => timeOf(true), peer: () => timeOf(false) });
  });
}

/** An agent that keeps so many values and a result of each, and has swept once since. */
async function withHistory(scope: Scope, count: number) {
  const agent = await started(scope, ['--no-sync'], { pipelines: { sweepGraceMs: 0 } });
  await agent.apply(manifestOf([drop('in'), query]), '--wait');
  const ids = await pushTexts(agent, count, (n) => JSON.stringify({ n }));
  await agent.control.drained({ name: 'p' });
  // A purge waits for a whole round of retention.
  async function sweep(): Promise<number> {
    await agent.apply(pipeline('other', [fileDrop()]), '--wait');
    return elapsedMs(() => agent.control.delete({ name: 'other', purge: true }));
  }
  const middle = Math.floor(count / 2);
  const lineage = () =>
    elapsedMs(async () => {
      const found = await collect(agent.control.lineage({ id: ids[middle], forwards: true }));
      assert.equal(
        found.map(({ value }) => value.name),
        [`${middle}`],
      );
    });
  await sweep();
  await agent.stop();
  await agent.start();
  await agent.control.drained({ name: 'p' });
  return { agent, sweep, lineage };
}

upkeep('scale-sweep, scale-lineage', async (context) => {
  const [large, small] = [
    await withHistory(context, sized(100_000)),
    await withHistory(context, sized(10_000)),
  ];
  await compare('scale-lineage', { troupe: large.lineage, peer: small.lineage });
  await compare('scale-sweep', { troupe: large.sweep, peer: small.sweep });
  record({ row: 'scale-lineage-memory', troupe: [peakMb(large.agent.pid)], peer: [peakMb(small.agent.pid)] });
});

upkeep.run();
