import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { collect } from '../../contracts/links-samples.ts';
import type { TestAgent } from '../../support/agent.ts';
import { flipBit, loseFrom } from '../../support/nats/blocks.ts';
import { plainClient } from '../../support/nats/helpers.ts';
import {
  dropAll,
  fileDrop,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { startNats } from '../../support/rig-nats.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const program = 'nats-server-2.10';
const test = suite('a pipeline whose stored data is damaged', { needs: [program], timeoutMs: 120_000 });

const copy = {
  name: 'copy',
  type: 'JSONQuery',
  inputs: [{ name: 'in', from: 'drop' }],
  outputs: [{ name: 'out', ready: 'Auto', options: { query: '.' } }],
};

/** Each of these pipelines copies what is dropped. */
async function setUp(scope: Scope, names: string[], settings = {}) {
  const server = await startNats(scope, { program });
  const args = ['--runtime', 'process', '--nats', server.url, '--no-sync'];
  const agent = await startPipelineAgent(scope, { args, settings: { pipelines: settings } });
  await agent.apply(names.map((name) => JSON.stringify(pipeline(name, [fileDrop(), copy]))).join('\n---\n'));
  const whileDown = async (harm: () => void) => {
    await agent.stop();
    await server.stop();
    harm();
    await server.start();
    await agent.start();
  };
  return { server, agent, whileDown };
}

async function results(agent: TestAgent, name: string): Promise<string> {
  await agent.control.drained({ name }, AbortSignal.timeout(20_000));
  return (await agent.results(`${name}/copy/out`)).join('');
}

/** One at a time, so that each has journal entries of its own. */
async function feed(agent: TestAgent, name: string, bodies: string): Promise<string[]> {
  const ids: string[] = [];
  for (const body of bodies) {
    ids.push(await agent.drop(`${name}/drop`, body));
    await results(agent, name);
  }
  return ids;
}

async function events(agent: TestAgent, name: string, type: string): Promise<string[]> {
  const all = await collect(agent.control.events({ name }));
  return all.filter((event) => event.type === type).map(({ message }) => message);
}

const eventOf = (agent: TestAgent, name: string, type: string) =>
  until(async () => (await events(agent, name, type)).join('\n'), {
    what: `${type} in ${name}`,
    timeoutMs: 15_000,
  });

test('a flipped bit in the newest journal entry is named, and a repair goes on from the one before', async (context) => {
  const { server, agent, whileDown } = await setUp(context, ['p']);
  await feed(agent, 'p', '12');
  await whileDown(() => flipBit(server, 'p_copy_journal', -1));
  await agent.drop('p/drop', '3');

  const cause = /cannot read message \d+ of the stream .* \(journal of p\/copy\).*"troupe repair p"/;
  await untilTask(agent, 'p/copy', ({ reason }) => cause.test(reason), 15_000);
  assert.match(await agent.run(['why', 'p/copy']), cause);
  assert.match(await eventOf(agent, 'p', 'nats.damaged'), cause);
  const cost = await agent.run(['repair', '--dry-run', 'p']);
  assert.match(cost, /p\/copy: .*goes on from the last sound entry.*(repeated|again)/);
  assert.match(await agent.run(['repair', 'p']), cost.split('\n')[0]);
  assert.is(await results(agent, 'p'), '123');

  // A server that was killed checks its blocks, and drops what follows any damage.
  await server.kill();
  await server.start();
  await feed(agent, 'p', '4');
  assert.is(await results(agent, 'p'), '1234');
  assert.equal(await events(agent, 'p', 'task.lostWork'), []);
});

test('a flipped bit in an unread value is named, and a repair lets the values behind it through', async (context) => {
  const { server, agent, whileDown } = await setUp(context, ['p']);
  await agent.control.stop({ name: 'p' });
  const [first] = await dropAll(agent, 'p/drop', '123');
  await untilTask(agent, 'p/drop', ({ published }) => published === 3);
  await whileDown(() => flipBit(server, 'p_drop_out_values', 2));
  await agent.control.start({ name: 'p' });

  const cause = /Message 2 .*values of p\/drop\/out.*damaged.*"troupe repair p"/;
  await untilTask(agent, 'p/copy', ({ reason }) => cause.test(reason), 15_000);
  assert.match(await eventOf(agent, 'p', 'nats.damaged'), cause);
  const listing = await agent.attempt(['values', '--json', 'p/drop/out']);
  assert.equal([listing.code, listing.stdout.trim().split('\n').length], [1, 2]);
  const cost = `p/drop: value 2 of the output out, after ${first}, will be lost, and will never reach copy/in`;
  assert.match(await agent.run(['repair', 'p']), cost);
  assert.is(await results(agent, 'p'), '13');
  await feed(agent, 'p', '4');
  assert.equal([await results(agent, 'p'), await agent.results('p/drop/out')], ['134', ['1', '3', '4']]);
  assert.match(await agent.run(['repair', 'p']), 'nothing');
});

test('an acknowledged entry of an inbox that is damaged or no request is reported', async (context) => {
  const { server, agent } = await setUp(context, ['p']);
  await agent.stop();
  const client = await plainClient(context, server.url);
  for (const body of '123') await client.jetstream().publish('troupe.in.p.drop.out', body);
  const streams = await collect((await client.jetstreamManager()).streams.list());
  const inbox = streams.find(({ config }) => config.name.includes('p_drop_inbox'));
  await client.jetstream().publish(inbox?.config.subjects[0].replace('*', 'x') ?? '', '{');
  await server.stop();
  flipBit(server, 'p_drop_inbox', 2);
  await server.start();
  await agent.start();
  assert.is(await results(agent, 'p'), '13');
  const [damaged, junk, ...more] = await events(agent, 'p', 'nats.lost');
  assert.match(damaged ?? '', /lost message 2 of .*inbox of p\/drop/);
  assert.match(junk ?? '', /an entry of its inbox is lost.*Message 4 .*not JSON/);
  assert.equal(more, []);
});

const STREAMS = {
  i: 'drop_inbox',
  d: 'drop_journal',
  v: 'drop_out_values',
  j: 'copy_journal',
  r: 'copy_out_values',
};

test('whichever streams lose their tails, new values get through, and the loss is reported', async (context) => {
  const names = ['i', 'v', 'j', 'r', 'iv', 'dv', 'vj', 'vr', 'jr', 'idv', 'idvj'];
  const { server, agent, whileDown } = await setUp(context, names);
  const before = new Map<string, string[]>();
  const ids = async (name: string) =>
    (await collect(agent.control.values({ of: { pipeline: name, task: 'copy', output: 'out' } }))).map(
      ({ id }) => id,
    );
  await Promise.all(
    names.map((name) => feed(agent, name, '123').then(async () => before.set(name, await ids(name)))),
  );
  const lost = { i: 3, d: 3, v: 2, j: 3, r: 3 };
  await whileDown(() => {
    for (const name of names)
      for (const kind of name) loseFrom(server, `troupe_${name}_${STREAMS[kind]}`, lost[kind]);
  });

  for (const name of names) {
    await dropAll(agent, `${name}/drop`, '789');
    assert.match(await results(agent, name), /^12[123]*789$/, name);
    const after = await ids(name);
    assert.not(
      after.slice(-3).some((id) => before.get(name)?.includes(id)),
      `${name} gave an id twice`,
    );
    assert.is(new Set(after).size, after.length, name);
    await eventOf(agent, name, name.includes('j') ? 'task.lostWork' : 'nats.lost');
  }
  assert.is(await results(agent, 'j'), '12323789');
  assert.match(
    await eventOf(agent, 'j', 'task.lostWork'),
    'snapshots 2 to 3 will be made and published again',
  );
});

test('a server that comes back with less under a running agent costs no new value', async (context) => {
  const { server, agent } = await setUp(context, ['p']);
  const old = await feed(agent, 'p', '123');
  await server.stop();
  for (const stream of Object.values(STREAMS)) loseFrom(server, `p_${stream}`, 2);
  await server.start();
  const added = await dropAll(agent, 'p/drop', '789');
  await until(async () => (await agent.results('p/copy/out')).join('').endsWith('789'), {
    timeoutMs: 20_000,
  });
  assert.not(added.some((id) => old.includes(id)));
  assert.match(
    await eventOf(agent, 'p', 'task.lostWork'),
    /NATS has lost messages 2 to \d+ .*journal of p\/copy/,
  );
});

test('a result whose payloads are lost before it is published is set aside', async (context) => {
  const { agent, whileDown } = await setUp(context, ['other'], {
    backlogLimit: 1,
    lookahead: 1,
    groupSize: 1,
  });
  const split = { ...copy, name: 'split', type: 'FileSplit', outputs: [{ name: 'out', ready: 'Auto' }] };
  await agent.apply(pipeline('p', [fileDrop(), split, shell('wait', 'split', `sleep 600; cp ${IN} ${OUT}`)]));
  await agent.drop('p/drop', 'line\n'.repeat(5000));
  await untilTask(agent, 'p/split', ({ reason }) => reason.includes('is full'));
  await whileDown(() => rmSync(join(agent.stateDir, 'files', 'payloads'), { recursive: true }));
  await untilTask(agent, 'p/split', ({ failed }) => failed === 1, 15_000);
  assert.match(await eventOf(agent, 'p', 'task.lostWork'), 'the result of snapshot 1 was lost');
});

test('a damaged value is reported by retention, which goes on in every pipeline', async (context) => {
  const { server, agent, whileDown } = await setUp(context, ['a', 'b'], { sweepGraceMs: 0 });
  const large = (letter: string) => JSON.stringify(letter.repeat(5000));
  await dropAll(agent, 'a/drop', ['1', '2', large('a')]);
  await agent.drop('b/drop', large('b'));
  for (const name of ['a', 'b']) await results(agent, name);
  const payloads = () =>
    readdirSync(join(agent.stateDir, 'files', 'payloads'), { recursive: true, withFileTypes: true }).filter(
      (entry) => entry.isFile(),
    ).length;
  assert.is(payloads(), 2);
  await whileDown(() => flipBit(server, 'a_drop_out_values', 2));

  await agent.run(['delete', '--purge', 'b']);
  assert.is(payloads(), 1);
  assert.match(await eventOf(agent, 'a', 'nats.damaged'), /Message 2 .*values of a\/drop\/out/);
  assert.is(await results(agent, 'a'), `12${large('a')}`);
});

test.run();
