import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect } from 'node:net';
import { Client, type ClientUnaryCall, credentials, type ServiceDefinition, status } from '@grpc/grpc-js';
import type { ExecutorCalls, Gate } from '../../../actors/ports/executor-services.ts';
import { loadDefinitions } from '../../../adapters/grpc/definitions.ts';
import { Corrupt, Fenced, NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { TemplateError } from '../../../machines/template/index.ts';
import { SNAPSHOT, serve } from '../../support/grpc/serve.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const definitions = loadDefinitions(['task.proto', 'fs.proto']);
const NEXT = 'task.SnapshotService/Next';
const ACK = 'task.SnapshotService/Ack';
const TEMPLATE = 'task.SnapshotService/ExecuteTemplate';
const READY = 'task.OutputReadyNotifier/OutputReady';
const VIEW = 'fs.FileSystem/CreateFileView';
const LONG = { WaitTimeout: { seconds: 315_576_000_000 } };

async function start(scope: Scope, overrides: Partial<ExecutorCalls> = {}, gate?: Gate) {
  const served = await serve(scope, overrides, 0, gate);
  const client = new Client(served.address, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    'grpc.max_receive_message_length': -1,
  });
  scope.defer(() => client.close());
  const sent: ClientUnaryCall[] = [];
  const same = (bytes: Buffer) => bytes;
  const raw = (path: string, request: Buffer) =>
    new Promise<Buffer>((resolve, reject) => {
      sent.push(
        client.makeUnaryRequest(`/${path}`, same, same, request, (error, reply) =>
          reply ? resolve(reply) : reject(error as Error),
        ),
      );
    });
  const call = async (path: string, request: object): Promise<any> => {
    const [service = '', name = ''] = path.split('/');
    const method = (definitions[service] as ServiceDefinition)[name];
    assert.ok(method);
    return method.responseDeserialize(await raw(path, method.requestSerialize(request)));
  };
  return { ...served, raw, call, sent };
}

/** A `next` that has nothing to offer. */
function idle() {
  const signals: AbortSignal[] = [];
  const next = async (signal: AbortSignal) => {
    signals.push(signal);
    await once(signal, 'abort');
    return undefined;
  };
  return { signals, next };
}

/** One length-delimited protobuf field, written without the proto files. */
function field(number: number, ...parts: (string | Buffer)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  assert.ok(body.length < 128);
  return Buffer.concat([Buffer.from([(number << 3) | 2, body.length]), body]);
}
const TRUE = (number: number) => Buffer.from([number << 3, 1]);

const test = suite('gRPC services');

test('task.CreateFileURI reads fields 2, 7 and 8, and fs.CreateFileURI 2, 4 and 7', async (context) => {
  const { raw, seen } = await start(context);
  const request = Buffer.concat([
    field(1, 'koalja-file'),
    field(2, 'out'),
    field(3, 'x'),
    field(4, '/v'),
    field(7, 'a/b'),
    TRUE(8),
  ]);
  for (const service of ['task.OutputFileSystemService', 'fs.FileSystem']) {
    assert.deepEqual(await raw(`${service}/CreateFileURI`, request), field(1, 'koalja-file://n/v#f'));
  }
  assert.deepEqual(seen, [
    ['createFileUri', { output: 'out' }, 'a/b'],
    ['createFileUri', { volumeName: 'out', volumePath: '/v' }, 'a/b'],
  ]);
});

