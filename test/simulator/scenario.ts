import { type Random, randomFor } from './random.ts';
import { type RolloutAction, type RolloutShape, rolloutScenario } from './rollouts/scenario.ts';

/** What can become of a call. */
export const FAULTS = ['slow', 'failed', 'lost', 'late', 'repeated', 'hung'] as const;
export type Fault = (typeof FAULTS)[number];

const KINDS = [
  'map',
  'map',
  'pairs',
  'window',
  'join',
  'merge',
  'latest',
  'split',
  'auto',
  'custom',
  'server',
] as const;

/** Those of scenarios with keys. `keyed` is a join by key, `timed` a window of event time, and `kept` keeps `b`. */
const GROUPING_KINDS = [
  'batch',
  'keyed',
  'group',
  'quiet',
  'timed',
  'kept',
  'gather',
  'gather',
  'join',
] as const;

export interface TaskShape {
  readonly name: string;
  readonly kind: (typeof KINDS | typeof GROUPING_KINDS)[number] | 'filter';
  /** The tasks that feed its inputs `a` and `b`. */
  readonly from: readonly string[];
  readonly concurrency: number;
  readonly retries: number;
  /** It fails on any input that holds the word `bad`. */
  readonly picky: boolean;
  readonly warm: boolean;
  readonly cache: boolean;
}

export interface PipelineShape {
  /** The FileDrops. */
  readonly drops: readonly string[];
  readonly tasks: readonly TaskShape[];
  readonly retention: boolean;
  readonly backlogLimit: number;
  readonly batchSize: number;
  readonly lookahead: number;
  /** Pushes have keys and times, and with `paged` all that tasks hold is stored apart. */
  readonly grouping?: { readonly paged: boolean };
}

export type Action =
  | RolloutAction
  | { do: 'declare'; name: string; variant: number }
  | { do: 'delete' | 'stop' | 'start' | 'restart'; name: string }
  | { do: 'secret'; value: string }
  | { do: 'push' | 'send'; to: string; text: string; key?: string; second?: number }
  | { do: 'retry' | 'discard' | 'sweep' }
  | { do: 'kill' | 'pause' | 'destroy' | 'sicken'; which: number }
  | { do: 'outage'; of: 'engine' | 'nats' | 'registry' | 'disk' | 'events' | 'network'; ms: number }
  | { do: 'stepClock'; ms: number }
  /** The agent dies as it makes that many more calls. `reboot` ends its workloads too. */
  | { do: 'crash' | 'reboot' | 'freeze'; afterCalls: number; ms: number }
  /** Strikes whichever agent holds that task's lease. One that is lost stays away until the others are at rest. */
  | { do: 'killOwner' | 'freezeOwner' | 'loseOwner'; task: number; afterCalls: number; ms: number };

export type Step = Action & { readonly afterMs: number; readonly agent: number };

/** All that decides a run. It is plain data, so that it can be shrunk. */
export interface Scenario {
  readonly seed: number;
  /** Outside a fleet, two agents declare the same pipeline, and take its tasks from each other whenever one starts. */
  readonly agents: number;
  /** The agents share the pipeline by lease, and have no disk in common. */
  readonly fleet: boolean;
  readonly pipeline?: PipelineShape;
  /** The first agent is a hub, which places an application on the others. */
  readonly rollouts?: RolloutShape;
  readonly steps: readonly Step[];
  readonly faults: readonly Fault[];
  /** The share of calls that a fault strikes. */
  readonly faultRate: number;
  /** If given, only these of the faults strike. Each is named as in a trace. */
  readonly only?: readonly string[];
}

export const FLEET = 'troop';
export const VARIANTS = 18;
export const PIPELINE = 'flow';
/** Declared with `apply`. */
export const APPLIED = 'web';
/** Declared by a watched file. */
export const WATCHED = 'kiosk';

