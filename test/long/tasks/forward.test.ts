import { execFileSync } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { fileUri } from '../../../machines/pipelines/values/uri.ts';
import { type TestAgent, troupe } from '../../support/agent.ts';
import { applyToFleet, startMember } from '../../support/fleet/fleet.ts';
import { smallDisk } from '../../support/guarantees/small-disk.ts';
import { startNats } from '../../support/rig-nats.ts';
import { collect } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import {
  badLink,
  contentOf,
  EDGE,
  forwardTask,
  HUB,
  manifest,
  startAgent,
  tokenOf,
  valuesAt,
} from '../../support/tasks/forwarding.ts';
import { listen } from '../../support/tasks/servers.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('Forward', { needs: ['nats', 'openssl', 'sandbox'], timeoutMs: 180_000 });

const push = (edge: TestAgent, name: string, contents: Uint8Array = Buffer.from(name)) =>
  edge.control.push({ to: EDGE, name, bytes: [contents] });
const failed = (edge: TestAgent) => collect(edge.control.failed({}));
const says = (edge: TestAgent, pattern: RegExp) =>
  until(async () => pattern.test(JSON.stringify(await edge.control.why({ name: 'edge/up' }))), {
    what: `why to say ${pattern}`,
    timeoutMs: 60_000,
    intervalMs: 100,
  });

async function arrivals(hub: TestAgent, ...edges: TestAgent[]) {
  for (const edge of edges) await edge.control.drained({ name: 'edge' });
  await hub.control.drained({ name: 'hub' });
  return (await valuesAt(hub)).map(({ name }) => name);
}

function textUnder(folder: string): string {
  return readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map((path) => readFileSync(path, 'latin1'))
    .join('\n');
}

test('a lost answer repeats nothing, long after the inbox has forgotten it, nor do other senders disturb it', async (context) => {
  const forgetful = { pipelines: { keyKeepMs: 0, retentionIntervalMs: 200 } };
  const [hub, edge, other] = await Promise.all([
    startAgent(context, { settings: forgetful }),
    startAgent(context),
    startAgent(context),
  ]);
  const [link, otherLink, token] = [
    await badLink(context, hub),
    await badLink(context, hub),
    await tokenOf(hub),
  ];
  await hub.apply(manifest('hub'));
  await edge.apply(manifest('edge', forwardTask(link.url, token)));
  await other.apply(manifest('edge', forwardTask(otherLink.url, token)));
  /** An idempotency key that is newer than the value has been forgotten. */
  async function untilForgotten(key: string) {
    const probe = () => hub.control.push({ to: HUB, name: 'probe', key, bytes: [] });
    const first = await probe();
    await until(async () => (await probe()) !== first, { what: 'a trim', intervalMs: 200 });
  }

  for (const [name, restarts] of [
    ['a', false],
    ['b', true],
  ] as const) {
    link.loses = (answer) => (link.isDown = answer.includes('"have":1'));
    await push(edge, name);
    await until(() => link.isDown);
    await push(other, `other ${name}`);
    await other.control.drained({ name: 'edge' });
    await untilForgotten(name);
    if (restarts) await Promise.all([hub.restart(), edge.restart()]);
    Object.assign(link, { loses: () => false, isDown: false });
    await edge.control.drained({ name: 'edge' });
  }
  await push(edge, 'c');
  const names = (await arrivals(hub, edge)).filter((name) => name !== 'probe');
  assert.equal(names, ['a', 'other a', 'b', 'other b', 'c']);
});

test('a sender that was restored or purged loses no new value, and a replay delivers again', async (context) => {
  const [hub, edge] = await Promise.all([startAgent(context), startAgent(context)]);
  const declared = manifest('edge', forwardTask(hub.url, await tokenOf(hub)));
  await hub.apply(manifest('hub'));
  await edge.apply(declared);
  await edge.stop();
  const [backup, stateDir] = ['state.tar.gz', 'state'].map((name) => join(tempDir(context), name));
  await edge.run(['backup', backup]);
  await edge.start();
  const id = await push(edge, 'same');
  await edge.control.drained({ name: 'edge' });
  await edge.stop();

  assert.is((await troupe(['restore', '--state-dir', stateDir, backup])).code, 0);
  const restored = await startAgent(context, { stateDir });
  assert.is(await push(restored, 'same'), id, 'the id is given a second time');
  assert.equal(await arrivals(hub, restored), ['same', 'same']);

  await restored.control.delete({ name: 'edge', purge: true });
  await restored.apply(declared);
  const afresh = await push(restored, 'afresh');
  assert.equal(await arrivals(hub, restored), ['same', 'same', 'afresh']);
  await restored.control.replay({ task: { pipeline: 'edge', task: 'up' }, ids: [afresh] });
  assert.equal(await arrivals(hub, restored), ['same', 'same', 'afresh', 'afresh']);
});

