import { execFile } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { connect, headers } from 'nats';
import * as assert from 'uvu/assert';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { collect, filesIn } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('names, keys and time through the commands', {
  needs: ['nats', 'curl'],
  timeoutMs: 120_000,
});

const drop = { name: 'drop', type: 'FileDrop' };
const step = (name: string, shell: string, more = {}) => ({
  name,
  retries: 0,
  inputs: [{ name: 'in', from: 'drop' }],
  outputs: [{ name: 'out' }],
  executor: { image: 'busybox', command: ['sh', '-c', shell] },
  ...more,
});
const pipeline = (name: string, ...tasks: object[]) => ({
  apiVersion: 'koalja.aljabr.io/v1alpha1',
  kind: 'Pipeline',
  metadata: { name },
  spec: { tasks: [drop, ...tasks] },
});

test.before(async (context) => {
  context.agent = await startTestAgent(context, { args: ['--runtime', 'process', '--max-upload', '1MB'] });
});

const traitsOf = async (agent, of: string, ...flags: string[]) =>
  (await agent.json('values', of, ...flags)).map(({ name, keys, time, createdAt }) => [
    name,
    keys,
    time === createdAt ? 'stored' : time,
  ]);
const curl = async (cwd: string, ...args: string[]) =>
  JSON.parse((await promisify(execFile)('curl', ['--silent', '--noproxy', '*', ...args], { cwd })).stdout);

test('push, /drop and NATS all give them, and values filters by them', async (context) => {
  const { agent } = context;
  const cwd = tempDir(context, { 'a.csv': 'a', 'big.bin': 'x'.repeat(50_000) });
  const noon = '2026-03-01T12:00:00.000Z';
  await agent.apply(pipeline('in'));
  const set = ['--set', 'runId=北 1', '--set', 'n=a=b', '--time', '2026-03-01T13:00:00+01:00'];
  await agent.run(['push', ...set, 'in/drop', 'a.csv', 'big.bin'], { cwd });
  const url = `${agent.url}/drop/in/drop`;
  await curl(
    cwd,
    '-d',
    'x',
    '-H',
    'Troupe-Key-runId: 北 1',
    '-H',
    `troupe-time: ${noon}`,
    `${url}?key.n=%1B%5B2J&name=d/b.csv`,
  );
  const [access] = await agent.json('nats');
  const client = await connect({
    servers: access.url,
    user: access.user,
    pass: access.password,
    token: access.token,
  });
  context.defer(() => client.close());
  for (const given of [
    { 'Troupe-Key-runId': 'é', 'Troupe-Key-a-b': '1', 'Troupe-Time': 'noon' },
    { 'Troupe-Time': noon },
  ]) {
    const sent = headers();
    for (const [name, text] of Object.entries(given)) sent.set(name, text);
    await client.jetstream().publish('troupe.in.in.drop.out', 'x', { headers: sent });
  }
  await agent.control.drained({ name: 'in' });

  assert.equal(await traitsOf(agent, 'in/drop/out'), [
    ['a.csv', { runId: '北 1', n: 'a=b' }, noon],
    ['big.bin', { runId: '北 1', n: 'a=b' }, noon],
    ['d/b.csv', { runId: '北 1', n: '\x1b[2J' }, noon],
    [undefined, { runId: 'é' }, 'stored'],
    [undefined, {}, noon],
  ]);
  const warnings = (await agent.json('events')).filter(({ type }) => type === 'value.mislabelled');
  assert.is(warnings.length, 1);
  assert.match(warnings[0].message, /-i4 is stored without 2 headers .*"a-b"/);

  const names = async (...flags) => (await traitsOf(agent, 'in/drop', ...flags)).map(([name]) => name);
  assert.equal(await names('--name', '*.csv'), ['a.csv', 'd/b.csv']);
  assert.equal(await names('--name', 'd/*'), ['d/b.csv']);
  assert.equal(await names('--where', 'runId=北 1', '--where', 'n=a=b'), ['a.csv', 'big.bin']);
  const table = await agent.run(['values', 'in/drop']);
  assert.match(table, 'a.csv    runId="北 1" n="a=b"');
  assert.not.match(table, '\x1b');

  const follower = agent.spawn(['values', '--follow', '--json', '--where', 'late=yes', 'in/drop']);
  const longest = Object.fromEntries(Array.from({ length: 32 }, (_, n) => [`k${n}`, '北'.repeat(1024)]));
  const to = { pipeline: 'in', task: 'drop' };
  await agent.control.push({ to, bytes: [], keys: longest });
  const id = await agent.control.push({ to, bytes: [], keys: { late: 'yes' } });
  assert.is(JSON.parse(await until(() => follower.stdout())).id, id);

  assert.is((await agent.attempt(['push', '--set', '1=x', 'in/drop', 'a.csv'], { cwd })).code, 2);
  assert.match((await curl(cwd, '-d', 'x', `${url}?key.a=1&key.a=2`)).error, 'given twice');
  await agent.run(['push', '--key', 'k', '--set', 'a=1', 'in/drop', 'a.csv'], { cwd });
  const again = await agent.attempt(['push', '--key', 'k', '--set', 'a=2', 'in/drop', 'a.csv'], { cwd });
  assert.match(again.stderr, 'which has other keys');
});

