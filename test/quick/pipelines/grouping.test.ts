import * as assert from 'uvu/assert';
import { refsInLedger } from '../../../actors/pipelines/task/entries.ts';
import { packed, unpacked } from '../../../actors/pipelines/task/pages.ts';
import { lossesOf } from '../../../machines/pipelines/changes.ts';
import { deadlineOf } from '../../../machines/pipelines/task/collect.ts';
import { checkedTraits, traitsOf } from '../../../machines/pipelines/values/traits.ts';
import { Collector, drop, lastPlan, readTasks, splitter, step } from '../../support/collecting.ts';
import { range } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';

const test = suite('grouping');

const tasksWith = (fields, inputs = { a: 'a' }) => [drop('a'), drop('b'), step('work', inputs, fields)];
const taskWith = async (fields, inputs, settings) =>
  new Collector(await lastPlan(tasksWith(fields, inputs)), settings);
const BOTH = { a: 'a', b: 'b' };
const of = (input, id, k, fields = {}) => [input, { id, keys: { k }, ...fields }];
const at = (id, k, ms) => of('a', id, k, { time: new Date(ms).toISOString() });

async function problemsOf(tasks) {
  return (await readTasks(tasks)).problems
    .map(({ severity, field, message }) => `${severity} ${field}: ${message}`)
    .join('\n');
}

test('a result inherits what its inputs agree on, and nothing from a kept one', () => {
  const value = (name, keys, time) => ({ name, keys, createdAt: time });
  const spec = { inputs: [{ name: 'a' }, { name: 'b' }, { name: 'ref', keep: 'latest' }] };
  const ref = [value('ref', { run: 'other', kept: '1' }, '9')];
  const a = [value('x', { run: '1', lane: '1', part: '1' }, '1'), value('x', { run: '1', lane: '1' }, '3')];
  assert.equal(traitsOf(spec, { inputs: { a, ref } }), {
    name: 'x',
    keys: { run: '1', lane: '1' },
    time: '3',
  });
  const b = [value('y', { run: '1', lane: '2', part: '1', sheet: 's' }, '2')];
  assert.equal(traitsOf(spec, { inputs: { a, b, ref } }), { keys: { run: '1', sheet: 's' }, time: '3' });
});

test('traits from outside are vetted', () => {
  assert.equal(checkedTraits({ time: '2026-03-01T14:00:00+02:00', keys: {} }), {
    time: '2026-03-01T12:00:00.000Z',
  });
  for (const time of ['2026-03-01T12:00:00', '2026-02-30T12:00:00Z', '1772366400'])
    assert.throws(() => checkedTraits({ time }), /with its zone/);
  for (const keys of [{ 'a b': '' }, JSON.parse('{"__proto__":""}'), { k: 1 }, { k: 'x'.repeat(1025) }])
    assert.throws(() => checkedTraits({ keys }), /key/);
});

test('a backlog is not taken for silence', async () => {
  const task = await taskWith({ join: { by: 'k', wait: '1s' } }, BOTH);
  task.arrive(of('a', 'a1', 'A'));
  task.now = 5000;
  task.arrive(of('b', 'b1', 'A', { createdAt: new Date(500).toISOString() }));
  assert.equal(task.cuts, ['a1; b1']);
});

test('after a restart, silence counts only from then on', async () => {
  const task = await taskWith({ group: { by: 'k', quiet: '10s' } });
  task.arrive(of('a', 'a1', 'A'));
  const { plan, settings, ledger } = task;
  assert.is(
    deadlineOf({ plan, settings, ledger, feeds: {}, now: 3_600_000, awakeSince: 3_600_000 }),
    3_610_000,
  );
});

test('past the limit, the oldest group is set aside', async () => {
  const task = await taskWith({ join: { by: 'k' } }, BOTH, { heldLimit: 2 });
  task.arrive(of('a', 'a1', 'A'), of('a', 'a2', 'B'), of('a', 'a3', 'C'));
  task.arrive(of('b', 'b3', 'C'));
  assert.equal(task.cuts, ['!a1', 'a3; b3']);
  assert.match(task.snapshots[0].outcome.reason, '--held-limit');
});

test('a flush closes what is whole at any size, and nothing else', async () => {
  const cases = [
    [{ batch: { max: 5 } }, ['a1']],
    [{ group: { by: 'k', quiet: '1h' } }, ['a1']],
    [{ window: { size: '1m' } }, ['a1']],
    [{ group: { by: 'k', size: 2 } }, []],
  ];
  for (const [fields, cuts] of cases) {
    const task = await taskWith(fields);
    task.arrive(of('a', 'a1', 'A'));
    task.request({ kind: 'flush' });
    task.arrive(of('a', 'a2', 'B', { time: '1970-01-01T00:05:00.000Z' }));
    assert.equal(task.cuts, cuts);
  }
});

