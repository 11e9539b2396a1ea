import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import {
  dialControlSocket,
  fileRecords,
  openEventLog,
  openStateFolder,
  serveControlSocket,
  stateFolderPath,
} from '../../../adapters/storage/state/index.ts';
import { collect, failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the state folder');
const modeOf = (path) => statSync(path).mode & 0o777;
const never = new AbortController().signal;
const event = (message) => ({
  time: '2026-01-01T00:00:00.000Z',
  type: 'test',
  level: 'info' as const,
  message,
});
const messages = async (log) => (await collect(log.read({}, never))).map(({ message }) => message);

test('is found by flag, then TROUPE_STATE_DIR, then XDG_STATE_HOME', () => {
  const env = { TROUPE_STATE_DIR: '/b', XDG_STATE_HOME: '/c' };
  assert.equal(
    [
      stateFolderPath('/a', env),
      stateFolderPath(undefined, env),
      stateFolderPath(undefined, { XDG_STATE_HOME: '/c' }),
    ],
    ['/a', '/b', '/c/troupe'],
  );
});

test('is private, and keeps its token, key and name across restarts', async (context) => {
  const path = join(tempDir(context), 'state');
  mkdirSync(path, { mode: 0o755 });
  const first = await openStateFolder(path);
  await first.close();
  const second = await openStateFolder(path);
  await second.close();
  assert.equal(
    [modeOf(path), modeOf(join(path, 'token')), modeOf(join(path, 'troupe.json'))],
    [0o700, 0o600, 0o600],
  );
  assert.equal(
    [second.token, second.versionKey, second.agentName],
    [first.token, first.versionKey, first.agentName],
  );

  rmSync(path, { recursive: true });
  const afterLoss = await openStateFolder(path);
  await afterLoss.close();
  assert.is(afterLoss.agentName, first.agentName);
  assert.is.not(afterLoss.token, first.token);
});

test('remembers a given name, and tells of the one before', async (context) => {
  const path = tempDir(context);
  const names: unknown[] = [];
  for (const name of ['north', undefined, 'south']) {
    const folder = await openStateFolder(path, name);
    await folder.close();
    names.push([folder.agentName, folder.formerName]);
  }
  assert.equal(names, [
    ['north', undefined],
    ['north', undefined],
    ['south', 'north'],
  ]);
});

test('from a newer Troupe is refused and left as it is', async (context) => {
  const path = tempDir(context, { 'troupe.json': '{"version":2}' });
  assert.match(
    (await failureOf(openStateFolder(path))).message,
    /troupe\.json was written by a newer Troupe/,
  );
  assert.equal(readdirSync(path), ['troupe.json']);
});

test('goes to exactly one of many agents that start at once', async (context) => {
  const path = tempDir(context);
  const outcomes = await Promise.allSettled(Array.from({ length: 6 }, () => openStateFolder(path)));
  const winners = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
  for (const winner of winners) await winner.close();
  assert.is(winners.length, 1);
  for (const outcome of outcomes)
    if (outcome.status === 'rejected') assert.match(outcome.reason.message, /another agent is running/);
});

test('is held by a frozen agent, and free after kill -9', async (context) => {
  const path = tempDir(context);
  const module = new URL('../../../adapters/storage/state/index.ts', import.meta.url).href;
  const script = `await (await import('${module}')).openStateFolder(process.argv[1]); console.log('held'); setInterval(() => {}, 1000)`;
  const holder = spawn(process.execPath, [
    '--import',
    import.meta.resolve('tsx'),
    '--input-type=module',
    '-e',
    script,
    path,
  ]);
  context.defer(() => holder.kill('SIGKILL'));
  await once(holder.stdout, 'data');
  holder.kill('SIGSTOP');
  assert.match((await failureOf(openStateFolder(path))).message, /another agent is running/);
  holder.kill('SIGKILL');
  await once(holder, 'exit');
  await (await openStateFolder(path)).close();
  assert.equal(readdirSync(path).sort(), ['token', 'troupe.json']);
});

test("is held against an agent on another machine, which cannot reach the holder's socket", async (context) => {
  const path = tempDir(context);
  const folder = await openStateFolder(path, undefined, true);
  for (const name of readdirSync(path)) if (name.endsWith('.sock')) rmSync(join(path, name));
  assert.match((await failureOf(openStateFolder(path))).message, /another agent is running/);
  await folder.close();

  const before = process.env.PATH;
  context.defer(() => (process.env.PATH = before));
  process.env.PATH = '/nonexistent';
  assert.match((await failureOf(openStateFolder(path, undefined, true))).message, /cannot lock .* no flock/);
  const local = await openStateFolder(path);
  assert.match((await failureOf(openStateFolder(path))).message, /another agent is running/);
  await local.close();
});

test("on a claim, is refused when it is another user's", async (context) => {
  const path = tempDir(context);
  await (await openStateFolder(path)).close();
  const [real, owner] = [process.geteuid, statSync(path).uid];
  context.defer(() => (process.geteuid = real));
  process.geteuid = () => owner + 1;
  const { message } = await failureOf(openStateFolder(path, undefined, true));
  assert.match(message, `Install it with --user ${owner}`);
});

test('has a working lock and control socket under a path too long for a socket address', async (context) => {
  const path = join(tempDir(context), 'é '.repeat(60), 'state');
  const folder = await openStateFolder(path);
  context.defer(() => folder.close());
  assert.match((await failureOf(openStateFolder(path))).message, /another agent is running/);
  assert.match((await failureOf(dialControlSocket(path))).message, /no agent is running in .* "troupe run"/);
  const server = createServer((socket) => socket.end('hello'));
  await serveControlSocket(server, path);
  context.defer(() => server.close());
  assert.is(await text(await dialControlSocket(path)), 'hello');
  assert.ok(statSync(join(path, 'control.sock')).isSocket());
});

test('records take any key, in the order of the calls, and are private', async (context) => {
  const folder = join(tempDir(context), 'records');
  const records = fileRecords(folder);
  const keys = ['__proto__', '../up', 'A', 'a', '', 'x'.repeat(1000)];
  await Promise.all(
    [...keys, 'gone']
      .flatMap((key) => [records.put(key, 'old'), records.put(key, { key })])
      .concat(records.delete('gone'), records.delete('never')),
  );
  const all = await fileRecords(folder).all();
  assert.equal([...all.keys()].sort(), keys.toSorted());
  for (const key of keys) assert.equal([all.get(key), await records.get(key)], [{ key }, { key }]);
  assert.equal([...new Set(readdirSync(folder).map((name) => modeOf(join(folder, name))))], [0o600]);
});

test('a record that is newer or damaged is refused without being quoted, and a draft is ignored', async (context) => {
  const folder = tempDir(context);
  const records = fileRecords(folder);
  await records.put('key', 1);
  const path = join(folder, readdirSync(folder)[0]!);
  writeFileSync(`${path}.0a.unfinished`, '{"vers');
  assert.equal([...(await records.all())], [['key', 1]]);
  writeFileSync(path, '{"version":2}');
  assert.match((await failureOf(records.all())).message, /newer Troupe/);
  writeFileSync(path, 'hunter2');
  const { message } = await failureOf(records.get('key'));
  assert.match(message, `${path} is damaged`);
  assert.not.match(message, 'hunter2');
});

test('a record that does not fit on the disk is Unavailable, and the earlier one stays', async (context) => {
  const folder = tempDir(context);
  await fileRecords(folder).put('key', 'earlier');
  const module = new URL('../../../adapters/storage/state/index.ts', import.meta.url).href;
  const script = `await (await import('${module}')).fileRecords(process.argv[1]).put('key', 'x'.repeat(1e7)).catch((error) => console.log(error.name))`;
  const node = [
    process.execPath,
    '--import',
    import.meta.resolve('tsx'),
    '--input-type=module',
    '-e',
    script,
    folder,
  ];
  assert.is(
    await text(spawn('sh', ['-c', 'ulimit -f 1000; exec "$@"', 'sh', ...node]).stdout),
    'Unavailable\n',
  );
  assert.is(readdirSync(folder).length, 1);
  assert.is(await fileRecords(folder).get('key'), 'earlier');
});

test('events are bounded, and outlive a restart in the middle of a line', async (context) => {
  const folder = tempDir(context);
  const limits = { keptEvents: 3, fileBytes: 1000 };
  const log = await openEventLog(folder, limits);
  for (let n = 0; n < 500; n++) log.add(event(String(n)));
  assert.equal(await messages(log), ['497', '498', '499']);
  assert.ok(readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0) < 2400);
  appendFileSync(join(folder, 'events.jsonl'), '{"version":1,"ev');
  (await openEventLog(folder, limits)).add(event('after'));
  assert.equal(await messages(await openEventLog(folder, limits)), ['498', '499', 'after']);
});

test('a follower hears new events, and skips ahead when it falls behind', async (context) => {
  const log = await openEventLog(tempDir(context), { keptEvents: 2, fileBytes: 1000 });
  const done = new AbortController();
  const heard: string[] = [];
  log.add(event('old'));
  const following = (async () => {
    for await (const { message } of log.read({ follow: true }, done.signal)) heard.push(message);
  })();
  await until(() => heard.length === 1);
  for (const message of ['a', 'b', 'c']) log.add(event(message));
  await until(() => heard.length === 3);
  done.abort();
  await following;
  assert.equal(heard, ['old', 'b', 'c']);
});

test('events that cannot be written are still served, and writing resumes', async (context) => {
  const folder = tempDir(context);
  const path = join(folder, 'events.jsonl');
  const log = await openEventLog(folder);
  symlinkSync(join(folder, 'missing', 'file'), path);
  log.add(event('unwritten'));
  rmSync(path);
  log.add(event('written'));
  assert.equal(await messages(log), ['unwritten', 'written']);
  assert.match(readFileSync(path, 'utf8'), '"written"');
});

test.run();
