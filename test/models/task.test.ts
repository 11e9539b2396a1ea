import * as assert from 'uvu/assert';
import { createActor, SimulatedClock } from 'xstate';
import { emptyLedger } from '../../machines/pipelines/task/ledger.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { END, withStubs } from './harness/driver.ts';
import { CRASH, CUSTOM, SERVER, STEP } from './plans.ts';
import { startOf, TIMED, taskModel } from './task-model.ts';

const test = suite('task model', { timeoutMs: 300_000 });

test('every transition of the task chart keeps the rules', () =>
  cover({
    ...taskModel,
    starts: [
      startOf('two at once', { concurrency: 2 }, 2, { failure: 1, reboot: 1 }),
      startOf('faults', {}, 1, { fault: 2, failure: 1, reboot: 1 }),
      startOf('children that crash', { warm: true }, 1, { crash: 1, failure: 1 }),
      startOf('a policy with a deadline', TIMED, 2, { fault: 1 }),
      startOf('a pure step', STEP, 2, { fault: 1, failure: 1 }),
      startOf('a pure step that is stopped', STEP, 1, { command: 2, crash: 1 }),
      startOf('a hand-over', {}, 2, { drain: 1 }),
      startOf('the inbox', {}, 0, { inbox: 2, command: 2 }),
      startOf('a server', { ...SERVER, servicePorts: [{ port: 80 }] }, 2, { command: 2, crash: 1 }),
      startOf('a service that fails', { ...SERVER, servicePorts: [{ port: 80 }] }, 0, { fault: 1 }),
      startOf('an executor that asks', CUSTOM, 1, { command: 2, launch: 1, fault: 1 }),
    ],
  }));

test('a child that crashes is reported as what it is', () => {
  const told: string[] = [];
  const actions = { report: (_, { message }) => told.push(message) };
  const { input } = startOf('a task', {}, 0, {});
  const task = createActor(withStubs(taskModel.machine.provide({ actions })), {
    input,
    clock: new SimulatedClock(),
  }).start();
  const end = (src: string, ending: object) =>
    Object.values<any>(task.getSnapshot().children)
      .find((child) => child.src === src)
      .send({ type: END, ending });
  const [ends, traces] = [
    { links: {}, inbox: 0 },
    { published: 0, begun: 0, lostResults: [] },
  ];
  end('readJournal', {
    status: 'done',
    output: { writer: 'w', revision: 0, ledger: emptyLedger, ends, traces },
  });
  end('appendToJournal', { status: 'done', output: 1 });

  for (const src of ['snapshot', 'collector']) end(src, { status: 'error', error: CRASH });
  assert.equal(
    told.map((message) => message.split(',')[0]),
    ['line/work: its snapshot actor failed', 'line/work: its collector actor failed'],
  );
});

test.run();
