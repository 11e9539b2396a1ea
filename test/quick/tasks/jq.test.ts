import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import * as assert from 'uvu/assert';
import { testPipeline } from '../../../testing.ts';
import { accepted, refused } from '../../support/manifests/read.ts';
import { runProgram } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { embedded } from '../../support/tasks/agent.ts';
import { manifestOf } from '../../support/tasks/manifest.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { until } from '../../support/wait.ts';

const test = suite('JQ', { needs: ['nats'] });

const drop = { name: 'in', type: 'FileDrop' };
const jq = (name, from, options, more = {}) => ({
  name,
  type: 'JQ',
  inputs: [{ name: 'in', from }],
  options,
  ...more,
});
const lone = (options, more = {}) => manifestOf('p', [drop, jq('q', 'in', options, more)]);

/** One snapshot of these contents. */
async function query(context, options, contents, overrides = {}) {
  const { value, run } = steps(context);
  const values = [];
  for (const content of contents) values.push(await value(content));
  const reasons = [];
  const setAside = (_, reason) => void reasons.push(reason);
  return { ...(await run('JQ', options, values, { setAside, ...overrides })), reasons };
}

async function agentWith(context, tasks) {
  const agent = await embedded(context);
  await agent.apply('p', [drop, ...tasks]);
  const failed = async () => {
    const all = [];
    for await (const each of agent.control.failed({})) all.push(each);
    return all;
  };
  const atLeast = (count, list) =>
    until(async () => (await list()).length >= count && list(), { what: `${count}` });
  return {
    ...agent,
    failed,
    push: (text, traits = {}) =>
      agent.control.push({
        to: { pipeline: 'p', task: 'in', output: 'out' },
        bytes: [Buffer.from(text)],
        ...traits,
      }),
    results: (task, count) => atLeast(count, () => agent.values('p', task)),
    failures: (count) => atLeast(count, failed),
  };
}

test('each result is a value that names its own parent, and numbers keep their digits', async (context) => {
  const contents = ['{"n":[9007199254740993, 1.10]}', '{"n":[]}', '{"n":[0.1234567890123456789012,"é\\n"]}'];
  const { texts, payloads } = await query(context, { query: '.n[] # a comment \\' }, contents);
  assert.equal(texts, ['9007199254740993', '1.10', '0.1234567890123456789012', '"é\\n"']);
  assert.equal(
    payloads.map((each: any) => each.parent),
    ['k-i1', 'k-i1', 'k-i3', 'k-i3'],
  );
  const raw = await query(context, { query: '-1, " a ", "", {a: .}', raw: 'true' }, ['1.0']);
  assert.equal(raw.texts, ['-1', ' a ', '', '{"a":1.0}']);
});

test('readings as devices send them', async (context) => {
  const { texts, reasons } = await query(context, { query: '.t' }, [
    '\uFEFF{"t":1}',
    '{"t":2}\r\n\r\n{"t":3}\r\n',
    Buffer.from('\uFEFF{\n "t": 4\n}', 'utf16le'),
    `{"t":5,"pad":"${'x'.repeat(300_000)}"}`,
  ]);
  assert.equal([texts, reasons], [['1', '2', '3', '4', '5'], []]);
});

test('each bad value fails alone, with its cause', async (context) => {
  const bad: [string | Buffer, RegExp][] = [
    ['', /^the value k-i\d+ is empty/],
    ['\uFEFF \n', /is empty/],
    ['{"t":', /is not JSON/],
    ['{"t":nan}', /is not JSON/],
    ['1 2', /is not JSON/],
    ['1]] [[{},[2', /is not JSON/],
    ['{"t":1}\0', /is not JSON/],
    ['{"t":1}\n{"t":2,}\n{"t":3}', /^line 2 of the value k-i\d+ is not JSON/],
    ['":1}\n{"t":3}', /^line 1 of the value/],
    [Buffer.from('{"t":"é"}', 'latin1'), /not UTF-8/],
    [Buffer.from('{"t":1}', 'utf16le'), /UTF-16/],
    ['{"t":"\\ud800"}', /half of a surrogate pair/],
    ['['.repeat(6000) + ']'.repeat(6000), /nested deeper/],
    [' '.repeat(17 * 2 ** 20), /limit of 16 MiB/],
    ['{"t":"x"}', /^the query fails on the value k-i\d+: string \("x"\) and number \(1\) cannot be added/],
  ];
  const contents = bad.flatMap(([content], index) => [content, `{"t":${index}}`]);
  const { texts, reasons } = await query(context, { query: '.t + 1' }, contents);
  assert.equal(
    texts,
    bad.map((_, index) => String(index + 1)),
  );
  assert.is(reasons.length, bad.length);
  for (const [index, [, cause]] of bad.entries()) assert.match(reasons[index], cause);
});

