import { writeFileSync } from 'node:fs';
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
  untilTask,
} from '../../support/pipelines.ts';
import { docker, engine, importBusybox, runProgram } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('warm, parallel and cached tasks', { needs: ['docker', 'nats'], timeoutMs: 150_000 });
const onDocker = (context, pipelines = {}) =>
  startPipelineAgent(context, { args: [], settings: { pipelines } });
const workers = async (task) =>
  (await docker('ps', '--all', '--quiet', '--filter', `label=troupe.task=${task}`))
    .split('\n')
    .filter(Boolean);

test("a task gives the same results warm and cold: arguments stay arguments, behind the image's entrypoint", async (context) => {
  const entry = `#!/bin/sh\nout=$1; shift; (pwd; echo "$COLOUR"; ls /koalja/outputs/out; for word; do echo "[$word]"; done) > /tmp/o; mv /tmp/o $out`;
  await importBusybox('entry:1', {
    files: { 'entry.sh': entry },
    changes: ['ENTRYPOINT ["/bin/sh", "/entry.sh"]', 'WORKDIR /etc'],
  });
  const args = [
    OUT,
    IN,
    '{{readURIAsText "data:,it%27s"}}',
    '',
    'a  b\n$(id) `id` "; exit 9',
    '$(COLOUR)',
    '*',
  ];
  const executor = { image: 'entry:1', command: undefined, args, env: [{ name: 'COLOUR', value: 'red' }] };
  const agent = await onDocker(context);
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('cold', 'drop', '', { executor }),
      shell('warm', 'drop', '', { executor, warm: true }),
    ]),
  );
  await dropAll(agent, 'p/drop', 'ab');
  const cold = await finalResults(agent, 'p/cold/out');
  assert.match(
    cold[1],
    /^\/etc\nred\n\[\/koalja\/inputs\/in\/0\/output\/upload-\w+\]\n\[it's\]\n\[\]\n\[a {2}b\n\$\(id\) `id` "; exit 9\]\n\[red\]\n\[\*\]\n$/,
  );
  assert.equal(await agent.results('p/warm/out'), cold);
  assert.is((await workers('warm')).length, 1);
});

test('a worker is replaced after a failure or a timeout, keeps nothing running, and leaves when idle', async (context) => {
  const script = `case $(cat ${IN}) in
    fail) echo sorry >&2; exit 3;;
    hang) echo stuck; sleep 600;;
    litter) sleep 601 & echo x > ${IN};;
    esac; echo $(hostname) $(ps | grep -c 'slee[p] 601$') > ${OUT}`;
  const agent = await onDocker(context, { workerIdleMs: 3000 });
  await agent.apply(
    pipeline('p', [fileDrop(), shell('moody', 'drop', script, { warm: true, retries: 0, timeout: '3s' })]),
  );
  await agent.control.stop({ name: 'p' });
  const [litter] = await dropAll(agent, 'p/drop', ['litter', 'ok', 'fail', 'ok', 'hang', 'ok']);
  await agent.control.start({ name: 'p' });
  const runs = (await finalResults(agent, 'p/moody/out')).map((text) => text.trim().split(' '));
  assert.equal(
    runs.slice(1).map(([, sleepers]) => sleepers),
    ['0', '0', '0'],
  );
  assert.is(runs[0][0], runs[1][0]);
  assert.is(new Set(runs.map(([host]) => host)).size, 3);
  assert.equal(
    (await agent.json('failed')).map(({ reason, logTail }) => [reason, logTail]),
    [
      ['exited with code 3', ['sorry']],
      ['timed out after 3s', ['stuck']],
    ],
  );
  assert.is(await agent.run(['cat', litter]), 'litter');
  await until(async () => (await workers('moody')).length === 0, { what: 'the idle worker to leave' });
});