test('a sensor with a wrong clock, or with a backlog, makes no other value late', async () => {
  const task = await taskWith({ window: { size: '1m', by: 'k', idle: '1h' } });
  const year = 365 * 86_400_000;
  task.arrive(at('a1', 'A', 0), at('wrong', 'A', year), at('a2', 'A', 10_000), at('a3', 'A', 300_000));
  task.arrive(at('b1', 'B', 0), at('a4', 'A', 310_000), at('b2', 'B', 20_000), at('b3', 'B', 60_000));
  assert.equal(task.cuts, ['a1 a2', 'b1 b2']);
  assert.equal(task.snapshots[0].window, {
    start: '1970-01-01T00:00:00.000Z',
    end: '1970-01-01T00:01:00.000Z',
  });
  task.pass(3_600_000);
  task.arrive(at('a5', 'A', 400_000), at('again', 'A', year), at('late', 'A', 305_000));
  assert.equal(task.cuts.slice(2), ['a3 a4', 'wrong', 'b3', '!again', '!late']);
});

test('a forgotten key gets no window twice', async () => {
  const task = await taskWith({ window: { size: '1m', by: 'k' } }, undefined, { heldLimit: 3 });
  for (const n of range(6)) task.arrive(at(`v${n}`, `K${n}`, n * 60_000));
  task.arrive(at('again', 'K1', 60_000));
  assert.equal(task.cuts, ['v1', 'v2', 'v3', 'v4', 'v5', '!again']);
});

test('held values follow a change of policy and a renamed input, or count as lost', async () => {
  const task = await taskWith({}, BOTH);
  task.arrive(of('a', 'a1', 'A'));
  await task.restart(await lastPlan(tasksWith({ join: { by: 'k' } }, BOTH)));
  task.arrive(of('b', 'b1', 'B'), of('a', 'a2', 'C'));
  const [before, after] = await Promise.all(
    [tasksWith({ join: { by: 'k' } }, BOTH), tasksWith({})].map(readTasks),
  );
  const holdings = new Map([
    ['work', { ledger: await task.save(), inbox: 0, setAside: 0, outputs: new Map() }],
  ]);
  assert.equal(lossesOf(before.spec, after.spec, holdings), ['1 value collected for work/b']);
  await task.restart(await lastPlan(tasksWith({ join: { by: 'k' } }, { a: 'a', c: 'b' })));
  task.arrive(of('a', 'a3', 'B'));
  assert.equal(
    task.snapshots.map(({ inputs }) => Object.keys(inputs)),
    [['a', 'c']],
  );
  await task.restart(await lastPlan(tasksWith({})));
  assert.equal(task.cuts, ['a3; b1', 'a1', 'a2']);
});

test('an entry stays small however much is held, and names only what is still held', async () => {
  const task = await taskWith({ join: { by: 'k' } }, BOTH, { entryChanges: 128 });
  let longest = 0;
  for (const round of range(80)) {
    task.arrive(...range(50).map((n) => of('a', `a${round}.${n}`, `${round}.${n}`)));
    longest = Math.max(longest, JSON.stringify(await task.save()).length);
  }
  assert.ok(longest < 10_000, `${longest}`);
  task.arrive(...range(50).map((n) => of('b', `b${n}`, `1.${n}`)));
  const held = [];
  for await (const { id } of refsInLedger(task.files, await task.save())) held.push(id);
  assert.equal([new Set(held).size, held.includes('a1.1')], [3950, false]);
  for (const round of range(79)) {
    task.arrive(...range(50).map((n) => of('b', 'b', `${round + 1}.${n}`)));
    await (round === 40 ? task.restart() : task.save());
  }
  assert.equal([task.cuts.length, (await task.save()).apart], [4000, { pages: [], changes: [] }]);
});

test('a snapshot that is too large for a record is stored in pages', async () => {
  const { files } = await taskWith({});
  const inputs = { a: range(5000).map((n) => ({ id: `${n}`, uri: 'x'.repeat(1300) })), b: [{ id: 'b' }] };
  const record = await packed(files, { inputs });
  assert.ok(JSON.stringify(record).length < 4.3e6 && record.more.length > 1);
  assert.equal(await unpacked(files, record), { inputs });
});

