/** One application among a user, a disk and a container engine, all of which may fail it. */

import { applicationMachine } from '../../machines/applications/application/application.machine.ts';
import { ImageLost } from '../../machines/applications/effects.ts';
import type { Observation } from '../../machines/applications/placement.ts';
import { defaultApplicationSettings } from '../../machines/applications/settings.ts';
import type { ApplicationSpec } from '../../machines/applications/spec.ts';
import { type ApplicationRecord, blankRecord } from '../../machines/applications/version/record.ts';
import { workloadSecrets } from '../../machines/applications/version/version.ts';
import {
  answers,
  charged,
  isCalling,
  isDeadline,
  type Model,
  type Move,
  type Scene,
  type Start,
  sends,
  throws,
} from './harness/model.ts';
import { roughly } from './harness/search.ts';
import { OUTAGE, REFUSAL } from './harness/stage.ts';

/** How often each may still happen. `fault` is a call that fails or outlasts its deadline. */
export type Budget = Partial<
  Record<
    | 'update'
    | 'crash'
    | 'reboot'
    | 'fault'
    | 'refusal'
    | 'mishap'
    | 'command'
    | 'withdrawal'
    | 'secret'
    | 'wish'
    | 'rumour',
    number
  >
>;

/** What a call does to the engine, which may happen long after its caller has given up. */
type Order =
  | { readonly create: Pick<Observation, 'member' | 'version'> }
  | { readonly start: string }
  | { readonly remove: readonly string[] };

export interface World {
  readonly budget: Budget;
  /** Which of the start's specs is declared. */
  readonly declared: number;
  readonly withdrawn: boolean;
  readonly stopped: boolean;
  readonly secret: string;
  readonly disk?: ApplicationRecord;
  readonly loaded: boolean;
  readonly containers: readonly Observation[];
  /** The containers as they were when the listing under way was asked for. */
  readonly earlier?: readonly Observation[];
  readonly late: readonly Order[];
  /** The engine has an event on its way to the application. */
  readonly hint: boolean;
  /** The last version that the disk has confirmed while it was the declared one. */
  readonly latest?: string;
  /** The versions in the order in which they first ran. */
  readonly ran: readonly string[];
  /** The versions whose job has succeeded. */
  readonly migrated: readonly string[];
  /** Something has happened for which a running container may be replaced. */
  readonly excused: boolean;
}

export const settings = { ...defaultApplicationSettings, trialFailures: 2 };
const device = { name: 'edge', labels: {} };

/** Its `db` is the same in each version. In any other application, every container changes. */
const isStack = ({ containers }: ApplicationSpec) => containers.some(({ job }) => job);

export function startOf(name: string, specs: readonly ApplicationSpec[], budget: Budget): Start<World> {
  const world = {
    budget,
    declared: 0,
    withdrawn: false,
    stopped: false,
    secret: 'a',
    loaded: false,
    containers: [],
    late: [],
    hint: false,
    ran: [],
    migrated: [],
    excused: false,
  };
  const numbered = specs.map((spec, index) => ({
    ...spec,
    description: `v${index + 1}`,
    configVersion: isStack(spec) ? undefined : `v${index + 1}`,
  }));
  const start = { name, input: { name: 'web', spec: numbered[0], device, settings }, world };
  return Object.assign(start, { specs: numbered });
}

const specsOf = ({ start }: Scene<World>): ApplicationSpec[] => (start as any).specs;
const secretsOf = (spec: ApplicationSpec, { secret }: World) =>
  workloadSecrets(spec).length > 0 ? secret : '';
const versionOf = (spec: ApplicationSpec, world: World) => `${spec.description}${secretsOf(spec, world)}`;
const idOf = ({ member, version }: Pick<Observation, 'member' | 'version'>) => `${member}-${version}`;
const isAlive = ({ state }: Observation) => state === 'running' || state === 'unknown';

function changed({ containers }: World, id: string, change: Partial<Observation>): Observation[] {
  return containers.map((each) => (each.id === id ? { ...each, ...change } : each));
}