test("a form's files become values together, or not at all", async (context) => {
  const { agent } = context;
  const cwd = tempDir(context, { 'ré.txt': 'one\r\n--', 'b.bin': 'b'.repeat(600_000), empty: '' });
  await agent.apply(pipeline('form'));
  const url = `${agent.url}/drop/form/drop`;
  const form = [
    '-H',
    'Idempotency-Key: k',
    '-F',
    'f=@ré.txt',
    '-F',
    'f=@b.bin',
    '-F',
    'g=@empty',
    '-F',
    'key.s=北',
    '-F',
    'submit=Go',
  ];
  const answer = await curl(cwd, ...form, `${url}?key.run=1`);
  assert.equal(await curl(cwd, ...form, `${url}?key.run=1`), answer);

  const refusal = async (...args) => (await curl(cwd, ...args, url)).error;
  assert.match(await refusal('-F', 'f=@ré.txt', '-F', 'key.a b=1'), '"a b" must start with a letter');
  assert.match(await refusal('-F', 'f=ré.txt'), 'holds no file');
  const chunked = ['-H', 'Transfer-Encoding: chunked'];
  assert.match(await refusal(...chunked, '-F', 'f=@b.bin', '-F', 'f=@b.bin'), '--max-upload');
  const part = (name: string, body: string) =>
    `--b\r\nContent-Disposition: form-data; name="f"; filename="${name}"\r\nContent-Type: application/octet-stream\r\n\r\n${body}\r\n`;
  const raw = (body: string) => [
    '-H',
    'Content-Type: multipart/form-data; boundary=b',
    '--data-binary',
    body,
  ];
  for (const body of [
    part('a', 'whole') + part('b', 'half'),
    `${part('a', 'whole')}--b\r\nContent-Dis`,
    'no form',
  ])
    assert.match(await refusal(...raw(body)), 'the form is broken');
  assert.match(await refusal(...raw(`${part('a', '').repeat(1001)}--b--`)), 'at most 1000');
  assert.match(await refusal('-H', 'Content-Type: multipart/form-data', '-d', 'x'), 'the form is broken');
  const unchosen = await curl(cwd, ...raw(`${part('', '')}${part('c', 'c')}--b--\r\n`), url);

  await agent.control.drained({ name: 'form' });
  const values = await agent.json('values', 'form/drop');
  assert.equal(
    values.map(({ id }) => id),
    [...answer.ids, unchosen['annotatedvalue-id']],
  );
  const keys = { run: '1', s: '北' };
  assert.equal(
    values.map(({ name, keys }) => [name, keys]),
    [
      ['ré.txt', keys],
      ['b.bin', keys],
      ['empty', keys],
      ['c', {}],
    ],
  );
  assert.equal(await agent.results('form/drop/out'), ['one\r\n--', 'b'.repeat(600_000), '', 'c']);
});