test('a policy that cannot work is refused with its cause', async () => {
  const cases = [
    [{ batch: {} }, /batch: needs "max", "wait" or both/],
    [{ batch: { max: 2, weit: '1s' } }, /batch.weit: unknown field; did you mean "wait"/],
    [{ batch: { max: 2, period: '1s' } }, /error \S+batch.period: unknown field; there are max, wait/],
    [{ join: { by: 'k' } }, /needs two inputs/],
    [{ group: { by: 'k' } }, /either "size" or "quiet"/],
    [{ group: { by: 'a-b', size: 2 } }, /group.by: must start with a letter/],
    [{ window: { size: '1m', slide: '2m' } }, /some values would lie in no window/],
    [{ window: { size: 60 } }, /duration with its unit/],
    [{ batch: { max: 2 }, gather: 'a' }, /does not go with "batch"/],
    [{ batch: { max: 2 }, snapshotPolicy: 'SlidingWindow' }, /snapshotPolicy: does not go with/],
    [{ gather: 'aa' }, /there is no task "aa"; did you mean "a"/],
    [{ gather: 'b' }, /the input a does not descend from "b"/],
    [{ inputs: [{ name: 'a', from: 'a', keep: 'latest' }] }, /nothing would start a run/],
    [{ inputs: [{ name: 'a', from: 'c' }] }, /^error \S+from: there is no task "c"[^\n]*$/],
    [
      { inputs: [{ name: 'a', from: 'a', minSequenceLength: 0 }] },
      /warning \S+minSequenceLength: is read as 1/,
    ],
  ];
  for (const [fields, message] of cases) assert.match(await problemsOf(tasksWith(fields)), message);
  const scattered = [drop('in'), splitter('split', 'in')];
  const gather = step('all', { a: 'x' }, { gather: 'split' });
  assert.match(
    await problemsOf([...scattered, step('x', { a: 'split' }, { batch: { max: 2 } }), gather]),
    /cannot be counted, since "x" has "batch"/,
  );
  assert.match(
    await problemsOf([...scattered, step('x', { a: 'split' }, { gather: 'split' }), gather]),
    /"x" has gathered them already/,
  );
  assert.is(
    await problemsOf([...scattered, step('y', { a: 'split' }), step('x', { a: 'split', b: 'y' }), gather]),
    '',
  );
});

test('shapes that would mix files are pointed to gather and join', async () => {
  const counted = step('all', { a: { from: 'x', requiredSequenceLength: 4 } });
  assert.match(
    await problemsOf([drop('in'), splitter('split', 'in'), step('x', { a: 'split' }), counted]),
    /^warning .*"gather: split"/,
  );
  const watch = (name) => ({ name, type: 'FolderWatch', options: { path: name } });
  assert.match(
    await problemsOf([watch('a'), watch('b'), step('both', BOTH)]),
    /^warning .*a and b are paired in the order of arrival.*"join: /,
  );
  assert.match(
    await problemsOf([drop('a'), splitter('b', 'a'), step('both', BOTH)]),
    /^warning .*not one to one/,
  );
  assert.is(await problemsOf(tasksWith({}, BOTH)), '');
});

test('a key that nothing gives to an input is pointed out', async () => {
  const watch = (name, pattern) => ({ name, type: 'FolderWatch', options: { path: name, pattern } });
  const joined = (b) => [watch('a', '{sample}.txt'), ...b, step('both', BOTH, { join: { by: 'sample' } })];
  const query = (options) => ({ name: 'b', type: 'JQ', inputs: [{ name: 'in', from: 'c' }], options });
  const lacking = /^warning .*join.*: no value of the input b gets the key "sample".*\{sample\}[^\n]*$/;
  for (const b of [
    [watch('b', '{sampel}.csv')],
    [watch('b', '*.{sample,csv}')],
    [watch('b', undefined)],
    [watch('c', '*'), query({ query: '.' })],
    [watch('c', '*'), watch('d', '{sample}'), step('b', { c: 'c', d: { from: 'd', keep: 'latest' } })],
  ])
    assert.match(await problemsOf(joined(b)), lacking);
  for (const b of [
    [watch('b', '{run}/{sample}.csv')],
    [drop('b')],
    [watch('c', '{sample}.csv'), splitter('b', 'c')],
    [watch('c', '*'), query({ query: '.', keys: '{sample: .id}' })],
  ])
    assert.is(await problemsOf(joined(b)), '');
  for (const policy of [{ group: { by: 'k', size: 2 } }, { window: { by: 'k', size: '1m' } }])
    assert.match(await problemsOf([watch('a', '*'), step('work', { a: 'a' }, policy)]), /gets the key "k"/);
});

test.run();
