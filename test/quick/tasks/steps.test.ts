import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { renderTemplate, renderTemplateBytes } from '../../../machines/template/index.ts';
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
      const lines = chunks.join('').split(/\r\n|\r|\n/);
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

const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const MARKED = {
  'UTF-8': (text: string) => Buffer.from(`\uFEFF${text}`),
  'UTF-16LE': (text: string) => utf16(`\uFEFF${text}`),
  'UTF-16BE': (text: string) => utf16(`\uFEFF${text}`).swap16(),
};

test('text with a byte-order mark gives what the clean file gives', async (context) => {
  const { files, value, run } = steps(context);
  // Ċ and ਊ hold the byte of LF in UTF-16.
  const lines = ['1001', 'é Ċ ਊ 😀', '', '😀'.repeat(1500), 'last'];
  for (const [encoding, encode] of Object.entries(MARKED)) {
    const bytes = encode(lines.join('\r\n'));
    async function* read() {
      for (const byte of bytes) yield Uint8Array.of(byte);
    }
    for (const overrides of [{}, { files: { ...files, read } }])
      assert.deepEqual((await run('FileSplit', {}, [await value(bytes)], overrides)).texts, lines, encoding);
    assert.deepEqual((await run('FileSplit', {}, [await value(encode(''))])).texts, [], encoding);
    const joined = await value(Buffer.concat([encode('a\n'), encode('b\n'), encode('')]));
    assert.deepEqual((await run('FileSplit', {}, [joined])).texts, ['a', 'b'], encoding);
    const json = await value(encode('{"a": "é😀"}'));
    assert.deepEqual((await run('JSONQuery', { query: '.a' }, [json])).texts, ['"é😀"'], encoding);
    const template = 'id={{readURIAsText "u"}} {{len (readURI "u")}}';
    const payload = encode('é1');
    assert.equal(await renderTemplate(template, {}, async () => payload), `id=é1 ${payload.length}`);
    const body = await renderTemplateBytes('{{readURIAsText "u"}}', {}, async () => payload);
    assert.ok(payload.equals(body), 'a body keeps its bytes');
  }
});

test('text in an encoding that cannot be read fails by its name', async (context) => {
  const { value, run } = steps(context);
  for (const [bytes, message] of [
    [utf16('[1,\r\n2]'), /UTF-16 or UTF-32 without a byte-order mark/],
    [utf16('[1,\n2]').swap16(), /UTF-16 or UTF-32 without a byte-order mark/],
    [utf16('温度計\n湿度'), /UTF-16 or UTF-32 without a byte-order mark/],
    [utf16('\uFEFF[1]').subarray(0, -1), /not valid UTF-16/],
    [Buffer.from('fffe000031000000', 'hex'), /is UTF-32/],
    [Buffer.from('0000feff00000031', 'hex'), /is UTF-32/],
  ] as const) {
    for (const type of ['FileSplit', 'JSONQuery'])
      await assert.rejects(run(type, { query: '.' }, [await value(bytes, 'a.csv')]), (error: Error) => {
        assert.match(error.message, message);
        return error.name === 'Refused' && error.message.includes('a.csv');
      });
  }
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
    '_rf $x_': '4',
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

test('FolderSink completes its own copy that a power cut left short, and no other file', async (context) => {
  const { files, value, run } = steps(context);
  const path = tempDir(context, { taken: '' });
  const { workspace, output } = await runIn(files);
  realDisk.write(`${output}/file`, 'inside');
  const values = [
    await value('named', 'a.txt'),
    await value('zeros', 'b.txt'),
    await value('nameless'),
    await value('second', 'taken'),
    await value(await workspace.store('out', 'output', true), 'tree'),
  ];
  await run('FolderSink', { path }, values);
  const left = { 'a.txt': '', 'b.txt': 'ze\0\0\0', 'k-i3': 'name', 'taken-k-i4': '', 'tree/file': '' };
  for (const [name, text] of Object.entries(left)) {
    const seconds = (Number(fs.statSync(join(path, name), { bigint: true }).mtimeNs / 1000n) + 0.5) / 1e6;
    fs.writeFileSync(join(path, name), text);
    fs.utimesSync(join(path, name), seconds, seconds);
  }
  await run('FolderSink', { path }, values);
  assert.deepEqual(contents(join(path, 'tree')), { file: 'inside' });
  fs.rmSync(join(path, 'tree'), { recursive: true });
  assert.deepEqual(contents(path), {
    'a.txt': 'named',
    'b.txt': 'zeros',
    'k-i3': 'nameless',
    taken: '',
    'taken-k-i4': 'second',
  });
});

test.run();

const flushing = suite('FolderSink and the disk', { needs: ['sandbox'] });

flushing('a file is flushed before it has its name, and then each folder on the way', async (context) => {
  const top = fs.realpathSync(tempDir(context));
  const handle = await fs.promises.open(top);
  const prototype = Object.getPrototypeOf(handle);
  await handle.close();
  const { sync } = prototype;
  context.defer(() => (prototype.sync = sync));
  let path = join(top, 'new/out');
  const flushed: { what: string; listing: string[]; mtimeMs: number }[] = [];
  prototype.sync = function (this: fs.promises.FileHandle) {
    const what = fs.readlinkSync(`/proc/self/fd/${this.fd}`);
    const { mtimeMs } = fs.fstatSync(this.fd);
    if (what.startsWith(top)) flushed.push({ what, listing: fs.readdirSync(path), mtimeMs });
    return sync.call(this);
  };
  const { value, run } = steps(context, { sync: true });
  await run('FolderSink', { path }, [await value('text', 'a.txt')]);
  const { mtimeMs } = fs.statSync(join(path, 'a.txt'));
  assert.ok(flushed.some((each) => each.mtimeMs === mtimeMs && !each.listing.includes('a.txt')));
  assert.deepEqual(flushed.findLast(({ what }) => what === path)?.listing, ['a.txt']);
  for (const made of [top, join(top, 'new')])
    assert.ok(
      flushed.some(({ what }) => what === made),
      made,
    );

  flushed.length = 0;
  path = join(top, 'fast');
  const fast = steps(context, { sync: false });
  await fast.run('FolderSink', { path }, [await fast.value('text', 'a.txt')]);
  assert.deepEqual([flushed, contents(path)], [[], { 'a.txt': 'text' }]);
});

flushing.run();