test('a batch goes in few requests, and the retry of one that was refused midway repeats nothing', async (context) => {
  const [hub, edge] = await Promise.all([
    startAgent(context, { args: ['--max-upload', '100000'] }),
    startAgent(context),
  ]);
  const link = await badLink(context, hub);
  await hub.apply(manifest('hub'));
  await edge.apply(manifest('edge', forwardTask(link.url, await tokenOf(hub), { batch: { max: 300 } })));
  const files = Array.from({ length: 600 }, (_, n) => ({
    name: `v${n}`,
    contents: randomBytes(n === 200 ? 150_000 : 8),
  }));
  const names = files.map(({ name }) => name);
  await collect(edge.control.pushAll({ to: EDGE, files }));
  assert.equal(await arrivals(hub, edge), [...names.slice(0, 200), ...names.slice(300)]);
  assert.ok(link.requests < 40, `${link.requests} requests`);
  const [aside, ...more] = await failed(edge);
  assert.equal(more, []);
  assert.match(aside.reason, /"v200"\) was refused by http.*--max-upload.*value 201 of 300/);

  await hub.restart({ args: ['--runtime', 'process'] });
  await edge.control.retry({ id: aside.id });
  assert.equal(await arrivals(hub, edge), [
    ...names.slice(0, 200),
    ...names.slice(300),
    ...names.slice(200, 300),
  ]);
});

test('a wrong token, an absent pipeline, a full link and a full disk are waited out, and no token is kept', async (context) => {
  const disk = smallDisk(context);
  const debug = ['--log-level', 'debug'];
  const [hub, edge] = await Promise.all([
    startAgent(context, { stateDir: disk.stateDir, args: ['--backlog-limit', '2', ...debug] }),
    startAgent(context, { args: debug }),
  ]);
  const [wrong, token] = [await tokenOf(hub, 'hub/in/other'), await tokenOf(hub)];
  await edge.run(['secret', 'set', 'hub'], { input: wrong });
  await edge.run(['secret', 'set', 'url'], { input: 'hub:7770' });
  await edge.apply(manifest('edge', forwardTask('{{secret "url"}}', '{{secret "hub"}}')));
  for (const name of 'abc') await push(edge, name);
  await says(edge, /with its secret: must be an http/);
  await edge.run(['secret', 'set', 'url'], { input: hub.url });
  await says(edge, /401 Unauthorized: the token is not the one/);
  await edge.run(['secret', 'set', 'hub'], { input: token });
  await says(edge, /404 Not Found: no pipeline that runs there has this output/);

  // A task that cannot get rid of its values fills the link before it.
  const link = await badLink(context, hub);
  link.isDown = true;
  await hub.apply(manifest('hub', forwardTask(link.url, 'none')));
  const many = Array.from({ length: 25 }, (_, n) => `v${n}`);
  for (const name of many) await push(edge, name);
  await says(edge, /no room for more values/);
  assert.ok((await valuesAt(hub)).length < 28);
  await hub.apply(manifest('hub'), '--drop-data');
  await edge.control.drained({ name: 'edge' });

  disk.leave(8 * 2 ** 20);
  await push(edge, 'fits later', randomBytes(5 * 2 ** 20));
  await says(edge, /the disk has .* free, and needs 13.2 MiB/);
  disk.free();
  await push(edge, 'never fits', randomBytes(20 * 2 ** 20));
  assert.equal(await arrivals(hub, edge), ['a', 'b', 'c', ...many, 'fits later']);
  const reasons = (await failed(edge)).map(({ reason }) => reason);
  assert.is(reasons.length, 1);
  assert.match(reasons[0], /never fits.*needs 43.2 MiB of a disk that has 32.0 MiB/);

  await Promise.all([hub.stop(), edge.stop()]);
  const kept = readdirSync(edge.stateDir, { withFileTypes: true })
    .filter(({ name }) => !['records', 'files'].includes(name))
    .map((entry) => [entry, join(edge.stateDir, entry.name)] as const)
    .map(([entry, path]) =>
      entry.isDirectory() ? textUnder(path) : entry.isFile() && readFileSync(path, 'latin1'),
    );
  const everything = [hub.log(), edge.log(), textUnder(hub.stateDir), ...kept].join('\n');
  assert.ok(everything.includes('the token is not the one'));
  assert.not.ok(everything.includes(token) || everything.includes(wrong));
});

