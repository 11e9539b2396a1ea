import { randomBytes } from 'node:crypto';
import { readdirSync, utimesSync } from 'node:fs';
import http from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { parcelOf } from '../../../adapters/http/forward/parcel.ts';
import { partialStore } from '../../../adapters/storage/partials/index.ts';
import { Uplink } from '../../../adapters/task-types/forward/uplink.ts';
import { isRefusal, prolonged } from '../../../machines/kit/outage.ts';
import { Postponed } from '../../../machines/kit/errors.ts';
import { deliveryOf, withReceipt } from '../../../machines/pipelines/values/receipts.ts';
import { accepted, refused } from '../../support/manifests/read.ts';
import { failureOf } from '../../support/shell/helpers.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { forwardTask, manifest } from '../../support/tasks/forwarding.ts';
import { listen } from '../../support/tasks/servers.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('Forward');

const TOKEN = 'hunter2';

async function server(scope: Scope, answer: (response: http.ServerResponse, body: Buffer) => unknown) {
  const listener = http.createServer(
    (request, response) => void buffer(request).then((body) => answer(response, body)),
  );
  scope.defer(() => listener.closeAllConnections());
  return (await listen(scope, listener)).url;
}

async function attempt(scope: Scope, url: string, token = TOKEN) {
  const { value, run } = steps(scope);
  return failureOf(run('Forward', { to: 'a/b/c', url, token }, [await value('x')], { snapshotId: 'k-1' }));
}

