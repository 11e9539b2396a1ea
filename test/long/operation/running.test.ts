import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { listenHttp } from '../../../adapters/http/index.ts';
import { createMetrics } from '../../../adapters/metrics/index.ts';
import { collect, isAlive } from '../../support/shell/helpers.ts';
import { startTestAgent, troupe } from '../../support/agent.ts';
import {
  dropAll,
  fileDrop,
  finalResults,
  IN,
  OUT,
  pipeline,
  shell,
  startPipelineAgent,
  untilTask,
} from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('a running agent', { needs: ['nats'], timeoutMs: 120_000 });

const exec = (name, script) => ({ name, spec: { execs: [{ name, command: 'sh', args: ['-c', script] }] } });

function samples(text: string): Map<string, number> {
  return new Map(
    [...text.matchAll(/^([^#].*) (\S+)$/gm)].map(([, series, value]) => [series, Number(value)]),
  );
}
const scrape = async ({ url }) => samples(await (await fetch(`${url}/metrics`)).text());

test('/metrics has states, restarts, work and failures from before the first scrape, and forgets what is deleted', async (context) => {
  const agent = await startPipelineAgent(context);
  const mark = join(tempDir(context), 'crashed');
  await agent.apply(exec('web', `[ -e ${mark} ] && exec sleep 600; touch ${mark}; exit 1`));
  await agent.apply(pipeline('p', [fileDrop(), shell('t', 'drop', `grep good ${IN} > ${OUT} && sleep 0.1`)]));
  await dropAll(agent, 'p/drop', ['good', 'bad', 'good too']);
  await finalResults(agent, 'p/t/out');
  await agent.control.stop({ name: 'p' });
  await dropAll(agent, 'p/drop', ['waits']);
  await untilTask(agent, 'p/t', ({ backlog }) => backlog === 1);
  await agent.untilStatus(({ applications: [web] }) => web.restarts === 1 && web.state === 'running');

  const seen = await scrape(agent);
  const task = 'pipeline="p",task="t"';
  const expected = {
    'troupe_application_state{application="web",state="running"}': 1,
    'troupe_application_state{application="web",state="failed"}': 0,
    'troupe_application_restarts_total{application="web"}': 1,
    [`troupe_task_backlog{${task}}`]: 1,
    [`troupe_task_executing{${task}}`]: 0,
    [`troupe_task_published_total{${task}}`]: 2,
    [`troupe_task_set_aside{${task}}`]: 1,
    [`troupe_task_failures_total{${task}}`]: 3,
    [`troupe_task_run_seconds_count{${task}}`]: 2,
    [`troupe_task_run_seconds_bucket{le="0.01",${task}}`]: 0,
    'troupe_unreachable{dependency="nats"}': 0,
  };
  assert.equal(Object.fromEntries(Object.keys(expected).map((key) => [key, seen.get(key)])), expected);
  assert.ok(seen.get('process_resident_memory_bytes'));

  await agent.control.down({});
  assert.equal(
    [...(await scrape(agent)).keys()].filter((series) => /"(web|p)"/.test(series)),
    [],
  );
});

test('after a restart a count is absent until it is known, and never 0', async (context) => {
  const nats = await startNats(context);
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--nats', nats.url] });
  await agent.apply(pipeline('p', [fileDrop()]));
  for (const body of ['a', 'b']) await agent.drop('p/drop', body);
  const count = async () =>
    (await scrape(agent)).get('troupe_task_published_total{pipeline="p",task="drop"}');
  await until(async () => (await count()) === 2);
  await agent.kill();
  nats.freeze();
  await agent.start();
  await until(async () => (await agent.status()).pipelines.length === 1);
  assert.is(await count(), undefined);
  nats.thaw();
  assert.is(await until(async () => (await count())?.toString()), '2');

  const applications = [{ name: 'web', state: 'pending', restarts: 0, uncounted: true }] as any;
  const text = await createMetrics().scrape({ applications, pipelines: [], errors: [] });
  assert.equal([/^troupe_application_state\{/m.test(text), /restarts_total\{/.test(text)], [true, false]);
});

test('metrics lose no event however late the first scrape comes', async () => {
  const metrics = createMetrics();
  for (let count = 0; count < 3000; count++)
    metrics.hear({ time: '', type: 'any', level: 'warn', message: '' });
  const text = await metrics.scrape({ applications: [], pipelines: [], errors: [] });
  assert.is(samples(text).get('troupe_events_total{level="warn"}'), 3000);
});

test('off loopback, /metrics needs the token', async (context) => {
  const options = {
    host: '0.0.0.0',
    port: 0,
    token: 't',
    allowedHosts: [],
    maxUploadBytes: 1,
    metrics: async () => 'up 1',
  };
  const listener = await listenHttp({} as any, options);
  context.defer(() => listener.close());
  const url = `http://127.0.0.1:${new URL(listener.url).port}/metrics`;
  assert.is((await fetch(url)).status, 401);
  assert.is(await (await fetch(url, { headers: { authorization: 'Bearer t' } })).text(), 'up 1');
});

test('/healthz says when NATS is gone and when it is back, and no backlog reads as 0 meanwhile', async (context) => {
  const nats = await startNats(context);
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--nats', nats.url] });
  await agent.apply(pipeline('p', [fileDrop()]));
  const health = async () => (await fetch(`${agent.url}/healthz`)).json();
  assert.equal(await health(), { status: 'ok' });
  await nats.kill();
  await until(async () => (await health()).status !== 'ok');
  assert.equal(await health(), { status: 'degraded', unreachable: ['nats'] });
  const seen = await scrape(agent);
  assert.is(seen.get('troupe_unreachable{dependency="nats"}'), 1);
  assert.not.ok(seen.has('troupe_task_backlog{pipeline="p",task="drop"}'));
  await nats.start();
  await until(async () => (await health()).status === 'ok');
});

test('SIGTERM amid a run and an upload ends it cleanly: the run counts once, and half an upload never', async (context) => {
  const agent = await startPipelineAgent(context);
  const marks = tempDir(context);
  const script = `echo run >> ${marks}/runs; until [ -e ${marks}/go ]; do sleep 0.1; done; cp ${IN} ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('t', 'drop', script)]));
  await agent.drop('p/drop', 'whole');
  const upload = request(`${agent.url}/drop/p/drop`, { method: 'POST' });
  const answer = new Promise((resolve) =>
    upload.on('response', ({ statusCode }) => resolve(statusCode)).on('error', resolve),
  );
  upload.write('half');
  await until(() => existsSync(`${marks}/runs`));
  const server = JSON.parse(readFileSync(join(agent.stateDir, 'nats/server.json'), 'utf8')).process.pid;

  assert.is(await agent.stop(), 0);
  assert.is.not(await answer, 200);
  assert.not.ok(isAlive(server));
  writeFileSync(`${marks}/go`, '');
  await agent.start();
  assert.equal(await finalResults(agent, 'p/t/out'), ['whole']);
  assert.is(readFileSync(`${marks}/runs`, 'utf8'), 'run\n');
});

test('--max-runs caps the runs at once', async (context) => {
  const agent = await startPipelineAgent(context, { args: ['--runtime', 'process', '--max-runs', '1'] });
  const lock = join(tempDir(context), 'lock');
  const script = `mkdir ${lock} && sleep 0.3 && rmdir ${lock} && cp ${IN} ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('t', 'drop', script, { concurrency: 4, retries: 0 })]));
  await dropAll(agent, 'p/drop', [1, 2, 3, 4]);
  assert.equal(await finalResults(agent, 'p/t/out'), ['1', '2', '3', '4']);
});

test('logs --follow shows lines as they are written', async (context) => {
  const agent = await startTestAgent(context);
  const go = join(tempDir(context), 'go');
  await agent.apply(
    exec('talker', `echo first; until [ -e ${go} ]; do sleep 0.1; done; echo second; exec sleep 600`),
    '--wait',
  );
  const following = agent.spawn(['logs', '--follow', 'talker']);
  await until(() => following.stdout().includes('first'));
  writeFileSync(go, '');
  await until(() => following.stdout().includes('second'));
  assert.equal([following.stdout(), following.child.exitCode], ['talker | first\ntalker | second\n', null]);
});

test('down keeps data, and down --purge does not', async (context) => {
  const agent = await startPipelineAgent(context);
  const manifest = pipeline('p', [fileDrop()]);
  await agent.apply(manifest);
  await agent.drop('p/drop', 'kept');
  assert.equal(await finalResults(agent, 'p/drop/out'), ['kept']);
  await agent.run(['down']);
  await agent.apply(manifest);
  assert.equal(await agent.results('p/drop/out'), ['kept']);
  assert.is(await agent.run(['down', '--purge']), 'pipeline p deleted\n');
  await agent.apply(manifest);
  assert.equal(await agent.results('p/drop/out'), []);
});

test('try asks for --to when files could go in at two places, and sends them there', async (context) => {
  const tagged = (side) => [fileDrop(side), shell(`${side}Tag`, side, `(echo ${side}; cat ${IN}) > ${OUT}`)];
  const manifest = JSON.stringify(pipeline('p', [...tagged('left'), ...tagged('right')]));
  const cwd = tempDir(context, { 'p.json': manifest, 'in.txt': 'text' });
  const attempt = (...flags) =>
    troupe(['try', '--runtime', 'process', 'p.json', 'in.txt', ...flags], { cwd });
  const unsure = await attempt();
  assert.is(unsure.code, 1);
  assert.match(unsure.stderr, /--to, and one of: left\/out, .*right\/out/);
  const { code, stdout } = await attempt('--to', 'right/out');
  assert.equal([code, stdout], [0, 'right\ntext']);
});

test('paths may hold spaces, accents and quotes, also where a shell command does not quote its own', async (context) => {
  const manifest = JSON.stringify(pipeline('p', [fileDrop(), shell('t', 'drop', `cd / && cp ${IN} ${OUT}`)]));
  const folder = tempDir(context, { 'mes données/çà et là.json': manifest, 'résumé (1).txt': 'contenu' });
  const stateDir = join(folder, "l'état de $USER; é");
  const agent = await startPipelineAgent(context, {
    stateDir,
    args: ['--runtime', 'process', join(folder, 'mes données')],
  });
  await agent.run(['push', 'p/drop/out', 'résumé (1).txt'], { cwd: folder });
  assert.equal(await finalResults(agent, 'p/t/out'), ['contenu']);
  const [pushed] = await collect(
    agent.control.values({ of: { pipeline: 'p', task: 'drop', output: 'out' } }),
  );
  assert.is(pushed.name, 'résumé (1).txt');
});

test.run();
