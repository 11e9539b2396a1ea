import { setTimeout as sleep } from 'node:timers/promises';
import { nanos } from 'nats';
import * as assert from 'uvu/assert';
import {
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
} from '../../support/pipelines.ts';
import { docker, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import {
  all,
  containers,
  HOLD,
  plainClient,
  release,
  runOf,
  split,
  valuesOf,
  workFolders,
} from '../../support/guarantees/helpers.ts';
import { startTap } from '../../support/guarantees/tap.ts';

const DUPLICATE_WINDOW_MS = 100;

const test = suite('an agent that is killed', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

test.before(async (context) => {
  const nats = await startNats(context);
  context.tap = await startTap(context, nats.port);
  context.client = await plainClient(context, nats);
  context.manager = await context.client.jetstreamManager();
  context.agent = await startPipelineAgent(context, { args: ['--nats', context.tap.url] });
  context.since = String(Date.now() / 1000);
  context.sent = [];
  const script = `if [ $(cat ${IN}) = held ]; then ${HOLD}; fi; cp ${IN} ${OUT}; cp ${IN} {{.outputs.copy.path}}`;
  const work = shell('work', 'drop', script, { retries: 0, outputs: [{ name: 'out' }, { name: 'copy' }] });
  await context.agent.apply(
    pipeline('p', [fileDrop(), work, split('a', 'work'), split('b', 'work')]),
    '--wait',
  );
  const streams: any[] = await all(context.manager.streams.list());
  context.journal = streams.find(({ config }) => config.name.includes('_work_journal_')).config.subjects[0];
});

async function send({ client, sent }: any, body: string) {
  await client.jetstream().publish('troupe.in.p.drop.out', body);
  sent.push(body);
}

/** Starts it again once JetStream has forgotten every message id, and checks all that was sent so far. */
async function recover({ agent, manager, sent, since }: any) {
  for (const { config } of await all<any>(manager.streams.list()))
    await manager.streams.update(config.name, { duplicate_window: nanos(DUPLICATE_WINDOW_MS) });
  await sleep(3 * DUPLICATE_WINDOW_MS);
  await agent.start();

  for (const output of ['work/out', 'work/copy', 'a/out', 'b/out'])
    assert.equal(await finalResults(agent, `p/${output}`), sent, output);
  assert.equal(
    (await valuesOf(agent, 'p/work')).map(({ inputs }) => inputs.in),
    (await valuesOf(agent, 'p/drop')).map(({ id }) => [id]),
  );
  await until(async () => (await containers(agent)).length + workFolders(agent).length === 0);
  const period = ['--since', since, '--until', String(Date.now() / 1000)];
  const starts = await docker('events', ...period, '--filter', 'event=start', '--format', '{{.Action}}');
  assert.is(starts.split('\n').length, sent.length, 'each run was adopted, not repeated');
}

const entry = (holds: (snapshot: any) => boolean) => (context, number: number) => (subject, body) => {
  if (subject !== context.journal) return false;
  const { lastSnapshot, open } = JSON.parse(body);
  return lastSnapshot === number && holds(open.find((snapshot) => snapshot.number === number));
};

const steps = {
  cut: entry((snapshot) => snapshot !== undefined),
  commit: entry((snapshot) => snapshot?.outcome !== undefined),
  // The first of two outputs, so that "after" is also between them.
  publish: () => (subject, body) =>
    /^troupe\.store\..*\.values$/.test(subject) && JSON.parse(body).task === 'work',
  release: entry((snapshot) => snapshot === undefined),
};

for (const [step, messageOf] of Object.entries(steps)) {
  for (const delivered of [false, true]) {
    test(`just ${delivered ? 'after' : 'before'} the ${step} gives one result`, async (context) => {
      const reached = context.tap.at({ delivered, chooses: messageOf(context, context.sent.length + 1) });
      // The tap may spring before an upload could be answered, so the value goes straight to the server.
      await send(context, `${step}-${delivered}`);
      await reached;
      await context.agent.kill();
      await recover(context);
    });
  }
}

test('while the executor runs gives one result', async (context) => {
  await send(context, 'held');
  const container = await runOf(context.agent, 'work');
  await context.agent.kill();
  await release(container);
  await docker('wait', container);
  await recover(context);
});

test.run();
