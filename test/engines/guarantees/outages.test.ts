import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { docker, engine, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { activatedSocket } from '../../support/guarantees/activated-socket.ts';
import { all, containers, HOLD, release, runOf } from '../../support/guarantees/helpers.ts';
import { smallDisk } from '../../support/guarantees/small-disk.ts';
import { restartStockEngine } from '../../support/guarantees/stock-engine.ts';

const NATS_OUTAGE_MS = 1000 * Number(process.env.NATS_OUTAGE_SECONDS ?? 5);

const test = suite('outages', { needs: ['docker', 'nats'], timeoutMs: 150_000 + NATS_OUTAGE_MS });

/** With no retries, an outage that was counted as a failure would set the snapshot aside. */
const held = (name: string, fields = {}) =>
  shell(name, 'drop', `trap 'exit 143' TERM; if grep -q held ${IN}; then ${HOLD}; fi; cat ${IN} > ${OUT}`, {
    retries: 0,
    ...fields,
  });
const TASKS = ['cold', 'warm'];
const manifest = pipeline('p', [fileDrop(), held('cold'), held('warm', { warm: true })]);

/** A warm worker's container runs before its job does. */
function holding(agent) {
  const holds = async (task) => {
    const container = await runOf(agent, task);
    await until(async () => (await docker('top', container)).includes('/tmp/go'), { intervalMs: 100 });
    return container;
  };
  return Promise.all(TASKS.map(holds));
}

/** Releases whatever runs, until both tasks have these results and nothing is set aside. */
async function assertResults(agent, expected: string[]) {
  await until(
    async () => {
      const running = (await docker('ps', '--quiet')).split('\n').filter(Boolean);
      await Promise.allSettled(running.map(release));
      const [, ...tasks] = (await agent.status()).pipelines[0].tasks;
      return tasks.every(({ published, failed }) => published + failed >= expected.length);
    },
    { what: 'the results', timeoutMs: 100_000, intervalMs: 300 },
  );
  assert.equal(await all(agent.control.failed({})), []);
  for (const task of TASKS) assert.equal(await finalResults(agent, `p/${task}/out`), expected);
}

test('a run that outlasts every deadline and recheck executes once', async (context) => {
  const shortMs = 4000;
  const settings = {
    pipelines: { recheckMs: 200, callDeadlineMs: shortMs, payloadDeadlineMs: shortMs, workerIdleMs: 200 },
    docker: { recheckMs: 300, callTimeoutMs: shortMs },
    links: { requestMs: shortMs, pingMs: shortMs / 4, duplicateWindowMs: 100 },
  };
  const agent = await startPipelineAgent(context, { args: [], settings });
  await agent.apply(manifest);
  await agent.drop('p/drop', 'held');
  const before = await holding(agent);
  await sleep(shortMs + 1000);
  assert.equal(await holding(agent), before);
  await assertResults(agent, ['held']);
});

test('while NATS is down runs finish and uploads wait; then all goes on, with few log lines', async (context) => {
  const nats = await startNats(context);
  const settings = {
    links: { outageMs: 500, addMs: 1000 },
    pipelines: { requestDeadlineMs: 2 * NATS_OUTAGE_MS + 60_000 },
  };
  const agent = await startPipelineAgent(context, { args: ['--nats', nats.url], settings });
  await agent.apply(manifest);
  await agent.drop('p/drop', 'held');
  const runs = await holding(agent);
  const logged = agent.log().length;

  await nats.kill();
  await Promise.all(runs.map(release));
  const upload = agent.drop('p/drop', 'meanwhile');
  await untilTask(agent, 'p/cold', ({ reason }) => reason.includes('NATS'));
  await sleep(NATS_OUTAGE_MS);
  await nats.start();
  await upload;

  await assertResults(agent, ['held', 'meanwhile']);
  const lines = agent.log().slice(logged).trim().split('\n');
  assert.ok(lines.length <= 4, lines.join('\n'));
});

test('runs that die while the engine is down cost no retry', async (context) => {
  const agent = await startPipelineAgent(context, { args: [] });
  await agent.apply(manifest);
  await agent.drop('p/drop', 'held');
  const pids = await docker('inspect', '--format', '{{.State.Pid}}', ...(await holding(agent)));
  await engine.kill();
  for (const pid of pids.split('\n')) process.kill(Number(pid), 'SIGKILL');
  await engine.start();
  await assertResults(agent, ['held']);
});

test('runs that the engine stops as it restarts cost no retry, though no call to it fails', async (context) => {
  const env = { DOCKER_HOST: await activatedSocket(context) };
  const agent = await startPipelineAgent(context, { args: [], env });
  await agent.apply(manifest);
  await agent.drop('p/drop', 'held');
  await holding(agent);
  await restartStockEngine();
  await assertResults(agent, ['held']);
});

test('a low disk pauses intake with its reason, and a full one costs no retry', async (context) => {
  const disk = smallDisk(context);
  const agent = await startPipelineAgent(context, { args: [], stateDir: disk.stateDir });
  context.defer(disk.free);
  await agent.apply(manifest);
  const large = `held ${'x'.repeat(100_000)}`;
  await agent.drop('p/drop', large);
  const runs = await holding(agent);

  disk.leave(2 ** 20);
  const refusal = await agent.drop('p/drop', 'refused').catch(String);
  assert.match(refusal, /503.*intake is paused: the disk has .* free, and needs 3\.2 MiB/);
  await untilTask(agent, 'p/drop', ({ reason }) => reason.startsWith('intake is paused'));

  disk.free();
  disk.fill();
  await Promise.all(runs.map(release));
  await untilTask(agent, 'p/cold', ({ reason, failed }) => failed || reason);
  // The worker's folder makes room as it goes, so its next attempt may already be under way.
  await until(async () => !(await containers(agent, 'status=running')).includes(runs[1]));
  disk.free();
  await agent.drop('p/drop', 'later', { 'Idempotency-Key': 'later' });
  await assertResults(agent, [large, 'later']);
});

test.run();