function pipelineShape(random: Random): PipelineShape {
  const drops = random.chance(0.25) ? ['left', 'right'] : ['drop'];
  const tasks: TaskShape[] = [];
  const count = random.pick([1, 1, 2, 2, 3]);
  while (tasks.length < count) {
    const kind = random.pick(KINDS);
    const feeders = [...drops, ...tasks.filter((task) => task.kind !== 'server').map(({ name }) => name)];
    const isBatch = !['split', 'custom', 'server'].includes(kind);
    tasks.push({
      name: `${kind}${tasks.length + 1}`,
      kind,
      from: Array.from({ length: ['join', 'merge', 'latest'].includes(kind) ? 2 : 1 }, () =>
        random.pick(feeders),
      ),
      concurrency: isBatch || kind === 'split' ? random.pick([1, 2, 3]) : 1,
      retries: random.pick([0, 1, 2]),
      picky: kind !== 'split' && kind !== 'server' && random.chance(0.3),
      warm: isBatch && random.chance(0.3),
      cache: isBatch && random.chance(0.3),
    });
  }
  // A join of uneven streams rightly leaves a backlog for good, which a small limit would turn into a stall.
  const mayBeTight = !tasks.some(({ kind }) => kind === 'join');
  return {
    drops,
    tasks,
    retention: random.chance(0.4),
    backlogLimit: mayBeTight && random.chance(0.25) ? 2 : 10_000,
    batchSize: random.pick([2, 4, 256, 256]),
    lookahead: random.pick([1, 16]),
  };
}

/** One policy that groups, behind the steps that make it hard. */
function groupingShape(random: Random, plain: PipelineShape, wanted?: TaskShape['kind']): PipelineShape {
  const tasks: TaskShape[] = [];
  const add = (kind: TaskShape['kind'], ...from: string[]): string => {
    const name = `${kind}${tasks.length + 1}`;
    const runs = kind !== 'split';
    const limits = { concurrency: random.pick([1, 2, 3]), retries: random.pick([0, 0, 1]) };
    const manner = {
      picky: runs && random.chance(0.4),
      warm: runs && random.chance(0.3),
      cache: runs && random.chance(0.2),
    };
    tasks.push({ name, kind, from, ...limits, ...manner });
    return name;
  };
  const step = (from: string) =>
    random.chance(0.5) ? add(random.pick(['map', 'filter'] as const), from) : from;
  const kind = wanted ?? random.pick(GROUPING_KINDS);
  const drops = kind === 'keyed' || kind === 'kept' ? ['left', 'right'] : ['drop'];
  if (kind === 'gather')
    add(kind, step(add(random.pick(['map', 'filter', 'auto'] as const), add('split', 'drop'))));
  else if (kind === 'join') add(kind, add('map', 'drop'), step('drop'));
  else add(kind, ...drops.map(step));
  return {
    ...plain,
    drops,
    tasks,
    backlogLimit: kind === 'kept' ? 10_000 : plain.backlogLimit,
    grouping: { paged: random.chance(0.6) },
  };
}

/** Seeds take these in turn. */
const THEMES = [
  'fleet',
  'applications',
  'pipeline',
  'rivals',
  'pipeline',
  'fleet',
  'applications',
  'pipeline',
  'both',
  'pipeline',
] as const;
type Theme = (typeof THEMES)[number];

type Menu = (() => Action)[];

function worldMenu(random: Random, outages: Extract<Action, { do: 'outage' }>['of'][]): Menu {
  const ms = () => random.pick([20, 300, 3000, 15_000]);
  const afterCalls = () => random.pick([0, random.below(10), random.below(40)]);
  return [
    () => ({ do: 'crash', afterCalls: afterCalls(), ms: ms() }),
    () => ({ do: 'crash', afterCalls: afterCalls(), ms: random.below(50) }),
    () => ({ do: random.pick(['reboot', 'freeze', 'freeze'] as const), afterCalls: afterCalls(), ms: ms() }),
    () => ({ do: 'outage', of: random.pick(outages), ms: ms() }),
    () => ({ do: random.pick(['kill', 'kill', 'destroy'] as const), which: random.below(6) }),
  ];
}

function applicationMenu(random: Random): Menu {
  const name = () => (random.chance(0.85) ? APPLIED : WATCHED);
  const declare = (): Action => ({ do: 'declare', name: name(), variant: random.below(VARIANTS) });
  return [
    declare,
    declare,
    declare,
    () => ({ do: 'delete', name: name() }),
    () => ({ do: random.pick(['stop', 'stop', 'start', 'restart'] as const), name: APPLIED }),
    () => ({ do: 'secret', value: `secret${random.below(3)}` }),
    () => ({ do: random.pick(['kill', 'pause', 'sicken'] as const), which: random.below(6) }),
  ];
}