function carryOut(order: Order, world: World): Partial<World> {
  const { containers, late, ran } = world;
  if ('create' in order) {
    const id = idOf(order.create);
    if (containers.some((each) => each.id === id)) return {};
    const secrets = /[a-z]$/.test(order.create.version) ? world.secret : '';
    const made = { id, ...order.create, place: 'containers', secrets, graceMs: 0, state: 'created' } as const;
    return { containers: [...containers, made].sort((a, b) => a.id.localeCompare(b.id)) };
  }
  if ('start' in order) {
    const version = containers.find(({ id }) => id === order.start)?.version;
    if (version === undefined) return {};
    const running = changed(world, order.start, { state: 'running', exitCode: undefined });
    return { containers: running, ran: ran.includes(version) ? ran : [...ran, version] };
  }
  // The engine never gives an id twice, as this model does, so an order for a removed container is void.
  const isGone = (id: string) => order.remove.includes(id);
  return {
    containers: containers.filter(({ id }) => !isGone(id)),
    late: late.filter(
      (each) => !('start' in each ? isGone(each.start) : 'remove' in each && each.remove.every(isGone)),
    ),
  };
}

const orders: Record<string, (input: any) => Order> = {
  create: ({ release, member }) => ({ create: { member, version: release.version } }),
  start: ({ id }) => ({ start: id }),
  remove: ({ workloads }) => ({ remove: workloads.map(({ id }) => id) }),
};

function ordered(src: string, input: unknown, world: World, output?: unknown): Move<World>[] {
  const done = carryOut(orders[src]?.(input) as Order, world);
  return [
    answers('succeeds', output, done),
    throws('meets an outage', OUTAGE),
    throws('loses its reply', OUTAGE, done),
    throws('is refused', REFUSAL, { excused: true }),
  ];
}

function abandoned(src: string) {
  return (input: unknown, { late }: World) => ({ late: [...late, orders[src]?.(input) as Order] });
}

const effects: Model<World>['effects'] = {
  load: (_, { disk, stopped, withdrawn }) => [
    answers('succeeds', disk ?? blankRecord, {
      loaded: true,
      latest: withdrawn ? undefined : disk?.current?.version,
      stopped: !withdrawn && (disk?.stopped ?? stopped),
    }),
  ],
  save: ({ record, promotes }) => [
    answers('succeeds', { record, promotes }, { disk: record }),
    throws('meets an outage', OUTAGE),
    throws('loses its reply', OUTAGE, { disk: record }),
  ],
  forget: () => [answers('succeeds', undefined, { disk: undefined })],
  identify: ({ spec }, world) => [
    answers('succeeds', { version: versionOf(spec, world), secrets: secretsOf(spec, world) }),
  ],
  fetch: ({ release }, { budget }) => [
    answers('succeeds', { release: { ...release, pins: [{ container: 'main', imageId: 'image' }] } }),
    answers('fails', { failure: 'no such image' }),
    ...(budget.rumour ? [sends<World>({ type: 'fetch.progress', progress: 'pulling' })] : []),
  ],
  survey: ({ engine }, { containers, earlier = containers }) => {
    const listing = (name: string, seen: readonly Observation[]) =>
      answers<World>(name, { seen: engine ? seen : [], at: 0, engine }, { earlier: undefined });
    return [
      listing('succeeds', containers),
      ...(earlier === containers ? [] : [listing('answers with an old listing', earlier)]),
      throws('meets an outage', OUTAGE, { earlier: undefined }),
    ];
  },
  create: (input, world) => [
    ...ordered('create', input, world, [
      { member: input.member, id: idOf({ ...input.release, ...input }), place: 'containers' },
    ]),
    throws('is refused for a lost image', new ImageLost('its image was removed'), { excused: true }),
  ],
  start: (input, world) =>
    world.containers.some(({ id }) => id === input.id)
      ? ordered('start', input, world, [input])
      : [throws('finds no container', REFUSAL)],
  remove: (input, world) => ordered('remove', input, world),
  examine: ({ workload }) => [answers('succeeds', { exitCode: workload?.exitCode, logTail: [], luck: 0 })],
  health: ({ id }) => [
    sends({ type: 'health.passed', id }),
    sends({ type: 'health.failed', id, reason: 'no answer' }, { excused: true }),
  ],
};