test('get writes each value once, inside the folder, and overwrites nothing', async (context) => {
  const { agent } = context;
  const cwd = tempDir(context, { 'out/mine.txt': 'mine' });
  mkdirSync(join(cwd, 'elsewhere'));
  symlinkSync('../elsewhere', join(cwd, 'out/link'));
  const folder =
    'o={{.outputs.out.path}}; mkdir -p $o/sub; cp {{.inputs.in.path}} $o/sub/f; chmod +x $o/sub/f; ln -s sub/f $o/l';
  await agent.apply(pipeline('get', step('folder', folder)));
  const names = [
    'a.txt',
    'a.txt',
    'mine.txt',
    '../up',
    '/abs/x',
    'link/x',
    'a.txt/below',
    undefined,
    `${'北'.repeat(200)}.csv`,
  ];
  const ids: string[] = [];
  for (const [n, name] of names.entries())
    ids.push(
      await agent.control.push({ to: { pipeline: 'get', task: 'drop' }, bytes: [Buffer.from(`${n}`)], name }),
    );
  await agent.control.drained({ name: 'get' });

  const printed = await agent.run(['get', 'get/drop', '--to', 'out'], { cwd });
  assert.is(await agent.run(['get', 'get/drop', '--to', 'out'], { cwd }), printed);
  assert.equal(filesIn(cwd), {
    'out/mine.txt': 'mine',
    'out/a.txt': '1',
    [`out/a.${ids[0]}.txt`]: '0',
    [`out/mine.${ids[2]}.txt`]: '2',
    'out/_/up': '3',
    'out/abs/x': '4',
    [`out/link.${ids[5]}/x`]: '5',
    [`out/a.${ids[6]}.txt/below`]: '6',
    [`out/${ids[7]}`]: '7',
    [`out/${'北'.repeat(61)}.csv`]: '8',
  });

  for (const _ of [1, 2]) await agent.run(['get', 'get/folder', '--name', 'a.txt', '--to', 'dirs'], { cwd });
  assert.is(readdirSync(join(cwd, 'dirs')).length, 2);
  assert.is(readlinkSync(join(cwd, 'dirs/a.txt/l')), 'sub/f');
  assert.is(readFileSync(join(cwd, 'dirs/a.txt/l'), 'utf8'), '1');
  assert.ok(statSync(join(cwd, 'dirs/a.txt/sub/f')).mode & 0o100);
});

test('retry --all and discard --all take what is set aside in their pipeline or task, once', async (context) => {
  const { agent } = context;
  await agent.apply(pipeline('all', step('a', 'exit 3'), step('b', 'exit 4')));
  for (const sample of 'AB')
    await agent.control.push({
      to: { pipeline: 'all', task: 'drop' },
      bytes: [],
      name: 'f',
      keys: { sample },
    });
  const failed = async () => {
    await agent.control.drained({ name: 'all' });
    return collect(agent.control.failed({}));
  };
  const before = (await failed()).map(({ id }) => id);
  assert.match(await agent.run(['failed']), /all\/a .* f +sample=A /);
  assert.is(await agent.run(['retry', '--all', 'all/a']), '2 snapshots will run again\n');
  assert.equal(
    (await failed()).map(({ id, task, keys }) => [task, keys.sample, before.includes(id)]),
    [
      ['a', 'A', false],
      ['a', 'B', false],
      ['b', 'A', true],
      ['b', 'B', true],
    ],
  );
  assert.is((await agent.attempt(['discard', '--all', 'all/c'])).code, 1);
  assert.is((await agent.attempt(['discard'])).code, 2);
  const offers = (...words) =>
    troupe(['complete', '--', '--state-dir', agent.stateDir, ...words]).then(({ stdout }) => stdout);
  assert.is(await offers('retry', '--all', 'al'), 'all\nall/drop\nall/a\nall/b\n');
  assert.is(await offers('get', 'all/d'), 'all/drop\n');
  assert.is(await agent.run(['discard', '--all']), '4 snapshots discarded\n');
  assert.equal(await failed(), []);
});

test('a value shows no inner records, and its many parents only when asked', async (context) => {
  const { agent } = context;
  const PARTS = 150;
  const split = {
    name: 'split',
    type: 'FileSplit',
    inputs: [{ name: 'in', from: 'drop' }],
    options: { lines: '1' },
  };
  const merge = step('merge', '', {
    outputs: [{ name: 'out', each: '*' }],
    executor: { image: 'busybox', script: 'cp "$in"/* "$out"' },
    inputs: [{ name: 'in', from: 'split' }],
    gather: 'split',
  });
  await agent.apply(pipeline('many', split, merge));
  await agent.drop('many/drop', 'x\n'.repeat(PARTS));
  await agent.control.drained({ name: 'many' });
  const [part] = await agent.json('values', 'many/split');
  const [result] = await agent.json('values', 'many/merge');
  assert.equal([part.descent, result.parents, result.parentCount], [undefined, undefined, PARTS]);
  assert.is((await agent.control.value({ id: result.id })).inputs.in.length, PARTS);
  assert.is((await agent.json('lineage', '--forwards', part.id))[0].inputs.in.length, PARTS);
});

test.run();
