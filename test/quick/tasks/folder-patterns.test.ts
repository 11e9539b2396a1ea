import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { patternFault } from '../../../adapters/task-types/folder-watch/captures.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { source } from '../../support/tasks/contexts.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('FolderWatch patterns');

/** Each file holds its own path. */
async function watching(scope: Scope, pattern: string, paths: string[]) {
  const path = tempDir(scope, Object.fromEntries(paths.map((each) => [each, each])));
  const watch = source(scope, 'FolderWatch', { path, pattern, settle: '10ms' });
  const unstarted = watch.catchUp;
  watch.start();
  await until(() => watch.catchUp !== unstarted);
  async function taken() {
    await watch.catchUp();
    return Object.fromEntries(watch.values.map(({ text, keys = {} }) => [text, keys]));
  }
  return { path, watch, taken };
}

test('a pattern takes exactly its files, with its captures as keys', async (context) => {
  const cases: [string, Record<string, object>, string[]][] = [
    [
      '{run}/{sample}_R1.txt',
      {
        '04 12/a_b_R1.txt': { run: '04 12', sample: 'a_b' },
        'r/é\n$(x)_R1.txt': { run: 'r', sample: 'é\n$(x)' },
      },
      ['a_R1.txt', 'r/a_R2.txt', 'r/s/a_R1.txt', 'r/_R1.txt', 'r/._a_R1.txt', '.git/a_R1.txt', 'r/a_R1xtxt'],
    ],
    ['*.{csv,tsv}', { 'a.csv': {}, 'b.tsv': {} }, ['c.txt', 'd/a.csv']],
    ['./{id}.{csv,tsv}', { 'a.b.csv': { id: 'a.b' } }, ['a.txt']],
    ['{id}_R1.csv', { 'a_R1.csv': { id: 'a' } }, ['a_R2.csv', 'd/a_R1.csv']],
    ['{id}/{id}_*', { 'a_b/a_b_1': { id: 'a_b' } }, ['a/b_1']],
    ['{a,b/c}/*', { 'a/1': {}, 'b/c/2': {} }, ['b/3', 'c/4']],
    ['in/**/{id}.csv', { 'in/a.csv': { id: 'a' }, 'in/x/y/b.csv': { id: 'b' } }, ['out/a.csv']],
    [
      '**',
      { a: {}, 'x/y/b': {} },
      ['__MACOSX/a', 'x/@eaDir/a', 'x/a.download/a', '.troupe-1/draft', 'x/a.tmp'],
    ],
    ['{.stash,lost+found}/*', { '.stash/a': {}, 'lost+found/b': {} }, ['.other/a']],
    ['\\{a\\}[{]*', { '{a}{1': {} }, ['b{1']],
    ['!*.log', { 'a.txt': {} }, ['a.log', 'd/a.txt']],
  ];
  for (const [pattern, expected, others] of cases) {
    const { taken } = await watching(context, pattern, [...Object.keys(expected), ...others]);
    assert.deepEqual(await taken(), expected, pattern);
  }
});

test('a pattern that cannot work is refused', () => {
  for (const [pattern, fault] of Object.entries({
    '../*': /inside the folder/,
    '/in/*': /inside the folder/,
    '{run}/': /cannot end in/,
    '{sample-id}.txt': /must start with a letter/,
    '{{a}.csv,x}': /in a list/,
    '{{.name}}': /no template/,
  }))
    assert.match(patternFault(pattern) ?? '', fault);
});

test('files of one name are told apart, through renames and open writers, and no link is followed', async (context) => {
  const { path, watch, taken } = await watching(context, '**/*', ['a/x', 'b/x']);
  fs.symlinkSync(tempDir(context, { y: 'outside' }), join(path, 'link'));
  fs.symlinkSync('..', join(path, 'a/loop'));
  await taken();
  assert.deepEqual(
    watch.values.map(({ name }) => name),
    ['x', 'x'],
  );

  fs.renameSync(join(path, 'a'), join(path, 'renamed'));
  for (const folder of ['c', 'd']) fs.mkdirSync(join(path, folder));
  const writer = fs.openSync(join(path, 'c/x'), 'w');
  fs.writeFileSync(join(path, 'd/x'), 'd/x');
  await watch.has(3);
  fs.writeSync(writer, 'c/x');
  fs.closeSync(writer);
  await taken();
  assert.deepEqual(watch.texts().slice(2), ['d/x', 'c/x']);
  assert.match(watch.omissions()[0]?.reason ?? '', /2 symbolic links/);
});

test('a drain fails on a file that cannot be read, after the others', async (context) => {
  const { path, watch, taken } = await watching(context, '*/*', ['a/x']);
  fs.mkdirSync(Buffer.concat([Buffer.from(`${path}/`), Buffer.of(0xe9)]));
  await assert.rejects(taken(), /cannot be read: its name is not UTF-8/);
  assert.deepEqual(watch.texts(), ['a/x']);
});

test.run();
