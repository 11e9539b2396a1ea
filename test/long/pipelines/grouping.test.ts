import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { drop, manifestOf, splitter, step } from '../../support/collecting.ts';
import { finalResults, range, startPipelineAgent, taskStatus } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('values that belong together', { needs: ['nats'], timeoutMs: 180_000 });

const script = (name, inputs, text, fields = {}) =>
  step(name, inputs, { retries: 0, executor: { image: 'busybox', script: text }, ...fields });
const query = (name, inputs, text, fields = {}) =>
  step(name, inputs, {
    retries: 0,
    executor: undefined,
    type: 'JSONQuery',
    options: { query: text },
    ...fields,
  });

async function started(context, tasks, pipelines = {}) {
  const agent = await startPipelineAgent(context, { settings: { pipelines } });
  await agent.apply(manifestOf(tasks), '--wait');
  return agent;
}

async function push(agent, task, items) {
  const files = items
    .map((item) => (typeof item === 'string' ? { text: item } : item))
    .map(({ text, ...traits }) => ({ contents: Buffer.from(text), ...traits }));
  const ids = [];
  for await (const id of agent.control.pushAll({ to: { pipeline: 'p', task, output: 'out' }, files }))
    ids.push(id);
  return ids;
}

async function valuesOf(agent, task) {
  await agent.control.drained({ name: 'p' });
  const values = [];
  for await (const value of agent.control.values({ of: { pipeline: 'p', task, output: 'out' } }))
    values.push(value);
  return values;
}

const results = (agent, task) => finalResults(agent, `p/${task}/out`, 150_000);
const keyed = (k, text = k) => ({ text, keys: { k } });
const bytesIn = (folder) =>
  readdirSync(folder, { recursive: true }).reduce(
    (sum, name) => sum + (statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0),
    0,
  );

test('a failure in one branch mixes no later sample, before or after it is discarded', async (context) => {
  const agent = await started(context, [
    drop('in'),
    query('id', { doc: 'in' }, '.id'),
    query('ph', { doc: 'in' }, '.ph'),
    script('report', { a: 'id', b: 'ph' }, 'echo $(cat "$a") $(cat "$b") > "$out"'),
  ]);
  const [, second] = await push(agent, 'in', ['{"id":1,"ph":7}', '{"id":2}', '{"id":3,"ph":5}']);
  assert.equal(await results(agent, 'report'), ['1 7\n', '3 5\n']);
  assert.match(await agent.run(['why', 'p/report']), `what came of ${second} lacks a value on the input b`);
  await agent.run(['discard', '--all']);
  await push(agent, 'in', ['{"id":4,"ph":6}']);
  assert.equal(await results(agent, 'report'), ['1 7\n', '3 5\n', '4 6\n']);
  const [partner, ...others] = await agent.json('failed');
  assert.equal([partner.task, partner.attempts, others], ['report', 0, []]);
  assert.match(partner.reason, 'gets nothing on the input b, since its snapshot was discarded');

  // One branch is made again, so the other's value must come again too.
  await agent.run(['replay', 'p/ph', (await valuesOf(agent, 'ph'))[0].id]);
  assert.equal((await results(agent, 'report')).slice(3), ['1 7\n']);
});