test("the manual's query keeps a cell from being a formula", async (context) => {
  const page = readFileSync(new URL('../../../docs/jq.md', import.meta.url), 'utf8');
  const options = { query: /def cell:[^`]*/.exec(page)[0], raw: 'true', lines: 'true' };
  const contents = ['{"sensor":"=1+1","note":"\\t@a","temp":-1.50}', '{"sensor":"a-b"}'];
  assert.equal((await query(context, options, contents)).texts, [`"'=1+1","'\t@a",-1.50\n"a-b",,\n`]);
});

test('keys and times', async (context) => {
  const options = { query: '.', keys: '{id}', time: '.t' };
  const good = [
    ['"2026-03-01T13:00:59.5+01:00"', '2026-03-01T12:00:59.500Z'],
    ['1772366459', '2026-03-01T12:00:59.000Z'],
    ['1772366459.9996', '2026-03-01T12:00:59.999Z'],
    ['1772366459.001', '2026-03-01T12:00:59.001Z'],
    ['1772366459123', '2026-03-01T12:00:59.123Z'],
    ['"1772366459123"', '2026-03-01T12:00:59.123Z'],
  ];
  const { payloads } = await query(
    context,
    options,
    good.map(([t]) => `{"id":9007199254740993,"t":${t}}`),
  );
  assert.equal(
    payloads.map(({ time, keys }) => [time, keys]),
    good.map(([, time]) => [time, { id: '9007199254740993' }]),
  );

  const bad: [string, RegExp][] = [
    ['{"id":1,"t":"2026-03-01T12:00:00"}', /with its zone/],
    ['{"id":1,"t":"20260301"}', /with its zone/],
    ['{"id":1,"t":1772366459123456}', /neither seconds nor milliseconds/],
    ['{"id":1}', /"time" must give a time, and gave null/],
    ['{"t":1772366459}', /the key "id" must be text or a number, and is null/],
    ['7', /the option "keys": Cannot index number/],
  ];
  const { texts, reasons } = await query(
    context,
    options,
    bad.map(([content]) => content),
  );
  assert.equal(texts, []);
  for (const [index, [, cause]] of bad.entries()) assert.match(reasons[index], cause);
});

test('names and keys are variables, and never query text', async (context) => {
  const { value, run } = steps(context);
  const name = '") | error("\\(1)';
  const window = { start: '2026-03-01T12:00:00.000Z', end: '2026-03-01T12:01:00.000Z' };
  const values = [{ ...(await value('1', name)), keys: { k: name }, time: window.start }, await value('2')];
  const { texts } = await run('JQ', { query: '[$name, $keys, $time, $window]' }, values, { window });
  assert.equal(
    texts.map((text) => JSON.parse(text)),
    [
      [name, { k: name }, window.start, window],
      [null, {}, values[1].createdAt, window],
    ],
  );
});

test("a query reaches neither the agent's environment nor another value", async (context) => {
  const seen = await query(context, { query: '[env, $ENV, input_filename]' }, ['1']);
  assert.equal(seen.texts, ['[{},{},null]']);
  for (const word of ['input', 'inputs', 'halt', 'halt_error']) {
    const { texts, reasons } = await query(context, { query: `if . == 1 then ${word} end` }, ['1', '2']);
    assert.equal(texts, ['2']);
    assert.match(reasons[0], `${word} is not available`);
  }
});

test('a runaway ends at its deadline, alone, while timers go on', async (context) => {
  let ticks = 0;
  const timer = setInterval(() => ticks++, 10);
  context.defer(() => clearInterval(timer));
  const { texts, reasons } = await query(context, { query: 'until(. > 0; .)' }, ['1', '0', '2'], {
    timeoutMs: 3000,
  });
  assert.equal(
    [texts, reasons],
    [['1', '2'], ['the query fails on the value k-i2: it did not end within 1.5 s']],
  );
  assert.ok(ticks > 20, `${ticks} ticks`);
});

test('a value that uses up the memory fails alone', async (context) => {
  const { texts, reasons } = await query(context, { query: '"x" * . | length' }, ['1', '400000000', '2']);
  assert.equal(texts, ['1', '2']);
  assert.match(reasons[0], /k-i2: it needs more than jq's 256 MiB/);
});

test('a bad expression fails at validation, with its place', async () => {
  await refused(
    lone({ query: '.a |\n nope(1)' }),
    /m\.yaml:1.*options\.query: is not valid jq: nope\/1 is not defined, line 2/,
  );
  await refused(lone({ query: '.) | (.' }), /is not valid jq: syntax error/);
  await refused(lone({ query: '.', time: '$nope' }), /options\.time: is not valid jq: \$nope is not defined/);
  await refused(lone({ query: '.', keys: '{a' }), /options\.keys: is not valid jq/);
  await refused(lone({ query: 'import "a" as $a; $a' }), /module not found/);
  await refused(lone({ query: 'module {}; .' }), /cannot use modules/);
  await refused(lone({ query: '.', slurp: 'yes' }), /must be true or false/);
  const concurrency = async (more) =>
    (await accepted(lone({ query: 'repeat($keys)', raw: true }, more))).tasks.map((task) => task.concurrency);
  assert.equal(
    [await concurrency({}), await concurrency({ concurrency: 2 })],
    [
      [1, 4],
      [1, 2],
    ],
  );
});

test('no library is loaded before its type is used', async () => {
  const script = `
    import { register } from 'node:module';
    const hook = 'export const resolve = (name, _, next) => /^jq-wasm|thread.js$|aws4fetch/.test(name) ? Promise.reject(new Error(name)) : next(name)';
    register('data:text/javascript,' + encodeURIComponent(hook));
    const { manifestReader, taskTypesFor } = await import(process.argv[1]);
    await manifestReader.readTogether([{ file: 'm', bytes: Buffer.from(process.argv[2]) }], {});
    for (const type of ['JQ', 'S3Sink']) await taskTypesFor().get(type)().catch(({ message }) => console.log(message));`;
  const registry = fileURLToPath(new URL('../../../dist/assembly/task-types.js', import.meta.url));
  const printed = await runProgram(process.execPath, [
    '--input-type=module',
    '-e',
    script,
    registry,
    manifestOf('p', [drop]),
  ]);
  assert.equal(printed.split('\n'), ['./thread.js', 'aws4fetch']);
});

test('it runs in a test of a pipeline, where a bad value costs one attempt', async () => {
  const pipeline = await testPipeline(lone({ query: 'select(.t > 1) | .t' }), {});
  await pipeline.push('in/out', '{"t":1}', '{', '{"t":2}');
  assert.equal(await pipeline.results('q/out'), ['2']);
  assert.equal(
    (await pipeline.failed()).map(({ attempts }) => attempts),
    [1],
  );
});

test('a batch becomes one CSV value, and its bad values are set aside one by one, for a retry', async (context) => {
  const csv = (query) => jq('csv', 'in', { query, raw: true, header: 'id,t' }, { batch: { max: 4 } });
  const agent = await agentWith(context, [csv('[.id, .t] | @csv')]);
  const ids = [];
  for (const text of ['{"id":"a\\"","t":1.10}', '{"id":"b","t":[2]}', 'oops', '{"id":"d","t":4}'])
    ids.push(await agent.push(text, { keys: { site: text === 'oops' ? 'x' : 'oslo' } }));

  const [rows] = await agent.results('csv', 1);
  assert.is(rows.text, 'id,t\n"a""",1.10\n"d",4\n');
  assert.equal([rows.inputs, rows.keys], [{ in: [ids[0], ids[3]] }, { site: 'oslo' }]);
  const failed = await agent.failures(2);
  assert.equal(
    failed.map(({ inputs }) => inputs.in.map(({ id }) => id)),
    [[ids[1]], [ids[2]]],
  );
  assert.match(failed[0].reason, /is not valid in a csv row/);
  await until(() => agent.logged.some((line) => line.includes('2 values of snapshot 1 are set aside')));

  await agent.apply('p', [drop, csv('[.id, .t] | flatten | @csv')]);
  await agent.control.retry({ id: failed[0].id });
  await agent.control.discard({ id: failed[1].id });
  assert.is((await agent.results('csv', 2))[1].text, 'id,t\n"b",2\n');
  assert.equal(await agent.failed(), []);
});

test('a bad value of a window is set aside, and a retry does not make that window again', async () => {
  const pipeline = await testPipeline(lone({ query: 'length', slurp: true }, { window: { size: '1m' } }));
  const at = (content, minute) => ({ content, time: `2026-03-01T12:0${minute}:00Z` });
  await pipeline.push('in/out', at('1', 0), at('{', 0), at('2', 0), at('3', 1));
  await pipeline.retry('q');
  assert.equal(await pipeline.results('q/out'), ['2']);
  assert.match((await pipeline.failed())[0].reason, 'the value is late');
});

test('a batch of nothing but bad values loses none of them', async (context) => {
  const agent = await agentWith(context, [
    jq('q', 'in', { query: '.', slurp: true }, { batch: { max: 150 } }),
  ]);
  const warnings = [];
  const warned = (warning) => void warnings.push(warning.message);
  const ids = await Promise.all(Array.from({ length: 149 }, () => agent.push('{')));
  process.on('warning', warned);
  context.defer(() => process.off('warning', warned));
  ids.push(await agent.push(''));
  const failed = await agent.failures(150);
  assert.equal(new Set(failed.map(({ inputs }) => inputs.in[0].id)), new Set(ids));
  assert.equal([await agent.values('p', 'q'), warnings], [[], []]);
});

test('readings are cleaned, and give a mean for each sensor and minute', async (context) => {
  const agent = await agentWith(context, [
    jq('clean', 'in', { query: 'select(.t | type == "number")', keys: '{sensor}', time: '.at' }),
    jq(
      'mean',
      'clean',
      { query: '[$keys.sensor, $window.start[11:16], (map(.t) | add / length)]', slurp: true },
      { window: { size: '1m', by: 'sensor' } },
    ),
  ]);
  const reading = (sensor, second, t) => agent.push(JSON.stringify({ sensor, at: 1772366400 + second, t }));
  for (const [sensor, second, t] of [
    ['a', 0, 1],
    ['b', 5, 10],
    ['a', 30, 'hot'],
    ['a', 59, 2],
    ['a', 60, 7],
  ])
    await reading(sensor, second, t);
  assert.equal((await agent.results('mean', 2)).map(({ text }) => text).sort(), [
    '["a","12:00",1.5]',
    '["b","12:00",10]',
  ]);
  assert.equal(await agent.failed(), []);
});

test('a gather is whole or set aside, and waits for a part that JQ has set aside', async (context) => {
  const agent = await agentWith(context, [
    { name: 'split', type: 'FileSplit', inputs: [{ name: 'in', from: 'in' }] },
    jq('direct', 'split', { query: 'add', slurp: true }, { gather: 'split' }),
    jq('twice', 'split', { query: '. * 2' }),
    jq('sum', 'twice', { query: 'add', slurp: true }, { gather: 'split' }),
  ]);
  await agent.push('1\noops\n3\n');
  await agent.push('10\n20\n');
  const failed = await agent.failures(2);
  assert.equal(failed.map(({ task, inputs }) => `${task} ${inputs.in.length}`).sort(), [
    'direct 3',
    'twice 1',
  ]);
  assert.equal(
    (await agent.results('direct', 1)).map(({ text }) => text),
    ['30'],
  );
  assert.equal(
    (await agent.results('sum', 1)).map(({ text }) => text),
    ['60'],
  );
});

test('a kept input is a variable, and stays with a value that is set aside', async (context) => {
  const inputs = [
    { name: 'in', from: 'in' },
    { name: 'scale', from: 'scale', keep: 'latest' },
  ];
  const agent = await agentWith(context, [
    { name: 'scale', type: 'FileDrop' },
    jq('q', 'in', { query: 'map(. * $kept.scale.by)', slurp: true }, { inputs, batch: { max: 3 } }),
  ]);
  await agent.push('{"by":3}', { to: { pipeline: 'p', task: 'scale', output: 'out' } });
  for (const text of ['1\n2', '', '3']) await agent.push(text);
  assert.is((await agent.results('q', 1))[0].text, '[3,6,9]');
  const [{ inputs: aside }] = await agent.failures(1);
  assert.equal([aside.in.length, aside.scale.length], [1, 1]);
});

test.run();
