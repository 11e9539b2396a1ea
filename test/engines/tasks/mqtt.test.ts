import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { range } from '../../support/pipelines.ts';
import { freePorts } from '../../support/rig-nats.ts';
import { runProgram, startBroker } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { source, steps } from '../../support/tasks/contexts.ts';
import { mqttClient } from '../../support/tasks/mqtt.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('MQTT and MQTTSink', { needs: ['mosquitto', 'openssl'] });

/** Starts the source, and waits until it has taken what the broker holds. */
async function started(task: ReturnType<typeof source>) {
  const before = task.catchUp;
  const run = task.start();
  await until(() => task.catchUp !== before);
  await Promise.race([task.catchUp(), run.ended]);
  return run;
}

async function serve(scope: Scope, onConnection: (socket: Socket) => void) {
  const server = createServer((socket) => {
    scope.defer(() => socket.destroy());
    onConnection(socket.on('error', () => {}));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  scope.defer(() => void server.close());
  return `mqtt://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A way to the broker that can swallow what clients send. */
async function relay(scope: Scope, port: number, passes: (chunk: Buffer, client: Socket) => boolean) {
  return serve(scope, (client) => {
    const broker = connect(port, '127.0.0.1').on('error', () => {});
    broker.on('close', () => client.destroy()).pipe(client);
    client
      .on('data', (chunk) => passes(chunk, client) && broker.write(chunk))
      .on('close', () => broker.end());
  });
}

for (const version of ['5', '3.1.1']) {
  test(`${version}: what is sent while it is away arrives in order, and a retained message once`, async (context) => {
    const broker = await startBroker(context);
    const { send } = await mqttClient(context, broker.url);
    await send('s/old', 'retained', true);
    const task = source(context, 'MQTT', { url: broker.url, topic: 's/{id}', version });
    const run = await started(task);
    await send('s/new', 'retained later', true);
    await send('s/old', '', true);
    await send('s/a', '');
    await task.catchUp();
    await run.stop();
    for (const n of range(300)) await send('s/a', `${n}`);
    await broker.stop();
    await broker.start();
    await started(task);
    const empty = version === '5' ? [''] : [];
    assert.deepEqual(task.texts(), ['retained', 'retained later', ...empty, ...range(300).map(String)]);
    assert.deepEqual([task.notices, task.omissions()], [[], []]);
  });

  test(`${version}: what was stored and not acknowledged adds nothing, and equal messages all count`, async (context) => {
    const broker = await startBroker(context);
    let isDeaf = false;
    const url = await relay(context, broker.port, () => !isDeaf);
    const { send } = await mqttClient(context, broker.url);
    const task = source(context, 'MQTT', { url, topic: 'door', version });
    const run = await started(task);
    isDeaf = true;
    for (const _ of range(5)) await send('door', 'open');
    await task.has(5);
    await run.stop();
    for (const _ of range(3)) await send('door', 'open');
    isDeaf = false;
    await started(task);
    assert.deepEqual([task.publishCalls, task.values.length], [13, 8]);
  });

  test(`${version}: a changed topic drops the old subscription`, async (context) => {
    const broker = await startBroker(context);
    const { send } = await mqttClient(context, broker.url);
    const options = { url: broker.url, topic: 'old/#', version };
    const task = source(context, 'MQTT', options);
    await (await started(task)).stop();
    await send('old/a', 'queued before');
    await send('new/a', 'retained', true);
    options.topic = 'new/+';
    await started(task);
    await send('old/a', 'unwanted');
    await send('new/a', 'wanted');
    await task.catchUp();
    assert.deepEqual(task.texts(), ['queued before', 'retained', 'wanted']);
  });
}

test('nothing is acknowledged while there is no room', async (context) => {
  const broker = await startBroker(context, { config: 'max_queued_messages 0' });
  const { send } = await mqttClient(context, broker.url);
  const task = source(context, 'MQTT', { url: broker.url, topic: 't' });
  const run = await started(task);
  task.hasRoom = false;
  await Promise.all(range(3000).map((n) => send('t', `${n}`)));
  await until(() => task.waitsForRoom);
  await run.stop();
  assert.equal(task.values.length, 0);
  task.hasRoom = true;
  task.start();
  await task.has(3000);
  assert.deepEqual(task.texts(), range(3000).map(String));
});

test('a broker that gives a packet id again at once loses no equal message', async (context) => {
  const publish = (flags: number) =>
    Buffer.from([flags, 7, 0, 1, ...Buffer.from('t'), 0, 1, ...Buffer.from('on')]);
  let [connections, acks] = [0, 0];
  const url = await serve(context, (socket) => {
    const isFirst = ++connections === 1;
    socket.on('data', (packet) => {
      if (packet[0] === 0x10) socket.write(Buffer.from([0x20, 2, isFirst ? 0 : 1, 0]));
      if (packet[0] === 0x82)
        socket.write(Buffer.from([0x90, 3, ...packet.subarray(2, 4), 1, ...publish(isFirst ? 0x32 : 0x3a)]));
      if (packet[0] !== 0x40) return;
      // The third is lost on its way, so it first arrives as one that is sent again.
      if (++acks === 1) socket.write(publish(0x32));
      else if (isFirst) socket.end();
    });
  });
  const task = source(context, 'MQTT', { url, topic: 't', version: '3.1.1' });
  task.start();
  await until(() => acks === 3);
  assert.deepEqual(task.texts(), ['on', 'on', 'on']);
});

test('idField removes repeats by topic and exact text, and a message without it is kept', async (context) => {
  const broker = await startBroker(context);
  const { send } = await mqttClient(context, broker.url);
  const task = source(context, 'MQTT', { url: broker.url, topic: '#', idField: 'meta.id' });
  await started(task);
  const [first, second] = ['{"meta":{"id":9007199254740992}}', '{"meta":{"id":9007199254740993}}'];
  const odd = ['{"meta":{"id":null}}', 'text', '['.repeat(100_000)];
  const wide = Buffer.from(`\ufeff${first}`, 'utf16le');
  for (const payload of [first, second, `\ufeff ${first}\r\n`, wide, ...odd, ...odd])
    await send('a', payload);
  await send('b', first);
  await send('x'.repeat(2000), second);
  await task.catchUp();
  assert.deepEqual(task.texts(), [first, second, ...odd, ...odd, first, second]);
  assert.deepEqual(
    task.notices.map(({ type }) => type),
    ['source.unkeyed', 'source.unnamed'],
  );
});

test('two tasks of one name have a session each, and a lost one is a gap', async (context) => {
  const broker = await startBroker(context);
  const [one, two] = range(2).map(() => source(context, 'MQTT', { url: broker.url, topic: 't' }));
  const [run] = await Promise.all([started(one), started(two)]);
  await broker.kill();
  await until(() => /ECONNREFUSED.*\(since 20/.test(one.omissions()[0]?.reason));
  await assert.rejects(one.catchUp(), /waits for mqtt:/);
  await broker.start();
  await until(() => [one, two].every((task) => task.omissions().every(({ state }) => !state)));
  await (await mqttClient(context, broker.url)).send('t', 'after');
  await Promise.all([one.has(1), two.has(1)]);
  await run.stop();
  await started(one);
  assert.deepEqual(
    one.notices.map(({ type }) => type),
    ['source.waiting', 'source.gap'],
  );
  assert.match(one.omissions()[0].reason, /^a gap: /);
});

test('a broker that knows only 3.1.1 is spoken to so', async (context) => {
  const broker = await startBroker(context);
  const url = await relay(context, broker.port, (chunk, client) => {
    const isVersion5 = chunk.includes('MQTT\x05');
    if (isVersion5) client.end(Buffer.from([0x20, 2, 0, 1]));
    return !isVersion5;
  });
  await (await mqttClient(context, broker.url)).send('t', 'hello', true);
  const task = source(context, 'MQTT', { url, topic: 't' });
  await started(task);
  assert.deepEqual(task.texts(), ['hello']);
});

test('a refused login, subscription or message shows its cause', async (context) => {
  const acl = join(tempDir(context, { acl: 'user u\ntopic open\n' }), 'acl');
  const { url } = await startBroker(context, {
    users: { u: 'p:@/é' },
    config: `acl_file ${acl}\nmax_packet_size 1000`,
  });
  const { run, value } = steps(context);
  const login = { url, username: 'u', password: 'p:@/é', topic: 'open' };
  for (const version of ['5', '3.1.1']) {
    const wrong = { ...login, password: 'no', version };
    const message = /refuses the connection: Not authorized; check the options "username" and "password"/;
    await assert.rejects(source(context, 'MQTT', wrong).start().ended, { name: 'Refused', message });
    await assert.rejects(run('MQTTSink', wrong, [await value('x')]), { name: 'Unavailable', message });
  }
  await run('MQTTSink', login, [await value('x')]);
  await assert.rejects(run('MQTTSink', { ...login, topic: 'shut' }, [await value('x')]), {
    name: 'Refused',
    message: /refuses the message to "shut": Not authorized/,
  });
  const large = [await value('x'.repeat(2000))];
  await assert.rejects(run('MQTTSink', login, large), {
    name: 'Refused',
    message: /Maximum Packet Size 1000/,
  });
  await assert.rejects(run('MQTTSink', { ...login, version: '3.1.1' }, large), { mostTimes: 12 });

  // Mosquitto's own list of rights grants every subscription.
  const strict = await serve(context, (socket) =>
    socket.on('data', (packet) => {
      if (packet[0] === 0x10) socket.write(Buffer.from([0x20, 3, 0, 0, 0]));
      if (packet[0] === 0x82) socket.write(Buffer.from([0x90, 4, ...packet.subarray(2, 4), 0, 135]));
    }),
  );
  await assert.rejects(source(context, 'MQTT', { url: strict, topic: 't' }).start().ended, {
    name: 'Refused',
    message: /refuses the subscription to t: Not authorized/,
  });
});

test('a sink that asks for more than the broker offers waits, and fails no value', async (context) => {
  const { url } = await startBroker(context, { config: 'max_qos 1\nretain_available false' });
  const { run, value } = steps(context);
  const values = [await value('x')];
  for (const [options, message] of [
    [{ qos: '2' }, /takes no qos above 1; lower the option "qos"/],
    [{ retain: 'true' }, /retains no messages; remove the option "retain"/],
  ] as const)
    await assert.rejects(run('MQTTSink', { url, topic: 't', ...options }, values), {
      name: 'Unavailable',
      message,
    });
});

test("attempts that share a connection keep to the broker's Receive Maximum", async (context) => {
  const { url } = await startBroker(context, { config: 'max_inflight_messages 2' });
  const { run, value } = steps(context);
  const values = await Promise.all(range(12).map((n) => value(`${n}`)));
  await Promise.all(
    values.map((each) => run('MQTTSink', { url, topic: 't', qos: '2' }, [each], { snapshotId: each.id })),
  );
});

test('a broker that keeps sessions for less time than was asked is reported', async (context) => {
  // Mosquitto never says so.
  const url = await serve(context, (socket) =>
    socket.on('data', (packet) => {
      if (packet[0] === 0x10) socket.write(Buffer.from([0x20, 8, 0, 0, 5, 0x11, 0, 0, 0, 60]));
      if (packet[0] === 0x82) socket.write(Buffer.from([0x90, 4, ...packet.subarray(2, 4), 0, 1]));
    }),
  );
  const task = source(context, 'MQTT', { url, topic: 't' });
  await started(task);
  await until(() => task.notices.some(({ message }) => /session for only 60 s/.test(message)));
});

test('TLS with an authority of its own and a client certificate, and WebSockets', async (context) => {
  const folder = tempDir(context);
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=rig -addext subjectAltName=IP:127.0.0.1';
  await runProgram('openssl', [...request.split(' '), '-out', certFile, '-keyout', keyFile]);
  const [cert, key] = [certFile, keyFile].map((path) => readFileSync(path, 'utf8'));
  const [port, webPort] = await freePorts(2);
  const tls = `cafile ${certFile}\ncertfile ${certFile}\nkeyfile ${keyFile}\nrequire_certificate true`;
  await startBroker(context, {
    config: `listener ${port} 127.0.0.1\n${tls}\nlistener ${webPort} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4`,
  });
  const base = { url: `mqtts://127.0.0.1:${port}`, topic: 't' };
  const failure = (options: object) => source(context, 'MQTT', { ...base, ...options }).start().ended;
  await assert.rejects(failure({ cert, key }), /TLS with mqtts:.* failed: self.signed certificate/);
  await assert.rejects(failure({ ca: cert, url: 'mqtt://127.0.0.1:1' }), /need a "url" with mqtts/);
  await assert.rejects(failure({ cert }), /given together/);
  const { run, value } = steps(context);
  await assert.rejects(run('MQTTSink', { ...base, ca: cert }, [await value('x')]), /"cert"/);

  const task = source(context, 'MQTT', { ...base, ca: cert, cert, key });
  await started(task);
  await run('MQTTSink', { ...base, ca: cert, cert, key }, [await value('sealed')]);
  await run('MQTTSink', { url: `ws://127.0.0.1:${webPort}/mqtt`, topic: 't' }, [await value('by web')]);
  await task.has(2);
  assert.deepEqual(task.texts(), ['sealed', 'by web']);
});

test("a key or a name adds no level or wildcard to a sink's topic", async (context) => {
  const { url } = await startBroker(context);
  const { client, heard } = await mqttClient(context, url);
  await client.subscribeAsync('#', { qos: 1 });
  const { run, value } = steps(context);
  const ids = ['é 1', 'a/b', '+', '#', '$SYS', '50%', 'a\nb', '\uffff'];
  const values = await Promise.all(ids.map(async (id) => ({ ...(await value(id, 'x/y')), keys: { id } })));
  for (const qos of ['0', '1', '2']) {
    await run('MQTTSink', { url, qos, topic: '{{.keys.id}}/100%/{{.name}}' }, values);
    await until(() => heard.length === ids.length);
    const levels = ['é 1', 'a%2Fb', '%2B', '%23', '%24SYS', '50%25', 'a%0Ab', '%EF%BF%BF'];
    assert.deepEqual(
      heard.splice(0),
      levels.map((level, n) => [`${level}/100%/x%2Fy`, ids[n]]),
    );
  }
  await assert.rejects(run('MQTTSink', { url, topic: 'a/{{.keys.other}}' }, values), {
    message: /other/,
  });
});

test('a batch whose connection breaks goes on where it was', async (context) => {
  const broker = await startBroker(context);
  const { client, heard } = await mqttClient(context, broker.url);
  await client.subscribeAsync('t', { qos: 1 });
  let hasBroken = false;
  const url = await relay(context, broker.port, (chunk, socket) => {
    if (hasBroken || !chunk.includes('third')) return true;
    hasBroken = true;
    socket.destroy();
    return false;
  });
  const { run, value } = steps(context);
  const texts = ['first', 'second', 'third', 'fourth'];
  const values = await Promise.all(texts.map((text) => value(text)));
  await assert.rejects(run('MQTTSink', { url, topic: 't' }, values), { name: 'Unavailable' });
  await run('MQTTSink', { url, topic: 't' }, values);
  await until(() => heard.length >= 4);
  assert.deepEqual(
    heard.map(([, text]) => text),
    texts,
  );
});

test.run();
