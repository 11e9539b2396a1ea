import * as assert from 'uvu/assert';
import { createMachine, fromCallback, SimulatedClock, sendParent } from 'xstate';
import { createAgent, defaultAgentSettings } from '../../../actors/agent/index.ts';
import { overridden } from '../../../machines/agent/settings.ts';
import { NotFound } from '../../../machines/kit/errors.ts';
import { failureOf } from '../../support/shell/helpers.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('the root of the tree');

/** An agent over branches that record what they hear, each with a child of its own. */
async function tree({ desired = {}, applications = {}, pipelines = {} } = {}) {
  const heard = { sources: [] as string[], applications: [] as string[], pipelines: [] as string[] };
  const living = { sources: 0, applications: 0, pipelines: 0 };
  const notices: any[] = [];
  const branch = (name, control): any => ({
    control: () => control,
    logic: createMachine({
      invoke: {
        src: fromCallback(() => {
          living[name]++;
          return () => living[name]--;
        }),
      },
      on: {
        crash: {
          actions() {
            throw new Error('a bug');
          },
        },
        tell: { actions: sendParent(({ event }) => event.event) },
        '*': { actions: ({ event }) => heard[name].push(event.type) },
      },
    }),
  });
  const clock = new SimulatedClock();
  const parts: any = {
    clock,
    sources: () =>
      branch('sources', {
        loaded: async () => {},
        errors: () => [],
        why: () => [],
        declared: () => [],
        ...desired,
      }),
    applications: branch('applications', { status: () => [], has: () => false, ...applications }),
    pipelines: branch('pipelines', { status: async () => [], has: () => false, ...pipelines }),
    environment: { report: (notice) => notices.push(notice) },
  };
  const agent = createAgent(parts, defaultAgentSettings);
  await agent.start(new AbortController().signal);
  const child = (name) => agent.actor.getSnapshot().children[name];
  return {
    agent,
    clock,
    heard,
    living,
    notices,
    crash: (name) => child(name).send({ type: 'crash' }),
    tell: (type) => child('sources').send({ type: 'tell', event: { type } }),
  };
}

test('passes each change to its branch, and the end of loading to both', async () => {
  const { tell, heard } = await tree();
  const forApplications = ['application.declared', 'application.withdrawn', 'secret.changed'];
  const forPipelines = ['pipeline.declared', 'pipeline.withdrawn'];
  for (const type of [...forApplications, ...forPipelines, 'desired.loaded']) tell(type);
  assert.equal(heard, {
    sources: [],
    applications: [...forApplications, 'desired.loaded'],
    pipelines: [...forPipelines, 'desired.loaded'],
  });
});

test("contains a branch's error, ends its children, reports it, and has the desired state sent again", async () => {
  const { agent, clock, crash, tell, heard, living, notices } = await tree();
  crash('applications');
  tell('application.declared');
  tell('pipeline.declared');
  assert.equal(living, { sources: 1, applications: 0, pipelines: 1 });
  assert.match(notices[0].message, /applications branch failed.*a bug/);
  assert.match((await agent.control.status({})).errors[0]!.message, /applications branch is down.*a bug/);

  clock.increment(500);
  assert.equal(living, { sources: 1, applications: 1, pipelines: 1 });
  assert.equal(heard, { sources: ['desired.resend'], applications: [], pipelines: ['pipeline.declared'] });
  assert.equal(agent.ingress.faults(), []);
});

test('backs off while a branch keeps failing, and starts afresh after a stable run', async () => {
  const { clock, crash, living } = await tree();
  const downtime = () => {
    crash('pipelines');
    let ms = 0;
    for (; living.pipelines === 0; ms += 100) clock.increment(100);
    return ms;
  };
  assert.equal([downtime(), downtime(), downtime()], [500, 1000, 2000]);
  clock.increment(defaultAgentSettings.stableMs);
  assert.is(downtime(), 500);
});

test('survives a branch that comes back while the sources are down', async () => {
  const { clock, crash, living } = await tree();
  crash('pipelines');
  clock.increment(100);
  crash('sources');
  clock.increment(400);
  clock.increment(100);
  assert.equal(living, { sources: 1, applications: 1, pipelines: 1 });
});

test('a plain stop ends every actor and withdraws nothing', async () => {
  const { agent, living } = await tree({ desired: { down: () => assert.unreachable() } });
  assert.is((await agent.stop(false)).leftBehind, undefined);
  assert.equal(living, { sources: 0, applications: 0, pipelines: 0 });
});

for (const [ending, leftBehind] of [
  ['gone', undefined],
  ['deadline', 'they were not gone by the deadline'],
  ['second stop', 'their removal was interrupted'],
])
  test(`a stop with removal keeps the branches until: ${ending}`, async () => {
    let finish: any;
    const { agent, clock, living } = await tree({
      desired: { down: async () => [{ kind: 'Application', name: 'web' }] },
      applications: { gone: () => new Promise((resolve) => (finish = resolve)) },
    });
    const stopped = agent.stop(true);
    await until(() => finish);
    assert.is(living.applications, 1);
    if (ending === 'gone') finish();
    else if (ending === 'deadline') clock.increment(defaultAgentSettings.removalDeadlineMs);
    else void agent.stop(false);
    assert.is((await stopped).leftBehind, leftBehind);
    assert.is(living.applications, 0);
  });

test('purges a pipeline that is already deleted, and knows a name that never was', async () => {
  const { agent } = await tree({
    desired: { delete: () => Promise.reject(new NotFound('nothing has this name')) },
    applications: { gone: async () => {}, purge: async () => false },
    pipelines: { gone: async () => {}, purge: async (name) => name === 'old' },
  });
  assert.equal(await agent.control.delete({ name: 'old', purge: true }), { deleted: [], purged: true });
  assert.instance(await failureOf(agent.control.delete({ name: 'old' })), NotFound);
  assert.instance(await failureOf(agent.control.delete({ name: 'never', purge: true })), NotFound);
});

test('settings are laid over the defaults, and a wrong one is named', () => {
  const defaults = { a: { waitMs: 1, on: true }, pools: ['x'] };
  assert.equal(overridden(defaults, { a: { waitMs: 5 }, pools: ['y', 'z'] }), {
    a: { waitMs: 5, on: true },
    pools: ['y', 'z'],
  });
  for (const [given, message] of [
    ['{"a":{"waitms":1}}', /settings\.a has no "waitms"; it has waitMs, on/],
    ['{"a":{"waitMs":"1"}}', /settings\.a\.waitMs must be a number/],
    ['{"a":{"waitMs":3e9}}', /from 0 to 2147483647/],
    ['{"a":null}', /settings\.a must be an object/],
    ['{"pools":[1]}', /pools\[0\] must be a string/],
    ['{"__proto__":{}}', /has no "__proto__"/],
  ] as const)
    assert.throws(() => overridden(defaults, JSON.parse(given)), message);
});

test.run();
