import { containerMachine } from '../../machines/applications/container/container.machine.ts';
import { defaultApplicationSettings as settings } from '../../machines/applications/settings.ts';
import { check } from '../support/applications/world.ts';
import { suite } from '../support/suite.ts';
import { cover } from './harness/cover.ts';
import { answers, type Scene, sends } from './harness/model.ts';
import { roughly } from './harness/search.ts';

const test = suite('container models', { timeoutMs: 300_000 });

const LISTINGS = {
  nothing: undefined,
  created: { state: 'created' },
  running: { state: 'running' },
  'running anew': { state: 'running', id: 'second' },
  paused: { state: 'unknown' },
  crashed: { state: 'exited', exitCode: 1 },
  exited: { state: 'exited', exitCode: 0 },
  interrupted: { state: 'exited', exitCode: 255, interruptedBy: 'engine' },
};

interface World {
  readonly policy: string;
  readonly listed?: keyof typeof LISTINGS;
  /** The phase that the application was last told. */
  readonly told: string;
  readonly revived: boolean;
}

function start(name: string, policy: string, more: object = {}, member: object = {}) {
  const whole = { name: 'main', phase: 'pending', failures: 0, retries: 0, ...member };
  return {
    name,
    input: { application: 'web', member: whole, policy: { name: policy }, settings, ...more },
    world: { policy, told: whole.phase, revived: false },
  };
}

const left = (kind: string) => ({
  phase: 'staying',
  last: { kind, reason: kind, logTail: [], stoppedFromOutside: true },
});

test('every transition of the container chart keeps the rules', () =>
  cover<World>({
    machine: containerMachine,
    starts: [
      start('always restarted', 'always'),
      start('never restarted', 'no'),
      start('checked', 'always', { check: check() }),
      start('left down after an exit', 'no', {}, left('exited')),
      start('left down after a crash', 'no', {}, left('crashed')),
      start('scheduled', 'no', { schedule: { cron: '* * * * *' } }, left('exited')),
    ],
    effects: {
      tick: () => [sends('revive', { revived: true })],
      examine: () => [answers('succeeds', { logTail: [], luck: 0 })],
      health: ({ id }) => [
        sends({ type: 'health.passed', id }),
        sends({ type: 'health.failed', id, reason: 'no answer' }),
      ],
    },
    events: () => [
      ...Object.entries(LISTINGS).map(([listed, fields]) =>
        sends<World>(
          { type: 'listed', observed: fields && { id: 'first', place: 'containers', ...fields }, at: 0 },
          { listed, revived: false } as Partial<World>,
          listed,
        ),
      ),
      sends('created'),
      sends('started'),
      sends({ type: 'refused', reason: 'no such device' }),
      sends('revive', { revived: true }),
      sends('renew', { revived: true }),
    ],
    facets: ({ snapshot: { value, context }, world }: Scene<World>) => {
      const { failures, hasRun, healthy, complaint, last, run } = context;
      return [roughly([value, Math.min(failures, 2), hasRun, healthy, complaint, last?.kind, run, world])];
    },
    notes: { 'send container.changed': ({ member }) => ({ told: member.phase }) },
    rules: {
      'the application knows its state at all times': {
        rest: (_, { told }, { snapshot }) => JSON.stringify(snapshot.value).includes(`"${told}"`),
      },
      'it runs only by a listing that shows it running': {
        'send container.changed': ({ member }, { told, listed }) =>
          member.phase !== 'running' || told === 'running' || Boolean(listed?.startsWith('running')),
      },
      'a workload is asked for only when a listing shows none': {
        'send container.changed': ({ member }, { listed }) =>
          member.phase !== 'pending' || listed === 'nothing',
      },
      'under `no`, a run that ended by itself is followed by another only when the user asks': {
        'send container.changed': ({ member }, { policy, told, revived, listed }) =>
          member.phase !== 'deleting' ||
          policy !== 'no' ||
          !['examining', 'staying'].includes(told) ||
          revived ||
          listed === 'interrupted',
      },
      'an interruption is no failure': {
        'do report': ({ type }, _, { snapshot }) =>
          type !== 'application.interrupted' || snapshot.context.failures === 0,
      },
    },
  }));

test.run();
