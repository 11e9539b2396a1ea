import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { startTestAgent, troupe } from '../../support/agent.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('day two', { timeoutMs: 120_000 });

const ON_HOST = ['--runtime', 'process'];
const script = (name: string, text: string, fields = {}) => ({
  name,
  spec: { execs: [{ name: 'main', command: 'sh', args: ['-c', text], ...fields }] },
});

test("an applied manifest follows the device's variables", async (context) => {
  const seen = join(tempDir(context), 'seen');
  const agent = await startTestAgent(context, { args: [...ON_HOST, '--env', 'SITE=north'] });
  await agent.apply(script('sign', `echo \${SITE} $SITE > ${seen}; exec sleep 600`));
  await until(() => readFileSync(seen, 'utf8') === 'north north\n');
  await agent.restart({ args: [...ON_HOST, '--env', 'SITE=south'] });
  await until(() => readFileSync(seen, 'utf8') === 'south south\n');
  assert.is((await agent.json('history', 'sign')).length, 2);
});

test('a secret in use is removed only by force, and --strict refuses what is warned of', async (context) => {
  const agent = await startTestAgent(context, { args: ON_HOST });
  await agent.run(['secret', 'set', 'key'], { input: 'hunter2' });
  await agent.apply(script('user', 'exec sleep 600', { env: [{ name: 'KEY', fromSecret: 'key' }] }));
  assert.match(
    (await agent.attempt(['secret', 'remove', 'key'])).stderr,
    /in use by application "user".*--force/,
  );
  assert.is((await agent.json('secret', 'list')).length, 1);
  await agent.run(['secret', 'remove', '--force', 'key']);

  const file = join(
    tempDir(context, { 'a.json': JSON.stringify(script('loose', 'echo ${PASSWORD}')) }),
    'a.json',
  );
  const codes = [
    await troupe(['validate', file]),
    await troupe(['validate', '--strict', file]),
    await agent.attempt(['apply', '--strict', file]),
  ];
  assert.equal([codes.map(({ code }) => code), (await agent.status()).applications.length], [[0, 1, 1], 1]);
});

test('a volume that two applications write to is warned of', async (context) => {
  const agent = await startTestAgent(context, { args: ON_HOST });
  const user = (name: string, volume: string) =>
    JSON.stringify({ name, spec: { containers: [{ name: 'db', image: 'db', volumes: [volume] }] } });
  await agent.apply(`${user('a', 'db-data:/data')}\n---\n${user('reader', 'db-data:/data:ro')}`);
  const { stderr } = await agent.attempt(['apply', '-'], { input: user('b', 'db-data:/data') });
  assert.match(stderr, /warning: .*application "b" shares the volume "db-data" with "a"/);
  assert.equal(
    (await agent.status()).applications.map(({ reason }) => reason.includes('shares the volume')),
    [true, true, false],
  );
});

test('--notify delivers a crash that a starting agent finds, through an outage and a kill, and once', async (context) => {
  const heard: any[] = [];
  let [status, tries] = [503, 0];
  const server = createServer((request, response) => {
    void json(request).then((body: any) => {
      tries++;
      if (status === 200) heard.push({ ...body, login: request.headers.authorization, url: request.url });
      response.writeHead(status).end();
    });
  }).listen(0, '127.0.0.1');
  context.defer(() => server.close().closeAllConnections());
  await once(server, 'listening');

  const folder = tempDir(context);
  const url = `http://ann:hunter2@127.0.0.1:${(server.address() as AddressInfo).port}/hook?token=hunter3`;
  const agent = await startTestAgent(context, { args: [...ON_HOST, '--name', 'till-1', '--notify', url] });
  const crashOnce = `cd ${folder}; [ -f ended ] && exec sleep 600; until [ -f go ]; do sleep 0.05; done; touch ended; exit 9`;
  await agent.apply(script('till', crashOnce));
  await agent.control.settled({ kind: 'Application', name: 'till' });
  await agent.kill();
  writeFileSync(join(folder, 'go'), '');
  await until(() => readFileSync(join(folder, 'ended')));
  await agent.start();
  await until(() => tries > 1);
  await agent.kill();
  status = 200;
  await agent.start();
  await until(() => heard.length > 0);

  await agent.stop();
  await agent.start({ args: [...ON_HOST, '--notify', url, '--notify-on', 'warn,application.stop*'] });
  await agent.run(['stop', 'till']);
  await until(() => heard.length > 1);
  assert.equal(
    heard.map(({ device, type, exitCode }) => [device, type, exitCode]),
    [
      ['till-1', 'application.crashed', 9],
      ['till-1', 'application.stopped', undefined],
    ],
  );
  assert.equal([heard[0].login, heard[0].url], [`Basic ${btoa('ann:hunter2')}`, '/hook?token=hunter3']);
  assert.not.match(agent.log() + (await agent.run(['events'])), /hunter/);
});

test.run();
