import * as assert from 'uvu/assert';
import { entryOf, pagesOf, refsInLedger, wholeLedger } from '../../../actors/pipelines/task/entries.ts';
import { fakeFiles } from '../../../adapters/memory/files.ts';
import { defaultPipelineSettings } from '../../../machines/pipelines/settings.ts';
import { collect as cutAll } from '../../../machines/pipelines/task/collect.ts';
import { emptyLedger, withSnapshot } from '../../../machines/pipelines/task/ledger.ts';
import { natsOf } from '../../bench/publications.ts';
import { collect, range } from '../../contracts/links-samples.ts';
import { drop, lastPlan, manifestOf, step } from '../../support/collecting.ts';
import { startPipelineAgent } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('many values at once', { needs: ['nats'] });

const value = (n: number) => ({
  id: `v${n}`,
  task: 'in',
  output: 'out',
  uri: 'data:,',
  size: 0,
  createdAt: '2026',
});
const STORE = { key: 'task', inbox: { reached: () => 0 }, outputs: new Map() } as any;

test('small snapshots share journal entries, and each keeps its own outcome', async (context) => {
  const agent = await startPipelineAgent(context);
  const work = {
    name: 'work',
    type: 'JSONQuery',
    retries: 1,
    inputs: [{ name: 'in', from: 'in' }],
    options: { query: '.n' },
  };
  await agent.apply(manifestOf([drop('in'), work]), '--wait');
  await agent.control.stop({ name: 'p' });
  const client = await natsOf(context, agent);
  const bad = [1, 300, 301, 1000];
  const send = (n: number) =>
    client.jetstream().publish('troupe.in.p.in.out', bad.includes(n) ? '{' : `{"n":${n}}`);
  await Promise.all(range(1, 1000).map(send));
  await agent.control.start({ name: 'p' });
  await agent.control.drained({ name: 'p' });

  const good = range(1, 1000).filter((n) => !bad.includes(n));
  const results = await collect(agent.control.values({ of: { pipeline: 'p', task: 'work', output: 'out' } }));
  assert.equal(
    results.map(({ uri, inputs }) => [atob(uri.split(',')[1]), inputs.in.map((id) => id.split('-i')[1])]),
    good.map((n) => [`${n}`, [`${n}`]]),
  );
  assert.equal(
    (await collect(agent.control.failed({}))).map(({ id, attempts }) => [Number(id.split('-')[1]), attempts]),
    bad.map((n) => [n, 2]),
  );
  const streams = await collect((await client.jetstreamManager()).streams.list());
  const entries = streams.find(({ config }) => config.name.includes('work_journal'))?.state.last_seq;
  assert.ok(entries && entries < 100, `${entries} entries`);
});

test('full batches are cut straight from a link, and the rest of a full read is left on it', async () => {
  const plan = await lastPlan([drop('in'), step('work', { in: 'in' }, { batch: { max: 4 } })]);
  const [{ key }] = plan.incoming;
  const cutFrom = (count: number, isFull: boolean) => {
    const arrivals = range(1, count).map((n) => ({ position: n, value: value(n) }));
    const feeds = { [key]: { arrivals, isFull, caughtUp: false } };
    const { ledger } = cutAll({
      plan,
      settings: defaultPipelineSettings,
      now: 0,
      ledger: emptyLedger,
      feeds,
    });
    const batches = ledger.open.map(({ inputs }) => inputs.in.map(({ id }) => id).join(' '));
    return [batches, ledger.cursors[key], ledger.held?.counts.in ?? 0];
  };
  const batches = ['v1 v2 v3 v4', 'v5 v6 v7 v8'];
  assert.equal(cutFrom(10, true), [batches, 8, 0]);
  assert.equal(cutFrom(10, false), [batches, 10, 2]);
});

test("a large snapshot's values are stored once, kept from the sweep, and never run in part", async () => {
  const files = fakeFiles({ now: () => 0 });
  const deps = { files, settings: defaultPipelineSettings };
  const values = range(1, 1000).map(value);
  const first = withSnapshot(emptyLedger, { inputs: { in: values }, fresh: 1000 });
  const entry = JSON.parse(JSON.stringify(await entryOf(deps, STORE, first, emptyLedger)));
  assert.ok(JSON.stringify(entry).length < 1000);
  assert.equal((await wholeLedger(files, entry)).ledger.open, first.open);
  assert.equal(await collect(refsInLedger(files, entry)), values);

  const put = () => Promise.reject(new Error('It is written again'));
  const next = await entryOf({ ...deps, files: { ...files, put } }, STORE, { ...first, launch: 2 }, first);
  assert.equal([pagesOf(next), pagesOf(first), pagesOf(entry).length], [pagesOf(entry), pagesOf(entry), 1]);

  const { ledger, lostPage } = await wholeLedger(fakeFiles({ now: () => 0 }), entry);
  assert.equal(
    [ledger.open[0].outcome?.kind, ledger.open[0].partial, typeof lostPage],
    ['failed', true, 'string'],
  );
});

test.run();
