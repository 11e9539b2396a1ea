import assert from 'node:assert/strict';
import fs from 'node:fs';
import { join } from 'node:path';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { source } from '../../support/tasks/contexts.ts';

const test = suite('built-in sources');
const DAY_MS = 24 * 60 * 60 * 1000;

test('FolderWatch publishes old files by age and then new ones, with their names', async (context) => {
  const path = tempDir(context, {
    b: 'oldest',
    a10: 'third',
    a9: '',
    '.hidden': '',
    'x.part': '',
    'sub/c': '',
  });
  for (const [name, time] of Object.entries({ b: 1000, a10: 2000, a9: 2000 }))
    fs.utimesSync(join(path, name), time, time);
  fs.symlinkSync('b', join(path, 'link'));
  const watch = source(context, 'FolderWatch', { path, settle: '50ms' });
  watch.start();
  await watch.has(3);
  fs.renameSync(join(path, 'x.part'), join(path, '$(new) file'));
  await watch.has(4);
  assert.deepEqual(watch.values, [
    { name: 'b', text: 'oldest' },
    { name: 'a9', text: '' },
    { name: 'a10', text: 'third' },
    { name: '$(new) file', text: '' },
  ]);
});

test('FolderWatch makes its folder, and takes only what matches its pattern', async (context) => {
  const path = join(tempDir(context), 'in');
  const watch = source(context, 'FolderWatch', { path, pattern: '*.{csv,tsv}', settle: '10ms' });
  watch.start();
  await until(() => fs.existsSync(path));
  for (const name of ['a.txt', 'b.csv', 'c.tsv']) fs.writeFileSync(join(path, name), name);
  await watch.has(2);
  assert.deepEqual(watch.texts(), ['b.csv', 'c.tsv']);
});

test('FolderWatch publishes a file once across crashes and restarts, and again when it is rewritten', async (context) => {
  const path = tempDir(context, { a: 'one', b: 'two' });
  const watch = source(context, 'FolderWatch', { path, settle: '10ms' });
  watch.notesFail = true;
  await assert.rejects(watch.start().ended, /crashed/);
  watch.notesFail = false;
  const second = watch.start();
  await until(() => watch.notes.size === 2);
  await second.stop();

  watch.forgetKeys();
  fs.chmodSync(join(path, 'a'), 0o600);
  fs.writeFileSync(join(path, 'b'), 'new');
  watch.start();
  await watch.has(3);
  assert.deepEqual(watch.texts(), ['one', 'two', 'new']);
});

test('FolderWatch knows a file that returns, and forgets one that stays away for a week', async (context) => {
  const path = tempDir(context, { a: 'one' });
  const away = join(tempDir(context), 'a');
  const watch = source(context, 'FolderWatch', { path, settle: '10ms' });
  watch.start();
  await until(() => watch.notes.size === 1);
  const isGone = () => watch.notes.get(join(path, 'a'))?.includes('goneAt');
  fs.renameSync(join(path, 'a'), away);
  await until(isGone);
  watch.forgetKeys();
  fs.renameSync(away, join(path, 'a'));
  fs.writeFileSync(join(path, 'b'), 'two');
  await until(() => watch.notes.size === 2);
  assert.deepEqual(watch.texts(), ['one', 'two']);
  fs.rmSync(join(path, 'a'));
  await until(isGone);
  watch.clockOffsetMs = 8 * DAY_MS;
  fs.writeFileSync(join(path, '.nudge'), '');
  await until(() => watch.notes.size === 1);
});

test('FolderWatch holds back a file that is open for writing, or changes while it waits', async (context) => {
  const path = tempDir(context);
  const slow = fs.openSync(join(path, 'slow'), 'w');
  fs.writeSync(slow, 'first half');
  fs.writeFileSync(join(path, 'whole'), 'whole');
  const watch = source(context, 'FolderWatch', {
    path,
    settle: '10ms',
    ...(process.platform !== 'linux' && { pattern: 'whole' }),
  });
  watch.hasRoom = false;
  watch.start();
  await until(() => watch.waitsForRoom);
  fs.appendFileSync(join(path, 'whole'), ' and more');
  watch.hasRoom = true;
  await watch.has(1);
  assert.deepEqual(watch.texts(), ['whole and more']);
  fs.writeSync(slow, ', second half');
  fs.closeSync(slow);
  if (process.platform !== 'linux') return;
  await watch.has(2);
  assert.deepEqual(watch.texts(), ['whole and more', 'first half, second half']);
});

test('FolderWatch waits until a file has been still for its settle time', async (context) => {
  const path = tempDir(context, { a: 'one' });
  const watch = source(context, 'FolderWatch', { path, settle: '0.7s' });
  const startedAt = performance.now();
  watch.start();
  await watch.has(1);
  assert.ok(performance.now() - startedAt >= 700);
});

test('Schedule publishes each tick once, also after a crash or when the clock is set back', async (context) => {
  const schedule = source(context, 'Schedule', { cron: '* * * * * *' });
  schedule.notesFail = true;
  await assert.rejects(schedule.start().ended, /crashed/);
  schedule.notesFail = false;
  for (const count of [2, 3]) {
    schedule.clockOffsetMs = Date.parse(schedule.texts().at(-1) ?? '') - 500 - Date.now();
    const running = schedule.start();
    await schedule.has(count);
    await running.stop();
    schedule.forgetKeys();
  }
  const ticks = schedule.texts();
  assert.deepEqual(ticks, [...new Set(ticks)].sort());
  for (const tick of ticks) assert.match(tick, /^\d{4}-.*\.000Z$/);
});

test('Schedule follows its time zone', async (context) => {
  const schedule = source(context, 'Schedule', { cron: '0 9 * * *', timezone: 'Asia/Tokyo' });
  // The clock stays just before the tick until the task has looked at it once.
  let looks = 0;
  const tick = Date.parse('2031-05-05T00:00:00Z');
  Object.defineProperty(schedule, 'clockOffsetMs', {
    get: () => tick + (looks++ < 2 ? -1000 : 1000) - Date.now(),
  });
  schedule.start();
  await schedule.has(1);
  assert.deepEqual(schedule.texts(), ['2031-05-05T00:00:00.000Z']);
});

test('bad options and notes of a newer format are refused by name', async (context) => {
  for (const [type, options, message] of [
    ['Schedule', { cron: 'often' }, /"cron"/],
    ['Schedule', { cron: '* * * * *', timezone: 'Mars/Olympus' }, /"timezone"/],
    ['FolderWatch', {}, /"path"/],
    ['FolderWatch', { path: tempDir(context), settle: 'soon' }, /"settle"/],
  ] as const) {
    await assert.rejects(source(context, type, options).start().ended, { name: 'Refused', message });
  }
  const schedule = source(context, 'Schedule', { cron: '* * * * *' });
  schedule.notes.set('last-tick', '{"version":2}');
  await assert.rejects(schedule.start().ended, /newer Troupe/);
});

test.run();
