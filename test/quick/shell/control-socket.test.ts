import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { closeServer, controlClient, controlServer } from '../../../adapters/http/index.ts';
import { dialControlSocket, serveControlSocket } from '../../../adapters/storage/state/index.ts';
import { Corrupt, NotFound, Unavailable } from '../../../machines/kit/errors.ts';
import { collect, failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('the control socket');
const to = { pipeline: 'p', task: 't', output: 'o' };
const MIB = Buffer.alloc(2 ** 20);

async function serve(context, control, maxUploadBytes = 2 ** 40) {
  const folder = tempDir(context);
  const server = controlServer(control, maxUploadBytes);
  await serveControlSocket(server, folder);
  context.defer(() => closeServer(server));
  return { server, client: controlClient(() => dialControlSocket(folder)) };
}

function* endless(counter = { sent: 0 }) {
  for (;;) {
    counter.sent++;
    yield MIB;
  }
}

/** Resolves with a count once it has stopped rising. */
async function plateau(count) {
  let last = -1;
  await until(() => last === (last = count()) && last > 0, { intervalMs: 200 });
  return last;
}

test('carries bytes, text and the kind of an error', async (context) => {
  const value = Buffer.from([0, 255, 10]);
  const long = `é\n${'\u0001'.repeat(50_000)}`;
  let stored;
  const { client } = await serve(context, {
    setSecret: async (request) => void (stored = request),
    why: () => Promise.reject(new NotFound(long)),
    async *logs() {
      yield { line: '→'.repeat(100_000) };
    },
  });
  assert.is(await client.setSecret({ name: 'a/b\n', value }), undefined);
  assert.equal(stored, { name: 'a/b\n', value });
  assert.equal(await collect(client.logs({ name: 'x' })), [{ line: '→'.repeat(100_000) }]);
  const error = await failureOf(client.why({ name: 'x' }));
  assert.instance(error, NotFound);
  assert.is(error.message, long.slice(0, 16_000));
});

test('an error in the middle of a stream is a failure, after what came before it', async (context) => {
  const { client } = await serve(context, {
    async *read() {
      yield Buffer.from('half');
      throw new Corrupt('the checksum is wrong');
    },
  });
  let received = '';
  const reading = async () => {
    for await (const chunk of client.read({ id: 'x' })) received += Buffer.from(chunk).toString();
  };
  assert.instance(await failureOf(reading()), Corrupt);
  assert.is(received, 'half');
});

test('a stream that breaks off is a failure', async (context) => {
  const { client, server } = await serve(context, {
    async *values(_, signal) {
      yield { id: '1' };
      await once(signal, 'abort');
    },
  });
  const values = client.values({ of: to })[Symbol.asyncIterator]();
  await values.next();
  server.closeAllConnections();
  assert.instance(await failureOf(values.next()), Unavailable);
});

test('a slow reader holds up the stream, and one that leaves ends it', async (context) => {
  const counter = { sent: 0, ended: false };
  const { client } = await serve(context, {
    async *read() {
      try {
        yield* endless(counter);
      } finally {
        counter.ended = true;
      }
    },
  });
  for await (const _ of client.read({ id: 'x' })) {
    assert.ok((await plateau(() => counter.sent)) < 10);
    break;
  }
  await until(() => counter.ended);
});

test('a client that gives up aborts the call', async (context) => {
  let seen;
  const { client } = await serve(context, { drained: (_, signal) => once((seen = signal), 'abort') });
  const leave = new AbortController();
  const call = failureOf(client.drained({ name: 'p' }, leave.signal));
  await until(() => seen);
  leave.abort(new Error('enough'));
  assert.is((await call).message, 'enough');
  await until(() => seen.aborted);
});

test('an upload waits for its reader, and hears a refusal while it is still sending', async (context) => {
  let refuse;
  const { client } = await serve(context, { push: () => new Promise((_, reject) => (refuse = reject)) });
  const counter = { sent: 0 };
  const pushing = failureOf(client.push({ to, bytes: endless(counter) }));
  assert.ok((await plateau(() => refuse && counter.sent)) < 10);
  refuse(new NotFound('no such output'));
  assert.is((await pushing).message, 'no such output');
});

test('an upload may be empty or at the limit, and not past it', async (context) => {
  const { client } = await serve(
    context,
    { push: async ({ bytes, name }) => `${name} ${(await buffer(bytes)).length}` },
    MIB.length,
  );
  assert.is(await client.push({ to, name: 'a&b=é', bytes: [] }), 'a&b=é 0');
  assert.is(await client.push({ to, name: 'full', bytes: [MIB] }), 'full 1048576');
  assert.match(
    (await failureOf(client.push({ to, bytes: endless() }))).message,
    /--max-upload\), 1048576 bytes/,
  );
  assert.match(
    (await failureOf(client.push({ to, bytes: [], size: MIB.length + 1 }))).message,
    /--max-upload/,
  );
});

test('a file that cannot be read to its end is never taken for a whole one', async (context) => {
  let outcome;
  const { client } = await serve(context, {
    async push({ bytes }) {
      outcome = 'reading';
      outcome = await buffer(bytes).then(
        () => 'whole',
        () => 'broken',
      );
    },
  });
  async function* failing() {
    yield Buffer.from('half');
    await until(() => outcome);
    throw new Error('a bad sector');
  }
  assert.is((await failureOf(client.push({ to, bytes: failing() }))).message, 'a bad sector');
  assert.is(await until(() => outcome !== 'reading' && outcome), 'broken');
});

test.run();
