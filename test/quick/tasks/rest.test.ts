import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import https from 'node:https';
import net from 'node:net';
import zlib from 'node:zlib';
import { type DataUri, parseUri } from '../../../machines/pipelines/values/uri.ts';
import { suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { listen, serve } from '../../support/tasks/servers.ts';
import { until } from '../../support/wait.ts';

const test = suite('REST');
const INPUT = '{{readURIAsText .snapshot.in.uri}}';

test('the four options are rendered, and the answer keeps its media type', async (context) => {
  const { value, run } = steps(context);
  const { url, seen } = await serve(context, (response) =>
    response.setHeader('content-type', 'a/b; charset="x,y"').end('answer'),
  );
  const body = randomBytes(5000);
  const headers =
    'X-Id: {{.snapshot.in.id}}\r\n{{if true -}}\nX-Two: 1\nX-Two:\n {{- " 2"}}\n{{end}}\nContent-Length: 1\n\n';
  const options = { url: `${url}/{{.snapshot.in.id}}?q=1`, method: '{{"delete"}}', body: INPUT, headers };
  const { payloads, texts } = await run('REST', options, [await value(body)]);
  assert.deepEqual(seen, [
    {
      method: 'DELETE',
      url: '/k-i1?q=1',
      body,
      headers: {
        host: url.slice(7),
        'x-id': 'k-i1',
        'x-two': '1, 2',
        'content-length': '5000',
        connection: 'close',
      },
    },
  ]);
  assert.deepEqual(texts, ['answer']);
  assert.equal((parseUri(payloads[0]?.uri ?? '') as DataUri).mediaType, 'a/b; charset="x,y"');
});

test('an empty answer and a large one are both published', async (context) => {
  const { run } = steps(context);
  const large = 'x'.repeat(5e6);
  const { url } = await serve(context, (response, path) => response.end(path === '/large' ? large : ''));
  assert.deepEqual((await run('REST', { url, method: 'GET' }, [])).payloads, [
    { uri: 'data:text/plain;base64,', size: 0 },
  ]);
  const { payloads, texts } = await run('REST', { url: `${url}/large`, method: 'GET' }, []);
  assert.match(payloads[0]?.uri ?? '', /^koalja-file:/);
  assert.ok(texts[0] === large);
});

test("a value's text cannot add a header or a request", async (context) => {
  const { value, run } = steps(context);
  const { url, seen } = await serve(context, (response) => response.end());
  for (const text of ['a\r\nX-Admin: 1', 'a\nX-Admin: 1', 'GET / HTTP/1.1\r\n\r\nGET']) {
    for (const option of [
      { headers: `X-Name: ${INPUT}` },
      { url: `${url}/${INPUT}` },
      { method: INPUT },
    ] as object[]) {
      await assert.rejects(run('REST', { url, method: 'GET', ...option }, [await value(text)]), {
        name: 'Refused',
      });
    }
  }
  await assert.rejects(run('REST', { url: 'file:///a', method: 'GET' }, []), /http:\/\/ or https:\/\//);
  assert.equal(seen.length, 0);
  await run('REST', { url, method: 'GET', headers: `X-Name: ${INPUT}` }, [await value('ends a line\n')]);
  assert.equal(seen[0]?.headers['x-name'], 'ends a line');
});

test('redirects are followed, but not for ever, and credentials stay with their origin', async (context) => {
  const { run } = steps(context);
  const other = await serve(context, (response) => response.end('moved'));
  const { url, seen } = await serve(context, (response, path) => {
    const [status, location] = { '/': [307, '/again'], '/again': [303, other.url] }[path] ?? [302, path];
    response.writeHead(Number(status), { location }).end();
  });
  const options = { url, method: 'POST', body: 'b', headers: 'X-Key: k\nAccept: a/b' };
  assert.deepEqual((await run('REST', options, [])).texts, ['moved']);
  assert.deepEqual(
    [...seen, ...other.seen].map(({ method, body, headers }) => [
      method,
      body.toString(),
      headers['x-key'],
      headers.accept,
    ]),
    [
      ['POST', 'b', 'k', 'a/b'],
      ['POST', 'b', 'k', 'a/b'],
      ['GET', '', undefined, 'a/b'],
    ],
  );
  await assert.rejects(run('REST', { url: `${url}/loop`, method: 'GET' }, []), /more than 10 times/);
});

test('the body arrives through every redirect but 303, which says that it has', async (context) => {
  const { run } = steps(context);
  const { url, seen } = await serve(context, (response, path) =>
    path === '/new' ? response.end('stored') : response.writeHead(+path.slice(1), { location: '/new' }).end(),
  );
  for (const method of ['POST', 'PUT', 'PATCH', 'DELETE']) {
    for (const status of [301, 302, 303, 307, 308]) {
      const options = { url: `${url}/${status}`, method, body: 'b', headers: 'Content-Type: a/b' };
      assert.deepEqual((await run('REST', options, [])).texts, ['stored']);
      const last = seen.at(-1);
      assert.deepEqual(
        [last?.method, last?.body.toString(), last?.headers['content-type']],
        status === 303 ? ['GET', '', undefined] : [method, 'b', 'a/b'],
        `${method} ${status}`,
      );
    }
  }
  for (const status of [300, 304, 305]) {
    await assert.rejects(run('REST', { url: `${url}/${status}`, method: 'POST', body: 'b' }, []), {
      name: 'Refused',
      message: new RegExp(`answered with ${status}`),
    });
  }
});

test('a login reaches no other origin, and a failure there tells of the redirect', async (context) => {
  const other = await serve(context, (response) => response.writeHead(401).end());
  const { url, seen } = await serve(context, (response, path) =>
    response.writeHead(301, { location: path === '/' ? `${url}/next` : other.url }).end(),
  );
  const options = { url: url.replace('//', '//me:pw@'), method: 'POST', body: 'b', headers: 'Cookie: c' };
  await assert.rejects(
    steps(context).run('REST', options, []),
    /after a 301 redirect.* answered with 401.*stayed with/,
  );
  assert.deepEqual(
    [...seen, ...other.seen].map(({ headers }) => [headers.authorization, headers.cookie]),
    [
      ['Basic bWU6cHc=', 'c'],
      ['Basic bWU6cHc=', 'c'],
      [undefined, undefined],
    ],
  );
});

test('a compressed answer is published as its content, or not at all', async (context) => {
  const { run } = steps(context);
  const text = randomBytes(50_000).toString('hex');
  let answer: [headers: Record<string, string>, body: Uint8Array];
  const { url } = await serve(context, (response) => response.writeHead(200, answer[0]).end(answer[1]));
  const get = async (coding: string, body: Uint8Array, header = 'content-encoding') => {
    answer = [{ [header]: coding }, body];
    return (await run('REST', { url, method: 'GET' }, [])).texts[0];
  };
  for (const [coding, body] of [
    ['gzip', zlib.gzipSync(text)],
    ['X-GZip', zlib.gzipSync(text)],
    ['deflate', zlib.deflateSync(text)],
    ['deflate', zlib.deflateRawSync(text)],
    ['br', zlib.brotliCompressSync(text)],
    ['deflate, identity, gzip', zlib.gzipSync(zlib.deflateSync(text))],
  ] as const) {
    assert.ok((await get(coding, body)) === text, coding);
    await assert.rejects(get(coding, body.subarray(0, -20)), { name: 'Refused', message: /is not valid/ });
    assert.equal(await get(coding, Buffer.alloc(0)), '');
  }
  assert.ok((await get('gzip, chunked', zlib.gzipSync(text), 'transfer-encoding')) === text);
  await assert.rejects(get('zstd', Buffer.from('?')), { name: 'Refused', message: /"zstd"/ });
});

test('a bad status, a cut answer and silence each fail the attempt, and show no token', async (context) => {
  const { run } = steps(context);
  const { url } = await serve(context, (response, path) => {
    if (path.startsWith('/status')) response.writeHead(500).end('no');
    if (path.startsWith('/cut')) response.write('x'.repeat(5000), () => response.destroy());
    if (path.startsWith('/stall')) response.write('x'.repeat(5000));
  });
  for (const [path, expected, timeoutMs] of [
    ['status', /answered with 500 Internal Server Error/, undefined],
    ['cut', /cut short/, undefined],
    ['silent', /took over 0.3 s/, 300],
    ['stall', /took over 0.3 s/, 300],
  ] as const) {
    const emit = () => assert.fail('it published');
    const options = { url: `${url.replace('//', '//me:hunter2@')}/${path}/hunter2?t=hunter2`, method: 'GET' };
    await assert.rejects(run('REST', options, [], { timeoutMs, emit }), (error: Error) => {
      assert.equal(error.name, 'Refused');
      assert.match(error.message, expected);
      return !error.message.includes('hunter2');
    });
  }
});

test('stopping the task ends its request', async (context) => {
  const { url, seen } = await serve(context, () => {});
  const abort = new AbortController();
  const running = steps(context).run('REST', { url, method: 'GET' }, [], { signal: abort.signal });
  await until(() => seen.length);
  abort.abort();
  await assert.rejects(running, { name: 'AbortError' });
});

test("a task's service is dialled where it runs, and waited for while it starts", async (context) => {
  const { run } = steps(context);
  const get = (address: { host: string; port: number }, path = '/') =>
    run('REST', { url: `http://p-x-web.default.svc:81${path}`, method: 'GET' }, [], {
      resolve: async ({ host, port }) => (assert.equal(`${host}:${port}`, 'p-x-web.default.svc:81'), address),
    });
  const up = await serve(context, (response, path) =>
    path === '/' ? response.end('up') : response.destroy(),
  );
  assert.deepEqual((await get(up.address)).texts, ['up']);
  assert.equal(up.seen[0]?.headers.host, 'p-x-web.default.svc:81');
  await assert.rejects(get(up.address, '/poison'), { name: 'Refused' });

  const proxy = net.createServer((socket) => socket.destroy());
  const { address } = await listen(context, proxy);
  await assert.rejects(get(address), { name: 'Unavailable' });
  await once(proxy.close(), 'close');
  await assert.rejects(get(address), { name: 'Unavailable' });
});

test.run();

const secure = suite('REST over TLS', { needs: ['openssl'] });

secure('a certificate that nobody vouches for is refused', async (context) => {
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout - -out -';
  const pem = execFileSync('openssl', request.split(' '), { stdio: 'pipe' });
  const server = https.createServer({ key: pem, cert: pem }, (_request, response) => response.end());
  const url = (await listen(context, server)).url.replace('http', 'https');
  await assert.rejects(steps(context).run('REST', { url, method: 'GET' }, []), /self.signed certificate/);
});

secure('a body is not redirected from TLS to plain HTTP', async (context) => {
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout - -out -';
  const pem = execFileSync('openssl', request.split(' '), { stdio: 'pipe' });
  const plain = await serve(context, (response) => response.end());
  const server = https.createServer({ key: pem, cert: pem }, (_request, response) =>
    response.writeHead(307, { location: plain.url }).end(),
  );
  const url = (await listen(context, server)).url.replace('http', 'https');
  process.env.NODE_TLS_REJECT_UNAUTHORIZED = '0';
  context.defer(() => delete process.env.NODE_TLS_REJECT_UNAUTHORIZED);
  await assert.rejects(steps(context).run('REST', { url, method: 'POST', body: 'b' }, []), /unencrypted/);
  assert.deepEqual(plain.seen, []);
});

secure.run();
