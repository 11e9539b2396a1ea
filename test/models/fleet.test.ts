import { housekeepingMachine } from '../../machines/fleet/housekeeping.machine.ts';
import { hubMachine } from '../../machines/fleet/hub.machine.ts';
import { registrationMachine } from '../../machines/fleet/registration.machine.ts';
import { rolloutMachine } from '../../machines/fleet/rollouts/rollout.machine.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, charged, isCalling, sends, throws } from './harness/model.ts';
import { FOR_OTHERS, leaseModel, startOf } from './lease-model.ts';
import { CRASH, settings } from './plans.ts';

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

test('every transition of the rollout chart keeps the rules', () => {
  const plain = {
    state: 'active',
    step: 1,
    lost: 0,
    trying: 0,
    running: 0,
    silent: [],
    next: [],
    missing: 0,
    isUnproven: false,
    waitedMs: 0,
  };
  const views = {
    over: { state: 'over' },
    paused: { state: 'paused' },
    failing: { trying: 1, failure: 'a: it crashed' },
    behind: { trying: 1, behind: 'a: it pulls' },
    silent: { trying: 1, silent: ['a'] },
    'silent again': { trying: 1, silent: ['a'], lost: 1 },
    running: { trying: 1, running: 1 },
    answering: { next: ['a'] },
    missing: { missing: 1 },
    untried: { isUnproven: true },
    done: {},
  };
  const world = { saw: '', askedAll: false, soaked: false };
  const limits = { updating: 1, doubting: 1, soaking: 1 };
  const mayFollow = {
    pass: 'running',
    admit: 'answering',
    drop: 'silent',
    settle: 'done missing',
    revert: 'failing behind silent again',
  };
  cover<typeof world>({
    machine: rolloutMachine,
    starts: [
      {
        name: 'plain',
        input: { key: 'application/a', stamp: '1.a', limits, times: { stageLookMs: 1, hubCallMs: 9 } },
        world,
      },
    ],
    effects: {
      look: ({ asksAll }, { saw, soaked }) =>
        Object.entries(views).map(([name, view]) =>
          answers(
            `sees ${name}`,
            { ...plain, ...view },
            { saw: name, askedAll: asksAll, soaked: name !== 'behind' && (soaked || saw === 'running') },
          ),
        ),
    },
    notes: { 'call amend': () => world },
    rules: {
      'each write follows from the look just before it': {
        'call amend': ({ amendment, step }, { saw }) =>
          saw !== '' && step === 1 && mayFollow[amendment.type].includes(saw),
      },
      'a stage passes only after its soak, on the word of all its devices': {
        'call amend': ({ amendment }, { askedAll, soaked }) =>
          amendment.type !== 'pass' || (askedAll && soaked),
      },
      'it ends only when the rollout has': { done: (_, { saw }) => saw === 'over' },
    },
    facets: ({ snapshot: { value, context }, world: now }) => [
      [value, now, Object.values(context.spent).map(Boolean)],
    ],
  });
});

test('every transition of the hub chart keeps the rules', () => {
  const world = { budget: { crash: 1 }, open: false, wanted: 0 };
  const rollout = (stamp: string) => ({ key: 'application/a', stamp });
  cover<typeof world>({
    machine: hubMachine,
    starts: [{ name: 'plain', input: { fleet: 'shops', times: { surveyMs: 2000, hubCallMs: 9000 } }, world }],
    effects: {
      open: () => [answers('succeeds', undefined, { open: true })],
      serve: () => [sends('hub.stirred')],
      survey: (_, now) => [
        ...(now.wanted === 0 ? [answers<typeof world>('is held', 'held')] : []),
        answers('finds none', [], { wanted: 0 }),
        ...['1.a', '2.b'].map((stamp) =>
          answers<typeof world>(`finds ${stamp}`, [rollout(stamp)], { wanted: 1 }),
        ),
      ],
      rollout: (_, now) => [charged(now, 'crash', throws('crashes', CRASH))].filter((move) => move !== false),
    },
    rules: {
      'no device is answered before the enrolments are read': { 'call serve': (_, { open }) => open },
      'a rollout has at most one driver, and lacks it only after a crash': {
        rest: (_, { wanted, budget }, { calls }) => {
          const drivers = calls.filter(({ src }) => src === 'rollout').length;
          return drivers === wanted || (drivers === 0 && budget.crash === 0);
        },
      },
    },
    facets: ({ snapshot: { value, context }, world: now, calls, timers }) => [
      [
        value,
        context.stirred,
        context.crashes,
        now,
        calls.map(({ id }) => id),
        timers.map(({ event }) => event.type),
      ],
    ],
  });
});

test.run();
