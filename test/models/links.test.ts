import { retentionMachine } from '../../machines/pipelines/retention/retention.machine.ts';
import { collectorMachine } from '../../machines/pipelines/task/collector.machine.ts';
import { inputMachine } from '../../machines/pipelines/task/input.machine.ts';
import { intakeMachine } from '../../machines/pipelines/task/intake.machine.ts';
import { publisherMachine } from '../../machines/pipelines/task/publisher.machine.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, isCalling, type Step, sends } from './harness/model.ts';
import { FAILURE, planOf, RESULT, settings, value } from './plans.ts';

const test = suite('models of what moves values', { timeoutMs: 300_000 });

const isIdle = (step: Step, src: string) => !isCalling(step, src) && step.timers.length === 0;

/** A log that grows while it is read. A read sees it as it was when it was asked for. */
const log = { length: 0, visible: 0, passed: 0, handedOver: false };
type Log = typeof log;
const grows = ({ length }: Log) => (length < 2 ? [sends<Log>('log.grew', { length: length + 1 })] : []);
const asksForMore = ({ handedOver, passed }: Log) => [
  handedOver && sends<Log>({ type: 'more', after: passed }, { handedOver: false }),
];
const nothingOverlooked = (src: string) => (_: unknown, world: Log, step: Step) =>
  !isIdle(step, src) || world.handedOver || world.passed === world.length;

test('every transition of the input chart keeps the rules', () =>
  cover<Log>({
    machine: inputMachine,
    starts: [{ name: 'empty', input: { link: 'link', source: {}, after: 0, settings }, world: log }],
    effects: {
      watchLink: (_, world) => grows(world),
      readLink: ({ after }, { visible }) => [
        answers('succeeds', after < visible ? [{ position: after + 1, value: value(after + 1) }] : []),
      ],
    },
    events: asksForMore,
    notes: {
      'call readLink': (_, { length }) => ({ visible: length }),
      'send input.read': ({ arrivals: [first] }) => first && { passed: first.position, handedOver: true },
    },
    rules: {
      'values are handed over once, in order, and only when the task wants more': {
        'send input.read': ({ arrivals }, { passed, handedOver }) =>
          !handedOver && arrivals.every(({ position }) => position === passed + 1),
      },
      'it rests only at the end of the link': { rest: nothingOverlooked('readLink') },
    },
  }));

test('every transition of the intake chart keeps the rules', () =>
  cover<Log>({
    machine: intakeMachine,
    starts: [{ name: 'empty', input: { address: {}, after: 0, settings }, world: log }],
    effects: {
      watchInbox: (_, world) => grows(world),
      moveValues: ({ after }, { visible }) =>
        after === visible
          ? [answers('finds nothing', { through: after, next: { kind: 'nothing' } })]
          : [
              answers('moves one', { through: after + 1, next: { kind: 'more' } }),
              answers('is blocked', { through: after, next: { kind: 'blocked', reason: 'full' } }),
              answers('finds a request', {
                through: after,
                next: { kind: 'requests', requests: [{ position: after + 1 }] },
              }),
            ],
    },
    events: asksForMore,
    notes: {
      'call moveValues': (_, { length }) => ({ visible: length }),
      'send intake.moved': ({ through }) => ({ passed: through }),
      'send intake.requests': ({ requests }) => ({ passed: requests[0].position, handedOver: true }),
    },
    rules: {
      'it goes on from where it was, and not past a request that the task has yet to take': {
        'call moveValues': ({ after }, { passed, handedOver }) => after === passed && !handedOver,
      },
      'it rests only at the end of the inbox': { rest: nothingOverlooked('moveValues') },
    },
  }));

test('every transition of the publisher chart keeps the rules', () => {
  const startOf = (name: string, outcomes: { kind: string }[], awaited = false) => ({
    name,
    input: {
      address: { awaited },
      settings,
      snapshots: outcomes.map((outcome, index) => ({ number: index + 1, outcome })),
    },
    world: { appended: 0, failed: outcomes.includes(FAILURE), awaited },
  });
  cover<{ appended: number; failed: boolean; awaited: boolean }>({
    machine: publisherMachine.provide({
      guards: { isAwaited: ({ context }: any) => context.address.awaited },
    }),
    starts: [
      startOf('two results', [RESULT, RESULT]),
      startOf('a failure among them', [RESULT, FAILURE, RESULT]),
      startOf('a gather further on', [RESULT, RESULT], true),
    ],
    effects: {
      appendValues: (_, { appended }) => [
        answers('appends one', { count: 1 }, { appended: appended + 1 }),
        answers('is blocked', { count: 0, blocked: 'link' }),
      ],
      reportAbsences: () => [answers('succeeds', undefined, { awaited: false })],
      setAside: () => [answers('succeeds', undefined, { failed: false })],
    },
    rules: {
      'no value is skipped or repeated': {
        'call appendValues': (batch, { appended }) => batch.appended === appended,
      },
      'it ends only when every value is appended, every absence reported and every failure set aside': {
        done: (_, { appended, failed, awaited }) => appended === 2 && !failed && !awaited,
      },
    },
  });
});

test('every transition of the collector chart keeps the rules', () =>
  cover<{ told: number; owed: string[] }>({
    machine: collectorMachine,
    starts: [{ name: 'plain', input: { plan: planOf(), settings }, world: { told: 0, owed: [] } }],
    effects: {
      // The task answers a listing with the disposals again.
      listRuns: (_, { owed }) => [answers('succeeds', owed, { owed: [] })],
      disposeOfRuns: ({ disposals }, { owed }) => [
        answers('succeeds', undefined, {
          owed: owed.filter((tag) => !disposals.some((each) => each.tag === tag)),
        }),
      ],
    },
    events: ({ told, owed }) => [
      told < 2 &&
        sends(
          { type: 'dispose', disposals: [{ tag: `${told}` }] },
          { told: told + 1, owed: [...owed, `${told}`] },
        ),
    ],
    rules: {
      'it rests only when every run is removed, or was listed again': {
        rest: (_, { owed }, { calls, timers }) => calls.length + timers.length > 0 || owed.length === 0,
      },
    },
  }));

test('every transition of the retention chart keeps the rules', () =>
  cover<{ asked: boolean }>({
    machine: retentionMachine,
    starts: [{ name: 'plain', input: { settings }, world: { asked: false } }],
    effects: {
      trimLogs: () => [answers('trims', { trimmed: true }), answers('finds nothing', { trimmed: false })],
    },
    events: () => [sends('tidy', { asked: true })],
    notes: { 'call trimLogs': () => ({ asked: false }) },
    rules: {
      'no log is trimmed during a sweep': { rest: (_, __, { calls }) => calls.length <= 1 },
      'a round that was asked for is not put off': {
        rest: (_, { asked }, { calls }) => !asked || calls.length > 0,
      },
    },
  }));

test.run();