test('gathers nest, and a part that is stale is made again with all the others', async (context) => {
  const tasks = (mark) => [
    drop('in'),
    splitter('lines', 'in'),
    script(
      'words',
      { line: 'lines' },
      'n=10; for w in $(cat "$line"); do n=$((n+1)); printf %s "$w" > "$out/$n"; done',
      { outputs: [{ name: 'out', each: '*' }] },
    ),
    script('marked', { word: 'words' }, `{ cat "$word"; printf ${mark}; } > "$out"`, {
      concurrency: 3,
      warm: true,
    }),
    script('line', { parts: 'marked' }, '{ cat "$parts"/*; echo; } > "$out"', { gather: 'words' }),
    script('file', { parts: 'line' }, 'cat "$parts"/* > "$out"', { gather: 'lines' }),
  ];
  const agent = await started(context, tasks('.'));
  await push(agent, 'in', [
    { text: 'a b c\n \nd\n', name: 'one.txt', keys: { k: '1' } },
    ' \n',
    { text: 'e f', name: 'two.txt' },
  ]);
  assert.equal(await results(agent, 'file'), ['a.b.c.\nd.\n', 'e.f.\n']);
  assert.equal(
    (await valuesOf(agent, 'file')).map(({ name, keys }) => [name, keys]),
    [
      ['one.txt', { k: '1' }],
      ['two.txt', {}],
    ],
  );
  await agent.apply(manifestOf(tasks('+')), '--wait');
  await agent.run(['replay', 'p/marked', '--stale']);
  await agent.run(['replay', 'p/marked', '--stale']);
  assert.equal((await results(agent, 'file')).slice(2), ['a+b+c+\nd+\n', 'e+f+\n']);
  assert.match(await agent.run(['replay', 'p/marked', '--stale']), 'no stale result');
  assert.equal(
    [(await taskStatus(agent, 'p/line')).backlog, (await taskStatus(agent, 'p/file')).backlog],
    [0, 0],
  );
});

test('a gather that lacks a discarded part runs only when it is asked for by its id', async (context) => {
  const agent = await started(context, [
    drop('in'),
    splitter('lines', 'in'),
    query('n', { doc: 'lines' }, '.'),
    script('all', { parts: 'n' }, 'cat "$parts"/* > "$out"', { gather: 'lines' }),
  ]);
  await push(agent, 'in', ['1\n{\n3']);
  assert.equal(await results(agent, 'all'), []);
  await agent.run(['discard', '--all']);
  await agent.control.drained({ name: 'p' });
  await agent.run(['retry', '--all']);
  assert.equal(await results(agent, 'all'), []);
  const [{ id, reason }] = await agent.json('failed');
  assert.match(reason, 'lacks 1 discarded part');
  await agent.run(['retry', id]);
  assert.equal(await results(agent, 'all'), ['13']);
});

test('what is unmatched is set aside, and a retry gives it to the join again', async (context) => {
  const tasks = (wait) => [
    drop('a'),
    drop('b'),
    script('both', { a: 'a', b: 'b' }, 'cat "$a" "$b" > "$out"', { join: { by: 'k', wait } }),
  ];
  const agent = await started(context, tasks('300ms'));
  await push(agent, 'a', [keyed('A', 'a'), 'keyless']);
  const failed = await until(async () => (await agent.json('failed')).length === 2 && agent.json('failed'));
  assert.equal(failed.map(({ reason }) => reason).sort(), [
    'k="A" lacks a value on the input b, and has waited for 0.3s',
    'the value has no key k',
  ]);
  await agent.apply(manifestOf(tasks(undefined)), '--wait');
  await push(agent, 'b', [keyed('A', 'b'), keyed('B')]);
  await agent.run(['retry', '--all']);
  assert.equal(await results(agent, 'both'), ['ab']);
  await agent.run(['flush', 'p/both', '--set-aside']);
  assert.equal(
    (await agent.json('failed')).map(({ reason }) => reason),
    ['the value has no key k', 'k="B" lacks a value on the input a, and was flushed'],
  );
});

test('many open keys outlast retention and a kill, and a lost page is reported', async (context) => {
  const manifest = JSON.parse(
    manifestOf([
      drop('a'),
      drop('b'),
      query('both', { a: 'a', b: 'b' }, '.', { join: { by: 'k' }, concurrency: 16 }),
    ]),
  );
  manifest.spec.retention = { intermediates: { maxAge: '1ms' } };
  const agent = await startPipelineAgent(context, {
    settings: { pipelines: { retentionIntervalMs: 300, sweepGraceMs: 1000 } },
  });
  await agent.apply(manifest, '--wait');
  const bodyOf = (n) => JSON.stringify(n % 50 === 0 ? `${n}`.repeat(2000) : n);
  await push(
    agent,
    'a',
    range(600).map((n) => keyed(`${n}`, bodyOf(n))),
  );
  await until(async () => (await valuesOf(agent, 'a')).length === 0, { what: 'the trim' });
  await until(() => agent.log().includes('retention.swept'), { what: 'a sweep', timeoutMs: 5000 }).catch(
    () => {},
  );
  await agent.kill();
  await agent.start();
  await push(
    agent,
    'b',
    range(300).map((n) => keyed(`${n}`)),
  );
  assert.equal(await results(agent, 'both'), range(300).map(bodyOf));
  assert.match(await agent.run(['why', 'p/both']), /k="301" lacks a value on the input b[^]*290 more wait/);

  await agent.stop();
  const store = join(agent.stateDir, 'files');
  for (const name of readdirSync(store, { recursive: true }))
    if (/[0-9a-f]{40}/.test(name)) rmSync(join(store, name), { force: true });
  await agent.start();
  await until(() => /task\.lostWork.*some of the values that it had collected are lost/.test(agent.log()));
  await push(agent, 'a', [keyed('new', '"new"')]);
  await push(agent, 'b', [keyed('new')]);
  assert.is((await valuesOf(agent, 'both')).at(-1).keys.k, 'new');
});