test('validation refuses what would break the order, repeat a value or end a transfer', async () => {
  const task = (fields: object, url = 'https://hub.example/troupe') =>
    manifest('edge', forwardTask(url, TOKEN, fields));
  await accepted(task({ batch: { max: 100, wait: '1s' } }));
  await refused(task({ concurrency: 2 }), /concurrency: must be 1/);
  await refused(task({ timeout: '1m' }), /timeout: does not go with Forward/);
  await refused(task({ snapshotPolicy: 'SlidingWindow' }), /must be AllNew/);
  await refused(task({ window: { size: '2m', slide: '1m' } }), /slide: .*more than once/);
  const inputs = [
    { name: 'in', from: 'in' },
    { name: 'ref', from: 'in', keep: 'latest' },
  ];
  await refused(task({ inputs }), /keep: .*more than once/);
  await refused(task({}, 'hub:8080'), /http:\/\/ or https:\/\//);
  await refused(task({}, 'http://me:pw@hub'), /no user, password/);
  await refused(task({ options: { to: 'a/b', url: 'http://hub', token: 't' } }), /PIPELINE\/TASK\/OUTPUT/);
  await refused(task({ options: { to: 'a/b/c', url: 'http://hub' } }), /needs both "url" and "token"/);
});

test("whatever is not an agent's word on the value is an outage, and the token goes nowhere else", async (context) => {
  let strays = 0;
  const location = await server(context, (response) => response.end(`${++strays}`));
  for (const [status, headers, body, pattern, waitMs] of [
    [307, { location }, '', /307 Temporary Redirect: no redirect is followed/, 5000],
    [200, {}, '<h1>Log in</h1>', /not the answer of an agent/, 5000],
    [200, {}, '{"have":1,"offset":0}', /not the answer of an agent/, 5000],
    [200, {}, 'x'.repeat(1e6), /not the answer of an agent/, 5000],
    [401, {}, `{"error":"bad ${TOKEN}\\u001b"}`, /401 Unauthorized: bad \[token\]\\u001b$/, 5000],
    [429, { 'retry-after': '90' }, '', /429 Too Many Requests/, 90_000],
    [500, {}, 'null', /500 Internal Server Error/, 1000],
  ] as const) {
    const error = await attempt(
      context,
      await server(context, (response) => response.writeHead(status, headers).end(body)),
    );
    assert.match(error.message, pattern);
    assert.ok(error instanceof Postponed);
    assert.equal([error.waitMs, error.mostTimes], [waitMs, undefined]);
  }
  const mangled = await attempt(context, location, `${TOKEN}\nx`);
  assert.ok(mangled instanceof Postponed && !mangled.message.includes(TOKEN));
  assert.is(strays, 0);
});

test('a payload that arrives damaged is sent again, but not for ever', async (context) => {
  const url = await server(context, (response, body) => {
    const { fingerprint, values } = parcelOf(body, true);
    const verdict = values.length > 0 && { refused: 'it fails its checksum', damaged: true };
    response.end(JSON.stringify({ fingerprint, have: 0, offset: 0, ...verdict }));
  });
  const error = await attempt(context, url);
  let [outage, resends]: [any, number] = [undefined, 0];
  for (; resends < 10 && !isRefusal(outage, error); resends++) outage = prolonged(outage, 'step', error);
  assert.is(resends, 3);
});

test('a value that no receiver would take fails at the sender, after those before it', async (context) => {
  const names: unknown[] = [];
  const url = await server(context, (response, body) => {
    const { fingerprint, values } = parcelOf(body, true);
    response.end(
      JSON.stringify({ fingerprint, have: names.push(...values.map(({ name }) => name)), offset: 0 }),
    );
  });
  const { value, run } = steps(context);
  const lost = { uri: `koalja-file://troupe/${'0'.repeat(64)}?dir=false#a`, size: 1 };
  for (const [bad, pattern] of [
    [await value('x', 'n'.repeat(2 ** 21)), /cannot be sent: a value's name is longer/],
    [await value(lost), /cannot be sent: .* is missing from the file store. It is value 2 of 2/],
  ] as const) {
    const values = [await value('x', 'good'), bad];
    const error = await failureOf(
      run('Forward', { to: 'a/b/c', url, token: TOKEN }, values, { snapshotId: 'k-1' }),
    );
    assert.ok(isRefusal(undefined, error) && error.message.length < 1000);
    assert.match(error.message, pattern);
    assert.equal(names.splice(0), ['good']);
  }
});

test('silence before or within an answer ends a request', async (context) => {
  const question = { sender: 'k', snapshot: 1, fingerprint: 'f', total: 1, first: 0, values: [] };
  for (const stall of [() => {}, (response: http.ServerResponse) => response.write('{')]) {
    const receiver = { url: new URL(await server(context, stall)), token: TOKEN };
    const error = await failureOf(new Uplink(200).send(receiver, question, new AbortController().signal));
    assert.instance(error, Postponed);
    assert.match(error.message, /silent for 0.2 s/);
  }
});

test('of a request that is cut anywhere, the whole values count, and the rest is a piece', () => {
  const values = [3, 2].map((length) => ({ uri: 'u', size: length, length }));
  const head = {
    version: 1,
    sender: 'k',
    snapshot: 1,
    fingerprint: 'f'.repeat(32),
    total: 2,
    first: 0,
    values,
  };
  const body = Buffer.from(`${JSON.stringify(head)}\na\ncde`);
  const cut = (lacking: number) =>
    parcelOf(body.subarray(0, body.length - lacking), false).values.map(
      ({ bytes, more }) => `${Buffer.from(bytes).toString()}${more ? '+' : ''}`,
    );
  assert.equal([0, 1, 4].map(cut), [
    ['a\nc', 'de'],
    ['a\nc', 'd+'],
    ['a+', '+'],
  ]);
  assert.throws(() => cut(6), /one line of JSON/);
});

test('receipts stay few, and one that waits for a retry outlasts any number of later ones', () => {
  const receipt = (snapshot: number, have: number) => ({
    channel: 'c',
    snapshot,
    fingerprint: `f${snapshot}`,
    total: 2,
    have,
  });
  let known = withReceipt([], receipt(1, 1));
  for (let snapshot = 2; snapshot <= 2000; snapshot++)
    for (const have of [1, 2]) known = withReceipt(known, receipt(snapshot, have));
  assert.is(known.length, 65);
  assert.is(deliveryOf(known, { snapshot: 1960, fingerprint: 'f1960' })?.have, 2);
  const retry = { snapshot: 2001, fingerprint: 'f1' };
  assert.is(deliveryOf(known, retry)?.have, 1);
  known = withReceipt(known, { ...receipt(1, 2), ...retry });
  assert.equal(
    [deliveryOf(known, retry)?.have, deliveryOf(known, { ...retry, snapshot: 2002 })],
    [2, undefined],
  );
});

test('a sender has one partial payload, there are at most 1,000, and abandoned ones go', async (context) => {
  const folder = tempDir(context);
  const open = () => partialStore({ folder, sync: false }, { receive: async () => {} });
  const partials = open();
  await partials.close();
  const key = (slot: string, item = 'i') => ({ slot, item });
  const age = (hours: number) => {
    const then = Date.now() / 1000 - hours * 3600;
    for (const name of readdirSync(folder)) utimesSync(join(folder, name), then, then);
  };
  for (const item of ['h', 'i']) await partials.append(key('a', item), randomBytes(5));
  assert.equal([await partials.held(key('a', 'h')), await partials.held(key('a'))], [0, 5]);

  for (let n = 1; n < 1000; n++) await partials.append(key(`s${n}`), randomBytes(1));
  assert.match((await failureOf(partials.append(key('b'), randomBytes(1)))).message, /1000 other/);
  await partials.makeRoom(key('a'));
  assert.is(readdirSync(folder).length, 1000);
  age(2);
  await partials.makeRoom(key('a'));
  age(13 * 24);
  await open().close();
  assert.equal([readdirSync(folder).length, await partials.held(key('a'))], [1, 5]);
  age(15 * 24);
  await open().close();
  assert.equal(readdirSync(folder), []);
});

test.run();
