import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'nats';
import * as assert from 'uvu/assert';
import { startTestAgent, type TestAgent } from '../../support/agent.ts';
import { dropAll, fileDrop, IN, OUT, pipeline, range, shell } from '../../support/pipelines.ts';
import { cutPower, newDisk } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('a power cut', { needs: ['nats', 'power'], timeoutMs: 120_000 });

/** An agent with default settings but for `flags`, whose pipeline copies each value and saves it on another disk. */
async function gateway(scope: Scope, ...flags: string[]) {
  const disks = [newDisk(scope), newDisk(scope)];
  const sink = join(disks[1].path, 'results');
  const stateDir = join(disks[0].path, 'state');
  const agent = await startTestAgent(scope, { stateDir, args: ['--runtime', 'process', ...flags] });
  const save = {
    name: 'save',
    type: 'FolderSink',
    inputs: [{ name: 'in', from: 'copy' }],
    options: { path: sink },
  };
  const manifest = pipeline('p', [
    fileDrop(),
    shell('copy', 'drop', `cat ${IN} > ${OUT}`, { warm: true }),
    save,
  ]);
  await agent.apply(manifest, '--wait');
  async function cut(): Promise<void> {
    await cutPower(disks, () => agent.kill());
    await agent.start();
    await agent.control.settled({ kind: 'Pipeline', name: 'p' }, AbortSignal.timeout(30_000));
  }
  return { agent, sink, cut };
}

async function valuesOf(agent: TestAgent, task: string): Promise<any[]> {
  await agent.control.drained({ name: 'p' }, AbortSignal.timeout(60_000));
  const values = [];
  for await (const value of agent.control.values({ of: { pipeline: 'p', task, output: 'out' } }))
    values.push({ ...value, body: await text(agent.control.read({ id: value.id })) });
  return values;
}

/** Sends until the power goes, and keeps the bodies that were acknowledged. Every other is too long to ride in its value. */
function keepSending(way: string, send: (body: string) => Promise<unknown>) {
  const acknowledged: string[] = [];
  const ended = (async () => {
    for (const number of range(2000)) {
      const body = `${way} ${number} ${'.'.repeat((number % 2) * 2000)}`;
      await send(body);
      acknowledged.push(body);
      // Keeps the backlog short.
      await sleep(100);
    }
  })().catch(() => {});
  return { acknowledged, ended };
}

test('loses no upload, push or publish that was acknowledged, and publishes none twice', async (context) => {
  const { agent, sink, cut } = await gateway(context);
  const { url, user, password } = await agent.control.nats({});
  const client = await connect({ servers: url, user, pass: password, reconnect: false });
  context.defer(() => client.close());
  const to = { pipeline: 'p', task: 'drop', output: 'out' };
  const senders = [
    keepSending('upload', (body) => agent.drop('p/drop', body)),
    keepSending('push', (body) => agent.control.push({ to, bytes: [Buffer.from(body)] })),
    keepSending('publish', (body) => client.jetstream().publish('troupe.in.p.drop.out', body)),
  ];
  await until(
    () => senders.every(({ acknowledged }) => acknowledged.length > 5) && readdirSync(sink).length > 3,
  );
  await cut();
  await Promise.all(senders.map(({ ended }) => ended));

  const [dropped, copies] = [await valuesOf(agent, 'drop'), await valuesOf(agent, 'copy')];
  const bodies = dropped.map(({ body }) => body);
  for (const { acknowledged } of senders) {
    const stored = bodies.filter((body) => acknowledged.includes(body));
    assert.equal(stored, acknowledged);
  }
  assert.equal(
    copies.map(({ inputs, body }) => [inputs.in, body]),
    dropped.map(({ id, body }) => [[id], body]),
  );
  assert.equal(
    readdirSync(sink)
      .map((name) => [name, readFileSync(join(sink, name), 'utf8')])
      .toSorted(),
    copies.map(({ id, body }) => [id, body]).toSorted(),
  );
});

test('loses no apply or secret that was acknowledged a moment before', async (context) => {
  const { agent, cut } = await gateway(context);
  await agent.run(['secret', 'set', 'token'], { input: 'hunter2' });
  await agent.apply(pipeline('second', [fileDrop()]), '--wait');
  const id = await agent.drop('second/drop', 'kept');
  await cut();
  assert.match(await agent.run(['secret', 'list']), 'token');
  await until(async () => (await agent.results('second/drop/out')).length > 0);
  assert.is(await text(agent.control.read({ id })), 'kept');
});

/** Flushes some of NATS's files, as the system might have happened to before a cut. */
function flushOnly(stateDir: string, pattern: RegExp): void {
  const streams = join(stateDir, 'nats/jetstream/$G/streams');
  const paths = readdirSync(streams, { recursive: true, encoding: 'utf8' }).filter((path) =>
    pattern.test(path),
  );
  assert.ok(paths.length > 0);
  execFileSync('sync', paths, { cwd: streams });
}

const eventsOf = async (agent: TestAgent) => (await agent.json('events')).map(({ type }) => type);

for (const [left, pattern] of [
  ['its streams without its record', /^troupe_p_.*meta/],
  ['its record without its streams', /^troupe_pipelines/],
  ['a journal that is ahead of all else', /meta|^troupe_pipelines|_journal_/],
  ['results that are ahead of all else', /meta|^troupe_pipelines|copy_out_values/],
] as const) {
  test(`under --no-sync, a pipeline that is left ${left} goes on, and gives no id twice`, async (context) => {
    const { agent, cut } = await gateway(context, '--no-sync');
    await dropAll(agent, 'p/drop', ['a', 'b', 'c']);
    const before = [...(await valuesOf(agent, 'drop')), ...(await valuesOf(agent, 'copy'))];
    flushOnly(agent.stateDir, pattern);
    await cut();
    assert.ok((await eventsOf(agent)).includes('agent.unflushed'));

    const ids = await dropAll(agent, 'p/drop', ['d', 'e', 'f', 'g']);
    const [dropped, copies] = [await valuesOf(agent, 'drop'), await valuesOf(agent, 'copy')];
    assert.equal(
      copies.slice(-4).map(({ inputs, body }) => [inputs.in[0], body]),
      ids.map((id, index) => [id, 'defg'[index]]),
    );
    assert.is(await text(agent.control.read({ id: ids[0] })), 'd');
    const bodies = new Map(before.map(({ id, body }) => [id, body]));
    for (const { id, body } of [...dropped, ...copies]) assert.is(bodies.get(id) ?? body, body, id);
  });
}

test('under --no-sync, a stop before the cut leaves nothing to lose or to report', async (context) => {
  const { agent, cut } = await gateway(context, '--no-sync');
  const [first] = await dropAll(agent, 'p/drop', ['a']);
  await valuesOf(agent, 'copy');
  await agent.stop();
  await cut();
  assert.equal(await dropAll(agent, 'p/drop', ['b']), [first.replace(/1$/, '2')]);
  assert.equal(
    (await valuesOf(agent, 'copy')).map(({ body }) => body),
    ['a', 'b'],
  );
  assert.not((await eventsOf(agent)).includes('agent.unflushed'));
});

test.run();
