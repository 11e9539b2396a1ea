import assert from 'node:assert/strict';
import dns from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import { createActor, createMachine, fromPromise } from 'xstate';
import { SimulatedClock, settle } from '../../../adapters/memory/clock.ts';
import { defaultPipelineSettings } from '../../../machines/pipelines/settings.ts';
import { snapshotMachine } from '../../../machines/pipelines/snapshot/snapshot.machine.ts';
import { suite } from '../../support/suite.ts';
import { steps } from '../../support/tasks/contexts.ts';
import { listen, serve } from '../../support/tasks/servers.ts';

const test = suite('REST in an outage');

function errorOf(running: Promise<unknown>): Promise<Error> {
  return running.then(
    () => assert.fail('it succeeded'),
    (error) => error,
  );
}

/** What a snapshot does on a simulated clock if its step always ends in this error. */
async function underSnapshot(error: Error, mostCalls = 50) {
  const clock = new SimulatedClock();
  const calledAt: number[] = [];
  let failed = false;
  const notices: any[] = [];
  const step = fromPromise<any, any>(async () => {
    calledAt.push(clock.elapsed);
    throw error;
  });
  const input: any = {
    plan: { mode: 'step', spec: { retries: 0 } },
    settings: defaultPipelineSettings,
    recovered: { number: 1, inputs: {} },
  };
  const task = createMachine({
    invoke: {
      id: 'snapshot',
      src: snapshotMachine.provide({
        actors: { step },
        actions: { report: (_, notice) => notices.push(notice) },
      }),
      input,
    },
    on: { 'snapshot.finished': { actions: () => (failed = true) } },
  });
  const actor = createActor(task, { clock }).start();
  actor.getSnapshot().children.snapshot?.send({ type: 'start' });
  for (await settle(); calledAt.length < mostCalls; await settle()) {
    if (failed) break;
    clock.advance();
  }
  actor.stop();
  return { failed, calledAt, notices };
}

test('an outage that lasts is reported once, and a short one is not', async (context) => {
  const { url } = await serve(context, (response) => response.writeHead(503).end());
  const error = await errorOf(steps(context).run('REST', { url, method: 'POST' }, []));
  assert.deepEqual((await underSnapshot(error, 3)).notices, []);
  const { notices } = await underSnapshot(error);
  assert.deepEqual(
    notices.map(({ type, level }) => [type, level]),
    [['snapshot.waiting', 'warn']],
  );
  assert.match(notices[0].message, /snapshot 1 is held up.*503/);
});

test('a server that is busy or asks for time costs no retry, and gets its time', async (context) => {
  const { run } = steps(context);
  let answer: [number, Record<string, string>];
  const { url } = await serve(context, (response) => response.writeHead(...answer).end());
  // The server's clock is not ours.
  const date = 'Sun, 06 Nov 1994 08:49:00 GMT';
  for (const [status, retryAfter, waitMs] of [
    [429, '15', 15_000],
    [503, 'Sun, 06 Nov 1994 08:49:37 GMT', 37_000],
    [503, 'Sunday, 06-Nov-94 08:49:37 GMT', 37_000],
    [503, 'Sun Nov  6 08:49:37 1994', 37_000],
    [403, '60', 60_000],
    [429, '99999999999999', 3_600_000],
    [429, '0', 1000],
    [429, 'soon', 1000],
    [429, undefined, 1000],
    [502, undefined, 1000],
    [503, undefined, 1000],
    [504, undefined, 1000],
  ] as const) {
    answer = [status, { date, ...(retryAfter && { 'retry-after': retryAfter }) }];
    const error = await errorOf(run('REST', { url: `${url}/hunter2`, method: 'POST' }, []));
    const { failed, calledAt } = await underSnapshot(error);
    assert.deepEqual([failed, calledAt[1]], [false, waitMs], `${status} ${retryAfter}`);
    assert.match(error.message, new RegExp(`^waits for ${url}: .*${status}`));
    assert.doesNotMatch(error.message, /hunter2/);
  }
  for (const status of [400, 401, 404, 500, 501]) {
    answer = [status, {}];
    const error = await errorOf(run('REST', { url, method: 'POST' }, []));
    assert.deepEqual(await underSnapshot(error), { failed: true, calledAt: [0], notices: [] });
  }
});

test('a server that falls silent under a request, and is gone, is waited for', async (context) => {
  const server = http.createServer(() => server.close());
  context.defer(() => server.closeAllConnections());
  const { url } = await listen(context, server);
  const error = await errorOf(steps(context).run('REST', { url, method: 'POST' }, [], { timeoutMs: 1000 }));
  assert.match(error.message, /^waits for .*: it fell silent/);
  assert.equal((await underSnapshot(error)).failed, false);
});

test('a server that is down, or goes down in its answer, is waited for', async (context) => {
  const { run } = steps(context);
  const server = http.createServer((_request, response) => {
    server.close();
    response.write('half', () => response.destroy());
  });
  const { url } = await listen(context, server);
  for (const expected of [/cut short/, /ECONNREFUSED/]) {
    const error = await errorOf(run('REST', { url, method: 'GET' }, []));
    assert.match(error.message, expected);
    assert.equal((await underSnapshot(error)).failed, false);
  }
});

test('a name that is not found, and a connection that never opens, are waited for', async (context) => {
  const { run } = steps(context);
  const { lookup } = dns;
  context.defer(() => (dns.lookup = lookup));
  for (const [code, expected] of [
    ['ENOTFOUND', /no host named modle.test is known.*"url"/],
    ['EAI_AGAIN', /no name server answers/],
    [undefined, /no connection within/],
  ] as const) {
    dns.lookup = ((_host, _options, done) =>
      code && setImmediate(() => done(Object.assign(new Error(code), { code })))) as any;
    const options = { url: 'http://modle.test', method: 'GET' };
    const error = await errorOf(run('REST', options, [], { timeoutMs: code ? undefined : 500 }));
    assert.match(error.message, expected);
    assert.equal((await underSnapshot(error)).failed, false);
  }
});

test('a request that a running server always hangs up on is repeated, but not for ever', async (context) => {
  const { url } = await serve(context, (response) => response.destroy());
  const error = await errorOf(steps(context).run('REST', { url, method: 'POST' }, []));
  const { failed, calledAt } = await underSnapshot(error);
  assert.ok(failed);
  assert.ok((calledAt.at(-1) ?? 0) >= 15_000);
});

test('a request that was accepted is not sent again while its result is waited for', async (context) => {
  const server = http.createServer((request, response) => {
    if (methods.push(request.method) === 1) response.writeHead(303, { location: '/result' }).end();
    else response.writeHead(methods.length === 2 ? 503 : 200).end('done');
  });
  const methods: unknown[] = [];
  const { url } = await listen(context, server);
  assert.deepEqual((await steps(context).run('REST', { url, method: 'POST' }, [])).texts, ['done']);
  assert.deepEqual(methods, ['POST', 'GET', 'GET']);
  await once(server.close(), 'close');
});

test.run();