test('folders, keys, times and windows arrive through an HTTPS proxy with a prefix and a small limit', async (context) => {
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => join(tempDir(context), name));
  const subject = '-subj /CN=hub -addext subjectAltName=IP:127.0.0.1';
  const request = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes ${subject}`;
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const [hub, edge] = await Promise.all([
    startAgent(context),
    startAgent(context, { env: { NODE_EXTRA_CA_CERTS: cert } }),
  ]);
  const proxy = https.createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (asked, answer) => {
    const { method, headers, url = '' } = asked;
    if (!url.startsWith('/site/a/forward/')) return void answer.writeHead(404).end();
    if (Number(headers['content-length']) > 100_000)
      return void asked.resume().on('end', () => answer.writeHead(413).end());
    const relayed = http.request(hub.url + url.slice('/site/a'.length), { method, headers, agent: false });
    asked.pipe(relayed.on('response', (got) => got.pipe(answer.writeHead(got.statusCode!, got.headers))));
  });
  await listen(context, proxy);
  context.defer(() => proxy.closeAllConnections());

  const script =
    'o={{.outputs.out.path}}; mkdir -p $o/empty; head -c 900000 /dev/urandom > $o/big; chmod +x $o/big; ln -s big $o/link';
  const pack = {
    name: 'pack',
    inputs: [{ name: 'in', from: 'in' }],
    window: { size: '1m' },
    outputs: [{ name: 'out' }],
    executor: { image: 'busybox', command: ['/bin/sh', '-c', script] },
  };
  const url = `https://127.0.0.1:${(proxy.address() as AddressInfo).port}/site/a/`;
  await hub.apply(manifest('hub'));
  await edge.apply(
    manifest('edge', pack, forwardTask(url, await tokenOf(hub), { inputs: [{ name: 'in', from: 'pack' }] })),
  );
  const traits = { name: '../Zoë "1"\n.csv', keys: { site: 'a b/é' }, time: '2026-03-01T12:00:30.000Z' };
  const seed = parcel([{ uri: 'data:,x', size: 1, ...traits }]);
  assert.is((await post(edge, await tokenOf(edge, 'edge/in/out'), seed, 'forward/edge/in/out')).have, 1);
  await edge.control.drained({ name: 'edge', flush: true });
  await hub.control.drained({ name: 'hub' });

  const [[made], [value, ...more]] = [await valuesAt(edge, { ...EDGE, task: 'pack' }), await valuesAt(hub)];
  const { name, keys, time, window, uri, size } = value;
  assert.equal([{ name, keys, time }, more], [traits, []]);
  assert.equal(window, { start: '2026-03-01T12:00:00.000Z', end: '2026-03-01T12:01:00.000Z' });
  assert.equal([uri, size], [made.uri, 900_000]);
  assert.match(uri, 'dir=true');
  assert.ok((await contentOf(hub, value)).equals(await contentOf(edge, made)));
});

let snapshots = 0;
function parcel(values: any[], head = {}) {
  const announced = values.map(({ bytes = [], ...value }) => ({ length: bytes.length, ...value }));
  const fingerprint = randomBytes(16).toString('hex');
  const fields = { version: 1, sender: 'test', snapshot: ++snapshots, fingerprint, total: 1, first: 0 };
  const line = JSON.stringify({ ...fields, ...head, values: announced });
  return Buffer.concat([Buffer.from(`${line}\n`), ...values.flatMap(({ bytes }) => bytes ?? [])]);
}

