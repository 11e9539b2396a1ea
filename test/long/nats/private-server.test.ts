import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { type PrivateServerOptions } from '../../../adapters/nats/index.ts';
import { ownServer } from '../../support/nats/own-server.ts';
import { chooseServer, usualPlaces } from '../../../adapters/nats/server/choice.ts';
import { identify } from '../../../adapters/nats/server/process.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { openOne, originsIn, rejects, result } from '../../contracts/links-samples.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the private NATS server', { needs: ['nats'] });

const recordIn = (folder: string) => JSON.parse(readFileSync(join(folder, 'server.json'), 'utf8'));

/** Asks the system, not the record. */
function serversOn(folder: string): string[] {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' }).split('\n');
  return lines.filter((line) => line.includes(`-sd ${folder}`));
}

function start(scope: Scope, options: Partial<PrivateServerOptions> = {}) {
  const folder = options.folder ?? join(tempDir(scope), 'my "nats" $HOME');
  const restarts: Notice[] = [];
  const server = ownServer({ folder, report: (notice) => restarts.push(notice), ...options });
  return { folder, server, restarts, links: linksTo(scope, server) };
}

function fakeBinary(scope: Scope, script: string): string {
  const place = tempDir(scope);
  writeFileSync(join(place, 'nats-server'), `#!/bin/sh\n[ "$1" = -v ] && exec echo v2.10.0\n${script}\n`, {
    mode: 0o755,
  });
  return place;
}

