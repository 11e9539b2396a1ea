import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { pathSource } from '../../../adapters/sources/index.ts';
import { fileRecords } from '../../../adapters/storage/state/records.ts';
import {
  application,
  counted,
  file,
  pipeline,
  rejection,
  startSources,
  taskExecutor,
} from '../../support/sources/harness.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('apply, delete and secrets');

const changes = (applied) => applied.changes.map(({ name, change }) => `${name} ${change}`);
const errors = (applied) =>
  applied.problems.filter(({ severity }) => severity === 'error').map(({ message }) => message);
const text = (secret) => Buffer.from(secret.value).toString();

async function started(context, options = {}) {
  const agent = await startSources(context, options);
  const apply = (manifest, flags = {}) => agent.control.apply([file('/work.yaml', manifest)], flags);
  return { ...agent, apply, first: agent.news() };
}

async function watching(context, options: any = {}) {
  const folder = options.folder ?? tempDir(context, { 'web.yaml': application('web') });
  const source = counted(pathSource(folder, { rescanMs: 20 }));
  const path = join(folder, 'web.yaml');
  const agent = await started(context, { ...options, sources: [source] });
  return {
    ...agent,
    folder,
    source,
    path,
    applyIt: (flags = {}) => agent.control.apply([file(path, readFileSync(path))], flags),
  };
}

test('apply says what it created and changed, and announces only real changes', async (context) => {
  const { apply, news, first } = await started(context);
  assert.equal(first, ['loaded']);
  assert.equal(changes(await apply(`${application('web')}---\n${pipeline('lines')}`)), [
    'web created',
    'lines created',
  ]);
  assert.equal(news(), ['declared web 1', 'declared lines']);
  assert.equal(changes(await apply(`# a comment\n${application('web')}---\n${pipeline('lines')}`)), [
    'web unchanged',
    'lines unchanged',
  ]);
  assert.equal(changes(await apply(application('web', '2'), { dryRun: true })), ['web changed']);
  assert.equal(news(), []);
  assert.equal(changes(await apply(application('web', '2'))), ['web changed']);
  assert.equal(news(), ['declared web 2']);
});

test('apply changes nothing if any document is at fault', async (context) => {
  const { control, news } = await started(context);
  const faults: [string, RegExp][] = [
    ['name: db', /is required/],
    [application('WEB'), /already declared in \/a.yaml:1/],
    [pipeline('p', 'FileSplitt'), /did you mean "FileSplit"/],
  ];
  for (const [manifest, pattern] of faults) {
    const applied = await control.apply([file('/a.yaml', application('web')), file('/b.yaml', manifest)]);
    assert.equal([applied.ok, applied.changes], [false, []]);
    assert.match(errors(applied)[0], pattern);
  }
  assert.match(
    errors(await control.apply([file('/c.yaml', 'apiVersion: v1\nkind: Secret')]))[0],
    'holds no application',
  );
  assert.equal([news(), control.declared(), control.errors()], [[], [], []]);
});

test('twenty applies at once all hold, and the last of one name wins', async (context) => {
  const { control, events, stop, state } = await started(context);
  await Promise.all(
    Array.from({ length: 20 }, (_, n) =>
      control.apply([file('/a.yaml', `${application(`app${n}`)}---\n${application('web', `${n}`)}`)]),
    ),
  );
  assert.is(events.findLast(({ spec }) => spec.name === 'web').spec.containers[0].image, 'busybox:19');
  stop();
  assert.is((await started(context, { state })).control.declared().length, 21);
});

test('what was applied and deleted holds across restarts, and is repeated on request', async (context) => {
  const { apply, control, stop, state, news } = await started(context);
  await apply(`${application('web')}---\n${application('db')}---\n${pipeline('db')}`);
  news();
  assert.equal(await control.delete('db'), [
    { kind: 'Application', name: 'db' },
    { kind: 'Pipeline', name: 'db' },
  ]);
  assert.equal(news(), ['withdrawn db', 'withdrawn db']);
  const unknown = await rejection(control.delete('Web'));
  assert.equal([unknown.name, unknown.message], ['NotFound', 'nothing is named "Web"; did you mean "web"?']);
  stop();

  const again = await started(context, { state });
  assert.equal(again.first, ['declared web 1', 'loaded']);
  again.actor().send({ type: 'desired.resend' });
  assert.equal(again.news(), ['declared web 1', 'loaded']);
});

