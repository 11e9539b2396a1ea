import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { httpSource } from '../../../adapters/sources/index.ts';
import { proxyFor } from '../../../adapters/sources/proxy.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { counted, rejection, startSources } from '../../support/sources/harness.ts';

const test = suite('the HTTP source');

const PREFIX = '/api/projects/p1/namespaces/default';
const KEY = 'key-0123456789';

const application = (name, tag = '1', more = {}) => ({
  id: `id-${name}`,
  name,
  type: 'container',
  version: 1,
  configVersion: 1,
  scheduling: { type: 'AllDevices', selectors: null },
  spec: { containers: [{ name: 'main', image: `busybox:${tag}`, restartPolicy: { name: '' } }] },
  ...more,
});

const secret = (name, value, version = 1) => ({ name, version, type: 'Environment', data: btoa(value) });

async function startApi(context, applications, secrets: any[] = []) {
  const api: any = { applications, secrets, key: KEY, requests: [], fault: undefined };
  const server = createServer((request, response) => {
    const path = request.url!.slice(request.url!.indexOf(PREFIX) + PREFIX.length);
    api.last = request;
    response.on('finish', () => api.requests.push(`${path} ${response.statusCode}`));
    if (api.fault?.(response, path)) return;
    if (request.headers.authorization !== `Basic ${btoa(`${api.key}:`)}`)
      return void response.writeHead(401).end();
    const bodies = {
      '/applications': api.applications,
      '/secrets': api.secrets.map(({ data, ...listed }) => listed),
      ...Object.fromEntries(api.secrets.map((each) => [`/secrets/${each.name}`, each])),
    };
    // A fault that ends between two pages leaves a request for a page that never was.
    if (!(path in bodies)) return void response.writeHead(404).end();
    const body = JSON.stringify(bodies[path]);
    const etag = `"${createHash('sha1').update(body).digest('hex')}"`;
    if (request.headers['if-none-match'] === etag) response.writeHead(304).end();
    else response.writeHead(200, { etag }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  api.close = () => {
    server.close();
    server.closeAllConnections();
  };
  context.defer(api.close);
  api.server = server;
  api.url = `http://127.0.0.1:${(server.address() as any).port}${PREFIX}`;
  return api;
}

async function following(context, api, options: any = {}) {
  const variables = options.key ?? { TROUPE_SOURCE_KEY: KEY };
  const source = counted(await httpSource(api.url, { TROUPE_SOURCE_INTERVAL: '0.02', ...variables }));
  const agent = await startSources(context, { sources: [source], ...options });
  await source.readAgain();
  return { ...agent, source, first: agent.news() };
}

test('applications are declared, changed and withdrawn as the API lists them', async (context) => {
  const api = await startApi(context, [application('web'), application('db')]);
  const { first, next, news, source } = await following(context, api);
  assert.equal(first, ['loaded in part', 'declared web 1', 'declared db 1', 'loaded']);
  assert.equal(
    api.requests.filter((line) => line.endsWith('200')),
    ['/applications 200', '/secrets 200'],
  );

  api.applications = [
    application('web', '1', { version: 2, deploymentStatus: { available: 1 } }),
    application('db'),
  ];
  await source.readAgain();
  assert.equal(news(), []);
  api.applications = [application('web', '1', { configVersion: 2 }), application('db', '2')];
  assert.equal(await next(2), ['declared web 1', 'declared db 2']);
  api.applications = [];
  assert.equal(await next(2), ['withdrawn web', 'withdrawn db']);
});

test('an API that fails in any way changes nothing, and says how', async (context) => {
  const api = await startApi(context, [application('web')]);
  const { news, error, healthy, notices } = await following(context, api);
  const bomb = gzipSync(Buffer.alloc(33 * 2 ** 20));
  const faults: [(response) => unknown, RegExp][] = [
    [(response) => response.writeHead(503).end('[]'), /answered 503/],
    [(response) => response.end(''), /not JSON/],
    [(response) => response.end('{}'), /not a list/],
    [(response) => response.end('<html>Sign in to the Wi-Fi'), /not JSON/],
    [(response) => response.writeHead(302, { location: '/portal' }).end(), /redirects are not followed/],
    [
      (response) =>
        response.writeHead(200, { 'content-length': 99 }).write('[]', () => response.destroy()) || true,
      /failed/,
    ],
    [(response) => response.writeHead(200, { 'next-page-token': 'again' }).end('[]'), /pages that repeat/],
    [(response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(bomb), /limit of 32 MiB/],
    [(response) => response.end(Buffer.alloc(33 * 2 ** 20, ' ')), /limit of 32 MiB/],
  ];
  for (const [fault, pattern] of faults) {
    // A fault that began between a poll's two requests would hit the secrets alone.
    api.fault = (response, path) => path.startsWith('/applications') && fault(response);
    assert.is((await error(pattern)).file, api.url);
    api.fault = undefined;
    await healthy();
  }
  assert.equal(news(), []);
  assert.equal(
    notices.slice(0, 2).map(({ type }) => type),
    ['source.failing', 'source.recovered'],
  );
});

test('a bad application affects itself alone', async (context) => {
  const api = await startApi(context, [application('web'), application('db'), application('old')]);
  const { next, error } = await following(context, api);
  api.applications = [application('web', 'not a tag'), application('db', '2')];
  assert.equal(await next(2), ['withdrawn old', 'declared db 2']);
  assert.is((await error(/spec.containers\[0\].image/)).file, `${api.url}/applications/web`);
  api.applications = [null, application('db', '3')];
  assert.equal(await next(), ['declared db 3']);
  await error(/has no name/);
});

test('a device boots offline with its applications and secrets', async (context) => {
  const api = await startApi(context, [application('web')], [secret('token', 'hunter2')]);
  const { stop, state } = await following(context, api);
  stop();
  api.close();
  const { first, secrets, error } = await following(context, api, { state });
  assert.equal(first, ['declared web 1', 'loaded']);
  assert.is(Buffer.from((await secrets.get('token'))!.value).toString(), 'hunter2');
  await error(/ECONNREFUSED/);
});

test('secrets follow the API, are fetched once a version, and yield to one set here', async (context) => {
  const api = await startApi(context, [], [secret('token', 'hunter1'), secret('mine', 'hunter1')]);
  const { next, news, secrets, control, error, source, inspected, notices } = await following(context, api);
  const value = async (name) => Buffer.from((await secrets.get(name))!.value).toString();
  assert.is(api.requests.filter((line) => line.startsWith('/secrets/token')).length, 1);

  await control.setSecret('mine', { value: Buffer.from('local') });
  await error(/"mine" is also set by this device/);
  api.secrets = [secret('token', 'hunter2', 2)];
  assert.equal(await next(2), ['changed mine', 'changed token']);

  api.fault = (response, path) => path === '/secrets' && response.writeHead(500).end();
  await error(/GET \/secrets answered 500/);
  await source.readAgain();
  assert.equal([news(), await value('token'), await value('mine')], [[], 'hunter2', 'local']);

  api.fault = undefined;
  api.secrets = [];
  assert.equal([await next(), await control.secrets()], [['changed token'], [{ name: 'mine' }]]);
  assert.not.match(inspected.join() + JSON.stringify(notices), new RegExp(`hunter|aHVudGVy|${KEY}`));
});

test('a key file is read anew, so that a key can be replaced', async (context) => {
  const api = await startApi(context, [application('web')]);
  const path = join(tempDir(context, { key: 'outdated\n' }), 'key');
  const { error, next } = await following(context, api, { key: { TROUPE_SOURCE_KEY_FILE: path } });
  await error(/401; check the key/);
  writeFileSync(path, `${KEY}\n`);
  assert.equal(await next(2), ['declared web 1', 'loaded']);
});

test('an address with credentials is refused without being repeated', async () => {
  for (const url of [
    'http://hunter2@127.0.0.1:1/api',
    'http://127.0.0.1:1/api?key=hunter2',
    'hunter2:@127.0.0.1',
  ]) {
    const error = await rejection(httpSource(url, {}));
    assert.is(error.name, 'Refused');
    assert.not.match(error.message, 'hunter2');
  }
});

async function fetcher(url, variables = {}) {
  const source = await httpSource(url, { TROUPE_SOURCE_KEY: KEY, ...variables });
  return () => source.fetch(AbortSignal.timeout(50_000));
}
const namesIn = ({ files }) => files.map(({ file }) => file.split('/').at(-1));

test('a list is read to its last page, and one that shifts meanwhile loses nothing', async (context) => {
  const api = await startApi(
    context,
    ['a', 'b', 'c', 'd', 'e'].map((name) => application(name)),
  );
  let shifts = false;
  api.fault = (response, path) => {
    const { pathname, searchParams } = new URL(path, 'http://api');
    if (pathname !== '/applications') return false;
    const from = Number(searchParams.get('pageToken')?.replace('+/=', '') ?? 0);
    const more = from + 2 < api.applications.length ? { 'next-page-token': `+/=${from + 2}` } : {};
    response.writeHead(200, more).end(JSON.stringify(api.applications.slice(from, from + 2)));
    if (shifts) [shifts, api.applications] = [false, api.applications.slice(1)];
    return true;
  };
  const fetch = await fetcher(api.url);
  assert.equal(namesIn(await fetch()), ['a', 'b', 'c', 'd', 'e']);
  shifts = true;
  assert.equal(namesIn(await fetch()), ['b', 'c', 'd', 'e']);
});

test("Go's null is an empty list, and a secret without data is empty", async (context) => {
  const api = await startApi(context, null, [{ name: 'blank', version: 1 }]);
  const { files, exhaustive, secrets, errors } = await (await fetcher(api.url))();
  assert.equal([files, exhaustive, errors, secrets?.get('blank')?.value.length], [[], true, [], 0]);
  api.fault = (response, path) => path === '/secrets/blank' && response.end('{}');
  const later = await (await fetcher(api.url))();
  assert.equal([later.secrets?.get('blank'), later.errors?.length], [undefined, 1]);
});

test('after a 429 a request is repeated, and none is made while the API asks for quiet', async (context) => {
  const api = await startApi(
    context,
    [application('web')],
    [secret('a', '1'), secret('b', '2'), secret('c', '3')],
  );
  const waits = { '/applications': ['0', '0'], '/secrets/b': ['120'] };
  let asked = 0;
  api.fault = (response, path) => {
    asked++;
    return waits[path]?.length && response.writeHead(429, { 'retry-after': waits[path].pop() }).end();
  };
  const fetch = await fetcher(api.url);
  const found = await fetch();
  assert.equal(namesIn(found), ['web']);
  assert.equal([...found.secrets!.values()].map(Boolean), [true, false, false]);
  assert.match(found.errors!.join(), /^secret "b".*429 \(too many requests\)$/);
  const { waitMs } = await rejection(fetch());
  assert.ok(waitMs > 60_000 && waitMs <= 120_000, `${waitMs}`);
  assert.is(asked, 6);
});

test('the API is reached through the proxy that the environment names', async (context) => {
  const api = await startApi(context, [application('web')]);
  const proxy = `me:hunter2@${new URL(api.url).host}`;
  assert.equal(namesIn(await (await fetcher(`http://api.invalid${PREFIX}`, { http_proxy: proxy }))()), [
    'web',
  ]);
  assert.equal(
    [api.last.url, api.last.headers['proxy-authorization']],
    [`http://api.invalid${PREFIX}/secrets`, `Basic ${btoa('me:hunter2')}`],
  );

  let tunnel;
  api.server.on('connect', (request, socket) => {
    tunnel = [request.url, request.headers.authorization];
    socket.on('error', () => {}).end('HTTP/1.1 407 No\r\n\r\n');
  });
  const { message } = await rejection(
    (await fetcher(`https://api.invalid${PREFIX}`, { HTTPS_PROXY: proxy }))(),
  );
  assert.match(message, /407; check the login in HTTP_PROXY/);
  assert.equal(tunnel, ['api.invalid:443', undefined]);
  const refusal = await rejection(fetcher('http://api.invalid', { HTTP_PROXY: `socks5://${proxy}` }));
  assert.is(refusal.message, 'HTTP_PROXY must be an http:// or https:// address');
});

test('NO_PROXY and loopback go round the proxy', () => {
  const NO_PROXY = 'Corp.example, .sub.example,port.example:8080,192.0.2.0/24,2001:db8::1,198.51.100.1/99';
  const isDirect = (host) => !proxyFor(new URL(`http://${host}`), { HTTP_PROXY: 'proxy', NO_PROXY });
  const direct =
    'corp.example a.corp.example a.sub.example port.example:8080 192.0.2.9 [2001:db8::1] localhost 127.0.0.2 [::1]';
  const proxied = 'notcorp.example sub.example port.example 198.51.100.1 [2001:db8::2]';
  assert.equal(`${direct} ${proxied}`.split(' ').filter(isDirect), direct.split(' '));
});

test.run();
