import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { PublishedFiles } from '../../../adapters/task-types/folder-watch/published-files.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { source } from '../../support/tasks/contexts.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('FolderWatch among other programs');
const DAY_MS = 24 * 60 * 60 * 1000;

function watched(scope: Scope, files: Record<string, string>, pattern?: string) {
  const path = tempDir(scope, files);
  const watch = source(scope, 'FolderWatch', { path, settle: '10ms', ...(pattern && { pattern }) });
  const at = (name: string) => join(path, name);
  let probes = 0;
  /** What is published, once a file that is newer than all others has been. */
  async function published(extension = 'csv') {
    const probe = `probe${++probes}.${extension}`;
    fs.writeFileSync(at(probe), '');
    await until(() => watch.values.some(({ name }) => name === probe), { what: probe });
    return watch.values
      .filter(({ name }) => !name?.startsWith('probe'))
      .map(({ name, text }) => `${name}=${text}`)
      .sort();
  }
  return { watch, at, published, rename: (from: string, to: string) => fs.renameSync(at(from), at(to)) };
}

const LITTER = [
  'x.csv.filepart',
  '.x.csv.Gh3kQz',
  'x.csv.crdownload',
  'x.csv.opdownload',
  'x.csv.download',
  'x.csv.crswap',
  'x.csv.!qB',
  '.syncthing.x.csv.tmp',
  '~syncthing~x.csv.tmp',
  '.smbdeleteAAA1',
  '~$x.csv',
  'X.CSV~RF1a2b.TMP',
  '.~lock.x.csv#',
  'x.csv.sb-1a2b3c4d-Ab3dEf',
  '#x.csv#',
  '._x.csv',
  '.DS_Store',
  'Icon\r',
  'Thumbs.db',
  'Desktop.ini',
  'x.csv:Zone.Identifier',
];

test('unfinished files and litter are left out, also under a pattern', async (context) => {
  for (const pattern of [undefined, '*', '*.csv', '*.csv*']) {
    const files = Object.fromEntries([...LITTER, 'part-1.csv', '~a.csv'].map((name) => [name, '1']));
    const { watch, published, rename } = watched(context, files, pattern);
    watch.start();
    assert.deepEqual(await published(), ['part-1.csv=1', '~a.csv=1'], pattern);
    rename('x.csv.filepart', 'x.csv');
    assert.deepEqual(await published(), ['part-1.csv=1', 'x.csv=1', '~a.csv=1'], pattern);
  }
});

test('a pattern that spells such a name out gets it', async (context) => {
  const files = { 'a.tmp': '1', '~$b.tmp': '2', '.c': '3', '.DS_Store': '4' };
  const { watch, published } = watched(context, files, '{*.tmp,.*}');
  watch.start();
  assert.deepEqual(await published('tmp'), ['.c=3', 'a.tmp=1']);
});

test("a download's placeholder waits for the download", async (context) => {
  const { watch, at, published, rename } = watched(context, {
    'a.csv': '',
    'a.csv.part': 'whole',
    'b.csv': '',
    'b.Xk3_9aQz.csv.part': 'whole',
    'c.csv': 'half',
    'c.csv.aria2': '',
  });
  watch.start();
  assert.deepEqual(await published(), []);
  rename('a.csv.part', 'a.csv');
  rename('b.Xk3_9aQz.csv.part', 'b.csv');
  fs.writeFileSync(at('c.csv'), 'whole');
  fs.rmSync(at('c.csv.aria2'));
  assert.deepEqual(await published(), ['a.csv=whole', 'b.csv=whole', 'c.csv=whole']);
});

test('a rename makes no new file, whether the task runs or not', async (context) => {
  const { watch, at, published, rename } = watched(context, { a: '1', b: '2', log: '3' });
  const first = watch.start();
  const before = await published();
  rename('a', 'a2');
  assert.deepEqual(await published(), before);
  await first.stop();

  watch.forgetKeys();
  rename('a2', 'swap');
  rename('b', 'a2');
  rename('swap', 'b');
  rename('log', 'log.1');
  fs.writeFileSync(at('log'), '4');
  const second = watch.start();
  assert.deepEqual(await published(), [...before, 'log=4']);
  await second.stop();

  watch.forgetKeys();
  rename('log.1', 'log.2');
  rename('log', 'log.1');
  rename('b', 'edited');
  fs.writeFileSync(at('edited'), '5');
  watch.start();
  assert.deepEqual(await published(), ['a=1', 'b=2', 'edited=5', 'log=3', 'log=4']);
});

