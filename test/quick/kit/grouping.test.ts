import assert from 'node:assert/strict';
import { type Run, testPipeline } from '../../../testing.ts';
import { suite } from '../../support/suite.ts';

const test = suite('the testing kit, with names, keys and time');

const manifestOf = (...tasks: object[]) =>
  JSON.stringify({
    apiVersion: 'koalja.aljabr.io/v1alpha1',
    kind: 'Pipeline',
    metadata: { name: 'p' },
    spec: {
      tasks: [
        { name: 'a', type: 'FileDrop' },
        { name: 'b', type: 'FolderWatch', options: { path: 'in' } },
        ...tasks,
      ],
    },
  });
const script = (name: string, from: string[], fields = {}, executor = {}) => ({
  name,
  retries: 0,
  inputs: from.map((task) => ({ name: `of_${task}`, from: task })),
  outputs: [{ name: 'out' }],
  executor: { image: 'busybox', script: 'echo > "$out"', ...executor },
  ...fields,
});
const joined = ({ inputs }: Run) => ({ out: Object.values(inputs).flat().join('+') });

test('a join shows what waits, sets it aside when its time has passed, and matches it after a retry', async () => {
  const runs: Run[] = [];
  const outputs = [{ name: 'out', fileName: '{{.keys.s}}.tsv' }];
  const flow = await testPipeline(
    manifestOf(script('pair', ['a', 'b'], { join: { by: 's', wait: '2d' }, outputs })),
    {
      pair: (run) => (runs.push(run), joined(run)),
    },
  );
  const upload = (name: string, s: string) => ({ content: name, name, keys: { s } });
  await flow.push('a', upload('x1', 'X'), upload('y1', 'Y'));
  await flow.push('b', upload('y2', 'Y'));
  assert.deepEqual(
    (await flow.values('pair')).map(({ text, name, keys }) => [text, name, keys]),
    [['y1+y2', 'Y.tsv', { s: 'Y' }]],
  );
  assert.deepEqual(
    [runs[0]?.keys, runs[0]?.values.of_b?.[0]?.name, runs[0]?.command],
    [{ s: 'Y' }, 'y2', []],
  );

  await flow.pass('47h');
  assert.deepEqual(await flow.waiting(), [{ task: 'pair', reason: 's="X" lacks a value on the input of_b' }]);
  await flow.pass('1h');
  assert.deepEqual(await flow.waiting(), []);
  assert.deepEqual(
    (await flow.failed()).map(({ name, keys, attempts }) => [name, keys, attempts]),
    [['x1', { s: 'X' }, 0]],
  );
  await flow.push('b', upload('x2', 'X'), upload('z2', 'Z'));
  assert.equal(await flow.retry('pair'), 1);
  assert.deepEqual(await flow.results('pair'), ['y1+y2', 'x1+x2']);

  await flow.flush({ setAside: true });
  assert.deepEqual([await flow.discard(), await flow.failed(), await flow.waiting()], [1, [], []]);
  await assert.rejects(flow.pass('soon'), /such as 5m/);
  await assert.rejects(flow.push('a', { content: '', keys: { 'a b': '' } }), /must start with a letter/);
});

test('a batch stays open over several pushes, until its time passes or it is flushed', async () => {
  const flow = await testPipeline(manifestOf(script('all', ['a'], { batch: { wait: '1m' } })), {
    all: joined,
  });
  for (const text of '12') await flow.push('a', text);
  assert.deepEqual(await flow.results('all'), []);
  await flow.pass(60_000);
  await flow.push('a', '3');
  await flow.flush();
  assert.deepEqual(await flow.results('all'), ['1+2', '3']);
});

test('secrets, volumes, files, logins and applications need not exist', async () => {
  const executor = {
    env: [{ name: 'TOKEN', fromSecret: 'absent' }],
    volumes: ['./absent:/ref:ro'],
    files: [{ filepath: '/run.sh', from: './absent.sh' }],
    auth: { username: 'me', fromSecret: 'login' },
  };
  const flow = await testPipeline(manifestOf(script('work', ['a'], { uses: ['db'] }, executor)), {
    work: joined,
  });
  await flow.push('a', 'x');
  assert.deepEqual(await flow.results('work'), ['x']);
});

test('a stand-in sees its window, however it is launched', async () => {
  for (const fields of [
    {},
    { warm: true },
    { launchPolicy: 'Custom', outputs: [{ name: 'out', ready: 'Auto' }], executor: { image: 'busybox' } },
  ]) {
    const flow = await testPipeline(manifestOf(script('sum', ['a'], { window: { size: '1m' }, ...fields })), {
      sum: ({ window, inputs }) => ({ out: `${window?.start.slice(11, 16)} ${inputs.of_a?.join()}` }),
    });
    await flow.push(
      'a',
      ...['00:10', '00:50', '01:00'].map((at) => ({ content: at, time: `2020-01-01T12:${at}Z` })),
    );
    await flow.flush();
    assert.deepEqual(await flow.results('sum'), ['12:00 00:10,00:50', '12:01 01:00']);
  }
});

test('an output with each gives the files that match, and a gather waits for the one that fails', async () => {
  let isMended = false;
  const manifest = manifestOf(
    script('split', ['a'], { outputs: [{ name: 'out', each: '**/*.txt' }] }),
    script('work', ['split']),
    script('merge', ['work'], { gather: 'split' }),
  );
  const flow = await testPipeline(manifest, {
    split: () => ({ out: { 'b/2.txt': '2', 'a.txt': '1', 'skipped.log': '' } }),
    work({ name }) {
      if (name === 'a.txt' && !isMended) throw new Error('not yet');
      return { out: name ?? '' };
    },
    merge: joined,
  });
  await flow.push('a', { content: '', name: 'whole' });
  assert.deepEqual(await flow.failed(), [{ task: 'work', attempts: 1, reason: 'not yet', name: 'a.txt' }]);
  assert.deepEqual(
    (await flow.waiting()).map(({ task }) => task),
    ['merge'],
  );
  isMended = true;
  await flow.retry();
  assert.deepEqual(
    (await flow.values('merge')).map(({ name, text }) => [name, text]),
    [['whole', 'a.txt+b/2.txt']],
  );

  const wrong = await testPipeline(manifest, { split: () => ({ out: 'x' }), work: joined, merge: joined });
  await assert.rejects(wrong.push('a', ''), /takes contents by file name/);
});

test.run();
