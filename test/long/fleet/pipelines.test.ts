import { createHash, randomBytes } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'nats';
import * as assert from 'uvu/assert';
import type { TestAgent } from '../../support/agent.ts';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  untilTask,
} from '../../support/pipelines.ts';
import { type NatsServer, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until, within } from '../../support/wait.ts';
import {
  applyToFleet,
  FLEET,
  fileOf,
  ownersOf,
  signal,
  startMembers,
  untilSpread,
} from '../../support/fleet/fleet.ts';

const test = suite('pipelines on a fleet', { needs: ['nats'], timeoutMs: 120_000 });

let nats: NatsServer;
let agents: TestAgent[];

const COPY = `cat ${IN} > ${OUT}`;
const chain = (name: string, first = COPY, fields = {}) =>
  pipeline(name, [fileDrop(), shell('first', 'drop', first, fields), shell('last', 'first', COPY)]);
const others = (agent: TestAgent) => agents.filter((each) => each !== agent);
const linesOf = (path: string) => (existsSync(path) ? readFileSync(path, 'utf8').trim().split('\n') : []);

function isAlive(pid: string): boolean {
  try {
    return !readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z ');
  } catch {
    return false;
  }
}

test.before(async (context) => {
  nats = await startNats(context);
  const pipelines = { retentionIntervalMs: 500, sweepGraceMs: 3000 };
  // With no payload inside its URI, every one goes through the object store.
  agents = await startMembers(context, nats.url, { settings: { pipelines, files: { inlineBytes: 0 } } });
});

test.before.each((context) => {
  context.onFailure(() =>
    agents.forEach((agent) => console.error(agent.log().split('\n').slice(-25).join('\n'))),
  );
});

test.after.each(async () => {
  for (const agent of agents) await (agent.running ? signal(agent, 'SIGCONT') : agent.start());
  const { control } = agents[0];
  for (const { name } of (await control.fleetStatus({ fleet: FLEET })).declared)
    await control.fleetDelete({ fleet: FLEET, name, purge: true });
  for (const agent of agents) await agent.untilStatus(({ pipelines }) => pipelines.length === 0);
});

test('tasks spread over the agents, and files and folders follow them', async () => {
  const pack = `mkdir -p ${OUT}/deep ${OUT}/empty && cp ${IN} ${OUT}/deep/data && ln -s deep/data ${OUT}/link && echo 'echo ran' > ${OUT}/run && chmod +x ${OUT}/run`;
  const unpack = `test -d ${IN}/empty && test -L ${IN}/link && (${IN}/run; sha256sum < ${IN}/link) > ${OUT}`;
  await applyToFleet(
    agents[0],
    pipeline('spread', [fileDrop(), shell('pack', 'drop', pack), shell('unpack', 'pack', unpack)]),
  );
  const owners = await untilSpread(agents, 'spread');

  const body = randomBytes(3_000_000);
  await owners.unpack.drop('spread/drop', body);
  const expected = [`ran\n${createHash('sha256').update(body).digest('hex')}  -\n`];
  for (const agent of agents) assert.equal(await finalResults(agent, 'spread/unpack/out'), expected);
  assert.match(await owners.drop.run(['status']), new RegExp(`spread/pack +0 +0 +1 +0 +${owners.pack.name}`));
});

test('a killed owner is replaced, and removes its run when it returns', async (context) => {
  const folder = tempDir(context);
  const pids = join(folder, 'pids');
  await applyToFleet(
    agents[0],
    chain(
      'killed',
      `echo $$ >> ${pids}; until test -e ${folder}/go-$$ -o -e ${folder}/go -a $(head -1 ${pids}) != $$; do sleep 0.1; done; ${COPY}`,
    ),
  );
  const { first: owner } = await untilSpread(agents, 'killed');
  const [witness] = others(owner);
  await dropAll(witness, 'killed/drop', range(3));
  await untilTask(witness, 'killed/first', ({ executing, backlog }) => executing === 1 && backlog === 2);
  const [orphan] = await until(() => linesOf(pids).length === 1 && linesOf(pids));

  await owner.kill();
  writeFileSync(join(folder, 'go'), '');
  assert.equal(await finalResults(witness, 'killed/last/out'), ['1', '2', '3']);
  assert.ok(isAlive(orphan));
  await owner.start();
  await until(() => !isAlive(orphan), { what: "the old owner's run to be removed" });
  await untilSpread(agents, 'killed');
});

