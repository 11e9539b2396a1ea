import { execFileSync } from 'node:child_process';
import dns from 'node:dns';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { externalServer } from '../../../adapters/nats/index.ts';
import { freePort } from '../../../adapters/nats/server/port.ts';
import { canSync } from '../../../adapters/nats/server/versions.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { openOne, originsIn, range, rejects, request, result } from '../../contracts/links-samples.ts';
import { linksTo, persist, plainClient } from '../../support/nats/helpers.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('an external NATS server', { needs: ['nats'] });

test('URLs give up their credentials, and a bad one is refused without being quoted', async () => {
  const address = await externalServer({ urls: ['tls://me:p%40ss@a,b:1', '[::1]'] }).address();
  const urls = ['tls://a:4222', 'nats://b:1', 'nats://[::1]:4222'];
  assert.equal(address, { urls, user: 'me', password: 'p@ss', tls: {} });
  assert.equal(await externalServer({ urls: ['nats://tok@a'] }).address(), {
    urls: ['nats://a:4222'],
    token: 'tok',
  });
  for (const bad of ['http://me:hunter2@a', 'nats://me:hunter2@', 'nats://me:12/hunter2@a', '']) {
    const isClear = (error: Error) =>
      error instanceof Refused && /number 2/.test(error.message) && !/hunter2/.test(error.message);
    assert.throws(() => externalServer({ urls: ['a', bad] }), isClear, bad);
  }
});

test('the right password is let in, and a wrong one is refused without being told', async (context) => {
  const { port } = await startNats(context, { args: ['--user', 'me', '--pass', 'right'] });
  await openOne(linksTo(context, `nats://me:right@127.0.0.1:${port}`));
  const links = linksTo(context, `nats://me:hunter2@127.0.0.1:${port}`);
  await rejects(
    openOne(links),
    Refused,
    /^NATS at nats:\/\/127\.0\.0\.1:\d+ did not accept the credentials$/,
  );
  assert.is(links.notices.length, 1);
  assert.not.match(JSON.stringify(links.notices), 'hunter2');
});

test('a subject that the user may not use is refused, and the rest goes on', async (context) => {
  const permissions = '{ subscribe: { deny: ["secret"] }, publish: { deny: ["troupe.store.*.journal"] } }';
  const config = `authorization { users: [{ user: me, password: pw, permissions: ${permissions} }] }`;
  const { port } = await startNats(context, { config });
  const links = linksTo(context, `nats://me:pw@127.0.0.1:${port}`);
  const { journal, inbox } = await openOne(links);
  await rejects(links.subscribe('secret', new AbortController().signal), Refused, /Permissions/);
  await rejects(journal.append('me', 0, 1), Refused, /Permissions/);
  assert.is(await inbox.add(request('a')), 1);
});

test('an outage is reported once, an add rides it out, and a subscription outlives it', async (context) => {
  const server = await startNats(context);
  const links = linksTo(context, server.url);
  const { inbox } = await openOne(links);
  const messages = (await links.subscribe('news', new AbortController().signal))[Symbol.asyncIterator]();
  await server.kill();
  const adding = inbox.add(request('a'));
  for (const _ of range(1, 3)) await rejects(inbox.extent(), Unavailable);
  await server.start();
  assert.is(await adding, 1);
  links.announce('news', 'back');
  assert.is(Buffer.from((await messages.next()).value.bytes).toString(), '"back"');
  assert.equal(
    links.notices.map(({ type }) => type),
    ['nats.unavailable', 'nats.available'],
  );
});

test('a server that is down at the start, or frozen later, is waited for', async (context) => {
  const server = await startNats(context);
  await server.kill();
  const links = linksTo(context, server.url, { pingMs: 200, requestMs: 1000 });
  await rejects(openOne(links), Unavailable, /CONNECTION_REFUSED/);
  await server.start();
  const { log } = await persist(() => openOne(links));
  server.freeze();
  await rejects(log.append([result(log, 1)]), Unavailable);
  await until(() => links.notices.at(-1)?.type === 'nats.unavailable');
  server.thaw();
  await persist(() => log.append([result(log, 1)]));
  assert.equal(await persist(() => originsIn(log)), ['s1']);
});

test('a dial that times out closes its socket', async (context) => {
  const counts = { opened: 0, closed: 0 };
  const silent = createServer((socket) => {
    counts.opened++;
    context.defer(() => socket.destroy());
    socket.on('error', () => {}).on('close', () => counts.closed++);
  });
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => silent.close());
  const links = linksTo(context, `127.0.0.1:${(silent.address() as AddressInfo).port}`, { requestMs: 100 });
  await rejects(openOne(links), Unavailable, /TIMEOUT/);
  await until(() => counts.opened >= 3);
  await links.close();
  await until(() => counts.closed === counts.opened);
});

