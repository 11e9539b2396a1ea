import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { CUSTOM, SERVER, STEP } from './plans.ts';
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

test.run();