test("Next, ExecuteTemplate, OutputReady and Ack speak Koalja's bytes", async (context) => {
  const value = {
    id: 'v1',
    task: 'drop',
    output: 'out',
    uri: 'data:,hi',
    size: 2,
    createdAt: '1970-01-01T00:00:05.001Z',
  };
  const { raw, seen } = await start(context, { next: async () => ({ id: 's7', inputs: { src: [value] } }) });
  const createdAt = field(7, Buffer.from([0x08, 5, 0x10, 0xc0, 0x84, 0x3d]));
  const annotated = field(
    2,
    field(1, 'v1'),
    field(2, 'drop'),
    field(3, 'out'),
    field(6, 'data:,hi'),
    createdAt,
  );
  const snapshot = [field(1, 's7'), field(2, field(1, 'src'), annotated)];

  assert.deepEqual(await raw(NEXT, field(1, Buffer.from([0x08, 30]))), field(1, ...snapshot));
  assert.deepEqual(
    await raw(TEMPLATE, Buffer.concat([field(1, ...snapshot), field(2, '{{.}}')])),
    field(1, 'résultat'),
  );
  assert.deepEqual(
    await raw(READY, Buffer.concat([field(1, 'data:,x'), field(2, 'result'), field(3, ...snapshot)])),
    Buffer.concat([TRUE(1), field(2, 'v2')]),
  );
  assert.deepEqual(await raw(ACK, field(1, 's7')), Buffer.alloc(0));
  const quoted = { id: 's7', inputs: { src: [{ id: 'v1', uri: 'data:,hi' }] } };
  assert.deepEqual(seen, [
    ['executeTemplate', '{{.}}', quoted],
    ['outputReady', 'result', 'data:,x', quoted],
    ['ack', 's7'],
  ]);
});

test('a connection waits until it is known whose it is', async (context) => {
  for (const isOwn of [true, false]) {
    let asked = 0;
    const { call, seen } = await start(context, {}, async () => {
      if (++asked < 3) throw new Unavailable('it has no address yet');
      return isOwn;
    });
    const code = await call(ACK, { SnapshotID: 's7' }).then(
      () => status.OK,
      (error) => error.code,
    );
    assert.deepEqual([code, seen], isOwn ? [status.OK, [['ack', 's7']]] : [status.UNAVAILABLE, []]);
  }
});

test('a snapshot may be left out, and an input may be called __proto__', async (context) => {
  const { call, seen } = await start(context);
  await call(READY, { OutputName: 'out', AnnotatedValueData: 'data:,' });
  await call(TEMPLATE, { Snapshot: { Inputs: [{ InputName: '__proto__' }] } });
  assert.deepEqual(seen, [
    ['outputReady', 'out', 'data:,', undefined],
    ['executeTemplate', '', { id: '', inputs: { ['__proto__']: [] } }],
  ]);
});

test('a binary result and a full output reach the executor as they are', async (context) => {
  const bytes = Uint8Array.of(0, 0xff, 0xfe);
  const { call } = await start(context, {
    executeTemplate: async () => bytes,
    outputReady: async () => undefined,
  });
  assert.deepEqual(await call(TEMPLATE, {}), { Result: Buffer.from(bytes) });
  assert.deepEqual(await call(READY, {}), { Accepted: false, AnnotatedValueID: '' });
});

test('Next answers NoSnapshotYet once WaitTimeout has passed, and requires one', async (context) => {
  const { call, raw } = await start(context, idle());
  assert.deepEqual(await raw(NEXT, field(1)), TRUE(2));
  const before = performance.now();
  assert.equal((await call(NEXT, { WaitTimeout: { nanos: 200e6 } })).NoSnapshotYet, true);
  assert.ok(performance.now() - before >= 190);
  await assert.rejects(call(NEXT, {}), { code: status.INVALID_ARGUMENT, details: 'WaitTimeout is required' });
});

test('Next waits as long as it is asked to, until its caller gives up', async (context) => {
  const { signals, next } = idle();
  const { call, sent } = await start(context, { next });
  const waiting = assert.rejects(call(NEXT, LONG), { code: status.CANCELLED });
  await until(() => signals.length === 1);
  await call(NEXT, { WaitTimeout: { nanos: 50e6 } });
  assert.equal(signals[0]?.aborted, false);
  sent[0]?.cancel();
  await waiting;
  await until(() => signals[0]?.aborted, { what: 'the wait to end' });
});

test('each kind of error has its status, and the listener goes on serving', async (context) => {
  let thrown: Error;
  const { call } = await start(context, {
    ack() {
      throw thrown;
    },
  });
  for (const [error, code] of [
    [new Refused('no output "é"\n100%'), status.FAILED_PRECONDITION],
    [new NotFound('gone'), status.NOT_FOUND],
    [new Corrupt('damaged'), status.DATA_LOSS],
    [new TemplateError('bad', '{{', 0), status.INVALID_ARGUMENT],
    [new Unavailable('away'), status.UNAVAILABLE],
    [new Fenced('taken over'), status.UNAVAILABLE],
    [new TypeError('a bug'), status.INTERNAL],
  ] as const) {
    thrown = error;
    await assert.rejects(call(ACK, {}), { code, details: error.message });
  }
  thrown = new Refused(`\ud800${'日'.repeat(100_000)}`);
  await assert.rejects(call(ACK, {}), { code: status.FAILED_PRECONDITION, details: /^.日{100}/ });
});

