import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { fileStateOf } from '../../../adapters/task-types/folder-watch/file-state.ts';
import { Notebook } from '../../../adapters/task-types/folder-watch/notebook.ts';
import { PublishedFiles } from '../../../adapters/task-types/folder-watch/published-files.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { notesIn, source } from '../../support/tasks/contexts.ts';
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
  for (const [name, page] of watch.notes)
    watch.notes.set(name, page.replaceAll(`"${ino}/`, `"${fs.statSync(at('b')).ino}/`));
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
  const listed = (name: string) =>
    new Map([[name, fileStateOf(fs.statSync(join(path, name), { bigint: true }))]]);
  const stored = new Map<string, string>();
  const files = new PublishedFiles({ notes: notesIn(stored), signal: new AbortController().signal });
  await files.finish(await files.begin([{ path: 'a', file: listed('a').get('a'), uri: 'data:,1' }]));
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
    assert.equal(stored.size > 0, isKnown, `day ${day}`);
  }
});

const numbered = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, n) => [n, `${n}`]));

/** Lets `fails` decide about each write of a note, by its number, and gives their count so far. */
function onWrites(watch: ReturnType<typeof source>, fails = (_: number) => false): () => number {
  let writes = 0;
  Object.defineProperty(watch, 'notesFail', { get: () => fails(++writes) });
  return () => writes;
}

test('files are noted in groups, which are no larger than the room', async (context) => {
  for (const [room, expected] of [
    [Infinity, 6],
    [100, 12],
  ]) {
    const { watch } = watched(context, numbered(600));
    const writes = onWrites(watch);
    watch.room = room;
    watch.start();
    await watch.has(600);
    await watch.catchUp();
    assert.deepEqual([watch.publishCalls, writes()], [600, expected]);
  }
});

test('each file goes out once, at whichever write a crash comes', async (context) => {
  for (const nth of [1, 2, 3, 4, 33, 34, 35, 36]) {
    const { watch, published, rename } = watched(context, numbered(40));
    onWrites(watch, (write) => write === nth);
    watch.room = 2;
    await assert.rejects(watch.start().ended, /crashed/);
    for (let n = 0; n < 40; n++) rename(`${n}`, `r${n}`);
    const second = watch.start();
    await published();
    await watch.catchUp();
    await second.stop();
    watch.forgetKeys();
    const third = watch.start();
    const texts = (await published()).map((each) => each.split('=')[1]);
    assert.deepEqual(texts.sort(), Object.values(numbered(40)).sort(), `write ${nth}`);
    await third.stop();
  }
});

test('files that a crash left in doubt go before older ones', async (context) => {
  const { watch, at } = watched(context, { doubted: '1' });
  onWrites(watch, (write) => write === 2);
  await assert.rejects(watch.start().ended, /crashed/);
  fs.writeFileSync(at('older'), '2');
  fs.utimesSync(at('older'), 1000, 1000);
  watch.forgetKeys();
  watch.start();
  await watch.has(3);
  assert.deepEqual(watch.texts(), ['1', '1', '2']);
});

test('notes stay few and true through changes, restarts and crashes, from those of version 0.1.0 on', async () => {
  let seed = 1;
  const upTo = (most: number) => (seed = (seed * 48_271) % 2_147_483_647) % most;
  const noteOf = (path: string, key: string) => ({ path, key, state: '' });
  const stored = new Map<string, string>();
  const expected = new Map<string, string>();
  for (const path of Object.keys(numbered(300))) {
    stored.set(path, JSON.stringify({ version: 1, ...noteOf(path, 'old') }));
    expected.set(path, 'old');
  }
  const context = { notes: notesIn(stored, () => upTo(20) === 0), signal: new AbortController().signal };
  let notebook = new Notebook(context);
  await notebook.load();
  for (let round = 0; round < 400; round++) {
    const paths = [...new Set(Array.from({ length: 1 + upTo(upTo(9) ? 3 : 400) }, () => `${upTo(900)}`))];
    const key = upTo(25) ? `${round}` : undefined;
    const change = key ? notebook.write(paths.map((path) => noteOf(path, key))) : notebook.forget(paths);
    const hasCrashed = await change.then(
      () => false,
      () => true,
    );
    if (hasCrashed || upTo(10) === 0) {
      notebook = new Notebook(context);
      await notebook.load();
    }
    const found = new Map([...notebook.notes()].map((note) => [note.path, note.key]));
    for (const path of paths) {
      if (hasCrashed && found.get(path) !== key) continue;
      if (key) expected.set(path, key);
      else expected.delete(path);
    }
    assert.deepEqual(found, expected, `round ${round}`);
  }
  assert.ok(stored.size < 45, `${stored.size} pages`);
});

test.run();
