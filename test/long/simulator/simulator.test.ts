import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import * as assert from 'uvu/assert';
import { suite } from '../../support/suite.ts';
import { INVARIANTS } from '../../simulator/invariants/index.ts';
import type { Invariant } from '../../simulator/invariants/invariant.ts';
import { simulate } from '../../simulator/run.ts';
import { AIMED } from '../../simulator/aimed.ts';
import { type Action, type Scenario, scenarioOf } from '../../simulator/scenario.ts';
import { describe, shrink } from '../../simulator/shrink.ts';

const test = suite('the simulator', { timeoutMs: 300_000 });

const SEEDS = Array.from({ length: 30 }, (_, index) => index + 1);

function seedWhere(holds: (scenario: Scenario) => unknown): number {
  let seed = 1;
  while (!holds(scenarioOf(seed))) seed++;
  return seed;
}

const isStormy = ({ faultRate, faults }: Scenario) => faultRate > 0.1 && faults.length > 3;

test('a short run breaks no invariant, and does put the agent through something', async () => {
  let unseen = [
    'slow:',
    'failed:',
    'lost:',
    'late:',
    'repeated:',
    'hung:',
    ' dies',
    'application.updated',
    'task.superseded',
    'snapshot.failed',
    'retention.swept',
    'task.handed-over',
    'task.lost',
    'taken over from',
  ];
  // A rare sign moves to another seed whenever the scenarios change.
  for (let seed = 1; seed <= SEEDS.length || (unseen.length > 0 && seed <= 150); seed++) {
    const scenario = scenarioOf(seed);
    const outcome = await simulate(scenario);
    assert.not.ok(outcome.violation, describe({ scenario, outcome }));
    unseen = unseen.filter((sign) => !outcome.trace.some((line) => line.includes(sign)));
  }
  assert.equal(unseen, []);
});

test('a seed gives the same trace, call for call, in this process and in a new one', async () => {
  const fleet = seedWhere((scenario) => isStormy(scenario) && scenario.fleet);
  const both = seedWhere(
    (scenario) =>
      isStormy(scenario) && scenario.pipeline && scenario.steps.some((step) => step.do === 'secret'),
  );
  for (const scenario of [fleet, both].map(scenarioOf)) {
    const here = describe({ scenario, outcome: await simulate(scenario, { verbose: true }) });
    const main = new URL('../../simulator/main.ts', import.meta.url).pathname;
    const { stdout } = await promisify(execFile)(process.execPath, [
      '--import',
      'tsx',
      main,
      '--verbose',
      '--seed',
      String(scenario.seed),
    ]);
    assert.ok(here.split('\n').length > 200);
    assert.fixture(stdout.trimEnd(), here);
  }
});

/** Three agents, a slow cached task on warm workers, and no fault but those given. */
function fleetScenario(...strikes: Action[]): Scenario {
  const task = { name: 'work', kind: 'map', from: ['drop'], retries: 0, picky: false } as const;
  const tasks = [{ ...task, concurrency: 2, warm: true, cache: true }];
  const pipeline = {
    drops: ['drop'],
    tasks,
    retention: false,
    backlogLimit: 100,
    batchSize: 256,
    lookahead: 16,
  };
  const push = (text: string): Action => ({ do: 'push', to: 'drop', text });
  const actions = [push('v0'), push('v1'), push('v2'), ...strikes, push('v3')];
  const steps = actions.map((action, index) => ({ ...action, afterMs: index ? 40 : 8000, agent: index % 3 }));
  return { seed: 1, agents: 3, fleet: true, pipeline, steps, faults: [], faultRate: 0 };
}

async function timesIn(scenario: Scenario): Promise<(text: string, from?: number) => number> {
  const outcome = await simulate(scenario);
  assert.not.ok(outcome.violation, describe({ scenario, outcome }));
  return (text, from = 0) =>
    outcome.trace
      .filter((line) => line.includes(text))
      .map(Number.parseFloat)
      .find((time) => time >= from) ?? Number.NaN;
}

test('a jump of the clock and a sweep spare an upload that is on its way to NATS', async () => {
  const when = await timesIn(scenarioOf(1907));
  const slowed = when('slow: ann nats.inbox.add #2');
  assert.ok(when('step    sweep', slowed) < when('push 2 is stored'));
});

test("a warm worker's container that is created late, after the worker has left, is removed", async () => {
  for (let seed = 1; seed <= 300; seed++) {
    const when = await timesIn(AIMED.lateWorker(seed));
    const late = when('-0 created', when('-0 removed', when('late: ann engine.create')) + 0.001);
    if (late > 0 && !(when('-0 started', late) > 0)) return assert.ok(when('-0 removed', late) > late);
  }
  assert.unreachable('no seed made a container late');
});

test('a payload that a slow disk is still storing outlives a sweep after a step of the clock', async () => {
  let slowStores = 0;
  for (let seed = 1; seed <= 100; seed++) {
    const { violation, struck } = await simulate(AIMED.slowStore(seed));
    assert.equal(violation, undefined, `seed ${seed}`);
    slowStores += struck.filter((fault) => /ann files\.(put|store)/.test(fault)).length;
  }
  assert.ok(slowStores > 20);
});

test('a value that comes again is answered from the cache', async () => {
  const when = await timesIn(fleetScenario({ do: 'push', to: 'drop', text: 'v0' }));
  assert.ok(when('from the cache') > 0);
});

test("a dead owner's task goes on within 15 s", async () => {
  const when = await timesIn(fleetScenario({ do: 'loseOwner', task: 0, afterCalls: 0, ms: 0 }));
  const silence = when('flow/work: taken over', when(' dies')) - when(' dies');
  assert.ok(silence > 6 && silence < 15, `${silence} s`);
});

test('an owner that is frozen past its lease loses its task, and nothing is published twice', async () => {
  const when = await timesIn(fleetScenario({ do: 'freezeOwner', task: 0, afterCalls: 0, ms: 20_000 }));
  const frozen = when('is frozen');
  assert.ok(when('flow/work: taken over', frozen) < frozen + 20);
  assert.ok(when('task.lost: flow/work', frozen) >= frozen + 20);
});

test('an outage of NATS that outlasts a lease moves no task', async () => {
  const when = await timesIn(fleetScenario({ do: 'outage', of: 'nats', ms: 20_000 }));
  assert.ok(when('work/out gets', when('outage') + 20) > 0);
  assert.ok(Number.isNaN(when('task.owned', when('outage'))));
});

test('a failure is shrunk to the step that causes it, and names its seed', async (context) => {
  const noSecondLife: Invariant = ({ world }) => {
    world.on('died', ({ agent }) => world.violate('no agent dies', `${agent} died`));
    return {};
  };
  (INVARIANTS as Invariant[]).push(noSecondLife);
  context.defer(() => (INVARIANTS as Invariant[]).pop());
  const diesLate = ({ steps }: Scenario) =>
    steps.findIndex((step) => step.do === 'crash' && step.afterCalls === 0) > 4;
  const scenario = scenarioOf(seedWhere((each) => isStormy(each) && diesLate(each)));

  const small = await shrink({ scenario, outcome: await simulate(scenario) });
  assert.is(small.scenario.steps.length, 1);
  assert.equal(small.outcome.struck, []);
  assert.match(describe(small), `Seed ${scenario.seed} breaks "no agent dies"`);
  assert.equal(await simulate(small.scenario), small.outcome);
});

test.run();
