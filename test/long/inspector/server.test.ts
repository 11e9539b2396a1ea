import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import * as assert from 'uvu/assert';
import { WebSocketServer } from 'ws';
import { Outlet } from '../../../inspector/recorder/outlet.ts';
import { jsonLines, type TestAgent, troupe } from '../../support/agent.ts';
import {
  fileDrop,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite("the inspector's server and recorder", { needs: ['nats'] });

const SECRET = 'correct-horse-battery';

function program(name: string, script: string, env: object[] = []) {
  return { name, spec: { execs: [{ name: 'main', command: '/bin/sh', args: ['-c', script], env }] } };
}

function call(agent: TestAgent, name: string, init: RequestInit = {}): Promise<Response> {
  const headers = { authorization: `Bearer ${agent.token}` };
  return fetch(`${agent.url}/inspector/api/${name}`, { headers, ...init });
}

async function download(agent: TestAgent, name: string): Promise<Response> {
  const { url } = await (await call(agent, name, { method: 'POST' })).json();
  return fetch(agent.url + url);
}

/** Gives all that a page would have been sent so far. */
function follow(agent: TestAgent): () => Promise<string> {
  let text = '';
  let reader: string | null = null;
  return async () => {
    let response = await call(agent, `news?reader=${reader}`);
    if (!response.ok) reader = (response = await call(agent, 'stream')).headers.get('troupe-reader');
    return (text += await response.text());
  };
}

async function receiver(scope: Scope) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  const messages: any[] = [];
  server.on('connection', (socket) =>
    socket.on('message', (data: Buffer) => messages.push(JSON.parse(String(data)))),
  );
  await once(server, 'listening');
  scope.defer(() => {
    for (const socket of server.clients) socket.terminate();
    server.close();
  });
  return { url: `ws://127.0.0.1:${(server.address() as AddressInfo).port}`, messages };
}

const unzipped = (bytes: Buffer | ArrayBuffer) => gunzipSync(bytes).toString();

function recorderFiles(agent: TestAgent): string[] {
  const folder = join(agent.stateDir, 'recorder');
  return readdirSync(folder).map((name) => readFileSync(join(folder, name), 'utf8'));
}

test('a request without the token, or with a foreign Host or Origin, is refused', async (context) => {
  const agent = await startPipelineAgent(context);
  async function status(method: string, path: string, headers: Record<string, string>) {
    const [response] = await once(
      request(agent.url + path, { method, headers, agent: false }).end(),
      'response',
    );
    response.destroy();
    return response.statusCode;
  }
  const bearer = { authorization: `Bearer ${agent.token}` };
  for (const [method, path] of [
    ['GET', '/inspector/api/stream'],
    ['POST', '/inspector/api/export'],
  ] as const) {
    const answers = [
      await status(method, path, bearer),
      await status(method, path, {}),
      await status(method, path, { authorization: 'Bearer wrong' }),
      await status(method, `${path}?token=${agent.token}`, {}),
      await status(method, path, { ...bearer, host: 'elsewhere.example' }),
      await status(method, path, { ...bearer, origin: 'http://elsewhere.example' }),
    ];
    assert.equal(answers, [200, 401, 401, 401, 403, 403], path);
  }
  const page = `/?token=${agent.token}`;
  const answers = [
    await status('GET', page, {}),
    await status('GET', '/', {}),
    await status('GET', page, { host: 'elsewhere.example' }),
    await status('GET', `/inspector/stately?token=${agent.token}`, {}),
  ];
  assert.equal(answers, [200, 401, 403, 404]);
});

test('a payload is only ever a download, for one use', async (context) => {
  const agent = await startPipelineAgent(context);
  await agent.apply(pipeline('p', [fileDrop()]));
  const id = await agent.drop('p/drop?name=page.html', '<script>1</script>', { 'content-type': 'text/html' });
  const response = await download(agent, `download?id=${id}`);
  assert.is(await response.text(), '<script>1</script>');
  assert.is(response.headers.get('content-type'), 'application/octet-stream');
  assert.match(response.headers.get('content-disposition') ?? '', /^attachment/);
  assert.match(response.headers.get('content-security-policy') ?? '', 'sandbox');
  assert.is((await fetch(response.url)).status, 404);
});

