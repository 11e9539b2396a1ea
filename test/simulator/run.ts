import { settle } from '../../adapters/memory/clock.ts';
import './shared-charts.ts';
import { Device } from './device.ts';
import { INVARIANTS, ROLLOUT_INVARIANTS } from './invariants/index.ts';
import type { Cast, Watch } from './invariants/invariant.ts';
import { enrolAll, releaseFinal } from './rollouts/operator.ts';
import { DEVICES, HUB } from './rollouts/scenario.ts';
import { APPLIED, PIPELINE, type Scenario, WATCHED } from './scenario.ts';
import { take } from './steps.ts';
import { User } from './user.ts';
import { Workloads } from './workloads.ts';
import { type Violation, World } from './world.ts';

export interface Outcome {
  readonly violation?: Violation;
  readonly trace: readonly string[];
  /** The faults that struck, by the names that `Scenario.only` takes. */
  readonly struck: readonly string[];
}

/** Simulated time for coming to rest, once the faults have ended. */
const PATIENCE_MS = 15 * 60_000;
const MOST_TIMERS = 200_000;

/** Waits until every invariant is content, and stays so for a while. */
async function untilContent({ world, user }: Cast, unmet: () => Violation | undefined): Promise<void> {
  const { clock } = world;
  const deadline = clock.elapsed + PATIENCE_MS;
  for (let inARow = 0; inARow < 2; ) {
    await clock.sleep(Math.max(2000, world.disturbedUntil - clock.elapsed));
    const [matter] = user.waiting;
    const found =
      unmet() ?? (matter && { invariant: 'every command is answered', detail: `no answer about ${matter}` });
    inARow = found ? 0 : inARow + 1;
    if (found && clock.elapsed > deadline) return world.violate(found.invariant, found.detail);
  }
}

/** Sets up, takes the steps in a storm of faults, lets all come to rest, and deletes everything. */
async function play(cast: Cast, watches: Watch[]): Promise<void> {
  const { world, user, devices } = cast;
  const { pipeline, steps, fleet, rollouts } = world.scenario;
  const [first] = devices as [Device];
  const declarers = fleet ? [first] : devices;
  const firstUnmet = (phase: 'atRest' | 'whenEmpty') => () =>
    watches.reduce<Violation | undefined>((found, watch) => found ?? watch[phase]?.(), undefined);
  const meanwhile = async (request: () => Promise<unknown>, phase: 'atRest' | 'whenEmpty') => {
    let isOver = false;
    void request().then(() => (isOver = true));
    const unanswered = () => ({
      invariant: 'every command is answered',
      detail: `no answer about ${user.waiting.join(', ')}`,
    });
    await untilContent(cast, () => (isOver ? firstUnmet(phase)() : unanswered()));
  };

  if (rollouts) await enrolAll(cast);
  for (const device of devices) device.boot();
  if (steps.some((step) => 'name' in step && step.name !== PIPELINE)) await user.setSecret(first, 'secret0');
  if (pipeline) for (const device of declarers) await user.declare(device, PIPELINE, 0);
  // Half the storms find the tasks with owners, and half break in on the scramble for them.
  if (fleet) await world.clock.sleep(world.random('storm').pick([0, 3000]));

  world.stormy = true;
  for (const step of steps) {
    await world.clock.sleep(step.afterMs);
    take(cast, step);
  }
  await world.clock.sleep(world.random('storm').pick([300, 3000, 10_000]));
  world.stormy = false;
  world.note('step', 'the faults end');
  await world.clock.sleep(world.disturbedUntil - world.clock.elapsed + 1);
  await meanwhile(() => user.makeSure(first), 'atRest');
  for (const device of devices.filter(({ lost }) => lost)) {
    device.lost = false;
    device.boot();
    await untilContent(cast, firstUnmet('atRest'));
  }
  for (const watch of watches) await watch.inspect?.();
  if (rollouts) return meanwhile(() => releaseFinal(cast), 'whenEmpty');

  // A payload that seems to come from the future is rightly kept until the clock has caught up.
  world.skewMs += steps.reduce((sum, step) => sum + (step.do === 'stepClock' ? Math.max(0, -step.ms) : 0), 0);
  world.note('step', 'everything is deleted');
  await meanwhile(async () => {
    for (const name of [APPLIED, WATCHED]) if (user.variants.has(name)) await user.delete(first, name);
    if (!pipeline) return;
    for (const device of declarers.slice(1)) await user.delete(device, PIPELINE);
    await user.delete(first, PIPELINE, true);
  }, 'whenEmpty');
}

/** Runs one scenario. Only one may run at a time, since it answers for whatever is thrown in the process. */
export async function simulate(scenario: Scenario, { verbose = false } = {}): Promise<Outcome> {
  const world = new World(scenario, verbose);
  const devices = [...(scenario.rollouts ? [HUB] : []), ...DEVICES]
    .slice(0, scenario.agents)
    .map((name) => new Device(world, name));
  const cast = { world, devices, user: new User(world, devices), workloads: new Workloads() };
  for (const device of devices) cast.workloads.animate(device);

  const escaped = (error: any) =>
    world.violate('nothing is thrown that nobody catches', String(error?.stack ?? error));
  const others = {
    uncaughtException: process.listeners('uncaughtException'),
    unhandledRejection: process.listeners('unhandledRejection'),
  };
  for (const name of Object.keys(others)) process.removeAllListeners(name).on(name, escaped);

  let isOver = false;
  play(
    cast,
    (scenario.rollouts ? ROLLOUT_INVARIANTS : INVARIANTS).map((invariant) => invariant(cast)),
  ).then(() => (isOver = true), escaped);
  for (let fired = 0; !isOver && !world.violation; fired++) {
    await settle();
    if (fired > MOST_TIMERS) world.violate('the agent never spins', `${MOST_TIMERS} timers have fired`);
    else if (!isOver && !world.violation && !world.clock.advance())
      world.violate('every command is answered', 'nothing is left that could happen');
  }
  // XState throws what no actor handles from a real timer.
  await new Promise((resolve) => setTimeout(resolve));

  for (const [name, listeners] of Object.entries(others)) {
    process.off(name, escaped);
    for (const listener of listeners) process.on(name, listener as any);
  }
  return { violation: world.violation, trace: world.trace, struck: world.struck };
}
