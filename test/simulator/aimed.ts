/** Scenarios that aim at a rare race. A seed varies their timing and faults, so some seed hits it whatever the code. */
import { randomFor } from './random.ts';
import { rolloutScenario } from './rollouts/scenario.ts';
import { type Action, FAULTS, type Scenario, scenarioAround, type TaskShape } from './scenario.ts';

function oneTask(task: Partial<TaskShape>): Scenario['pipeline'] {
  const plain = { name: 'work', kind: 'map', from: ['drop'], concurrency: 1, retries: 0 } as const;
  const tasks = [{ ...plain, picky: true, warm: false, cache: false, ...task }];
  return { drops: ['drop'], tasks, retention: false, backlogLimit: 100, batchSize: 256, lookahead: 16 };
}

const push = (text: string): Action => ({ do: 'push', to: 'drop', text });
const after = (afterMs: number, action: Action) => ({ ...action, afterMs, agent: 0 });
const alone = { agents: 1, fleet: false };

const around = (kind: TaskShape['kind']) => (seed: number) => scenarioAround(kind, seed);

export const AIMED = {
  // The usual scenarios, each with this one policy.
  batch: around('batch'),
  join: around('keyed'),
  group: around('group'),
  quiet: around('quiet'),
  gather: around('gather'),
  window: around('timed'),
  kept: around('kept'),
  ancestor: around('join'),
  rollouts: (seed: number) => rolloutScenario(seed, FAULTS),

  /** One file whose parts are filtered, fail and are discarded, while answers get lost. */
  missingParts(seed: number): Scenario {
    const part = { concurrency: 1, retries: 0, picky: false, warm: false, cache: false };
    const tasks = [
      { ...part, name: 'split1', kind: 'split', from: ['drop'] },
      { ...part, name: 'filter2', kind: 'filter', from: ['split1'], picky: true },
      { ...part, name: 'gather3', kind: 'gather', from: ['filter2'] },
    ] as const;
    return {
      ...alone,
      seed,
      pipeline: { ...oneTask({}), tasks, grouping: { paged: seed % 2 === 0 } },
      steps: [after(2000, push('v2\nbad')), after(10, push('v3\nv0')), after(15_000, { do: 'discard' })],
      faults: ['lost'],
      faultRate: 0.2,
    };
  },

  /** A worker leaves after its failed job, while a create that it gave up on is still on its way. */
  lateWorker: (seed: number): Scenario => ({
    ...alone,
    seed,
    pipeline: oneTask({ warm: true }),
    steps: [after(2000, push('bad')), after(3000, { do: 'retry' })],
    faults: ['late'],
    faultRate: 0.2,
  }),

  /** A task is started anew and a sweep runs, while the append of its result is still on its way. */
  lateCommit(seed: number): Scenario {
    const random = randomFor(seed, 'aim');
    return {
      ...alone,
      seed,
      pipeline: oneTask({}),
      steps: [
        after(4000, push('v1')),
        after(100 + random.below(400), { do: 'declare', name: 'flow', variant: 1 }),
        after(100, { do: 'sweep' }),
      ],
      faults: ['late', 'slow'],
      faultRate: 1,
      // Two claims, the upload's move and the cut come before.
      only: [5, 6, 7, 8].map((nth) => `ann nats.journal.append #${nth}`),
    };
  },

  /** The clock steps forward and a sweep runs, again and again, while calls are slow. */
  slowStore(seed: number): Scenario {
    const random = randomFor(seed, 'aim');
    const steps = [1, 2, 3, 4].flatMap((round) => [
      after(4000, push(`v${round}`)),
      after(20 + random.below(200), { do: 'declare', name: 'flow', variant: round }),
      after(1, { do: 'sweep' }),
    ]);
    return { ...alone, seed, pipeline: oneTask({}), steps, faults: ['late', 'slow'], faultRate: 0.2 };
  },

  /** A frozen owner wakes, begins runs, and learns that its task has moved while a create is still on its way. */
  lateRun: (seed: number): Scenario => ({
    seed,
    agents: 3,
    fleet: true,
    pipeline: oneTask({ concurrency: 4 }),
    steps: [
      ...['v1', 'v2', 'v3', 'v4'].map((text, index) => after(index ? 1 : 12_000, push(text))),
      after(30, { do: 'freezeOwner', task: 0, afterCalls: 25 + (seed % 30), ms: 20_000 }),
      after(25_000, { do: 'sweep' }),
    ],
    faults: ['late'],
    faultRate: 0.2,
  }),
} satisfies Record<string, (seed: number) => Scenario>;
