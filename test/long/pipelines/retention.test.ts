import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  range,
  shell,
  startPipelineAgent,
  taskStatus,
  untilTask,
} from '../../support/pipelines.ts';
import { plainClient } from '../../support/nats/helpers.ts';
import { accountWith, NEWEST } from '../../support/nats/set-ups.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('retention', { needs: ['nats'] });
/** These tests look for their tiny payloads on the disk. */
const onDisk = { files: { inlineBytes: 0 } };
const eager = { ...onDisk, pipelines: { retentionIntervalMs: 100, sweepGraceMs: 1000, segmentValues: 2 } };

/** The stored payloads, as text to path. */
function payloads(agent) {
  const folder = join(agent.stateDir, 'files');
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  const stored = paths.filter((path) => /[0-9a-f]{60}[^/]*$/.test(path) && statSync(path).isFile());
  return new Map(stored.map((path) => [readFileSync(path, 'utf8'), path]));
}

const untilStored = (agent, expected) =>
  until(() => [...payloads(agent).keys()].toSorted().join(' ') === expected, {
    what: `exactly the payloads ${expected}`,
  });

test('used intermediates go, while results and what a slot or a set-aside snapshot needs stay', async (context) => {
  const agent = await startPipelineAgent(context, { settings: eager });
  const mark = shell('mark', 'drop', `[ "$(cat ${IN})" != b ] && (cat ${IN}; echo -n +) > ${OUT}`, {
    retries: 0,
  });
  const pair = shell(
    'pair',
    { in: { from: 'mark', minSequenceLength: 2 } },
    `cat {{range .inputs.in}}{{.path}} {{end}} > ${OUT}`,
  );
  await agent.apply(
    pipeline('p', [fileDrop(), mark, pair], { retention: { intermediates: { maxAge: '1ms' } } }),
  );
  const [first, second] = await dropAll(agent, 'p/drop', 'abcd');
  assert.equal(await finalResults(agent, 'p/pair/out'), ['a+c+']);
  await untilStored(agent, 'a+c+ b d+');
  assert.equal(await agent.results('p/drop/out'), []);
  assert.match((await agent.attempt(['cat', first])).stderr, 'retention');
  assert.is(await agent.run(['cat', second]), 'b');

  await agent.restart();
  await agent.drop('p/drop', 'e');
  assert.equal(await finalResults(agent, 'p/pair/out'), ['a+c+', 'd+e+']);
});

test('no rule removes a value that a link has not read, and a size rule keeps the newest results', async (context) => {
  const agent = await startPipelineAgent(context, { settings: eager });
  const retention = { intermediates: { maxAge: '1ms' }, results: { maxSize: '35KiB' } };
  const pad = shell('pad', 'drop', `(cat ${IN}; head -c 9999 /dev/zero) > ${OUT}`);
  await agent.apply(pipeline('p', [fileDrop(), pad], { retention }));
  await agent.apply(pipeline('witness', [fileDrop()], { retention: { results: { maxAge: '1ms' } } }));
  await agent.run(['stop', 'p']);
  await dropAll(agent, 'p/drop', range(6));
  await agent.drop('witness/drop', 'younger');
  await untilStored(agent, '1 2 3 4 5 6');

  await agent.run(['start', 'p']);
  await untilTask(agent, 'p/pad', ({ published }) => published === 6);
  await until(async () => (await agent.results('p/pad/out')).map((text) => text[0]).join('') === '456');
});

test('a purge frees the payloads', async (context) => {
  const agent = await startPipelineAgent(context, { settings: onDisk });
  await agent.apply(pipeline('p', [fileDrop()]));
  await agent.drop('p/drop', 'a');
  await agent.run(['delete', 'p']);
  await untilStored(agent, 'a');
  await agent.run(['delete', '--purge', 'p']);
  assert.is(payloads(agent).size, 0);
});

test('an agent that is started against another NATS server removes no payload of the first', async (context) => {
  const [first, second] = [await startNats(context), await startNats(context)];
  const on = ({ url }) => ({ args: ['--runtime', 'process', '--nats', url] });
  const agent = await startPipelineAgent(context, {
    ...on(first),
    settings: { ...onDisk, pipelines: { retentionIntervalMs: 50, sweepGraceMs: 1, segmentValues: 2 } },
  });
  await agent.apply(pipeline('p', [fileDrop()]));
  await agent.drop('p/drop', 'precious');
  await agent.restart(on(second));
  await until(() => agent.log().includes('no payload is removed'));
  await agent.restart(on(first));
  assert.equal(await finalResults(agent, 'p/drop/out'), ['precious']);
});

test('a payload that fails its checksum is reported and never passed on', async (context) => {
  const agent = await startPipelineAgent(context, { settings: onDisk });
  await agent.apply(pipeline('p', [fileDrop(), shell('copy', 'drop', `cp ${IN} ${OUT}`)]));
  await agent.run(['stop', 'p']);
  const [damaged] = await dropAll(agent, 'p/drop', ['rotten', 'sound']);
  const path = payloads(agent).get('rotten');
  chmodSync(path, 0o600);
  writeFileSync(path, 'rotteN');
  await agent.run(['start', 'p']);
  assert.equal(await finalResults(agent, 'p/copy/out'), ['sound']);
  assert.match((await agent.json('failed'))[0].reason, 'checksum');
  assert.is((await agent.attempt(['cat', damaged])).code, 1);
  assert.is((await taskStatus(agent, 'p/copy')).failed, 1);
});

test.run();

const limited = suite('an agent in a NATS account with a storage limit', {
  needs: [NEWEST],
  timeoutMs: 120_000,
});

limited(
  'retention and a purge each free an account that was full when the agent started',
  async (context) => {
    const { url } = await startNats(context, { program: NEWEST, config: accountWith('max_file: 1MB') });
    const args = ['--runtime', 'process', '--nats', url];
    const first = await startPipelineAgent(context, { args });
    await first.apply(pipeline('p', [fileDrop(), shell('count', 'drop', `wc -c < ${IN} > ${OUT}`)]));
    await first.apply(pipeline('hog', [fileDrop()]));
    const sender = (await plainClient(context, url)).jetstream();
    const send = (to: string, size: number) => sender.publish(`troupe.in.${to}.drop.out`, Buffer.alloc(size));
    async function fill() {
      for (const size of [100_000, 10_000, 500, 0]) while (await send('hog', size).catch(() => false));
    }
    for (const _ of range(6)) await send('p', 100_000);
    await until(async () => (await first.results('p/count/out')).length === 6);
    await finalResults(first, 'p/count/out');
    await first.stop();

    await fill();
    const settings = { pipelines: { retentionIntervalMs: 200, keyKeepMs: 1 } };
    const agent = await startPipelineAgent(context, { args, settings, stateDir: first.stateDir });
    async function reaches(count: number) {
      await until(() => send('p', 100_000), { timeoutMs: 60_000, intervalMs: 50 });
      await until(async () => (await agent.results('p/count/out')).length === count, { timeoutMs: 60_000 });
    }
    await reaches(7);

    await agent.stop();
    await fill();
    await agent.start();
    await agent.run(['delete', '--purge', 'hog']);
    await reaches(8);
  },
);

limited.run();
