import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { embedded } from '../../support/tasks/agent.ts';
import { serve } from '../../support/tasks/servers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('built-in types in an agent', { needs: ['nats'] });

const watch = (path: string, more = {}) => ({
  name: 'watch',
  type: 'FolderWatch',
  options: { path, settle: '200ms', ...more },
});
const inputs = [{ name: 'in', from: 'watch' }];

test('a step waits for its secret, and no failure shows it', async (context) => {
  const agent = await embedded(context, {
    taskTypes: {
      Blab: { kind: 'step', run: ({ options }) => Promise.reject(new Error(`no such key: ${options.key}`)) },
    },
  });
  const server = await serve(context, (response) => response.end('ok'));
  const headers = 'Authorization: Bearer {{secret "token"}}';
  await agent.apply('p', [
    watch(tempDir(context, { 'a.txt': 'a' })),
    { name: 'call', type: 'REST', inputs, retries: 0, options: { url: server.url, method: 'GET', headers } },
    { name: 'blab', type: 'Blab', inputs, retries: 0, options: { key: '<{{ secret "token" }}>' } },
  ]);
  await until(async () => (await agent.why('p/call')).includes('the secret "token" is missing'));

  await agent.setSecret('token', 'hunter2-hunter2\n');
  await agent.control.drained({ name: 'p', flush: true });

  assert.deepEqual(
    server.seen.map(({ headers }) => headers.authorization),
    ['Bearer hunter2-hunter2'],
  );
  const why = await agent.why('p');
  assert.match(why, /no such key: <\*\*\*>/);
  assert.doesNotMatch(why + agent.logged.join(), /hunter2/);
});

test('a source waits for its secret, and follows a change of it', async (context) => {
  const agent = await embedded(context);
  const folder = tempDir(context, { 'first/a.txt': 'a', 'second/b.txt': 'b' });
  await agent.apply('p', [watch(join(folder, '{{secret "where"}}'))]);
  await until(async () => (await agent.why('p')).includes('the secret "where" is missing'));
  await assert.rejects(agent.control.drained({ name: 'p', flush: true }), /p\/watch .*"where" is missing/);

  await agent.setSecret('where', 'first');
  await until(async () => (await agent.values('p', 'watch')).length === 1);
  await agent.setSecret('where', 'second');
  await until(async () => (await agent.values('p', 'watch')).length === 2);
});

test('draining takes what a folder and a chain hold, and waits for no schedule', async (context) => {
  const agent = await embedded(context);
  const folder = tempDir(context, { 'a.txt': 'a', 'b.txt': 'b' });
  const chain = { name: 'chain', type: 'NATS', options: { subject: 'troupe.out.p.watch.out' } };
  await agent.apply('q', [chain, { name: 'tick', type: 'Schedule', options: { cron: '@yearly' } }]);
  await assert.rejects(agent.control.drained({ name: 'q', flush: true }), /p\/watch\/out does not exist/);
  await agent.apply('p', [watch(folder, { settle: '1s' })]);

  await agent.control.drained({ name: 'p', flush: true });
  const watched = await agent.values('p', 'watch');
  assert.equal(watched.length, 2);

  await agent.control.drained({ name: 'q', flush: true });
  assert.deepEqual(
    (await agent.values('q', 'chain')).map(({ name, time }) => [name, time]),
    watched.map(({ name, time, createdAt }) => [name, time ?? createdAt]),
  );
});

test('why tells of files that no watcher takes', async (context) => {
  const agent = await embedded(context);
  const folder = tempDir(context, { 'r/a_R1.txt': '1', 'r/.DS_Store': '' });
  const reasons = async () =>
    (await agent.control.status({})).pipelines.flatMap(({ tasks }) => tasks.map(({ reason }) => reason));
  await agent.apply('p', [watch(folder)]);
  await until(async () => /passes over 1 subfolder.*"r"/.test((await reasons()).join()));

  const second = { ...watch(folder, { pattern: '{run}/{sample}_R2.txt' }), name: 'second' };
  await agent.apply('p', [watch(folder, { pattern: '{run}/{sample}_R1.txt' }), second]);
  await until(async () => (await agent.values('p', 'watch')).length === 1);
  await agent.control.drained({ name: 'p', flush: true });
  assert.deepEqual(await reasons(), ['', '']);
  assert.doesNotMatch(await agent.why('p'), /passes over/);

  writeFileSync(join(folder, 'r/b_r1.txt'), '');
  await until(async () => /passes over 1 file.*"r\/b_r1.txt"/.test(await agent.why('p/watch')));
});

test('names and keys reach a sink, and a refused request shows its answer', async (context) => {
  const agent = await embedded(context);
  const path = tempDir(context);
  const server = await serve(context, (response) =>
    response.writeHead(401).end(`${'x'.repeat(290)} hunter2-hunter2`),
  );
  await agent.setSecret('token', 'hunter2-hunter2');
  await agent.apply('p', [
    watch(tempDir(context, { 'r 1/a.csv': 'h\n1\n2\n' }), { pattern: '{run}/*' }),
    { name: 'split', type: 'FileSplit', inputs, options: { lines: 1, header: true, format: 'csv' } },
    {
      name: 'save',
      type: 'FolderSink',
      inputs: [{ name: 'in', from: 'split' }],
      concurrency: 2,
      options: { path, fileName: '{{.keys.run}}/{{.name}}', onConflict: 'replace' },
    },
    {
      name: 'call',
      type: 'REST',
      inputs,
      retries: 0,
      options: { url: server.url, body: '{{secret "token"}}' },
    },
  ]);
  await agent.control.drained({ name: 'p', flush: true });
  assert.equal(readFileSync(join(path, 'r 1/a.csv'), 'utf8'), 'h\n2\n');
  assert.match(await agent.why('p/call'), /POST .* 401 Unauthorized: x{290} \*\*\*"/);
});

test.run();
