import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { realDisk, run as runIn } from '../../support/files/stores.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { steps } from '../../support/tasks/contexts.ts';

const test = suite('built-in steps');
const contents = (folder: string) =>
  Object.fromEntries(fs.readdirSync(folder).map((name) => [name, realDisk.readText(join(folder, name))]));

test('FileSplit gives each line of each value in order, wherever the chunks end', async (context) => {
  const { files, value, run } = steps(context);
  const input = await value('unread');
  const chunk = fc.string({ unit: fc.constantFrom('a', '\r', '\n'), maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(fc.array(chunk), async (chunks) => {
      const lines = chunks.join('').split(/\r?\n/);
      if (lines.at(-1) === '') lines.pop();
      async function* read() {
        for (const text of chunks) yield Buffer.from(text);
      }
      const { texts } = await run('FileSplit', {}, [input, input], { files: { ...files, read } });
      assert.deepEqual(texts, [...lines, ...lines]);
    }),
    { numRuns: 500 },
  );
});

test('FileSplit takes lines of any length, and emits in batches', async (context) => {
  const { value, run } = steps(context);
  const lines = [
    'a'.repeat(256 * 1024 - 1),
    'b'.repeat(3e6),
    ...Array.from({ length: 1200 }, (_, n) => `${n}`),
  ];
  const { texts, batches, payloads } = await run('FileSplit', {}, [await value(lines.join('\r\n'))]);
  assert.deepEqual(texts, lines);
  assert.equal(batches.length, 3);
  assert.equal(payloads[2]?.uri, 'data:text/plain;base64,MA==');
});

test('FileSplit fails on a read error and on a folder', async (context) => {
  const { files, value, run } = steps(context);
  async function* read() {
    yield Buffer.from('one\ntw');
    throw new Error('read error');
  }
  await assert.rejects(run('FileSplit', {}, [await value('')], { files: { ...files, read } }), /read error/);
  const folder = await (await runIn(files)).workspace.store('out', '.', true);
  await assert.rejects(run('FileSplit', {}, [await value(folder)]), /is a folder/);
});

const DOCUMENT = `{ "items": [ {"url": "h\\u00e9", "n": 1.50}, 12345678901234567890 ,\n [ ] ], "é": null, "__proto__": 1, "": 2 }\n`;

test('JSONQuery gives the selected text verbatim', async (context) => {
  const { value, run } = steps(context);
  const input = await value(DOCUMENT);
  for (const [query, expected] of Object.entries({
    '.': DOCUMENT,
    '.items.[0].url': '"h\\u00e9"',
    'items..[0].n': '1.50',
    '.items.[0]': '{"url": "h\\u00e9", "n": 1.50}',
    '.items.[1:2]': '[12345678901234567890 ,\n [ ]]',
    '.items.[1:1].[0]': '12345678901234567890',
    '.é': 'null',
    '.__proto__': '1',
  })) {
    assert.deepEqual((await run('JSONQuery', { query }, [input])).texts, [expected], query);
  }
  const several = [await value('{"a":1}'), await value('{"a":2}')];
  assert.deepEqual((await run('JSONQuery', { query: '.a' }, several)).texts, ['1', '2']);
});

test('JSONQuery says why it selects nothing', async (context) => {
  const { value, run } = steps(context);
  for (const [json, query, message] of [
    [DOCUMENT, '.constructor', /the document has no key "constructor"/],
    [DOCUMENT, '.items.[3]', /\.items has a length of 3/],
    [DOCUMENT, '.items.[1:3]', /\.items has a length of 3/],
    [DOCUMENT, '.items.[2:1]', /backwards/],
    [DOCUMENT, '.items.url', /\.items is not an object/],
    [DOCUMENT, '.[0]', /not an array/],
    ['{"a": 1,\n "b": }', '.a', /not JSON: value expected at line 2, column 7/],
    ['{"a": 1} // no', '.', /not JSON/],
    ['[1,]', '.', /not JSON/],
    ['', '.', /not JSON/],
    [Buffer.from([0x22, 0xff, 0x22]), '.', /not UTF-8/],
    ['['.repeat(1e5), '.', /limit of 1000/],
  ] as const) {
    await assert.rejects(
      run('JSONQuery', { query }, [await value(json)]),
      { name: 'Refused', message },
      query,
    );
  }
  const huge = { ...(await value('1')), size: 2 ** 30 };
  await assert.rejects(run('JSONQuery', { query: '.' }, [huge]), /limit of 32 MiB/);
});

test('FolderSink writes each value under its name made safe, or its id', async (context) => {
  const { value, run } = steps(context);
  const path = join(tempDir(context), 'new/out');
  const names = [
    'résumé 1.txt',
    undefined,
    '../../up',
    '..',
    '-rf $x\n',
    '.hidden',
    `${'é'.repeat(300)}.csv`,
  ];
  const values = [];
  for (const [index, name] of names.entries()) values.push(await value(`${index}`, name));
  await run('FolderSink', { path }, values);
  assert.deepEqual(contents(path), {
    'résumé 1.txt': '0',
    'k-i2': '1',
    up: '2',
    '_.': '3',
    '_rf _x_': '4',
    _hidden: '5',
    [`${'é'.repeat(80)}.csv`]: '6',
  });
});

test('FolderSink never overwrites, and a repeat adds no copy', async (context) => {
  const { value, run } = steps(context);
  const path = tempDir(context, { 'mine.txt': "the user's" });
  const values = [
    await value('one', 'a.txt'),
    await value('two', 'a.txt'),
    await value('one', 'a.txt'),
    await value('four', 'mine.txt'),
    await value('five'),
  ];
  const expected = {
    'a-k-i2.txt': 'two',
    'a-k-i3.txt': 'one',
    'mine-k-i4.txt': 'four',
    'mine.txt': "the user's",
    'k-i5': 'five',
  };
  for (let repeat = 0; repeat < 2; repeat++) {
    for (const each of values) await run('FolderSink', { path }, [each]);
    assert.deepEqual(contents(path), { ...expected, 'a.txt': 'one' });
  }
  fs.rmSync(join(path, 'a.txt'));
  await run('FolderSink', { path }, values.slice(1));
  assert.deepEqual(contents(path), expected);
  fs.writeFileSync(join(path, 'k-i5'), 'edited');
  await assert.rejects(run('FolderSink', { path }, values.slice(4)), /k-i5 exists with other content/);
});

test('FolderSink keeps every one of many values that want one name at once', async (context) => {
  const { value, run } = steps(context);
  const path = tempDir(context);
  const texts = Array.from({ length: 20 }, (_, n) => `${n + 10}`);
  await Promise.all(texts.map(async (text) => run('FolderSink', { path }, [await value(text, 'same')])));
  assert.deepEqual(Object.values(contents(path)).sort(), texts);
});

test('FolderSink writes a folder once, and nothing of a payload that fails', async (context) => {
  const { files, value, run } = steps(context);
  const path = tempDir(context);
  const { workspace, output } = await runIn(files);
  realDisk.write(`${output}/file`, 'inside');
  const folder = await value(await workspace.store('out', 'output', true), 'tree');
  await run('FolderSink', { path }, [folder, folder]);
  async function copyTo(_uri: string, to: string) {
    realDisk.write(to, 'half');
    throw new Error('interrupted');
  }
  await assert.rejects(
    run('FolderSink', { path }, [await value('x')], { files: { ...files, copyTo } }),
    /interrupted/,
  );
  assert.deepEqual([fs.readdirSync(path), contents(join(path, 'tree'))], [['tree'], { file: 'inside' }]);
});

test.run();
