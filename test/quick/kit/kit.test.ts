import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { type StandIn, testPipeline } from '../../../testing.ts';
import { fileDrop, IN, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('the testing kit', { timeoutMs: 180_000 });

const ROOT = fileURLToPath(new URL('../../..', import.meta.url));
const manifestOf = (...tasks: object[]) => JSON.stringify(pipeline('p', [fileDrop(), ...tasks]));
const echo: StandIn = ({ inputs }) => ({ out: Object.values(inputs).flat().join('+') });
const AUTO = [{ name: 'out', ready: 'Auto' }];

async function refusal(promise: Promise<unknown>): Promise<string> {
  return promise.then(
    () => assert.unreachable('it should have been refused') as never,
    (error: Error) => error.message,
  );
}

test('windows, fan-out and joins work as in the agent, with true lineage', async () => {
  const window = shell('window', { in: { from: 'drop', requiredSequenceLength: 2 } }, '', {
    snapshotPolicy: 'SlidingWindow',
  });
  const flow = await testPipeline(manifestOf(window, shell('join', { a: 'drop', b: 'window' }, '')), {
    window: echo,
    join: echo,
  });
  const ids = await flow.push('drop/out', 'x', 'y', 'z');
  assert.equal(await flow.results('join/out'), ['x+x+y', 'y+y+z']);
  assert.equal(
    (await flow.values('window/out')).map(({ inputs }) => inputs.in),
    [ids.slice(0, 2), ids.slice(1)],
  );
});

test('a stand-in gets bytes and the rendered command, and may take real time', async () => {
  const commands: unknown[] = [];
  const flow = await testPipeline(manifestOf(shell('copy', 'drop', `cp ${IN} ${OUT}`, { timeout: '1s' })), {
    async copy({ bytes, command }) {
      commands.push(command[2]);
      await setTimeout(30);
      return { out: bytes.in?.[0] ?? '' };
    },
  });
  await flow.push('drop/out', Uint8Array.of(0, 255));
  assert.equal([...((await flow.values('copy/out'))[0]?.bytes ?? [])], [0, 255]);
  assert.match(String(commands), /^cp \/koalja\/inputs\/in\/0\/\S+ \/koalja\/outputs\/out\/output$/);
});

test('a throw is retried and then set aside, and so is a missing output', async () => {
  const flow = await testPipeline(manifestOf(shell('picky', 'drop', '', { retries: 1 })), {
    picky({ inputs }) {
      if (inputs.in?.[0] === 'bad') throw new Error('cannot read that');
      return inputs.in?.[0] === 'mute' ? undefined : { out: 'fine' };
    },
  });
  await flow.push('drop/out', 'bad', 'good', 'mute');
  assert.equal(await flow.results('picky/out'), ['fine']);
  const [thrown, mute] = await flow.failed();
  assert.equal(thrown, { task: 'picky', attempts: 2, reason: 'cannot read that' });
  assert.match(mute?.reason ?? '', 'did not write its output out');
});

test('every launch policy takes a stand-in, and an Auto output takes any number of values', async () => {
  const twice: StandIn = ({ inputs }) => ({
    out: inputs.in?.[0] === 'none' ? [] : [`${inputs.in?.[0]}1`, `${inputs.in?.[0]}2`],
  });
  for (const fields of [
    {},
    { warm: true },
    { cache: true },
    { launchPolicy: 'Custom' },
    { launchPolicy: 'Restart' },
  ]) {
    const flow = await testPipeline(manifestOf(shell('twice', 'drop', '', { ...fields, outputs: AUTO })), {
      twice,
    });
    for (const text of ['a', 'none', 'b']) await flow.push('drop/out', text);
    assert.equal(await flow.results('twice/out'), ['a1', 'a2', 'b1', 'b2'], JSON.stringify(fields));
  }
});

test('pure built-in steps run, sources stay idle, and a sink writes nothing', async () => {
  const manifest = readFileSync(join(ROOT, 'examples/folder-to-folder.yaml'), 'utf8');
  const saved: unknown[] = [];
  const watched = await testPipeline(manifest, { save: ({ inputs }) => void saved.push(inputs.title) });
  await watched.push('watch', '{"title": "Hello"}');
  assert.equal(saved, [['"Hello"']]);

  const plain = await testPipeline(manifest);
  await plain.push('watch', '{"title": "Hello"}');
  assert.equal([await plain.results('pick'), await plain.failed()], [['"Hello"'], []]);
  assert.not.ok(existsSync('inbox') || existsSync('outbox'));
});

test('mistakes in a test are refused by name', async () => {
  const manifest = manifestOf(shell('work', 'drop', ''));
  assert.match(
    await refusal(testPipeline(manifest.replace('drop/out', 'drop/oot'), { work: echo })),
    /^manifest:1:\d+: spec.links\[0\]/,
  );
  assert.match(
    await refusal(testPipeline('name: web\nspec: { containers: [{ name: a, image: b }] }')),
    'exactly one pipeline',
  );
  assert.match(await refusal(testPipeline(manifest)), 'the task work needs a stand-in');
  assert.match(await refusal(testPipeline(manifest, { work: echo, wrok: echo })), '"wrok" fits no task');

  const flow = await testPipeline(manifest, { work: echo });
  assert.match(await refusal(flow.push('p/drop/out', 'x')), 'task/output');
  assert.match(await refusal(flow.results('work/oot')), 'no output of p/work is named "oot"');
  for (const [returned, words] of [
    [{ oot: 'x' }, 'none of its outputs'],
    [{ out: ['x'] }, 'not ready: Auto'],
    [{ out: 3 }, 'neither text nor bytes'],
    ['x', 'must return an object'],
  ] as const) {
    const wrong = await testPipeline(manifest, { work: () => returned as any });
    assert.match(await refusal(wrong.push('drop/out', 'x')), words);
  }
});

test('a cycle that never ends is an error, not a hang', async () => {
  const loop = shell('loop', { in: 'drop', again: { from: 'loop', mergeInto: 'in' } }, '');
  const flow = await testPipeline(manifestOf(loop), { loop: echo }, { maxRuns: 20 });
  assert.match(await refusal(flow.push('drop/out', 'x')), 'did not come to rest within 20 runs');
});

test("the manual's example passes against the built package", async (context) => {
  const blocks = (page: string, language: string) =>
    readFileSync(join(ROOT, 'docs', page), 'utf8')
      .split(`\`\`\`${language}\n`)[1]
      ?.split('```')[0] ?? '';
  const folder = tempDir(context, {
    'words.yaml': blocks('pipeline-manifest.md', 'yaml'),
    'words.test.mjs': blocks('testing-pipelines.md', 'js'),
  });
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/troupe-agent'));
  const { stdout } = await promisify(execFile)(process.execPath, ['words.test.mjs'], { cwd: folder });
  assert.match(stdout, 'pass 1');
});

test.run();