async function otherAgent(scope: Scope, folder: string) {
  const script = new URL('../../support/nats/other-agent.ts', import.meta.url).pathname;
  const child = spawn(process.execPath, ['--import', 'tsx', script, folder], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  scope.defer(() => child.kill('SIGKILL'));
  await once(child.stdout, 'data');
  return child;
}

test('it starts only when needed, keeps its data, and stops with the agent', async (context) => {
  const { folder, links } = start(context);
  links.announce('troupe.events.x', 1);
  await links.purge('p');
  assert.equal(
    [await links.pipelines(), await links.find('p'), await links.value('k-s1')],
    [[], undefined, undefined],
  );
  assert.not(existsSync(folder));

  const { log } = await openOne(links);
  await log.append([result(log, 1)]);
  assert.is(serversOn(folder).length, 1);
  await links.close();
  assert.equal([serversOn(folder), links.notices], [[], []]);

  const next = start(context, { folder }).links;
  assert.equal(await next.pipelines(), ['p']);
  assert.equal(await originsIn((await openOne(next)).log), ['s1']);
});

test('it listens on loopback for those with its password, which only its owner can read', async (context) => {
  const { folder, server } = start(context);
  const {
    urls: [url = ''],
    user,
    password = '',
  } = await server.address();
  assert.match(url, /^nats:\/\/127\.0\.0\.1:\d+$/);
  const client = await plainClient(context, url, { user, pass: password });
  assert.is(client.info?.host, '127.0.0.1');
  await rejects(plainClient(context, url), Error, /Authorization/);
  assert.not.match(serversOn(folder).join(), password);
  for (const name of readdirSync(folder).filter((each) => each !== 'jetstream')) {
    assert.is(statSync(join(folder, name)).mode & 0o777, 0o600, name);
  }
});

test('after a kill it comes back on the same port, with one notice of each thing', async (context) => {
  const { folder, server, links, restarts } = start(context);
  const { log } = await openOne(links);
  const before = await server.address();
  process.kill(recordIn(folder).process.pid, 'SIGKILL');
  await until(() => links.notices.length >= 2);
  await log.append([result(log, 1)]);
  assert.equal(await server.address(), before);
  assert.equal(
    links.notices.map(({ type }) => type),
    ['nats.unavailable', 'nats.available'],
  );
  assert.equal(
    restarts.map(({ message }) => message),
    ['Restarting the private NATS server: nats-server was ended by SIGKILL'],
  );
});

test('a frozen server is replaced', async (context) => {
  const folder = tempDir(context);
  const links = linksTo(context, ownServer({ folder, stopMs: 4000 }), { pingMs: 200, requestMs: 1500 });
  const { log } = await persist(() => openOne(links));
  const frozen = recordIn(folder).process.pid;
  process.kill(frozen, 'SIGSTOP');
  await persist(() => log.append([result(log, 1)]));
  assert.equal([await identify(frozen), await persist(() => originsIn(log))], [undefined, ['s1']]);
});

test('it moves to another port when its own is taken', async (context) => {
  const { folder, server, links } = start(context);
  await server.address();
  await links.close();
  const squatter = createServer().listen(recordIn(folder).port, '127.0.0.1');
  context.defer(() => squatter.close());
  await once(squatter, 'listening');
  const taken = recordIn(folder).port;
  await openOne(start(context, { folder }).links);
  assert.is.not(recordIn(folder).port, taken);
});

test('the server of a killed agent is ended and its data taken over; a live agent keeps it', async (context) => {
  const folder = tempDir(context);
  const agent = await otherAgent(context, folder);
  const { process: orphan, port } = recordIn(folder);
  const early = start(context, { folder }).links;
  await rejects(openOne(early), Refused, /Another agent \(pid \d+\)/);
  await early.close();

  agent.kill('SIGKILL');
  await once(agent, 'exit');
  assert.equal(await identify(orphan.pid), orphan);
  assert.equal(await originsIn((await openOne(start(context, { folder }).links)).log), ['s1']);
  assert.equal(
    [await identify(orphan.pid), serversOn(folder).length, recordIn(folder).port],
    [undefined, 1, port],
  );
});

test('a process that has since got the recorded pid is left alone', async (context) => {
  const bystander = spawn('sleep', ['600']);
  context.defer(() => bystander.kill());
  const record = { format: 1, password: 'abc', process: { pid: bystander.pid, startedAt: 'long ago' } };
  const folder = tempDir(context, { 'server.json': JSON.stringify(record) });
  await openOne(start(context, { folder }).links);
  assert.ok(await identify(bystander.pid ?? 0));
});

test('a damaged or newer record is refused without quoting it', async (context) => {
  for (const [text, message] of [
    ['{"password":hunter2', /server\.json is damaged\. Make sure/],
    ['{"format":2}', /has format 2/],
  ] as const) {
    const folder = tempDir(context, { 'server.json': text });
    await rejects(openOne(start(context, { folder }).links), Refused, message);
  }
});

test('with no binary it gives the install command, and starts once there is one', async (context) => {
  const place = tempDir(context);
  const { links } = start(context, { places: [place], backoff: { firstMs: 20, longestMs: 20 } });
  await rejects(openOne(links), Refused, /None was found\. Get it with `troupe doctor --fix`/);
  const real = (await chooseServer(place, true)).binary?.path;
  writeFileSync(join(place, 'nats-server'), `#!/bin/sh\nexec '${real}' "$@"\n`, { mode: 0o755 });
  await until(() => openOne(links));
});

test('it looks on PATH, then in /usr/sbin, in the cache and beside Node', () => {
  const places = usualPlaces({ PATH: '/a::relative:/b', XDG_CACHE_HOME: '/cache' });
  assert.equal(places, ['/a', '/b', '/usr/sbin', '/cache/troupe/bin', dirname(process.execPath)]);
});

test('a server that cannot start is unavailable, with its last words', async (context) => {
  const { links } = start(context, { places: [fakeBinary(context, 'echo "bad disk" >&2; exit 3')] });
  await rejects(openOne(links), Unavailable, /exited with code 3 as it started: bad disk/);
  assert.is(links.notices.length, 1);
});

test('closing ends a server that is still starting', async (context) => {
  const places = [fakeBinary(context, 'while :; do /bin/sleep 0.1; done')];
  const { folder, links } = start(context, { places });
  const opening = rejects(openOne(links), Unavailable);
  await until(() => serversOn(folder).length > 0);
  await links.close();
  await opening;
  assert.equal(serversOn(folder), []);
});

test.run();