function events(world: World, scene: Scene<World>) {
  const { containers, declared, withdrawn, late } = world;
  const specs = specsOf(scene);
  const spec = withdrawn ? undefined : specs[declared];
  const paid = (kind: keyof Budget, move: Move<World>) => charged(world, kind, move);
  const struck = (kind: keyof Budget, name: string, after: readonly Observation[]) =>
    paid(kind, { name, world: { containers: after, hint: true } });
  const listed = (name: string, fingerprint: string) =>
    paid('rumour', sends({ type: 'runtime.listed', place: 'containers', fingerprint }, {}, name));

  const reboot = (name: string, disk: ApplicationRecord | undefined) => {
    const unanswered = scene.calls.flatMap(({ src, input }) => orders[src]?.(input) ?? []);
    const after = { disk, loaded: false, stopped: false, earlier: undefined, late: [...late, ...unanswered] };
    return paid('reboot', { name, reboot: { input: { name: 'web', spec, device, settings } }, world: after });
  };
  const { current } = scene.snapshot.context.record;
  const write = scene.calls.find(({ src }) => src === 'save')?.input;

  return [
    world.hint && sends<World>({ type: 'runtime.changed', place: 'containers' }, { hint: false }),
    ...late.map((order, index) => {
      const rest = { ...world, late: late.filter((other) => other !== order) };
      const name = `late ${Object.keys(order)[0]} #${index + 1} reaches the engine`;
      return { name, world: { late: rest.late, ...carryOut(order, rest), hint: true } };
    }),
    ...containers
      .filter(({ state }) => state === 'running')
      .flatMap(({ id }) => [
        struck('crash', `${id} crashes`, changed(world, id, { state: 'exited', exitCode: 1 })),
        struck('mishap', `${id} exits`, changed(world, id, { state: 'exited', exitCode: 0 })),
        struck('mishap', `${id} is paused`, changed(world, id, { state: 'unknown' })),
        struck('mishap', `${id} is removed`, carryOut({ remove: [id] }, world).containers ?? []),
      ]),
    ...containers
      .filter(({ member, state }) => member === 'migrate' && state === 'running')
      .map(({ id, version }) => ({
        name: `${id} succeeds`,
        world: {
          containers: changed(world, id, { state: 'exited', exitCode: 0 }),
          migrated: [...new Set([...world.migrated, version])],
          hint: true,
        },
      })),
    declared + 1 < specs.length &&
      paid(
        'update',
        sends({ type: 'declared', spec: specs[declared + 1] }, { declared: declared + 1, withdrawn: false }),
      ),
    !withdrawn &&
      paid(
        'withdrawal',
        sends('withdrawn', { withdrawn: true, stopped: false, latest: undefined, excused: true }),
      ),
    paid('secret', sends('secret.changed', { secret: world.secret === 'a' ? 'b' : 'a', excused: true })),
    // The control port waits for the record before it passes a command on.
    ...(world.loaded && !withdrawn
      ? [
          paid('command', sends('stop', { stopped: true, excused: true })),
          paid('command', sends('start', { stopped: false })),
          paid('command', sends('restart', { stopped: false, excused: true })),
          paid('wish', sends({ type: 'renew', member: 'main' }, { excused: true })),
          paid('wish', sends({ type: 'refresh', which: 'pulled' })),
          current && paid('wish', sends({ type: 'choose', release: current })),
        ]
      : []),
    listed('with nothing', ''),
    listed('with a stranger', 'stranger:running'),
    reboot('the agent restarts', world.disk),
    write && reboot('the agent restarts just after a write', write.record),
  ];
}

/** Charges failures to the budget, and notes when the disk confirms the declared version. */
function adjust(move: Move<World>, world: World, scene: Scene<World>): Move<World> | false {
  const refusal = move.name.includes('is refused');
  const fault = isDeadline(move) || move.error === OUTAGE || move.name === 'fetch fails';
  if (refusal || fault) return charged(world, refusal ? 'refusal' : 'fault', move);
  const promoted = move.name === 'save succeeds' && move.call?.input.promotes?.version;
  const declared = versionOf(specsOf(scene)[world.declared] as ApplicationSpec, world);
  const confirmed = promoted === declared && !world.withdrawn && !isCalling(scene, 'identify');
  return confirmed ? { ...move, world: { ...move.world, latest: promoted } } : move;
}

