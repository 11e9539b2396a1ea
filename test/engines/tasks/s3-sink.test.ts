import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { Postponed, Refused } from '../../../machines/kit/errors.ts';
import { startTestAgent } from '../../support/agent.ts';
import { realDisk, run as workspaceOf } from '../../support/files/stores.ts';
import { refused } from '../../support/manifests/read.ts';
import { type MinioServer, startMinio } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { manifestOf } from '../../support/tasks/manifest.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { listen, serve } from '../../support/tasks/servers.ts';
import { until } from '../../support/wait.ts';

const test = suite('S3Sink', { needs: ['minio', 'nats'], timeoutMs: 120_000 });
const LARGE = randomBytes(11 * 2 ** 20);
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

let minio: MinioServer;
let buckets = 0;
test.before(async (context) => {
  minio = await startMinio(context);
});

async function sink(context) {
  const options = await minio.newBucket(`bucket-${++buckets}`);
  const { value, run, files } = steps(context);
  const objects = async (show: (bytes: Buffer) => string = String) =>
    Object.fromEntries(
      Object.entries(await minio.objects(options.bucket)).map(([key, bytes]) => [key, show(bytes)]),
    );
  return {
    options,
    value,
    files,
    objects,
    uploads: (key) => minio.uploads(options.bucket, key),
    write: (values, more = {}, overrides = {}) => run('S3Sink', { ...options, ...more }, values, overrides),
  };
}

const failureOf = (work: Promise<unknown>): Promise<Error> =>
  work.then(
    () => assert.unreachable('it should fail') as never,
    (error) => error,
  );

type Fate =
  'cut' | 'lose the answer' | 'hang' | number | [status: number, text: string, headers?: object] | undefined;

/** A link to MinIO on which `decide` gives each request its fate. A number is answered as a status. */
async function link(context, decide: (request: string) => Fate | Promise<Fate>) {
  const passed: string[] = [];
  const server = http.createServer((request, response) => void relay(request, response));
  async function relay(request: http.IncomingMessage, response: http.ServerResponse) {
    const { method, url: path, headers } = request;
    const body = await buffer(request).catch(() => undefined);
    const fate = await decide(`${method} ${path}`);
    if (fate === 'hang') return;
    if (fate === 'cut' || body === undefined) return void response.destroy();
    if (typeof fate === 'number') return void response.writeHead(fate).end();
    if (Array.isArray(fate)) return void response.writeHead(fate[0], { ...fate[2] }).end(fate[1]);
    passed.push(`${method} ${path}`);
    const onward = http.request(
      { host: '127.0.0.1', port: minio.port, method, path, headers, agent: false },
      (answer) => {
        if (fate === undefined)
          return void answer.pipe(response.writeHead(answer.statusCode, answer.headers));
        answer.resume().on('end', () => response.destroy());
      },
    );
    onward.on('error', () => response.destroy()).end(body);
  }
  context.defer(() => server.closeAllConnections());
  return { passed, endpoint: (await listen(context, server)).url };
}

function once(pattern: RegExp, fate: Fate) {
  let isDone = false;
  return (request) => (!isDone && pattern.test(request) ? ((isDone = true), fate) : undefined);
}

test('each value is one object, however often it is written, and none overwrites another', async (context) => {
  const { value, write, objects, options } = await sink(context);
  const values = [
    await value('one', 'a.csv'),
    await value('one', 'a.csv'),
    await value(''),
    await value('x'.repeat(200_000), 'b'),
  ];
  const expected = { 'a.csv': 'one', 'a-k-i2.csv': 'one', 'k-i3': '', b: 'x'.repeat(200_000) };
  await write(values);
  await write(values);
  assert.equal(await objects(), expected);
  await minio.ask('DELETE', `${options.bucket}/a.csv`);
  await write([values[1]]);
  assert.equal(Object.keys(await objects()), ['a-k-i2.csv', 'b', 'k-i3']);
});