test('a restart of the agent or the engine costs warm runs no retry, and leaves no old worker', async (context) => {
  const agent = await onDocker(context);
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('copy', 'drop', `sleep 0.2; cp ${IN} ${OUT}`, { warm: true, concurrency: 2, retries: 0 }),
    ]),
  );
  await dropAll(agent, 'p/drop', range(30));
  await untilTask(agent, 'p/copy', ({ published }) => published >= 2);
  const before = await workers('copy');
  await agent.restart();
  await untilTask(agent, 'p/copy', ({ published }) => published >= 14);
  await engine.restart();
  assert.equal(await finalResults(agent, 'p/copy/out', 100_000), range(30).map(String));
  await until(async () => (await workers('copy')).every((id) => !before.includes(id)));
});

test('an image without a shell gets a clear error', async (context) => {
  const folder = tempDir(context, { 'root/readme': 'nothing to run' });
  await runProgram('tar', ['-C', `${folder}/root`, '-cf', `${folder}/bare.tar`, '.']);
  await docker('import', `${folder}/bare.tar`, 'bare:1');
  const agent = await onDocker(context);
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('bare', 'drop', '', {
        warm: true,
        retries: 0,
        executor: { image: 'bare:1', command: ['/tool'] },
      }),
    ]),
  );
  await agent.drop('p/drop', 'a');
  assert.match(
    (await untilTask(agent, 'p/bare', ({ failed }) => failed === 1)).reason,
    'warm: true needs /bin/sh, which the image bare:1 lacks',
  );
});

test('warm host processes work too, within the limit on runs, which starves no task', async (context) => {
  const folder = tempDir(context);
  const agent = await startPipelineAgent(context, { settings: { pipelines: { maxRuns: 2 } } });
  const busy = `echo >> ${folder}/begun; until [ -e ${folder}/go ]; do sleep 0.05; done; cp ${IN} ${OUT}`;
  const count = `wc -l < ${folder}/begun > ${OUT}`;
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      fileDrop('other'),
      shell('busy', 'drop', busy, { warm: true, concurrency: 6 }),
      shell('count', 'other', count),
    ]),
  );
  await dropAll(agent, 'p/drop', range(8));
  await untilTask(agent, 'p/busy', ({ executing }) => executing === 6);
  await until(async () => await runProgram('cat', [`${folder}/begun`]).then(() => true));
  await dropAll(agent, 'p/other', range(3));
  await untilTask(agent, 'p/count', ({ published }) => published === 3);
  assert.ok((await agent.results('p/count/out')).every((begun) => Number(begun) <= 2));
  writeFileSync(`${folder}/go`, '');
  assert.equal(await finalResults(agent, 'p/busy/out'), range(8).map(String));
});

test('a cached task reuses a result with true lineage, and says why it did not', async (context) => {
  await importBusybox('moving:1', { files: { version: 'one' } });
  const agent = await onDocker(context);
  const manifest = (env = []) =>
    pipeline('p', [
      fileDrop(),
      shell('stamp', 'drop', `cat /version /proc/sys/kernel/random/uuid > ${OUT}`, {
        cache: true,
        warm: true,
        executor: { image: 'moving:1', env },
      }),
    ]);
  const send = async (text) => {
    const id = await agent.drop('p/drop', text);
    const result = (await finalResults(agent, 'p/stamp/out')).at(-1);
    return { id, result, why: await agent.run(['why', 'p/stamp']) };
  };
  await agent.apply(manifest());
  const first = await send('a');
  assert.match(first.why, 'no earlier run had these input contents');
  const again = await send('a');
  assert.is(again.result, first.result);
  const value = (await agent.json('values', 'p/stamp/out'))[1];
  assert.equal([value.inputs, value.run.cached], [{ in: [again.id] }, true]);
  assert.is.not((await send('b')).result, first.result);

  await importBusybox('moving:1', { files: { version: 'two' } });
  const moved = await send('a');
  assert.match(moved.result, /^two/);
  assert.match(moved.why, 'the image differed');
  await agent.apply(manifest([{ name: 'A', value: '1' }]));
  const changed = await send('a');
  assert.match(changed.why, 'the environment differed');
  await agent.run(['replay', 'p/stamp', changed.id]);
  assert.is.not((await finalResults(agent, 'p/stamp/out')).at(-1), changed.result);
});

test.run();
