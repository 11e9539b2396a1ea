import { housekeepingMachine } from '../../machines/fleet/housekeeping.machine.ts';
import { registrationMachine } from '../../machines/fleet/registration.machine.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, isCalling, sends } from './harness/model.ts';
import { FOR_OTHERS, leaseModel, startOf } from './lease-model.ts';
import { settings } from './plans.ts';

const test = suite('fleet models', { timeoutMs: 300_000 });

test('every transition of the lease chart keeps the rules', () =>
  cover({
    ...leaseModel,
    starts: [
      startOf('free', 'fair', { rival: 1, fault: 1 }),
      startOf('a restless rival', 'fair', { rival: 2 }),
      startOf('held by a busier agent', 'fair', { rival: 1, fault: 1 }, 3),
      startOf('work that fails', 'ifFree', { crash: 1, fence: 1, command: 1 }),
      startOf('a change of spec', 'fair', { stance: 1, rival: 1 }),
      FOR_OTHERS,
    ],
  }));

test('every transition of the registration chart keeps the rules', () =>
  cover<{ heard: boolean; ever: boolean }>({
    machine: registrationMachine,
    starts: [
      {
        name: 'plain',
        input: { registry: 'the fleet', everyMs: 30_000, checkMs: 1000, jitter: 0 },
        world: { heard: false, ever: false },
      },
    ],
    effects: { register: () => [answers('succeeds', undefined, { heard: true, ever: true })] },
    notes: { 'do report': () => ({ heard: false }) },
    rules: {
      'it counts as registered from its first success, and not before': {
        rest: (_, { ever }, { snapshot }) => snapshot.context.hasRegistered === ever,
      },
      'after a failure it registers again before it sends news': { 'call sendNews': (_, { heard }) => heard },
      'another registration always lies ahead': { rest: (_, __, { timers }) => timers.length > 0 },
    },
  }));

test('every transition of the housekeeping chart keeps the rules', () =>
  cover<object>({
    machine: housekeepingMachine,
    starts: [{ name: 'plain', input: { settings }, world: {} }],
    events: () => [sends('tidy')],
    rules: {
      'no failure to clear the cache costs the lease, or the next round': {
        rest: (_, __, step) => isCalling(step, 'lease') && step.timers.length > 0,
      },
    },
  }));

test.run();