function pipelineMenu(random: Random, theme: Theme): Menu {
  const retry = (): Action => ({ do: 'retry' });
  if (theme === 'rivals') return [retry, () => ({ do: 'restart', name: PIPELINE })];
  const changes: Menu = [
    retry,
    () => ({ do: 'declare', name: PIPELINE, variant: random.below(4) }),
    () => ({ do: random.pick(['stop', 'start', 'restart', 'restart', 'delete'] as const), name: PIPELINE }),
  ];
  if (theme !== 'fleet') return [...changes, () => ({ do: 'sweep' })];
  // A lease lasts 8 s, so these end just before, as and after it runs out.
  const ms = () => random.pick([7000, 9000, 10_000, 14_000]);
  const strike = (verb: 'killOwner' | 'freezeOwner' | 'loseOwner') => (): Action => ({
    do: verb,
    task: random.below(6),
    afterCalls: random.pick([0, random.below(10), random.below(30)]),
    ms: ms(),
  });
  return [
    ...changes,
    ...(['killOwner', 'freezeOwner', 'freezeOwner', 'loseOwner'] as const).map(strike),
    () => ({ do: 'outage', of: random.pick(['nats', 'network', 'network'] as const), ms: ms() }),
  ];
}

function arrival(random: Random, { drops, grouping }: PipelineShape): Action {
  // Texts repeat, so that payloads are shared and caches are hit.
  const line = () => (random.chance(0.15) ? 'bad' : `v${random.below(5)}`);
  const text = Array.from({ length: random.pick([1, 1, 1, 2, 3]) }, line).join('\n');
  const action = { do: random.chance(0.85) ? 'push' : 'send', to: random.pick(drops), text } as const;
  return grouping ? { ...action, key: random.pick(['x', 'y']), second: random.below(40) } : action;
}

/** Each seed leaves out some kinds of step and fault altogether, which lets the others reach further. */
export const scenarioOf = (seed: number): Scenario =>
  seed % 20 === 6 ? rolloutScenario(seed, FAULTS) : scenarioAround(undefined, seed);

/** With a kind, the scenario has one agent and that policy. */
export function scenarioAround(grouping: TaskShape['kind'] | undefined, seed: number): Scenario {
  const random = randomFor(seed, 'scenario');
  const theme = grouping ? 'pipeline' : (THEMES[seed % THEMES.length] as Theme);
  const agents = theme === 'fleet' ? random.pick([2, 3]) : theme === 'rivals' ? 2 : 1;
  const plain = theme === 'applications' ? undefined : pipelineShape(random);
  const pipeline = plain && (grouping || seed % 3 === 0) ? groupingShape(random, plain, grouping) : plain;
  const hasApplications = theme === 'applications' || theme === 'both';

  const menu: Menu = [
    ...worldMenu(random, [
      'engine',
      'disk',
      pipeline ? 'nats' : 'registry',
      hasApplications ? 'events' : 'nats',
    ]),
    ...(hasApplications ? applicationMenu(random) : []),
    ...(pipeline ? pipelineMenu(random, theme) : []),
    ...(pipeline?.grouping ? [(): Action => ({ do: 'discard' })] : []),
    // Agents that share payloads must agree on the time.
    ...(agents === 1
      ? [(): Action => ({ do: 'stepClock', ms: random.pick([-3_600_000, -5000, 5000, 3_600_000]) })]
      : []),
  ].filter((_, index) => index === 0 || random.chance(0.7));

  const actions = Array.from({ length: 2 + random.below(hasApplications ? 12 : 6) }, () =>
    random.pick(menu)(),
  );
  for (let left = pipeline ? (pipeline.grouping ? 4 : 2) + random.below(4) : 0; pipeline && left > 0; left--)
    actions.splice(random.below(actions.length), 0, arrival(random, pipeline));
  if (hasApplications) actions.unshift({ do: 'declare', name: APPLIED, variant: random.below(VARIANTS) });

  const pause = () => random.below(random.pick([10, 60, 60, 400, 400, 5000]));
  return {
    seed,
    agents,
    fleet: theme === 'fleet',
    pipeline,
    steps: actions.map((action) => ({ ...action, afterMs: pause(), agent: random.below(agents) })),
    faults: FAULTS.filter(() => random.chance(0.6)),
    faultRate: random.pick([0, 0.02, 0.05, 0.15]),
  };
}
