/** What the in-memory ports promise alike with the adapters that they stand in for. */
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { createSecrets, createVault } from '../../../actors/desired/secrets.ts';
import type { EventLog, Records } from '../../../actors/ports/state.ts';
import type { ExecutorServices } from '../../../actors/ports/executor-services.ts';
import { grpcExecutorServices } from '../../../adapters/grpc/index.ts';
import { fakeEventLog } from '../../../adapters/memory/event-log.ts';
import { FakeExecutorServices } from '../../../adapters/memory/executor-services.ts';
import { fakeRecords } from '../../../adapters/memory/records.ts';
import { defaultEventLogLimits, openEventLog } from '../../../adapters/storage/state/event-log.ts';
import { fileRecords } from '../../../adapters/storage/state/records.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

interface Subject {
  records(scope: Scope): Records<any>;
  eventLog(scope: Scope, keptEvents: number): EventLog | Promise<EventLog>;
  services(): ExecutorServices;
}

const SUBJECTS: Record<string, Subject> = {
  real: {
    records: (scope) => fileRecords(join(tempDir(scope), 'records')),
    eventLog: (scope, keptEvents) => openEventLog(tempDir(scope), { ...defaultEventLogLimits, keptEvents }),
    services: grpcExecutorServices,
  },
  'in memory': {
    records: () => fakeRecords(),
    eventLog: (_, keptEvents) => fakeEventLog(keptEvents),
    services: () => new FakeExecutorServices(),
  },
};

const never = new AbortController().signal;
const event = (message: unknown) => ({
  time: '2030-01-01T00:00:00.000Z',
  type: 'test',
  level: 'info' as const,
  message: String(message),
});

async function messages(events: AsyncIterable<{ message: string }>): Promise<string[]> {
  const all: string[] = [];
  for await (const { message } of events) all.push(message);
  return all;
}

for (const [name, subject] of Object.entries(SUBJECTS)) {
  const test = suite(`small ports, ${name}`);

  test('records start empty, and take any text as a key', async (context) => {
    const records = subject.records(context);
    assert.equal([(await records.all()).size, await records.get('constructor')], [0, undefined]);
    const keys = ['__proto__', 'a/../b', 'A', 'a', '', '\ud800', '\ud801'];
    for (const key of keys) await records.put(key, { key });
    assert.equal([...(await records.all()).keys()].sort(), keys.toSorted());
    for (const key of keys) assert.equal(await records.get(key), { key });
  });

  test('calls to records take effect in the order in which they were made', async (context) => {
    const records = subject.records(context);
    const calls = [
      records.put('a', 1),
      records.get('a'),
      records.put('a', 2),
      records.get('a'),
      records.delete('a'),
      records.delete('a'),
      records.get('a'),
    ];
    assert.equal(
      (await Promise.all(calls)).filter((_, index) => [1, 3, 6].includes(index)),
      [1, 2, undefined],
    );
    assert.is((await records.all()).size, 0);
  });

  test('a record is JSON as it was at the call, and is shared with nobody', async (context) => {
    const records = subject.records(context);
    const record = { list: [1], dropped: undefined, date: new Date(0) };
    const stored = records.put('a', record);
    record.list.push(2);
    await stored;
    (await records.get('a')).list.push(3);
    (await records.all()).get('a').list.push(4);
    assert.equal(await records.get('a'), { list: [1], date: '1970-01-01T00:00:00.000Z' });
  });

  test('a secret keeps its bytes and type until it is replaced or removed', async (context) => {
    const stores = { catalog: subject.records(context), secrets: subject.records(context) };
    const secrets = createSecrets(stores);
    const vault = createVault(
      stores.secrets,
      () => false,
      () => {},
    );
    const everyByte = Uint8Array.from({ length: 256 }, (_, index) => index);
    assert.is(await secrets.get('constructor'), undefined);
    await vault.set('constructor', { type: 'File', value: everyByte });
    assert.equal(await secrets.get('constructor'), { type: 'File', value: everyByte });
    await vault.set('constructor', { value: new Uint8Array() });
    assert.equal(await secrets.get('constructor'), { value: new Uint8Array() });
    await vault.remove('constructor');
    assert.is(await secrets.get('constructor'), undefined);
  });

  test('the event log gives its newest events, oldest first, and none that come during the reading', async (context) => {
    const log = await subject.eventLog(context, 3);
    assert.equal(await messages(log.read({}, never)), []);
    for (const number of [1, 2, 3, 4]) log.add(event(number));
    const reading = log.read({}, never)[Symbol.asyncIterator]();
    assert.equal((await reading.next()).value, event(2));
    log.add(event(5));
    assert.equal(await messages({ [Symbol.asyncIterator]: () => reading }), ['3', '4']);
  });

  test('a follower of the event log waits for news, skips ahead when behind, and ends with its signal', async (context) => {
    const log = await subject.eventLog(context, 2);
    const leaving = new AbortController();
    const following = log.read({ follow: true }, leaving.signal)[Symbol.asyncIterator]();
    const first = following.next();
    log.add(event(1));
    assert.equal((await first).value, event(1));
    for (const number of [2, 3, 4]) log.add(event(number));
    assert.equal([(await following.next()).value, (await following.next()).value], [event(3), event(4)]);
    const last = following.next();
    leaving.abort();
    assert.ok((await last).done);
  });

  test("a run's listener gets a port of its own, which can be had again once it is closed", async (context) => {
    const services = subject.services();
    const listen = async (port: number) => {
      const listener = await services.listen('127.0.0.1', port, {} as any);
      context.defer(() => listener.close());
      return listener;
    };
    const [one, other] = [await listen(0), await listen(0)];
    assert.ok(one.port > 0 && one.port !== other.port);
    assert.instance(await listen(one.port).catch((error) => error), Refused);
    await one.close();
    assert.is((await listen(one.port)).port, one.port);
  });

  test.run();
}
