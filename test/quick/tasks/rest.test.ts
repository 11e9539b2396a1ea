import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { buffer } from 'node:stream/consumers';
import { type DataUri, parseUri } from '../../../machines/pipeline/uri.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { steps } from '../../support/tasks/contexts.ts';

const test = suite('REST');
const INPUT = '{{readURIAsText .snapshot.in.uri}}';

async function listen(scope: Scope, server: net.Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => server.close());
  const address = { host: '127.0.0.1', port: (server.address() as net.AddressInfo).port };
  return { address, url: `http://127.0.0.1:${address.port}` };
}

async function serve(scope: Scope, answer: (response: http.ServerResponse, path: string) => unknown) {
  const seen: { method?: string; url?: string; headers: http.IncomingHttpHeaders; body: Buffer }[] = [];
  const server = http.createServer((request, response) => {
    const { method, url = '', headers } = request;
    void buffer(request).then((body) => {
      seen.push({ method, url, headers, body });
      answer(response, url);
    });
  });
  scope.defer(() => server.closeAllConnections());
  return { seen, ...(await listen(scope, server)) };
}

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

test('a bad status, a cut answer and silence each fail the attempt, and show no token', async (context) => {
  const { run } = steps(context);
  const { url } = await serve(context, (response, path) => {
    if (path.startsWith('/status')) response.writeHead(503).end('no');
    if (path.startsWith('/cut')) response.write('x'.repeat(5000), () => response.destroy());
    if (path.startsWith('/stall')) response.write('x'.repeat(5000));
  });
  for (const [path, expected, timeoutMs] of [
    ['status', /answered with 503 Service Unavailable/, undefined],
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
  const { address, url } = await listen(context, proxy);
  await assert.rejects(get(address), { name: 'Unavailable' });
  await once(proxy.close(), 'close');
  await assert.rejects(get(address), { name: 'Unavailable' });
  await assert.rejects(run('REST', { url, method: 'GET' }, []), { name: 'Refused', message: /ECONNREFUSED/ });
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

secure.run();
