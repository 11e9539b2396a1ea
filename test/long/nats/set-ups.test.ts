import { once } from 'node:events';
import { connect } from 'node:net';
import * as assert from 'uvu/assert';
import { keepsLimits } from '../../../adapters/nats/server/versions.ts';
import { DiskFull, Refused } from '../../../machines/kit/errors.ts';
import {
  collect,
  noise,
  openOne,
  originsIn,
  range,
  readAll,
  rejects,
  request,
  result,
} from '../../contracts/links-samples.ts';
import { linksTo, plainClient } from '../../support/nats/helpers.ts';
import { accountWith, NEWEST, OLDEST, startHubAndLeaf } from '../../support/nats/set-ups.ts';
import { startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('NATS as others set it up', { needs: [OLDEST, 'nats-server-2.10', NEWEST] });

const IN = 'troupe.in.p.t.o';
const sizesIn = async (inbox) => (await readAll<any>(inbox)).map(({ entry }) => entry.bytes.length);

test('a storage limit is refused on a server that would block a stream over it', async (context) => {
  const versions = ['2.10.29', '2.11.11', '2.11.12', '2.12.2', '2.12.4', '2.14.0'];
  assert.equal(versions.filter(keepsLimits), ['2.11.12', '2.12.4', '2.14.0']);
  for (const program of [OLDEST, 'nats-server-2.10']) {
    const { url } = await startNats(context, { program, config: accountWith('max_file: 2MB') });
    await rejects(openOne(linksTo(context, url)), Refused, /max_file.*2\.\d+\.\d+ blocks.*2\.14 or later/);
  }
});

/** An account in which not even the smallest message has room. */
async function fullAccount(scope: Scope) {
  const { url } = await startNats(scope, { program: NEWEST, config: accountWith('max_file: 1MB') });
  const links = linksTo(scope, url);
  const [task, other] = [await openOne(links), await openOne(links, 'other')];
  await task.notes.put('a', noise(20_000));
  await task.notes.put('b', noise(20_000));
  for (const n of range(1, 5)) await task.log.append([{ ...result(task.log, n), name: noise(40_000) }]);
  const sender = (await plainClient(scope, url)).jetstream();
  async function fill() {
    for (const size of [100_000, 5000, 200, 0])
      while (await sender.publish(IN, Buffer.alloc(size)).catch(() => false));
    await rejects(other.log.append([result(other.log, 99)]), DiskFull, /resource limits exceeded/);
  }
  await fill();
  return { url, links, task, other, fill };
}

test('trims and deletions make room in a full account', async (context) => {
  const { url, task, other, fill } = await fullAccount(context);
  const frees = [
    () => task.log.trim(3),
    () => task.inbox.trim(2),
    () => task.notes.delete('a'),
    () => task.notes.deleteAll(['b']),
  ];
  for (const [index, free] of frees.entries()) {
    await free();
    await other.log.append([result(other.log, index + 1)]);
    await fill();
  }
  const later = linksTo(context, url);
  const { log, inbox, notes } = await openOne(later);
  assert.equal(await originsIn(log), ['s4', 's5']);
  assert.equal([(await inbox.extent()).first, await collect(notes.all()), later.notices], [3, [], []]);
  assert.equal(await originsIn((await openOne(later, 'other')).log), ['s1', 's2', 's3', 's4']);
});

test('a purge makes room in a full account', async (context) => {
  const { links, other } = await fullAccount(context);
  await links.purge('p');
  await other.log.append([result(other.log, 1)]);
  assert.equal([await links.pipelines(), await originsIn(other.log)], [['other'], ['s1']]);
});

test('streams that must state a size grow until the account is used up, and drop nothing', async (context) => {
  const config = accountWith('max_file: 24MB, max_bytes_required: true');
  const { url } = await startNats(context, { program: NEWEST, config });
  const links = linksTo(context, url);
  const { log, inbox } = await openOne(links);
  const sender = (await plainClient(context, url)).jetstream();
  for (const _ of range(1, 8)) {
    await sender.publish(IN, Buffer.alloc(500_000));
    await inbox.extent();
  }
  const { devices } = links.fleet('f');
  for (const n of range(1, 20)) await devices.put(`${n}`, noise(40_000) as any);
  assert.is((await collect(devices.all())).length, 20);

  let stored = 0;
  const append = () => log.append([{ ...result(log, stored + 1), name: noise(400_000) }]);
  const fill = async () => {
    for (; stored < 100; stored++) await append();
  };
  await rejects(fill(), DiskFull, /maximum bytes/);
  assert.ok(stored > 20, `${stored} values`);
  assert.is((await originsIn(log)).length, stored);
  await log.trim(5);
  await append();
});

test('an account that has all the streams that it may have can still be trimmed', async (context) => {
  const { url } = await startNats(context, { program: NEWEST, config: accountWith('max_streams: 5') });
  const { log, notes } = await openOne(linksTo(context, url));
  await rejects(notes.put('a', 1), Refused, /maximum number of streams/);
  await log.append([result(log, 1), result(log, 2)]);
  await log.trim(1);
  assert.equal(await originsIn(log), ['s2']);
});

test('a size that an operator set stays, in an account that demands none', async (context) => {
  const { url } = await startNats(context, { program: NEWEST });
  const { inbox } = await openOne(linksTo(context, url, { addMs: 0 }));
  const { streams } = await (await plainClient(context, url)).jetstreamManager();
  const name = await streams.find(IN);
  await streams.update(name, { max_bytes: 10_000 });
  await inbox.add(request(noise(8000)));
  await inbox.extent();
  await rejects(inbox.add(request(noise(8000))), DiskFull, /maximum bytes/);
  assert.is((await streams.info(name)).config.max_bytes, 10_000);
});

test('messages of up to max_payload are read through a leaf node, which keeps its hub', async (context) => {
  const { hub, leaf } = await startHubAndLeaf(context, NEWEST);
  const links = linksTo(context, leaf.url, { requestMs: 5000 });
  const { inbox, journal } = await openOne(links);
  const sender = (await plainClient(context, hub.url)).jetstream();
  for (const size of [900_000, 1, 2 ** 20]) await sender.publish(IN, Buffer.alloc(size));
  // No library would send this header.
  const socket = connect(hub.port, '127.0.0.1').resume();
  context.defer(() => socket.destroy());
  await once(socket, 'data');
  const head = 'NATS/1.0\r\nb\x01 d: x\r\nTroupe-Name: odd\r\n\r\n';
  socket.write(`CONNECT {"headers":true}\r\nHPUB ${IN} ${head.length} ${head.length + 900_000}\r\n`);
  socket.write(`${head}${'x'.repeat(900_000)}\r\n`);
  await until(async () => (await inbox.extent()).last === 4);

  assert.equal(await sizesIn(inbox), [900_000, 1, 2 ** 20, 900_000]);
  assert.equal(((await inbox.read(3, 1))[0].entry as any).fields, [['name', 'odd']]);
  const state = noise(1_200_000);
  await journal.append('me', 0, state);
  assert.ok((await journal.latest())?.state === state);
  assert.not.match(leaf.log() + hub.log(), /maximum payload|leafnode connection closed/i);
});

for (const first of ['hub', 'leaf'] as const) {
  test(`a second domain in the account is refused if the ${first} has pipelines`, async (context) => {
    const servers = await startHubAndLeaf(context, NEWEST, { ownDomain: 'edge' });
    const here = linksTo(context, servers[first].url);
    const { inbox } = await openOne(here);
    const url = servers[first === 'hub' ? 'leaf' : 'hub'].url;
    const sender = await plainClient(context, url);
    await until(() => sender.request(IN));
    const there = linksTo(context, url, { domainsMs: 20_000 });
    await rejects(openOne(there), Refused, /Another JetStream domain.*deny_imports/);
    await rejects(there.purge('p'), Refused, /Another JetStream domain/);
    assert.equal([await here.pipelines(), await there.pipelines(), await sizesIn(inbox)], [['p'], [], [0]]);
  });
}

test('two domains that got their pipelines while they were apart are refused once they meet', async (context) => {
  const { hub, leaf, joined } = await startHubAndLeaf(context, NEWEST, { ownDomain: 'edge' });
  await leaf.stop();
  await openOne(linksTo(context, hub.url));
  await hub.stop();
  await leaf.start();
  await openOne(linksTo(context, leaf.url));
  await hub.start();
  await joined();
  for (const { url } of [hub, leaf])
    await rejects(linksTo(context, url, { domainsMs: 20_000 }).purge('p'), Refused, /Another JetStream/);
});

test("two domains keep their pipelines apart if the leaf node holds Troupe's subjects back", async (context) => {
  const remote = 'deny_imports: ["troupe.>"], deny_exports: ["troupe.>"]';
  const { hub, leaf } = await startHubAndLeaf(context, NEWEST, { ownDomain: 'edge', remote });
  const [here, there] = [hub, leaf].map(({ url }) => linksTo(context, url, { domainsMs: 200 }));
  const [kept, purged] = [await openOne(here), await openOne(there)];
  await (await plainClient(context, leaf.url)).jetstream().publish(IN, Buffer.alloc(1));
  assert.equal(await sizesIn(purged.inbox), [1]);
  await there.purge('p');
  assert.equal([await here.pipelines(), await kept.inbox.add(request('a'))], [['p'], 1]);
});

test('many readers of large messages behind tiny ones keep the connection, with or without consumers', async (context) => {
  const users =
    '{ user: a, password: a }, { user: b, password: b, permissions: { publish: { deny: "$JS.API.CONSUMER.>" } } }';
  const config = `authorization { users: [${users}] }\nno_auth_user: a`;
  const server = await startNats(context, { program: NEWEST, config });
  await openOne(linksTo(context, server.url));
  const client = await plainClient(context, server.url);
  for (const _ of range(1, 3000)) client.publish(IN, 'x');
  for (const _ of range(1, 128)) await client.jetstream().publish(IN, Buffer.alloc(1_000_000));

  for (const url of [server.url, server.url.replace('//', '//b:b@')]) {
    const links = linksTo(context, url, { requestMs: 30_000 });
    const { inbox } = await openOne(links);
    const pages = await Promise.all(range(0, 11).map((reader) => inbox.read(3000 + reader, 256)));
    for (const page of pages) assert.ok(page.length >= 4 && page.length <= 20, `${page.length} in a page`);
    assert.equal(links.notices, []);
  }
  assert.not.match(server.log(), /slow consumer/i);
});

test.run();
