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
  await until(() => watch.values.length === 2);
  await watch.catchUp();
  await second.stop();

  watch.forgetKeys();
  fs.chmodSync(join(path, 'a'), 0o600);
  fs.writeFileSync(join(path, 'b'), 'new');
  watch.start();
  await watch.has(3);
  assert.deepEqual(watch.texts(), ['one', 'two', 'new']);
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

test('Schedule goes on by a corrected clock, with an event, and repeats no tick', async (context) => {
  await Promise.all(
    [365 * DAY_MS, 600_000].map(async (aheadMs) => {
      const schedule = source(context, 'Schedule', { cron: '* * * * * *' });
      const isAhead = (tick: string) => Date.parse(tick) > Date.now() + aheadMs / 2;
      schedule.start();
      await schedule.has(1);
      schedule.clockOffsetMs = aheadMs;
      await until(() => schedule.texts().some(isAhead));
      schedule.clockOffsetMs = 0;
      await until(() => !isAhead(schedule.texts().at(-1) ?? ''), { what: 'a tick by the right clock' });
      assert.equal(schedule.notices.filter(({ message }) => message.includes('set back')).length, 1);
      assert.deepEqual(schedule.texts(), [...new Set(schedule.texts())]);
    }),
  );
});

test('Schedule ticks again after its last tick was noted a year ahead', async (context) => {
  const schedule = source(context, 'Schedule', { cron: '* * * * * *' });
  schedule.notes.set('last-tick', JSON.stringify({ version: 1, at: Date.now() + 365 * DAY_MS }));
  schedule.start();
  await schedule.has(1);
  assert.ok(Date.parse(schedule.texts()[0] ?? '') <= Date.now());
  assert.deepEqual(
    schedule.notices.map(({ type, level }) => [type, level]),
    [['source.clock', 'warn']],
  );
});

test('Schedule neither spends nor loses a daily tick on a clock that is wrong', async (context) => {
  const tick = Date.parse('2031-05-05T09:00:00Z');
  const schedule = source(context, 'Schedule', { cron: '0 9 * * *', timezone: 'UTC' });
  const readings = [tick - 10, tick + 365 * DAY_MS - 10, tick - 10];
  Object.defineProperty(schedule, 'clockOffsetMs', {
    get: () => (readings.shift() ?? tick + 1000) - Date.now(),
  });
  schedule.start();
  await schedule.has(1);
  assert.deepEqual(schedule.texts(), ['2031-05-05T09:00:00.000Z']);
  assert.match(schedule.notices.map(({ message }) => message).join(), /jumped.*set back/);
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
