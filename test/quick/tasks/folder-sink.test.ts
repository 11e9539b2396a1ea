import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { realDisk, run as runIn } from '../../support/files/stores.ts';
import { suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('FolderSink with fileName and onConflict');

function tree(folder: string) {
  const paths = fs.readdirSync(folder, { recursive: true }) as string[];
  const files = paths.filter((path) => fs.lstatSync(join(folder, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, fs.readFileSync(join(folder, path), 'utf8')]));
}

test('each value lands under its own name and keys, once', async (context) => {
  const { value, run } = steps(context);
  const path = tempDir(context);
  const odd = `it's $(x) & "y" #1: 😀${'é'.repeat(100)}.txt`;
  const values = [
    { ...(await value('1', 'a.txt')), keys: { run: 'r1' } },
    { ...(await value('2', odd)), keys: { run: 'r 2/deep' } },
    { ...(await value('3', 'a.txt')), keys: { run: 'r1' } },
  ];
  for (let repeat = 0; repeat < 2; repeat++) {
    await run('FolderSink', { path, fileName: '{{.keys.run}}/{{.name}}' }, values);
    await run('FolderSink', { path }, values.slice(1, 2));
    assert.deepEqual(tree(path), {
      'r1/a.txt': '1',
      [`r 2/deep/${odd}`]: '2',
      'r1/a-k-i3.txt': '3',
      [odd]: '2',
    });
  }
});

test('a name that would leave the folder fails with the cause', async (context) => {
  const { value, run } = steps(context);
  const top = tempDir(context, { 'out/file': 'mine', 'away/kept': 'theirs' });
  const path = join(top, 'out');
  fs.symlinkSync('../away', join(path, 'link'));
  for (const onConflict of ['keep', 'replace']) {
    for (const [name, message] of [
      ['../away/kept', /outside the folder/],
      [join(top, 'away/kept'), /inside the folder/],
      ['link/kept', /symbolic link/],
      ['file/x', /not a folder/],
      ['a//b', /no empty part/],
      ['x'.repeat(256), /more than 255 bytes/],
      ['.troupe-1/x', /kept for drafts/],
    ] as const) {
      const options = { path, onConflict, fileName: '{{.name}}' };
      await assert.rejects(run('FolderSink', options, [await value('x', name)]), {
        name: 'Refused',
        message,
      });
    }
  }
  fs.rmSync(join(path, 'link'));
  fs.symlinkSync('../away/kept', join(path, 'last'));
  await run('FolderSink', { path, onConflict: 'replace' }, [await value('new', 'last')]);
  assert.deepEqual(tree(top), { 'out/file': 'mine', 'out/last': 'new', 'away/kept': 'theirs' });
});

test('replace leaves the newest value, in any order, at once and repeated', async (context) => {
  const { value, run } = steps(context);
  const base = { ...(await value('')), name: 'sub/latest' };
  const at = (second: number) => `2026-01-01T00:00:0${second}.000Z`;
  // Oldest first: a late retry of an old input, parts of one run, and a replay.
  const ages = [
    { id: 'k-s12', time: at(1), createdAt: at(8) },
    { id: 'k-s9n9', time: at(2), createdAt: at(3) },
    { id: 'k-s9n10', time: at(2), createdAt: at(3) },
    { id: 'k-s10', time: at(2), createdAt: at(2) },
  ];
  const values = ages.map((age, rank) => ({ ...base, ...age, uri: `data:,${rank}`, size: 1 }));
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.shuffledSubarray(values, { minLength: 1 }), { minLength: 1, maxLength: 3 }),
      async (waves) => {
        const path = tempDir(context, { 'sub/latest': "the user's" });
        for (const wave of waves)
          await Promise.all(wave.map((each) => run('FolderSink', { path, onConflict: 'replace' }, [each])));
        const newest = Math.max(...waves.flat().map((each) => values.indexOf(each)));
        assert.deepEqual(tree(path), { 'sub/latest': `${newest}` });
      },
    ),
    { numRuns: 30, seed: 1 },
  );
});

test('replace swaps a folder that it wrote, and no other', async (context) => {
  const { files, value, run } = steps(context);
  const path = tempDir(context, { 'theirs/x': 'kept' });
  const options = { path, onConflict: 'replace' };
  for (const name of ['first', 'second']) {
    const { workspace, output } = await runIn(files);
    realDisk.write(`${output}/${name}`, name);
    await run('FolderSink', options, [await value(await workspace.store('out', 'output', true), 'tree')]);
  }
  await assert.rejects(run('FolderSink', options, [await value('x', 'theirs')]), /a folder is there/);
  assert.deepEqual(tree(path), { 'theirs/x': 'kept', 'tree/second': 'second' });
});

test.run();