test('a slot with a maximum takes what waits', async (context) => {
  const agent = await started(context, [
    drop('in'),
    script('count', { all: { from: 'in', maxSequenceLength: 15 } }, 'ls "$all" | wc -l > "$out"'),
  ]);
  await agent.run(['stop', 'p']);
  await push(agent, 'in', range(20).map(String));
  await until(async () => (await taskStatus(agent, 'p/in')).published === 20);
  await agent.run(['start', 'p']);
  assert.equal((await results(agent, 'count')).map(Number), [15, 5]);
});

test('values that give way under SwapNew4Old are counted', async (context) => {
  const agent = await started(context, [
    drop('a'),
    drop('b'),
    query('both', { a: 'a', b: 'b' }, '.', { snapshotPolicy: 'SwapNew4Old' }),
  ]);
  await push(agent, 'a', range(5).map(String));
  await agent.control.drained({ name: 'p' });
  await push(agent, 'b', ['0']);
  assert.equal(await results(agent, 'both'), ['5']);
  assert.is((await taskStatus(agent, 'p/both')).replaced, 4);
  assert.match(await agent.run(['why', 'p/both']), '4 values gave way to a newer one');
});

test('the parents of many results are stored once, and each result can name them', async (context) => {
  const each = { outputs: [{ name: 'out', each: '*' }], batch: { max: 1500 } };
  const agent = await started(context, [
    drop('in'),
    splitter('lines', 'in'),
    query('one', { all: { from: 'lines', requiredSequenceLength: 1500 } }, '.'),
    script('all', { all: 'lines' }, 'cp "$all"/* "$out"', each),
  ]);
  await push(agent, 'in', [range(1500).join('\n')]);
  const ids = (await valuesOf(agent, 'lines')).map(({ id }) => id);
  assert.equal(
    (await valuesOf(agent, 'one')).map(({ inputs }) => inputs),
    ids.map((id) => ({ all: [id] })),
  );
  const copies = await valuesOf(agent, 'all');
  assert.equal((await agent.control.value({ id: copies[1499].id })).inputs, { all: ids });
  let children = 0;
  for await (const _ of agent.control.lineage({ id: ids[7], forwards: true })) children++;
  assert.is(children, 1501);
  // With every parent in every result, each of the two outputs took 45 MB.
  assert.ok(bytesIn(join(agent.stateDir, 'nats')) < 12e6);
});

test('wide windows of inline values fit the journal at any concurrency', async (context) => {
  const inputs = { all: { from: 'in', requiredSequenceLength: 1000 } };
  const sum = step('wide', inputs, {
    snapshotPolicy: 'SlidingWindow',
    concurrency: 32,
    executor: { image: 'busybox', script: 'cat "$all"/* | wc -c > "$out"' },
  });
  const agent = await started(context, [drop('in'), sum]);
  await agent.run(['stop', 'p']);
  await push(
    agent,
    'in',
    range(1032).map((n) => `${n}`.padEnd(1000)),
  );
  await agent.run(['start', 'p']);
  assert.equal(
    (await results(agent, 'wide')).map(Number),
    range(33).map(() => 1_000_000),
  );
});

test.run();