test('a file that is renamed after a crash in the midst of its publishing goes out once', async (context) => {
  const { watch, published, rename } = watched(context, { a: '1' });
  Object.defineProperty(watch, 'notesFail', { get: () => watch.values.length > 0, configurable: true });
  await assert.rejects(watch.start().ended, /crashed/);
  Object.defineProperty(watch, 'notesFail', { value: false });
  rename('a', 'b');
  watch.start();
  assert.deepEqual(await published(), ['a=1']);
});

/** A note as version 0.1.0 wrote it, of a file that was at `path`. */
async function oldNote({ watch }: ReturnType<typeof watched>, path: string, stats: fs.BigIntStats) {
  const { uri } = await watch.files.put([Buffer.from('1')]);
  const key = createHash('sha256')
    .update(JSON.stringify([path, `${stats.mtimeNs}`, uri]))
    .digest('hex');
  const state = `${stats.ino}/${stats.size}/${stats.mtimeNs}/${stats.ctimeNs}`;
  watch.notes.set(path, JSON.stringify({ version: 1, path, state, key }));
}

test('files that version 0.1.0 noted are not published again, renamed or not', async (context) => {
  const folder = watched(context, { a: '1', b: '1', c: '1' });
  const { watch, at, published, rename } = folder;
  for (const name of ['a', 'b', 'c'])
    await oldNote(folder, at(name), fs.statSync(at(name), { bigint: true }));
  rename('b', 'renamed');
  fs.chmodSync(at('c'), 0o600);
  watch.start();
  assert.deepEqual(await published(), []);
});

test('an equal file is a new one, in the inode of a removed file or as a second link', async (context) => {
  const { watch, at, published } = watched(context, { a: '1', kept: '2' });
  fs.utimesSync(at('a'), 1000, 1000);
  const first = watch.start();
  await published();
  await first.stop();
  const { ino } = fs.statSync(at('a'));
  fs.rmSync(at('a'));
  fs.writeFileSync(at('b'), '1');
  fs.utimesSync(at('b'), 1000, 1000);
  // Not every file system gives the number out again at once.
  const note = watch.notes.get(at('a')) ?? '';
  watch.notes.set(at('a'), note.replace(`"${ino}/`, `"${fs.statSync(at('b')).ino}/`));
  fs.linkSync(at('kept'), at('link'));
  watch.start();
  assert.deepEqual(await published(), ['a=1', 'b=1', 'kept=2', 'link=2']);
});

test('a file that returns is known whatever the clock said meanwhile', async (context) => {
  const { watch, at, published } = watched(context, { a: '1' });
  const away = join(tempDir(context), 'a');
  watch.start();
  await published();
  fs.renameSync(at('a'), away);
  await published();
  watch.clockOffsetMs = 365 * DAY_MS;
  await published();
  watch.forgetKeys();
  fs.renameSync(away, at('a'));
  assert.deepEqual(await published(), ['a=1']);
});

test('a file is forgotten a week after it went, but not while the whole folder seems empty', async (context) => {
  const path = tempDir(context, { a: '1', b: '2' });
  const listed = (name: string) => new Map([[name, fs.statSync(join(path, name), { bigint: true })]]);
  const stored = new Set<string>();
  const notes: any = { put: async (id) => stored.add(id), delete: async (id) => stored.delete(id) };
  const files = new PublishedFiles({ notes, signal: new AbortController().signal });
  for (const [name, stats] of listed('a')) await files.once(name, stats, 'data:,1', async () => {});
  let days = 0;
  const now = performance.now.bind(performance);
  performance.now = () => now() + days * DAY_MS;
  context.defer(() => (performance.now = now));
  for (const [day, listing, isKnown] of [
    [0, listed('b'), true],
    [6, listed('b'), true],
    [8, new Map(), true],
    [8, listed('b'), false],
  ] as const) {
    days = day;
    await files.match(listing);
    assert.equal(stored.has('a'), isKnown, `day ${day}`);
  }
});

test.run();