test("a join's open keys move with it when its owner is killed", async () => {
  const both = {
    name: 'both',
    type: 'JSONQuery',
    options: { query: '.' },
    join: { by: 'k' },
    outputs: [{ name: 'out' }],
    inputs: ['a', 'b'].map((name) => ({ name, from: name })),
  };
  await applyToFleet(agents[0], pipeline('keyed', [fileDrop('a'), fileDrop('b'), both]));
  const { both: owner } = await untilSpread(agents, 'keyed');
  const [witness] = others(owner);
  const push = async (task: string, numbers: number[]) => {
    const files = numbers.map((n) => ({ contents: Buffer.from(`${n}`), keys: { k: `${n}` } }));
    for await (const _ of witness.control.pushAll({ to: { pipeline: 'keyed', task, output: 'out' }, files }));
    return finalResults(witness, 'keyed/both/out');
  };
  assert.equal(await push('a', range(100)), []);
  assert.match(await witness.run(['why', 'keyed/both']), 'k="1" lacks a value on the input b');
  await owner.kill();
  assert.equal(await push('b', [100, 1, 50]), ['100', '1', '50']);
  await owner.start();
  await untilSpread(agents, 'keyed');
});

test('an owner that thaws after its lease has run out publishes nothing twice', async (context) => {
  const folder = tempDir(context);
  const pids = join(folder, 'pids');
  await applyToFleet(
    agents[0],
    chain(
      'frozen',
      `echo $$ >> ${pids}; until test -e ${folder}/go; do sleep 0.1; done; echo $(cat ${IN}) $$ > ${OUT}`,
    ),
  );
  const { first: owner } = await untilSpread(agents, 'frozen');
  const [witness] = others(owner);
  await dropAll(witness, 'frozen/drop', range(4));
  await until(() => linesOf(pids).length === 1);

  signal(owner, 'SIGSTOP');
  writeFileSync(join(folder, 'go'), '');
  const before = await finalResults(witness, 'frozen/last/out');
  assert.equal(
    before,
    linesOf(pids)
      .slice(1)
      .map((pid, index) => `${index + 1} ${pid}\n`),
  );
  assert.is(before.length, 4);

  signal(owner, 'SIGCONT');
  await until(() => /"task\.(lost|superseded)"[^\n]*frozen/.test(owner.log()), {
    what: 'the old owner to notice',
  });
  await untilSpread(agents, 'frozen');
  await owner.drop('frozen/drop', '5');
  const after = await finalResults(owner, 'frozen/last/out');
  assert.equal(after.slice(0, -1), before);
  assert.match(after.at(-1) ?? '', /^5 /);
});

test('a busy task moves to an agent that joins, and no run is repeated', async (context) => {
  const runs = join(tempDir(context), 'runs');
  const [alone, ...late] = agents;
  await Promise.all(late.map((agent) => agent.kill()));
  const slow = (task: string) => `echo ${task} $(cat ${IN}) >> ${runs}; sleep 0.3; ${COPY}`;
  const tasks = ['x', 'y', 'z'].map((task) => shell(task, 'drop', slow(task)));
  await applyToFleet(alone, pipeline('busy', [fileDrop(), ...tasks]));
  await dropAll(alone, 'busy/drop', range(25));
  await until(() => linesOf(runs).length > 0);

  await Promise.all(late.map((agent) => agent.start()));
  await untilSpread(agents, 'busy');
  for (const { name } of tasks)
    assert.equal(await finalResults(alone, `busy/${name}/out`), range(25).map(String));
  assert.is(linesOf(runs).length, 75);
});

test('any agent explains, retries, stops and starts a task of another', async (context) => {
  const mended = join(tempDir(context), 'mended');
  await applyToFleet(
    agents[0],
    chain('operated', `test -e ${mended} || { echo not yet; exit 3; }; ${COPY}`, { retries: 0 }),
  );
  const { first: owner } = await untilSpread(agents, 'operated');
  const [one, another] = others(owner);
  await one.control.push({
    to: { pipeline: 'operated', task: 'drop', output: 'out' },
    bytes: [Buffer.from('a')],
  });
  await untilTask(one, 'operated/first', ({ failed }) => failed === 1);
  const [finding] = await another.control.why({ name: 'operated/first' });
  assert.equal([finding.state, finding.logTail], ['failing', ['not yet']]);

  writeFileSync(mended, '');
  const [{ id }] = await another.json('failed');
  await one.control.retry({ id });
  assert.equal(await finalResults(another, 'operated/last/out'), ['a']);

  await one.control.stop({ name: 'operated' });
  await another.drop('operated/drop', 'b');
  await owner.kill();
  await until(async () => (await ownersOf(one, 'operated')).first !== owner.name);
  await untilTask(another, 'operated/first', ({ reason, backlog }) => reason === 'stopped' && backlog === 1);
  assert.equal(await one.results('operated/last/out'), ['a']);
  await another.control.start({ name: 'operated' });
  assert.equal(await finalResults(one, 'operated/last/out'), ['a', 'b']);
  await one.control.restart({ name: 'operated' });
  await one.drop('operated/drop', 'c');
  assert.equal(await finalResults(another, 'operated/last/out'), ['a', 'b', 'c']);
});