async function post(
  agent: TestAgent,
  token: string,
  body: Uint8Array | string,
  path = 'forward/hub/in/out',
): Promise<any> {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${agent.url}/${path}`, { method: 'POST', headers, body });
  return { status: response.status, ...((await response.json()) as object) };
}

test('the receiver vets all that it is sent, and the token opens nothing else', async (context) => {
  const hub = await startAgent(context, { args: ['--max-upload', '5000'] });
  const token = await tokenOf(hub);
  await hub.apply(manifest('hub', { name: 'other', type: 'FileDrop' }));
  const text = { uri: 'data:,x', size: 1 };
  for (const path of ['forward/hub/other/out', 'route/hub/in/x'])
    assert.is((await post(hub, token, parcel([text]), path)).status, 401, path);
  for (const other of ['', hub.token]) assert.is((await post(hub, other, parcel([text]))).status, 401);

  for (const [body, status, pattern] of [
    ['', 400, /one line of JSON/],
    ['null\n', 400, /the first line/],
    [parcel([text], { version: 2 }), 400, /version: must be 1; upgrade/],
    [parcel([text], { sender: '../x' }), 400, /sender/],
    [parcel([text, text]), 400, /more than "total"/],
    [parcel([{ ...text, keys: { a: 1 } }]), 400, /values.0.keys.a/],
    [parcel([{ ...text, length: 3 }]), 400, /lengths/],
    [Buffer.alloc(2 ** 20 + 1), 413, /limit on a request/],
  ] as const) {
    const answer = await post(hub, token, body);
    assert.is(answer.status, status);
    assert.match(answer.error, pattern);
  }

  const bytes = randomBytes(4000);
  const digest = createHash('sha256').update(bytes).digest('hex');
  const file = { uri: fileUri({ digest, isDir: false, localPath: 'a' }), size: 4000 };
  await hub.control.push({ to: { ...HUB, task: 'other' }, bytes: [bytes] });
  const time = '2026-03-01T12:00:00Z';
  for (const [value, pattern] of [
    [{ ...text, keys: { 'a b': 'c' } }, /name of the key/],
    [{ ...text, name: 'a\0' }, /NUL/],
    [{ ...text, time: 'yesterday' }, /date and time/],
    [{ ...text, window: { start: time, end: time } }, /end after its start/],
    [{ ...text, uri: 'file:///a' }, /must begin with/],
    [{ ...text, uri: `data:,${'x'.repeat(5001)}` }, /--max-upload/],
    [{ ...file, uri: file.uri.replace('#a', '#../a'), bytes }, /local path/],
    [{ ...file, size: 1, offset: 4000, more: true, bytes }, /--max-upload/],
    [{ ...file, uri: file.uri.replace('false', 'true'), bytes }, /damaged/],
    [file, /checksum/],
  ] as const) {
    const answer = await post(hub, token, parcel([value]));
    assert.equal([answer.status, answer.have], [200, 0]);
    assert.match(answer.refused, pattern);
  }

  const same = { snapshot: 1, fingerprint: 'f'.repeat(32) };
  const piece = async (from: number, to: number) => {
    const value = { ...file, size: 1, bytes: bytes.subarray(from, to), offset: from, more: to < 4000 };
    const { have, offset, damaged } = await post(hub, token, parcel([value], same));
    return damaged ? 'damaged' : [have, offset];
  };
  assert.equal(
    [await piece(0, 1000), await piece(2000, 4000), await piece(500, 2000)],
    [
      [0, 1000],
      [0, 1000],
      [0, 2000],
    ],
  );
  const partials = join(hub.stateDir, 'partials');
  writeFileSync(join(partials, readdirSync(partials)[0]), Buffer.alloc(2000));
  assert.equal([await piece(2000, 4000), await piece(0, 3000)], ['damaged', [0, 3000]]);
  assert.equal(await Promise.all([piece(3000, 4000), piece(3000, 4000)]), [
    [1, 0],
    [1, 0],
  ]);
  await hub.control.drained({ name: 'hub' });
  assert.equal(
    (await valuesAt(hub)).map(({ uri, size }) => ({ uri, size })),
    [file],
  );
});

test("a fleet's agents know what each other has taken", async (context) => {
  const nats = await startNats(context);
  const members = await Promise.all(['a', 'b'].map((name) => startMember(context, nats.url, name)));
  await applyToFleet(members[0], manifest('hub'));
  for (const { control } of members) await control.settled({ kind: 'Pipeline', name: 'hub' });
  const tokens = await Promise.all(members.map((member) => tokenOf(member)));
  const have = async (at: number, body: Buffer) => (await post(members[at], tokens[at], body)).have;

  const bytes = randomBytes(4000);
  const digest = createHash('sha256').update(bytes).digest('hex');
  const file = { uri: fileUri({ digest, isDir: false, localPath: 'a' }), size: 4000, name: 'file', bytes };
  const head = { snapshot: 1, fingerprint: 'f'.repeat(32) };
  const question = parcel([], head);
  assert.equal(
    [await have(1, question), await have(0, parcel([file], head)), await have(1, question)],
    [0, 1, 1],
  );
  const both = parcel(
    ['x', 'y', 'z'].map((name) => ({ uri: 'data:,', size: 0, name })),
    { total: 3 },
  );
  assert.equal(await Promise.all([have(0, both), have(1, both)]), [3, 3]);
  assert.equal(await arrivals(members[1]), ['file', 'x', 'y', 'z']);
  assert.ok((await contentOf(members[1], (await valuesAt(members[1]))[0])).equals(bytes));
});

test.run();