test('with the disk full, apply and delete fail and change nothing', async (context) => {
  const { apply, control, disk, news } = await started(context);
  await apply(application('web'));
  news();
  disk.full = true;
  for (const change of [() => apply(application('web', '2')), () => control.delete('web')]) {
    assert.is((await rejection(change())).name, 'Unavailable');
  }
  assert.equal(news(), []);
  disk.full = false;
  assert.equal(changes(await apply(application('web'))), ['web unchanged']);
});

test('a store of a newer format is refused, and nothing is announced', async (context) => {
  const state = tempDir(context);
  await fileRecords(join(state, 'catalog')).put('catalog', { version: 99 });
  const { control, news } = await startSources(context, { state, wait: false });
  assert.match(
    (await rejection(control.apply([file('/a.yaml', application('web'))]))).message,
    'newer Troupe',
  );
  assert.match(control.errors()[0].message, 'newer Troupe');
  assert.equal(news(), []);
});

test('applying a watched file just works, and the file stays its owner', async (context) => {
  const { applyIt, path, news, source, control, next } = await watching(context);
  assert.equal(changes(await applyIt()), ['web unchanged']);
  writeFileSync(path, application('web', '2'));
  assert.ok((await applyIt()).ok);
  await source.readAgain();
  assert.equal([news(), control.errors()], [['declared web 2'], []]);
  rmSync(path);
  assert.equal(await next(), ['withdrawn web']);
});

test('another file cannot take a watched name by apply, until it is deleted', async (context) => {
  const { apply, control, path, news, source } = await watching(context);
  assert.equal(changes(await apply(application('web'))), ['web unchanged']);
  assert.match(errors(await apply(application('web', '2')))[0], `declared by ${path}`);
  await control.delete('web');
  assert.equal(changes(await apply(application('web', '2'))), ['web created']);
  await source.readAgain();
  assert.equal([news(), control.errors()], [['withdrawn web', 'declared web 2'], []]);
});

test('a watched file does not take an applied name', async (context) => {
  const { apply, folder, error, news } = await watching(context);
  await apply(application('db'));
  writeFileSync(join(folder, 'db.yaml'), application('db', '2'));
  await error(/was applied from \/work.yaml too/);
  assert.equal(news(), ['declared db 1']);
});

test('delete and down hold against a watched file, across restarts, until it changes or is applied', async (context) => {
  const { control, source, news, stop, state, folder } = await watching(context);
  await control.delete('web');
  await source.readAgain();
  assert.equal(news(), ['withdrawn web']);
  stop();

  const again = await watching(context, { state, folder });
  assert.equal(again.first, ['loaded']);
  assert.match(again.notices.at(-1).message, 'was deleted');
  assert.equal(changes(await again.applyIt()), ['web created']);
  assert.equal(await again.control.down(), [{ kind: 'Application', name: 'web' }]);
  await again.source.readAgain();
  assert.equal(again.news(), ['declared web 1', 'withdrawn web']);
  writeFileSync(again.path, `# again\n${application('web')}`);
  assert.equal(await again.next(), ['declared web 1']);
});

test('the last down of an exiting agent holds nothing against the next', async (context) => {
  const { control, source, news, stop, state, folder } = await watching(context);
  await control.down({ final: true });
  await source.readAgain();
  assert.equal(news(), ['withdrawn web']);
  stop();
  assert.equal((await watching(context, { state, folder })).first, ['declared web 1', 'loaded']);
});