test('an agent that missed a change or a deletion brings back nothing old', async () => {
  const [stale, ...rest] = agents;
  const first = [fileDrop(), shell('old', 'drop', COPY)];
  await applyToFleet(stale, pipeline('changed', first), true);
  await applyToFleet(stale, pipeline('deleted', first));
  await stale.drop('changed/drop', '1');
  await stale.drop('deleted/drop', '1');
  await finalResults(stale, 'changed/old/out');
  await stale.kill();

  const next = pipeline('changed', [fileDrop(), shell('new', 'drop', COPY)]);
  const refused = await rest[0].control.fleetApply({ fleet: FLEET, files: [fileOf(next)] });
  assert.match(refused.problems[0].message, /would drop data: 1 result of old\/out.*--drop-data/);
  await applyToFleet(rest[0], next, true);
  await rest[0].control.fleetDelete({ fleet: FLEET, name: 'deleted', purge: true });
  await rest[0].control.settled({ kind: 'Pipeline', name: 'changed' });
  await rest[0].drop('changed/drop', '2');
  assert.equal(await finalResults(rest[0], 'changed/new/out'), ['1', '2']);
  await Promise.all(rest.map((agent) => agent.kill()));

  // With NATS away it boots on what it had stored, and that is what it first tries to open.
  await nats.stop();
  await stale.start();
  await stale.untilStatus(({ pipelines }) => pipelines.length === 2 && pipelines[0].tasks[1].name === 'old');
  await nats.start();
  await stale.untilStatus(({ pipelines }) => pipelines.length === 1 && pipelines[0].tasks[1].name === 'new');
  await stale.drop('changed/drop', '3');
  assert.equal(await finalResults(stale, 'changed/new/out'), ['1', '2', '3']);
  assert.match((await stale.attempt(['values', 'deleted/old/out'])).stderr, /no pipeline is named "deleted"/);
});

test('retention frees the object store of all but what is needed', async (context) => {
  const client = await connect({ servers: nats.url });
  context.defer(() => client.close());
  const gate = join(tempDir(context), 'go');
  const tasks = [
    fileDrop(),
    shell('first', 'drop', `echo middle $(cat ${IN}) > ${OUT}`),
    shell('last', 'first', `until test -e ${gate}; do sleep 0.1; done; echo end $(cat ${IN}) > ${OUT}`),
  ];
  await applyToFleet(
    agents[0],
    pipeline('swept', tasks, { retention: { intermediates: { maxAge: '1ms' } } }),
  );
  await dropAll(agents[1], 'swept/drop', ['x', 'y']);
  const digests = (...texts: string[]) =>
    texts.map((text) => createHash('sha256').update(text).digest('hex')).sort();
  const untilObjects = (expected: string[]) =>
    until(
      async () => {
        const store = await client.jetstream().views.os(`troupe_payloads_${FLEET}`);
        // The client's listing never ends if the sweep removes the last object under it.
        const objects = await within(3000, 'the listing', () => store.list());
        assert.equal(objects.map(({ name }) => name).sort(), expected);
        return true;
      },
      { intervalMs: 300, timeoutMs: 50_000 },
    );

  await untilObjects(digests('middle x\n', 'middle y\n'));
  writeFileSync(gate, '');
  await untilObjects(digests('end middle x\n', 'end middle y\n'));
  for (const agent of agents)
    assert.equal(await agent.results('swept/last/out'), ['end middle x\n', 'end middle y\n']);
});

test("a pipeline is the fleet's, not one agent's", async () => {
  const local = await agents[0].control.apply({ files: [fileOf(chain('local'))] });
  assert.match(local.problems[0].message, 'troupe apply --fleet shops');
  await applyToFleet(agents[0], chain('shared'));
  await agents[0].drop('shared/drop', 'kept');
  const { code, stderr } = await agents[1].attempt(['delete', '--purge', 'shared']);
  assert.equal([code, stderr.includes('--purge --fleet shops shared')], [1, true]);
  assert.equal(await finalResults(agents[2], 'shared/last/out'), ['kept']);
});

test.run();