test("a value with the id of another agent's is not taken for it", async (context) => {
  const { value, write, objects } = await sink(context);
  const first = await value('ours', 'a');
  await write([first]);
  await write([{ ...(await value('theirs', 'a')), id: first.id }]);
  const third = { ...(await value('a third', 'a')), id: first.id };
  assert.match((await failureOf(write([third]))).message, /a-k-i1" exists with other content/);
  assert.equal(await objects(), { a: 'ours', 'a-k-i1': 'theirs' });
});

test('with replace, the later value wins', async (context) => {
  const { value, write, objects } = await sink(context);
  await write([await value('old'), await value('new')], { fileName: 'latest', onConflict: 'replace' });
  assert.equal(await objects(), { latest: 'new' });
});

test('a key that is taken between the look and the write is kept', async (context) => {
  for (const content of [Buffer.from('small'), LARGE]) {
    const { value, write, objects, options, uploads } = await sink(context);
    const { endpoint } = await link(context, async (request) => {
      if (/^PUT .*\/a$|^POST .*\/a\?uploadId/.test(request))
        await minio.ask('PUT', `${options.bucket}/a`, 'theirs');
      return undefined;
    });
    await write([await value(content, 'a')], { endpoint });
    assert.equal(await objects(digest), { a: digest('theirs'), 'a-k-i1': digest(content) });
    assert.equal(await uploads('a'), []);
  }
});

test('names stay text, below their prefix', async (context) => {
  const { value, write, objects } = await sink(context);
  const odd = "a b+c%2F?acl#&<é😀>'(*)=.txt";
  const names = [odd, '../../other/x', '/abs//y', 'line\nbreak', 'up/..', '%2e%2e/z', 'folder/'];
  const values = [];
  for (const name of names) values.push({ ...(await value(name, name)), keys: { site: 'oslo' } });
  await write(values, { fileName: '{{.keys.site}}/{{.name}}' });
  const keys = [odd, '_/_/other/x', 'abs/y', 'line_break', 'up/_', '%2e%2e/z', 'folder/k-i7'];
  assert.equal(await objects(), Object.fromEntries(keys.map((key, index) => [`oslo/${key}`, names[index]])));
  assert.match((await failureOf(write([await value('', 'é'.repeat(600))]))).message, /limit of 1024 bytes/);
});

test('a folder becomes a tar archive', async (context) => {
  const { value, write, objects, files } = await sink(context);
  const { workspace, output } = await workspaceOf(files);
  realDisk.makeFolder(output);
  writeFileSync(`${output}/inner.txt`, 'inside');
  const folder = await value(await workspace.store('out', 'output', true), 'run');
  await write([folder]);
  assert.equal(await objects(digest), { 'run.tar': digest(await buffer(files.read(folder.uri))) });
});

test('a large value goes on from the part at which the link broke', async (context) => {
  const { value, write, objects, uploads } = await sink(context);
  const { endpoint, passed } = await link(context, once(/partNumber=3/, 'cut'));
  const values = [await value(LARGE, 'a & b+c')];
  assert.instance(await failureOf(write(values, { endpoint })), Postponed);
  assert.equal(await uploads('a & b+c'), ['a & b+c']);
  await write(values, { endpoint });
  assert.equal(
    passed.flatMap((request) => /partNumber=(\d)/.exec(request)?.[1] ?? []),
    ['1', '2', '3'],
  );
  assert.equal([await objects(digest), await uploads('a & b+c')], [{ 'a & b+c': digest(LARGE) }, []]);
});

test('whichever answer is lost, there is one object and no open upload', async (context) => {
  const cases: [RegExp, Buffer][] = [
    [/^PUT/, Buffer.from('small')],
    [/^POST .*uploads/, LARGE],
    [/^POST .*uploadId/, LARGE],
  ];
  for (const [request, content] of cases) {
    const { value, write, objects, uploads } = await sink(context);
    const { endpoint } = await link(context, once(request, 'lose the answer'));
    const values = [await value(content, 'a&b')];
    assert.instance(await failureOf(write(values, { endpoint })), Postponed);
    await write(values, { endpoint });
    assert.equal([await objects(digest), await uploads('a&b')], [{ 'a&b': digest(content) }, []]);
  }
});

test('an upload that is refused or stopped midway leaves nothing', async (context) => {
  for (const fate of [403, 'hang'] as const) {
    const { value, write, objects, uploads } = await sink(context);
    const stop = new AbortController();
    const { endpoint } = await link(context, (request) => {
      if (!request.includes('partNumber=2')) return undefined;
      if (fate === 'hang') stop.abort();
      return fate;
    });
    const error = await failureOf(write([await value(LARGE, 'a')], { endpoint }, { signal: stop.signal }));
    assert.match(error.message, fate === 403 ? /403 Forbidden/ : /aborted/);
    assert.equal([await objects(), await uploads('a')], [{}, []]);
  }
});

test("a refusal gives S3's cause, also for a large value, and no key", async (context) => {
  const { value, write, options } = await sink(context);
  const cases: [object, RegExp][] = [
    [
      { bucket: 'absent' },
      /refuses "s3:\/\/absent\/a": 404 NoSuchBucket: The specified bucket does not exist/,
    ],
    [{ secretKey: 'wrong' }, /403 SignatureDoesNotMatch/],
    [{ accessKey: 'nobody' }, /403 InvalidAccessKeyId/],
    [{ endpoint: options.endpoint.replace('http', 'https') }, /the request to https:.* failed: .*SSL/],
    [
      { endpoint: (await serve(context, (response) => response.end('Welcome'))).url },
      /does not answer as S3 does/,
    ],
  ];
  for (const content of ['small', LARGE.subarray(0, 4_000_000), LARGE]) {
    const values = [await value(content, 'a')];
    for (const [change, cause] of cases) {
      const error = await failureOf(write(values, change));
      assert.instance(error, Refused, error.message);
      assert.match(error.message, cause);
      assert.not.match(error.message, /rig-access|rig-secret/);
    }
  }
});

test('a busy store is an outage, and a login that may only write still overwrites nothing', async (context) => {
  const { value, write, objects } = await sink(context);
  const [first, second] = [await value('one', 'a'), await value('two', 'a')];
  const busy = await failureOf(
    write([first], await link(context, () => 503).then(({ endpoint }) => ({ endpoint }))),
  );
  assert.ok(busy instanceof Postponed && busy.mostTimes === undefined, busy.message);
  const { endpoint } = await link(context, (request) => (request.startsWith('HEAD') ? 403 : undefined));
  await write([first], { endpoint });
  assert.match((await failureOf(write([second], { endpoint }))).message, /s3:GetObject/);
  assert.equal(await objects(), { a: 'one' });
});

// MinIO gives none of these answers of Amazon's.
const errorXml = (code: string) => `<Error><Code>${code}</Code></Error>`;

test('the end of an upload can meet a conflict, or fail under the status 200', async (context) => {
  const cases: [Fate, uploads: number, key: string][] = [
    [[409, errorXml('ConditionalRequestConflict')], 2, 'a'],
    [[200, errorXml('ServiceUnavailable')], 1, 'a'],
    [[200, errorXml('PreconditionFailed')], 2, 'a-k-i1'],
  ];
  for (const [fate, begun, key] of cases) {
    const { value, write, objects, uploads } = await sink(context);
    const { endpoint, passed } = await link(context, once(/^POST .*uploadId/, fate));
    const values = [await value(LARGE, 'a')];
    if (key === 'a') assert.instance(await failureOf(write(values, { endpoint })), Postponed);
    await write(values, { endpoint });
    assert.is(passed.filter((request) => /^POST .*uploads/.test(request)).length, begun);
    assert.equal([await objects(digest), await uploads('a')], [{ [key]: digest(LARGE) }, []]);
  }
});

test("Retry-After may be a date, and a redirect names the bucket's region", async (context) => {
  const { value, write } = await sink(context);
  const failure = async (fate: Fate): Promise<any> =>
    failureOf(write([await value('x')], { endpoint: (await link(context, () => fate)).endpoint }));
  const dates = { date: 'Thu, 01 Jan 2026 00:00:00 GMT', 'retry-after': 'Thu, 01 Jan 2026 00:02:00 GMT' };
  assert.is((await failure([503, '', dates])).waitMs, 120_000);
  const moved = await failure([301, errorXml('PermanentRedirect'), { 'x-amz-bucket-region': 'eu-north-1' }]);
  assert.match(moved.message, /301 PermanentRedirect.*bucket is in eu-north-1/);
});

test('uploads that were left are removed from every page of the listing', async (context) => {
  const { value, write } = await sink(context);
  const left = ['one', 'two', 'three'];
  const { endpoint } = await link(context, (request) => {
    if (request.startsWith('DELETE') && request.endsWith(`uploadId=${left[0]}`)) return (left.shift(), 204);
    if (!request.startsWith('GET')) return undefined;
    const page = `<IsTruncated>${left.length > 1}</IsTruncated><Upload><Key>a</Key><UploadId>${left[0]}</UploadId></Upload>`;
    return [200, page];
  });
  await write([await value(LARGE, 'a')], { endpoint });
  assert.equal(left, []);
});

const tasksWith = (options) => [
  { name: 'in', type: 'FileDrop' },
  { name: 'save', type: 'S3Sink', inputs: [{ name: 'in', from: 'in' }], retries: 0, options },
];

test('wrong options fail at validation', async () => {
  const options = { endpoint: minio.url, bucket: 'b', accessKey: 'a', secretKey: 's' };
  const changes = {
    endpoint: 'minio:9000',
    bucket: 'b/prefix',
    onConflict: 'skip',
    region: 'eu west',
    secretKey: '',
  };
  for (const [option, value] of Object.entries(changes))
    await refused(
      manifestOf('p', tasksWith({ ...options, [option]: value })),
      new RegExp(`options.${option}: `),
    );
});

test('an agent waits out an outage with no retries, and clears the upload that its own death left', async (context) => {
  const { options, objects, uploads } = await sink(context);
  let isHeld = false;
  const hold = once(/partNumber=2/, 'hang');
  const { endpoint } = await link(context, (request) => {
    const fate = hold(request);
    isHeld ||= fate !== undefined;
    return fate;
  });
  const agent = await startTestAgent(context, { args: ['--runtime', 'process'] });
  await agent.control.setSecret({ name: 's3', value: Buffer.from(options.secretKey) });
  await agent.apply(
    manifestOf('p', tasksWith({ ...options, endpoint, secretKey: '{{secret "s3"}}', fileName: 'a' })),
  );
  await minio.kill();
  context.defer(() => minio.start());
  await agent.drop('p/in', LARGE);
  await until(async () => (await agent.run(['why', 'p/save'])).includes(`waits for ${endpoint}`));
  await minio.start();
  await until(() => isHeld);
  await agent.kill();
  assert.equal(await uploads('a'), ['a']);

  await agent.start();
  await agent.untilStatus(({ pipelines }) => pipelines[0].tasks[1].published === 1);
  assert.equal([await objects(digest), await uploads('a')], [{ a: digest(LARGE) }, []]);
  assert.not.match(agent.log(), options.secretKey);
});

test.run();
