import * as assert from 'uvu/assert';
import { type Behaviour, fakeRuntime } from '../../../adapters/memory/runtime.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { rejection, runtimeContract, SCRIPTS } from '../../contracts/runtime.ts';
import { suite } from '../../support/suite.ts';

const idle: Behaviour = (workload) => {
  workload.stopCode = 0;
  workload.log('ready');
};
const prints =
  (code: number, ...lines: string[]): Behaviour =>
  (workload) => {
    workload.log(...lines);
    workload.exit(code);
  };

const ACTS = new Map<string | undefined, Behaviour>([
  [SCRIPTS.idle, idle],
  [SCRIPTS.farewell, idle],
  [SCRIPTS.stubborn, (workload) => idle(Object.assign(workload, { ignoresStop: true }))],
  [SCRIPTS.fail, prints(3, 'ran')],
  [SCRIPTS.count, prints(0, 'one', 'two', 'three')],
  [SCRIPTS.complain, prints(0, 'trouble')],
  [SCRIPTS.flood, prints(0, 'x'.repeat(100_000), 'next')],
]);

const test = suite('fake runtime');

runtimeContract(test, {
  image: 'busybox',
  setUp() {
    const runtime = fakeRuntime();
    runtime.onStart((workload) => {
      const script = workload.spec.args?.[2];
      return (script === SCRIPTS.note ? prints(0, String(runtime.volumes.length)) : ACTS.get(script))?.(
        workload,
      );
    });
    runtime.observe(({ type, workload }) => {
      if (type === 'exited' && workload.spec.args?.[2] === SCRIPTS.farewell) workload.log('bye');
    });
    return () => runtime;
  },
});

const spec = (name: string) => ({ name, labels: {}, env: {} });

test('a hung call has no effect until its fault is cleared, and none at all once aborted', async () => {
  const runtime = fakeRuntime({ isolated: false });
  const fault = runtime.hang('create', { subject: /^slow/ });
  const giveUp = new AbortController();
  const [kept, aborted] = [runtime.create(spec('slow-1')), runtime.create(spec('slow-2'), giveUp.signal)];
  await runtime.create(spec('quick'));
  giveUp.abort();
  await rejection(aborted, Unavailable);
  fault.clear();
  await kept;
  assert.equal(
    runtime.workloads().map(({ name }) => name),
    ['quick', 'slow-1'],
  );
});

test('a failed call has no effect, and one whose reply is lost has', async () => {
  const runtime = fakeRuntime({ isolated: false });
  runtime.loseReply('create', { times: 1 });
  runtime.fail('create', new Refused('no'), { times: 1 });
  await rejection(runtime.create(spec('failed')), Refused);
  await rejection(runtime.create(spec('lost')), Unavailable);
  await runtime.create(spec('spared'));
  assert.equal(
    runtime.workloads().map(({ name }) => name),
    ['lost', 'spared'],
  );
});

test('an outage breaks calls and waits, and hides what happens meanwhile', async () => {
  const runtime = fakeRuntime({ isolated: false });
  await runtime.start((await runtime.create(spec('a'))).id);
  const events: string[] = [];
  runtime.watch({}, ({ type }) => events.push(type));
  const waiting = rejection(runtime.wait('a'), Unavailable);
  await runtime.list({});
  const end = runtime.outage();
  await waiting;
  runtime.find('a')?.exit(1);
  await rejection(runtime.list({}), Unavailable);
  end();
  assert.is((await runtime.wait('a'))?.exitCode, 1);
  assert.equal(events, ['connected', 'disconnected', 'connected']);
});

test.run();
