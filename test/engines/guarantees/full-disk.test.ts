import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Readable } from 'node:stream';
import * as assert from 'uvu/assert';
import { all, containers, HOLD, release, runOf } from '../../support/guarantees/helpers.ts';
import { smallDisk } from '../../support/guarantees/small-disk.ts';
import {
  fileDrop,
  finalResults,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const MIB = 2 ** 20;

const test = suite('runs and a full disk', { needs: ['docker', 'nats'], timeoutMs: 90_000 });

test.before(async (context) => {
  context.disk = smallDisk(context);
  context.agent = await startPipelineAgent(context, { args: [], stateDir: context.disk.stateDir });
  await context.agent.apply(pipeline('other', [fileDrop()]));
});

async function assertSetAside(context, task: object, reason = /^filled the disk: it wrote/) {
  const { agent, disk } = context;
  await agent.apply(pipeline('p', [fileDrop(), { retries: 1, ...task }]));
  context.defer(() => agent.run(['delete', '--purge', 'p']));
  await agent.drop('p/drop', 'a');
  await untilTask(agent, 'p/work', ({ failed, published }) => failed + published, 20_000);
  const failures = await all<any>(agent.control.failed({}));
  assert.is(failures.length, 1);
  assert.match(failures[0].reason, reason);
  await until(() => disk.freeBytes() > 24 * MIB, { what: 'its room to be free' });
}

const hogs = {
  'that fails with its write': shell('work', 'drop', `yes > ${OUT}`),
  'that exits with 0, in a warm worker': shell('work', 'drop', `yes > ${OUT}; true`, { warm: true }),
  'that lives on, as a server': shell('work', 'drop', `yes > ${OUT}; sleep 600`, { launchPolicy: 'Restart' }),
};
for (const [how, task] of Object.entries(hogs))
  test(`a run that fills the disk has failed: one ${how}`, (context) => assertSetAside(context, task));

test('so has one whose output leaves no room for its copy', (context) =>
  assertSetAside(
    context,
    shell('work', 'drop', `yes | head -c ${20 * MIB} > ${OUT}`, { warm: true }),
    /^filled the disk: storing its 20\.0 MiB takes a copy/,
  ));

test('so has a built-in step that stores an endless answer', async (context) => {
  const endless = function* () {
    for (;;) yield Buffer.alloc(2 ** 16);
  };
  const server = createServer((_, response) => void Readable.from(endless()).pipe(response));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  await assertSetAside(context, {
    name: 'work',
    type: 'REST',
    inputs: [{ name: 'in', from: 'drop' }],
    outputs: [{ name: 'out', ready: 'Auto', options: { url, method: 'GET' } }],
  });
});

test('an upload to another pipeline waits for the end of a run that leaves the disk low', async (context) => {
  const { agent, disk } = context;
  const script = `${HOLD}; head -c ${disk.freeBytes() - 2 * MIB} /dev/zero > ${OUT}; sleep 600`;
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, { retries: 0 })]));
  context.defer(() => agent.run(['delete', '--purge', 'p']));
  await agent.drop('p/drop', 'a');
  await release(await runOf(agent, 'work'));
  await until(async () => {
    const answer = await agent.drop('other/drop', 'b').catch(String);
    if (answer.includes('503')) return answer;
    return (await all(agent.control.failed({}))).length > 0 && 'ended';
  }).then((end) => assert.is(end, 'ended'));
});

test('a large run on a disk that something else filled waits at no cost, though it exits with 0', async (context) => {
  const { agent, disk } = context;
  const write = `head -c ${4 * MIB} /dev/zero >> ${OUT}`;
  const script = `${write}; echo ready; ${HOLD}; ${write}; true`;
  await agent.apply(pipeline('p', [fileDrop(), shell('work', 'drop', script, { retries: 0 })]));
  context.defer(disk.free);
  await agent.drop('p/drop', 'a');
  const first = await runOf(agent, 'work');
  await until(() => docker('logs', first));
  disk.fill();
  await release(first);

  await untilTask(
    agent,
    'p/work',
    ({ reason }) => reason.includes('the disk is full: the run needs more than'),
    20_000,
  );
  assert.equal(await containers(agent), []);
  disk.free();
  await release(await runOf(agent, 'work', first));
  assert.equal(
    (await finalResults(agent, 'p/work/out')).map(({ length }) => length),
    [8 * MIB],
  );
});

test.run();