test('malformed and oversized requests are refused and reach nothing', async (context) => {
  const { raw, call, seen } = await start(context);
  await assert.rejects(raw(ACK, Buffer.from([0x0f, 0xff])), { code: status.INTERNAL });
  await assert.rejects(call(READY, { AnnotatedValueData: 'x'.repeat(5 * 2 ** 20) }), {
    code: status.RESOURCE_EXHAUSTED,
  });
  await assert.rejects(call('fs.FileSystem/CreateFileURI', { Scheme: 's3' }), {
    code: status.INVALID_ARGUMENT,
  });
  assert.deepEqual(seen, []);
  assert.equal((await call(NEXT, LONG)).Snapshot.ID, SNAPSHOT.id);
});

test('the volume calls say why they are not served', async (context) => {
  const { call } = await start(context);
  for (const name of ['CreateVolumeForRead', 'CreateVolumeForWrite']) {
    await assert.rejects(call(`fs.FileSystem/${name}`, {}), {
      code: status.UNIMPLEMENTED,
      details: /mounts inputs/,
    });
  }
});

test('a view gives the bytes and a type guessed from them', async (context) => {
  const { call } = await start(context);
  for (const [URI, ContentType] of [
    ['', 'text/plain; charset=utf-8'],
    ['a,b\r\n1,2', 'text/plain; charset=utf-8'],
    ['\x89PNG\r\n\x1a\n', 'image/png'],
    ['\x1f\x8b\x08\0', 'application/x-gzip'],
    ['\n<!DOCTYPE html>', 'text/html; charset=utf-8'],
    ['a\0b', 'application/octet-stream'],
  ] as const) {
    assert.deepEqual(await call(VIEW, { URI }), { Content: Buffer.from(URI, 'latin1'), ContentType });
  }
});

test('a view stops reading at its limit, a preview at 64 KiB, and both let go of the payload', async (context) => {
  const reads: number[] = [];
  const { call } = await start(context, {
    async *read(mebibytes) {
      let count = 0;
      try {
        while (count++ < Number(mebibytes)) yield Buffer.alloc(2 ** 20, 'a');
      } finally {
        reads.push(count);
      }
    },
  });
  assert.equal((await call(VIEW, { URI: '100', Preview: true })).Content.length, 65_536);
  await assert.rejects(call(VIEW, { URI: '100' }), { code: status.RESOURCE_EXHAUSTED, details: /16 MiB/ });
  assert.deepEqual(reads, [1, 17]);
  assert.equal((await call(VIEW, { URI: '16' })).Content.length, 2 ** 24);
});

test('each listener serves its own run, and a taken port is refused', async (context) => {
  const [first, second] = [await start(context), await start(context)];
  await assert.rejects(serve(context, {}, first.listener.port), { name: 'Refused', message: /EADDRINUSE/ });
  await first.listener.close();
  await second.call(ACK, { SnapshotID: 'b' });
  assert.deepEqual([first.seen, second.seen], [[], [['ack', 'b']]]);
});

test('closing ends a waiting Next, drops a silent client, and frees the port for an adopted run', async (context) => {
  const { signals, next } = idle();
  const { call, listener } = await start(context, { next });
  const silent = connect(listener.port, '127.0.0.1').resume();
  const dropped = new Promise((resolve) => silent.on('error', () => {}).on('close', resolve));
  const waiting = assert.rejects(call(NEXT, LONG), { code: status.UNAVAILABLE, details: 'this run is over' });
  await until(() => signals.length === 1);
  await Promise.all([listener.close(), waiting, dropped]);

  const again = await serve(context, {}, listener.port);
  await until(() => call(ACK, { SnapshotID: 's7' }), { what: 'the client to reconnect' });
  assert.deepEqual(again.seen, [['ack', 's7']]);
});

test('an Ack that closes its own listener is still answered', async (context) => {
  const run = await start(context, { ack: async () => void run.listener.close() });
  assert.deepEqual(await run.call(ACK, {}), {});
});

test.run();