test('apply refuses to drop data without --drop-data', async (context) => {
  const losses = async (spec) => (spec.tasks[1].retries === 2 ? [] : ['4 values wait on link "feed".']);
  const { apply, news } = await started(context, { losses });
  await apply(pipeline('p'));
  const changed = pipeline('p', 'FileSplit', 5);
  assert.match(errors(await apply(changed))[0], /4 values wait on link "feed"\. .*--drop-data/);
  assert.equal(changes(await apply(changed, { dropData: true })), ['p changed']);
  assert.equal(changes(await apply(changed, { dropData: true })), ['p unchanged']);
  await apply(pipeline('p'));
  assert.equal(news(), ['declared p', 'declared p dropping data', 'declared p dropping data', 'declared p']);
});

test('apply --drop-data lets a held change of a watched file through', async (context) => {
  const folder = tempDir(context, { 'web.yaml': pipeline('p') });
  const { path, error, applyIt, news, control } = await watching(context, {
    folder,
    losses: async () => ['a value'],
  });
  writeFileSync(path, pipeline('p', 'FileSplit', 5));
  await error(/--drop-data/);
  assert.not.ok((await applyIt()).ok);
  assert.equal(changes(await applyIt({ dropData: true })), ['p changed']);
  assert.equal([news(), control.errors()], [['declared p dropping data'], []]);
});

test('an applied TaskExecutor serves later pipelines, and changing it changes them', async (context) => {
  const { apply, next, news, events } = await started(context);
  await apply(taskExecutor('Resize', 'one'));
  await apply(pipeline('p', 'Resize'));
  assert.equal(news(), ['declared p']);
  await apply(taskExecutor('Resize', 'two'));
  assert.equal([await next(), events.at(-1).spec.tasks[1].executor.image], [['declared p'], 'two']);
});

test('secrets are stored for the owner only, and only a new value is announced', async (context) => {
  const { control, secrets, news, state, inspected } = await started(context);
  const value = Uint8Array.from({ length: 20_000 }, (_, index) => index % 256);
  await control.setSecret('constructor', { type: 'File', value });
  await control.setSecret('constructor', { type: 'File', value });
  assert.equal(await secrets.get('constructor'), { type: 'File', value });
  await control.setSecret('constructor', { value: Buffer.from('hunter2') });
  assert.equal(await control.secrets(), [{ name: 'constructor' }]);
  const [stored] = readdirSync(join(state, 'secrets'));
  assert.is(statSync(join(state, 'secrets', stored)).mode & 0o777, 0o600);
  await control.removeSecret('constructor');
  assert.equal(news(), Array(3).fill('changed constructor'));
  assert.is(await secrets.get('constructor'), undefined);
  assert.is((await rejection(control.removeSecret('constructor'))).name, 'NotFound');
  assert.is((await rejection(control.setSecret('registry:web/main', { value }))).name, 'Refused');
  assert.match(
    (await rejection(control.setSecret('big', { value: new Uint8Array(2 ** 20 + 1) }))).message,
    '1 MiB',
  );
  assert.not.match(inspected.join(), /hunter2|aHVudGVyMg/);
});

test('a registry password travels as a secret, never in an event', async (context) => {
  const login = (password) =>
    application('web', '1', `      auth: { username: me, password: ${password} }\n`);
  const folder = tempDir(context, { 'web.yaml': login('hunter2') });
  const { events, secrets, path, next, inspected, notices, applyIt } = await watching(context, { folder });
  const { auth } = events[0].spec.containers[0];
  assert.equal(auth, { username: 'me', fromSecret: 'registry:web/main' });
  assert.is(text(await secrets.get(auth.fromSecret)), 'hunter2');
  writeFileSync(path, login('hunter3'));
  await applyIt();
  assert.equal(await next(), ['changed registry:web/main']);
  assert.is(text(await secrets.get(auth.fromSecret)), 'hunter3');
  assert.match(inspected.join(), 'registry:web/main');
  assert.not.match(inspected.join() + JSON.stringify(notices), 'hunter');
});

test.run();