test('a secret is in no frame, recording, log, preview or Stately event', async (context) => {
  const stately = await receiver(context);
  const record = join(tempDir(context), 'all.jsonl');
  const agent = await startPipelineAgent(context, {
    args: ['--runtime', 'process', '--record', record, '--stately-url', stately.url],
  });
  const stream = follow(agent);
  await agent.run(['secret', 'set', 'key'], { input: SECRET });
  await agent.apply(
    program('leaky', 'echo "the key is $KEY"; exit 1', [
      { name: 'KEY', fromSecret: 'key' },
      { name: 'PLAIN', value: 'plain-but-private' },
    ]),
  );
  const executor = { env: [{ name: 'PASSWORD', value: 'plain-but-private' }] };
  const script = `cat ${IN} >&2; exit 1; cp ${IN} ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, { retries: 0, executor })]));
  const id = await agent.drop('p/drop', `the value is ${SECRET}`);
  await untilTask(agent, 'p/work', (task) => task.failed === 1);
  await until(
    async () => (await stream()).includes('the key is') && (await stream()).includes('the value is'),
    {
      what: 'both logs',
    },
  );
  await until(() => JSON.stringify(stately.messages).includes('leaky'), { what: 'the Stately stream' });

  const places = {
    stream: await stream(),
    export: await (await download(agent, 'export')).text(),
    record: readFileSync(record, 'utf8'),
    recorder: recorderFiles(agent).join(),
    stately: JSON.stringify(stately.messages),
    logs: await (await call(agent, 'logs?name=p/work')).text(),
    preview: await (await call(agent, `preview?id=${id}`)).text(),
  };
  for (const [place, text] of Object.entries(places)) {
    assert.match(text, /leaky|the value is/, `${place} holds too little to judge by`);
    const inline = Buffer.from(`the value is ${SECRET}`).toString('base64');
    for (const secret of [SECRET, inline, 'plain-but-private', agent.token])
      assert.not.ok(text.includes(secret), `${place} holds ${secret}`);
  }
});

test('a secret that is stored after it was printed leaves the files, the exports and the bundle', async (context) => {
  const record = join(tempDir(context), 'all.jsonl');
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--record', record] });
  const source = join(tempDir(context, { key: SECRET }), 'key');
  await agent.apply(program('leaky', `echo "the key is $(cat ${source})"; exit 1`));
  await until(() => recorderFiles(agent).join().includes(SECRET));
  await agent.control.stop({ name: 'leaky' });
  // As an earlier release would have left it.
  const unscrubbed = recorderFiles(agent).join('\n');
  await agent.run(['secret', 'set', 'key'], { input: SECRET });

  const folder = tempDir(context);
  await agent.run(['support-bundle', join(folder, 'live.tar.gz')]);
  const places: Record<string, string> = {
    recorder: recorderFiles(agent).join(),
    record: readFileSync(record, 'utf8'),
    stream: await follow(agent)(),
    export: await (await download(agent, 'export')).text(),
    bundle: unzipped(readFileSync(join(folder, 'live.tar.gz'))),
    button: unzipped(await (await download(agent, 'bundle')).arrayBuffer()),
  };
  await agent.kill();
  writeFileSync(join(agent.stateDir, 'recorder', '00000099.jsonl'), unscrubbed);
  await agent.run(['inspect', '--export', join(folder, 'dead.jsonl')]);
  await agent.run(['support-bundle', join(folder, 'dead.tar.gz')]);
  places.deadExport = readFileSync(join(folder, 'dead.jsonl'), 'utf8');
  places.deadBundle = unzipped(readFileSync(join(folder, 'dead.tar.gz')));
  for (const [place, text] of Object.entries(places)) {
    assert.ok(text.includes('the key is [removed]'), `${place} has lost the line`);
    for (const secret of [SECRET, agent.token])
      assert.not.ok(text.includes(secret), `${place} holds ${secret}`);
  }
});

test('a bundle holds no password of a manifest, and one that is cut short is refused by name', async (context) => {
  const agent = await startPipelineAgent(context);
  const env = [
    { name: 'DB_PASSWORD', value: 'written-in-the-manifest' },
    { name: 'PLAIN', value: 'plain-but-private' },
  ];
  await agent.apply(program('talker', 'echo "logs in with $DB_PASSWORD"; exit 1', env));
  await agent.untilStatus(({ applications }) => applications[0]?.restarts);
  const path = join(tempDir(context), 'support.tar.gz');
  await agent.run(['support-bundle', path]);
  const bytes = readFileSync(path);
  const text = unzipped(bytes);
  assert.match(text, 'logs in with [removed]');
  assert.match(text, '"env": "[removed]: ');
  assert.match(text, /^node +(ok|warn)/m);
  for (const { value } of env) assert.not.ok(text.includes(value), value);

  assert.match((await agent.attempt(['support-bundle', path])).stderr, /cannot write .*support\.tar\.gz/);
  assert.equal(readFileSync(path), bytes);
  writeFileSync(path, bytes.subarray(0, bytes.length >> 1));
  assert.match((await troupe(['inspect', path])).stderr, /support\.tar\.gz is not a whole support bundle/);
});

test('values are found and paged across segments, each once', async (context) => {
  const agent = await startPipelineAgent(context, { settings: { pipelines: { segmentValues: 16 } } });
  await agent.apply(pipeline('p', [fileDrop()]), '--wait');
  async function push(numbers: number[]) {
    const files = numbers.map((n) => ({
      name: `in/v${n}.txt`,
      keys: { third: `${n % 3}` },
      contents: Buffer.of(n),
    }));
    for await (const _ of agent.control.pushAll({ to: { pipeline: 'p', task: 'drop' }, files }));
    await untilTask(agent, 'p/drop', (task) => task.published === numbers.at(-1));
    const time = Date.now();
    await until(() => Date.now() > time);
    return time;
  }
  const between = await push(range(50));
  await push(range(100).slice(50));
  async function found(search: Record<string, string>) {
    const numbers: number[] = [];
    for (let from = ''; from !== 'undefined'; ) {
      const query = new URLSearchParams({ pipeline: 'p', task: 'drop', output: 'out', ...search, from });
      const { values, next } = await (await call(agent, `values?${query.toString()}`)).json();
      assert.ok(values.length <= 20);
      numbers.push(...values.map(({ name }) => Number(/\d+/.exec(name))));
      from = String(next);
    }
    return numbers.reverse();
  }
  assert.equal(await found({}), range(100));
  assert.equal(
    await found({ q: 'third=1' }),
    range(100).filter((n) => n % 3 === 1),
  );
  assert.equal(await found({ q: 'v17.txt' }), [17]);
  assert.equal(await found({ q: 'in/v17.txt third=2' }), [17]);
  assert.equal(await found({ q: 'v17.txt third=0' }), []);
  assert.equal(await found({ q: 'V10', partly: 'true' }), [10, 100]);
  assert.equal(await found({ by: String(between) }), range(50));
});

test("the Stately stream has XState's standard form", async (context) => {
  const { url, messages } = await receiver(context);
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--stately-url', url] });
  await agent.apply(program('clock', 'exec sleep 1000'), '--wait');

  const actor = await until(() => messages.find(({ name }) => name === 'application:clock'));
  assert.is(actor.type, '@xstate.actor');
  assert.ok(Object.keys(JSON.parse(actor.definition).states.life.states).includes('deleting'));
  const own = () => messages.filter(({ sessionId }) => sessionId === actor.sessionId);
  await until(() =>
    own().some(({ snapshot }) => JSON.stringify(snapshot?.value.life ?? '').includes('running')),
  );
  assert.equal([...new Set(own().map(({ type }) => type))].sort(), [
    '@xstate.actor',
    '@xstate.event',
    '@xstate.snapshot',
  ]);

  const announced = new Set<string>();
  for (const { _version, createdAt, rootId, sessionId, parentId, type, event } of messages) {
    assert.equal(
      [_version, createdAt, rootId, sessionId].map((each) => typeof each),
      Array(4).fill('string'),
    );
    if (type === '@xstate.actor') {
      assert.ok(parentId === undefined || announced.has(parentId), 'an actor came before its parent');
      announced.add(sessionId);
    } else assert.ok(announced.has(sessionId) && typeof event.type === 'string');
  }
});

test('the recorder stays within its bound, and what is left still begins with a whole frame', async (context) => {
  const inspector = { flushMs: 10, segmentBytes: 2000, keptBytes: 200_000 };
  const agent = await startPipelineAgent(context, { settings: { inspector } });
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', `cp ${IN} ${OUT}`)]));
  const first = readdirSync(join(agent.stateDir, 'recorder'))[0];
  for (const n of range(40)) {
    await agent.drop('p/drop', String(n));
    await agent.control.drained({ name: 'p' });
  }
  await agent.kill();
  const files = recorderFiles(agent).filter(Boolean);
  assert.not.ok(readdirSync(join(agent.stateDir, 'recorder')).includes(first as string));
  const largest = Math.max(...files.map(({ length }) => length));
  assert.ok(files.join('').length <= inspector.keptBytes + largest);
  assert.is(jsonLines(files[0] as string)[0].format, 'troupe-recording');
});

test('a file that is no recording, or a newer one, is refused by name', async (context) => {
  const file = join(tempDir(context), 'report.jsonl');
  for (const [contents, cause] of [
    ['hello\n', /report\.jsonl.*not a/],
    ['{"format":"troupe-recording","version":99}\n', /report\.jsonl.*(newer|99)/],
  ] as const) {
    writeFileSync(file, contents);
    const { code, stderr } = await troupe(['inspect', file]);
    assert.is(code, 1);
    assert.match(stderr, cause);
  }
});

test('a reader that takes nothing holds a bounded queue, and goes on from a whole frame', async () => {
  let now = 0;
  const outlet = new Outlet(100, () => `whole ${now}`);
  for (now of range(10_000)) outlet.offer(`change ${now}`);
  outlet.close();
  const texts: string[] = [];
  for await (const { text } of outlet.chunks()) texts.push(text);
  assert.equal([texts[0], texts[1], texts.at(-1)], ['whole 0', 'change 1', 'whole 10000']);
  assert.ok(texts.join('').length < 150);
});

test.run();