test('a name is looked up as the system does it, and not in DNS first', async (context) => {
  const { port } = await startNats(context);
  const { resolve4 } = dns;
  let asked = 0;
  dns.resolve4 = ((_, answer) => answer(new Error(`asked ${++asked} times`))) as any;
  context.defer(() => (dns.resolve4 = resolve4));
  await openOne(linksTo(context, `localhost:${port}`));
  assert.is(asked, 0);
});

test('a server without JetStream is named as such', async (context) => {
  const { url } = await startNats(context, { jetstream: false });
  await rejects(openOne(linksTo(context, url)), Unavailable, /JetStream is off/);
});

test('sync is refused exactly when the server is older than 2.10', async (context) => {
  assert.equal(['2.9.25', '2.10.0', '2.11.1-RC.1', '3.0.0'].map(canSync), [false, true, true, true]);
  const { url } = await startNats(context);
  const version = (await plainClient(context, url)).info?.version ?? '';
  const opening = openOne(linksTo(context, externalServer({ urls: [url], sync: true })));
  await (canSync(version) ? opening : rejects(opening, Refused, new RegExp(`this one is ${version}`)));
});

test(
  'a cluster with three replicas loses nothing with a node',
  async (context) => {
    const ports = new Set<number>();
    while (ports.size < 3) ports.add(await freePort());
    const routes = [...ports].map((port) => `"nats://127.0.0.1:${port}"`).join();
    const nodes = [];
    for (const port of ports) {
      const config = `server_name: n${port}\ncluster { name: c, listen: "127.0.0.1:${port}", routes: [${routes}] }`;
      nodes.push(await startNats(context, { config }));
    }
    const urls = nodes.map(({ url }) => url);
    const agent = () => linksTo(context, externalServer({ urls }), { replicas: 3, requestMs: 1500 });
    const links = agent();
    const { log, journal, inbox } = await persist(() => openOne(links));
    for (const round of [0, 1]) {
      if (round === 1) await nodes[0]?.kill();
      await persist(() => log.append(range(1, 50 * round + 50).map((n) => result(log, n))));
      assert.is(await persist(() => journal.append('me', round, round)), round + 1);
      assert.is(await persist(() => inbox.add(request('a'), `${round}`)), round + 1);
    }
    const other = agent();
    const next = await persist(() => openOne(other));
    assert.equal(
      await persist(() => originsIn(next.log)),
      range(1, 100).map((n) => `s${n}`),
    );

    // A replica that restarts has forgotten message ids, and would part from the others over a write that needs them.
    await persist(() => next.inbox.add(request('unkeyed')));
    const { streams } = await (await plainClient(context, urls[1])).jetstreamManager();
    for (const [key, kind, condition] of [
      [log.key, 'values', 'Nats-Expected-Last-Sequence'],
      [inbox.key, 'inbox', 'Nats-Expected-Last-Subject-Sequence'],
    ]) {
      const stream = await streams.find(`troupe.store.${key}.${kind}${kind === 'inbox' ? '.any' : ''}`);
      assert.ok((await streams.getMessage(stream, { seq: 3 })).header.has(condition), kind);
    }
  },
  { timeoutMs: 180_000 },
);

test.run();

const tls = suite('a NATS server with TLS', { needs: ['nats', 'openssl'] });

tls('is used only when its certificate is trusted', async (context) => {
  const folder = tempDir(context);
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const flags =
    'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1,DNS:localhost';
  execFileSync('openssl', [...flags.split(' '), '-out', certFile, '-keyout', keyFile], { stdio: 'ignore' });
  const { url } = await startNats(context, {
    config: `tls { cert_file: "${certFile}", key_file: "${keyFile}", ca_file: "${certFile}", verify: true }`,
  });
  await openOne(
    linksTo(context, externalServer({ urls: [url], tls: { caFile: certFile, certFile, keyFile } })),
  );
  await rejects(openOne(linksTo(context, url)), Unavailable, /self.signed/);
  const plain = await startNats(context);
  await rejects(openOne(linksTo(context, plain.url.replace('nats:', 'tls:'))), Refused, /does not offer TLS/);
});

tls('must have a certificate for the very name or address that was dialled', async (context) => {
  const folder = tempDir(context);
  for (const [name, right, wrong] of [
    ['IP:127.0.0.1', '127.0.0.1', 'localhost'],
    ['DNS:localhost', 'localhost', '127.0.0.1'],
  ]) {
    const [caFile, keyFile] = [join(folder, `${right}.pem`), join(folder, `${right}.key`)];
    const flags = `req -x509 -newkey rsa:2048 -nodes -subj /CN=server -addext subjectAltName=${name}`;
    execFileSync('openssl', [...flags.split(' '), '-out', caFile, '-keyout', keyFile], { stdio: 'ignore' });
    const config = `tls { cert_file: "${caFile}", key_file: "${keyFile}" }`;
    const { port } = await startNats(context, { config });
    const at = (host: string) =>
      linksTo(context, externalServer({ urls: [`tls://${host}:${port}`], tls: { caFile } }));
    await openOne(at(right));
    await rejects(openOne(at(wrong)), Unavailable, /does not match certificate/);
  }
});

tls.run();