/** The workloads, the coming version, and where the two meet: their sum is searched and not their product. */
function facets({ snapshot: { value, context }, world, calls }: Scene<World>) {
  const { life, observation, version, images, trial, store } = value as any;
  const { record, members, stale, unsaved, identified, wanted, proposal, launched } = context;
  const phases = members.map(({ phase, failures, healthy, complaint }) => [
    phase,
    Math.min(failures, 2),
    healthy,
    complaint?.kind,
  ]);
  const containers = world.containers.map(({ id, state, exitCode, secrets }) => [
    id,
    state,
    exitCode,
    secrets,
  ]);
  const asked = calls.flatMap(({ input }) => input.engine ?? input.promotes?.version ?? []);
  const standing = [
    record.current?.version,
    record.stopped,
    record.clearing,
    record.untidy,
    record.fallback?.version,
    world.withdrawn,
  ];
  return [
    roughly([life, observation, trial, standing, phases, containers, stale, world.hint]),
    roughly([
      version,
      images,
      store,
      unsaved,
      identified,
      wanted,
      proposal?.version,
      world.declared,
      world.withdrawn,
      record.current?.version,
      record.proven,
    ]),
    roughly([life, version, images, store, launched, record.current?.version, asked, proposal?.version]),
  ];
}

export const applicationModel: Omit<Model<World>, 'starts'> = {
  machine: applicationMachine,
  inner: ['container'],
  effects,
  events,
  adjust,
  facets,
  notes: {
    'call survey': (_, { containers }) => ({ earlier: containers }),
    'cancel survey': () => ({ earlier: undefined }),
    // A container that was found half made goes, even if a late start reaches it meanwhile.
    'call remove': ({ workloads }, { latest }) =>
      workloads.some(({ state, version }) => state === 'created' && version === latest) && { excused: true },
    'cancel create': abandoned('create'),
    'cancel start': abandoned('start'),
    'cancel remove': abandoned('remove'),
    'do report': (notice, { ran, latest }) =>
      notice?.type === 'application.rolled-back' && { latest: ran.findLast((version) => version !== latest) },
  },
  rules: {
    'two versions of a container never run at once': {
      rest: (_, { containers }) => {
        const alive = containers.filter(isAlive);
        const changing = alive.filter(({ member }) => member !== 'db');
        return (
          alive.length - changing.length <= 1 && new Set(changing.map(({ version }) => version)).size <= 1
        );
      },
    },
    'nothing is created while a container that changed runs': {
      'call create': ({ release }, { containers }) =>
        containers
          .filter(isAlive)
          .every(({ member, version }) => version === release.version || member === 'db'),
    },
    "nothing that needs a version's job is created before that has succeeded, and the job not after": {
      // A start that arrives late can run a job that is already being replaced.
      'call create': ({ release, member }, { migrated, excused }) => {
        const isDone = migrated.includes(release.version);
        return !isStack(release.spec) || member === 'db' || (member === 'main' ? isDone : !isDone || excused);
      },
    },
    'only the latest version is started, once the disk has it': {
      'call start': ({ id }, { latest }) => id.endsWith(`-${latest}`),
    },
    'nothing is created or started for an application that is stopped or withdrawn': {
      'call create': (_, { stopped, withdrawn }) => !stopped && !withdrawn,
      'call start': (_, { stopped, withdrawn }) => !stopped && !withdrawn,
    },
    'no outage or restart of the agent removes a running container of the latest version': {
      'call remove': ({ workloads }, { latest, excused }) =>
        excused || !workloads.some(({ state, version }) => state === 'running' && version === latest),
    },
    'one effect at a time acts on the engine': {
      rest: (_, __, { calls }) => calls.filter(({ src }) => src in orders).length <= 1,
    },
  },
};
