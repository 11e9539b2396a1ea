import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { foreignness } from '../../../adapters/http/access.ts';
import { listenHttp } from '../../../adapters/http/index.ts';
import { upstreamPath } from '../../../adapters/http/proxy.ts';
import { NotFound, Unavailable } from '../../../machines/kit/errors.ts';
import { failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('the HTTP listener');
const token = 'the-token';
const bearer = { authorization: `Bearer ${token}` };
const webSocket = { connection: 'Upgrade', upgrade: 'websocket' };

async function listen(context, ingress = {}, options = {}) {
  const drops: any[] = [];
  const drop = async (to, { bytes, ...rest }) =>
    `id${drops.push({ ...to, ...rest, body: await text(bytes) })}`;
  const settings = { host: '127.0.0.1', port: 0, token, allowedHosts: [], maxUploadBytes: 10, ...options };
  const listener = await listenHttp({ faults: () => [], drop, ...ingress } as any, settings);
  context.defer(() => listener.close());
  const port = Number(new URL(listener.url).port);
  const open = (method, path, headers = {}) =>
    request({ host: '127.0.0.1', port, method, path, headers, agent: false }).on('error', () => {});
  const send = async (method, path, headers = {}, body?) => {
    const [response] = await once(open(method, path, headers).end(body), 'response');
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  };
  return { drops, open, send, port };
}

/** A server that tells what it was asked, and echoes on a WebSocket. */
async function executor(context, websockets) {
  const seen: any[] = [];
  const server = createServer((incoming, response) => {
    seen.push(incoming);
    void text(incoming).then((body) =>
      response.writeHead(201, { 'x-from': 'executor' }).end(`${incoming.method} ${incoming.url} ${body}`),
    );
  });
  server.on('upgrade', (incoming, socket) => {
    seen.push(incoming);
    socket.write(
      'HTTP/1.1 101 OK\r\nconnection: Upgrade\r\nupgrade: websocket\r\nsec-websocket-accept: yes\r\n\r\n',
    );
    socket.on('error', () => {}).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close());
  const address = { host: '127.0.0.1', port: (server.address() as any).port };
  return { seen, server, route: async () => ({ address, prefixRewrite: '/api', websockets }) };
}

test('/healthz is open, and says when a branch is down', async (context) => {
  const faults: string[] = [];
  const { send } = await listen(context, { faults: () => faults });
  assert.is((await send('GET', '/healthz')).status, 200);
  faults.push('down');
  assert.is((await send('GET', '/healthz')).status, 503);
});

test('a drop takes the raw body, a name and a key, and answers as Koalja does', async (context) => {
  const { send, drops } = await listen(context);
  const { status, body } = await send(
    'POST',
    '/drop/p/t?name=r%C3%A9.txt',
    { 'idempotency-key': 'k' },
    '0123456789',
  );
  assert.equal([status, JSON.parse(body)], [200, { 'annotatedvalue-id': 'id1' }]);
  await send('PUT', '/drop/p/t');
  assert.equal(drops, [
    { pipeline: 'p', task: 't', name: 'ré.txt', key: 'k', body: '0123456789' },
    { pipeline: 'p', task: 't', key: undefined, body: '' },
  ]);
});

test('a drop that also offers HTTP/2 is taken', async (context) => {
  const { send, drops } = await listen(context);
  assert.is(
    (await send('POST', '/drop/p/t', { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c' }, 'body'))
      .status,
    200,
  );
  assert.is(drops[0].body, 'body');
});

test('a drop past the limit is refused, whether or not it states its length', async (context) => {
  const { send, drops } = await listen(context);
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }]) {
    const { status, body } = await send('POST', '/drop/p/t', headers, '01234567890');
    assert.is(status, 413);
    assert.match(body, '--max-upload');
  }
  assert.equal(drops, []);
});

test('a client that asks first is invited to send only when there is room', async (context) => {
  let room;
  const drop = async (_, { bytes }) => {
    await new Promise((resolve) => (room = resolve));
    return text(bytes);
  };
  const { open } = await listen(context, { drop });
  const outgoing = open('POST', '/drop/p/t', { expect: '100-continue', 'content-length': 2 });
  let invited = false;
  outgoing.on('continue', () => {
    invited = true;
    outgoing.end('hi');
  });
  await until(() => room);
  assert.not.ok(invited);
  room();
  assert.match(await text((await once(outgoing, 'response'))[0]), '"hi"');
});

test('a drop whose client leaves is aborted', async (context) => {
  let seen;
  const { open } = await listen(context, { drop: (_to, _upload, signal) => once((seen = signal), 'abort') });
  const outgoing = open('POST', '/drop/p/t').end('x');
  await until(() => seen);
  outgoing.destroy();
  await until(() => seen.aborted);
});

test('each kind of mistake has its status', async (context) => {
  const drop = ({ task }) =>
    Promise.reject(task === 'absent' ? new NotFound('no task') : new Unavailable('no NATS'));
  const { send } = await listen(context, { drop });
  const requests = [
    ['POST', '/drop/p/absent', 404],
    ['POST', '/drop/p/t', 503],
    ['GET', '/drop/p/t', 405],
    ['POST', '/drop/p/%zz', 400],
    ['POST', '/drop/p/t/o', 404],
    ['POST', '/v1/down', 404],
  ];
  for (const [method, path, status] of requests)
    assert.is((await send(method, path, bearer)).status, status, `${method} ${path}`);
});

test('a foreign Host or Origin is refused, even with the token', async (context) => {
  const { send, drops, port } = await listen(context, {}, { allowedHosts: ['device.example'] });
  const statusOf = async (headers) => (await send('POST', '/drop/p/t', { ...bearer, ...headers })).status;
  for (const headers of [
    { host: 'other.example' },
    { host: '127.0.0.1.other.example' },
    { origin: 'http://other.example' },
    { origin: 'null' },
    { origin: 'http://127.0.0.1:1' },
  ])
    assert.is(await statusOf(headers), 403, JSON.stringify(headers));
  assert.equal(drops, []);
  for (const headers of [
    { host: 'localhost:9' },
    { host: '[::1]:9' },
    { host: 'Device.Example' },
    { origin: `http://127.0.0.1:${port}` },
  ])
    assert.is(await statusOf(headers), 200, JSON.stringify(headers));
  assert.is(foreignness({ host: '192.0.2.1:7420' }, { token, loopback: false, allowedHosts: [] }), undefined);
});

test('off loopback a drop needs the token', async (context) => {
  const { send } = await listen(context, {}, { host: '0.0.0.0' });
  const statuses: number[] = [];
  for (const headers of [{}, { authorization: 'Bearer wrong' }, bearer, { 'x-troupe-token': token }])
    statuses.push((await send('POST', '/drop/p/t', headers)).status);
  assert.equal(statuses, [401, 401, 200, 200]);
  assert.is((await send('GET', '/healthz')).status, 200);
});

test('a route needs the token, and reaches the executor without it', async (context) => {
  const { seen, route, server } = await executor(context, false);
  const { send } = await listen(context, { route });
  assert.is((await send('GET', '/route/p/t/x')).status, 401);
  const { status, headers, body } = await send(
    'DELETE',
    '/route/p/t/a%20b?q=1',
    { ...bearer, 'transfer-encoding': 'chunked' },
    'longer than an upload',
  );
  assert.equal(
    [status, headers['x-from'], body],
    [201, 'executor', 'DELETE /api/a%20b?q=1 longer than an upload'],
  );
  assert.match(headers['content-security-policy'], /^sandbox/);
  await send('GET', '/route/p/t', { 'x-troupe-token': token, authorization: 'Basic its-own' });
  assert.equal(
    seen.map((each) => each.headers.authorization),
    [undefined, 'Basic its-own'],
  );
  assert.not.match(JSON.stringify(seen.map((each) => each.rawHeaders)), token);
  assert.is((await send('GET', '/route/p/t', { ...bearer, ...webSocket })).status, 403);
  await once(server.close(), 'close');
  assert.is((await send('GET', '/route/p/t', bearer)).status, 502);
});

test("a route's prefix is rewritten as in Koalja", () => {
  assert.equal(
    [
      upstreamPath('t', '/x'),
      upstreamPath('t', '/x', '/'),
      upstreamPath('t', '', '/'),
      upstreamPath('t', '?q', '/up'),
    ],
    ['/t/x', '/x', '/', '/up?q'],
  );
});

test('a WebSocket passes both ways, under the same checks', async (context) => {
  const { seen, route } = await executor(context, true);
  const { open, send } = await listen(context, { route });
  assert.is((await send('GET', '/route/p/t/ws', webSocket)).status, 401);
  assert.is(
    (await send('GET', '/route/p/t/ws', { ...webSocket, ...bearer, origin: 'http://other.example' })).status,
    403,
  );
  const [response, socket] = await once(
    open('GET', '/route/p/t/ws', { ...webSocket, ...bearer }).end(),
    'upgrade',
  );
  assert.is(response.headers['sec-websocket-accept'], 'yes');
  assert.is(await text(socket.end('echo')), 'echo');
  assert.equal(
    seen.map(({ url, headers }) => [url, headers.authorization]),
    [['/api/ws', undefined]],
  );
});

test('a port that is taken is named, with the flag that changes it', async (context) => {
  const { port } = await listen(context);
  assert.match(
    (await failureOf(listen(context, {}, { port }))).message,
    new RegExp(`cannot listen on 127.0.0.1:${port}.*--listen`),
  );
});

test('a sender that falls silent is cut off, but not one that the agent keeps waiting', async (context) => {
  const { open } = await listen(context, {}, { stallMs: 50 });
  const stalled = open('POST', '/drop/p/t', { 'content-length': 9 });
  stalled.write('abc');
  const [response] = await once(stalled, 'response');
  assert.is(response.statusCode, 408);
  assert.match(await text(response), 'no byte came for the limit of 0.05 s');

  async function drop(_, { bytes }) {
    for await (const _ of bytes) await new Promise((resolve) => setTimeout(resolve, 300));
    return 'id';
  }
  const patient = await listen(context, { drop }, { stallMs: 100 });
  assert.is((await patient.send('POST', '/drop/p/t', {}, 'abc')).status, 200);
});

test('a slow sender that reads only when it is done still gets its refusal, and a silent one is let go', async (context) => {
  const { port } = await listen(context);
  const piece = Buffer.alloc(100_000);
  async function send(connection, pieces) {
    const socket = connect({ port, host: '127.0.0.1', allowHalfOpen: true }).on('error', () => {});
    context.defer(() => socket.destroy());
    const headers = `host: localhost\r\nconnection: ${connection}\r\ncontent-length: ${60 * piece.length}`;
    socket.write(`POST /drop/p/t HTTP/1.1\r\n${headers}\r\n\r\n`);
    for (let sent = 0; sent < pieces; sent++) {
      await sleep(100);
      socket.write(piece);
    }
    if (pieces === 60) socket.end();
    return text(socket);
  }
  const answers = await Promise.all(['keep-alive', 'close'].flatMap((way) => [send(way, 60), send(way, 1)]));
  for (const answer of answers) assert.match(answer, /^HTTP\/1.1 413 .*upload limit/s);
});

test('past 256 open uploads the next is refused, until one ends', async (context) => {
  let begun = 0;
  const { open, send } = await listen(context, { drop: (_, { bytes }) => (begun++, text(bytes)) });
  const stalled = Array.from({ length: 256 }, () => open('POST', '/drop/p/t', { 'content-length': 9 }));
  for (const upload of stalled) {
    context.defer(() => void upload.destroy());
    upload.write('abc');
  }
  await until(() => begun === 256);
  const { status, body, headers } = await send('POST', '/drop/p/t', {}, 'x');
  assert.equal([status, headers['retry-after'], begun], [503, '1', 256]);
  assert.match(body, 'limit of 256 uploads');
  assert.is((await send('GET', '/healthz')).status, 200);
  stalled[0].destroy();
  await until(async () => (await send('POST', '/drop/p/t', {}, 'x')).status === 200);
});

test.run();
