import { createHash } from 'node:crypto';
import * as assert from 'uvu/assert';
import { startTestAgent } from '../support/agent.ts';
import { drop, manifestOf, splitter, step } from '../support/collecting.ts';
import { suite } from '../support/suite.ts';
import { indexes } from './line-counts.ts';
import { compare, elapsedMs, LONG, peakMb, record, sized } from './measure.ts';
import type { RowName } from './rows.ts';
import { CONCURRENCY, inBatches } from './small-values.ts';

const grouping = suite('grouping', { needs: ['nats'], ...LONG });

/** Each round has an agent of its own, so that its peak is that round's. */
function growth(row: 'scale-keys' | 'scale-gather', tasks, work, check) {
  grouping(row, async (context) => {
    const peaks: number[] = [];
    const timeOf = async (count: number, large: boolean) => {
      const agent = await startTestAgent(context, { args: ['--runtime', 'process', '--no-sync'] });
      await agent.apply(manifestOf(tasks), '--wait');
      const notePeak = () => large && peaks.push(peakMb(agent.pid));
      const ms = await elapsedMs(() => work(agent, count, notePeak));
      notePeak();
      await check(agent, count);
      await agent.stop();
      return ms;
    };
    const count = sized(10_000);
    await compare(row, { troupe: () => timeOf(10 * count, true), peer: () => timeOf(count, false) });
    record({ row: `${row}-memory` as RowName, troupe: [Math.max(...peaks)], peer: [] });
  });
}

async function pushKeys(agent, task: string, count: number, keyOf: (n: number) => number) {
  await inBatches(count, async (numbers) => {
    const files = numbers
      .map(keyOf)
      .map((n) => ({ contents: Buffer.from(`${n}`), name: `${n}.json`, keys: { k: `${n}` } }));
    for await (const _ of agent.control.pushAll({ to: { pipeline: 'p', task, output: 'out' }, files }));
  });
  await agent.control.drained({ name: 'p' });
}

const inputs = [
  { name: 'a', from: 'a' },
  { name: 'b', from: 'b' },
];
growth(
  'scale-keys',
  [
    drop('a'),
    drop('b'),
    {
      name: 'work',
      type: 'JSONQuery',
      inputs,
      join: { by: 'k' },
      concurrency: CONCURRENCY,
      options: { query: '.' },
    },
  ],
  async (agent, count, notePeak) => {
    await pushKeys(agent, 'a', count, (n) => n);
    assert.is((await agent.status()).pipelines[0].tasks[2].backlog, count);
    notePeak();
    await agent.stop();
    await agent.start();
    await pushKeys(agent, 'b', count, (n) => count - 1 - n);
  },
  async (agent, count) => {
    let next = count;
    for await (const { keys } of agent.control.values({ of: { pipeline: 'p', task: 'work', output: 'out' } }))
      assert.is(keys.k, `${--next}`);
    assert.is(next, 0);
  },
);

const linesOf = (count: number) => indexes(count).map((n) => `line ${n}`);
const script = 'find "$parts/" -type f | sort | xargs cat | sha256sum > "$out"';
growth(
  'scale-gather',
  [
    drop('in'),
    splitter('split', 'in'),
    step('work', { parts: 'split' }, { gather: 'split', executor: { image: 'busybox', script } }),
  ],
  async (agent, count) => {
    await agent.drop('p/in', linesOf(count).join('\n'));
    await agent.control.drained({ name: 'p' });
  },
  async (agent, count) =>
    assert.equal(await agent.results('p/work/out'), [
      `${createHash('sha256').update(linesOf(count).join('')).digest('hex')}  -\n`,
    ]),
);

grouping.run();
