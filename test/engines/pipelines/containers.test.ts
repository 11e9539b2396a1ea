import { readdirSync } from 'node:fs';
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
  untilTask,
} from '../../support/pipelines.ts';
import { docker, engine, registry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('pipelines in containers', { needs: ['docker', 'nats'], timeoutMs: 150_000 });
const startAgent = (context) => startPipelineAgent(context, { args: [] });

async function containers(agent, ...filters) {
  const all = [`label=troupe.agent=${agent.name}`, ...filters].flatMap((filter) => ['--filter', filter]);
  return (await docker('ps', '--all', '--quiet', ...all)).split('\n').filter(Boolean);
}

test('after kill -9 amid 20 uploads, the application keeps its container and each accepted upload has one result', async (context) => {
  const agent = await startAgent(context);
  await agent.apply(
    {
      name: 'web',
      spec: {
        containers: [{ name: 'web', image: 'busybox:latest', args: ['httpd', '-f'], stopGracePeriod: '0s' }],
      },
    },
    '--wait',
  );
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('uniq', 'drop', `uniq ${IN} > ${OUT}`),
      shell('count', 'uniq', `wc -l < ${IN} > ${OUT}`),
    ]),
  );
  const before = await containers(agent, 'label=troupe.application=web');
  const fileOf = (n) =>
    range(n)
      .map((line) => `${line}\n${line}\n`)
      .join('');

  for (const n of range(10)) await agent.drop('p/drop', fileOf(n));
  await untilTask(agent, 'p/count', ({ executing }) => executing > 0);
  const send = (n) => agent.drop('p/drop', fileOf(n), { 'Idempotency-Key': `file ${n}` });
  const cutOff = send(11).catch(() => {});
  await agent.restart();
  await cutOff;
  for (const n of range(20).slice(10)) await send(n);

  assert.equal((await finalResults(agent, 'p/count/out', 130_000)).map(Number), range(20));
  assert.equal(await containers(agent, 'label=troupe.application=web'), before);
  await until(async () => (await containers(agent, 'label=troupe.pipeline=p')).length === 0, {
    what: 'the collector',
  });
  await until(() =>
    readdirSync(join(agent.stateDir, 'files'), { recursive: true }).every(
      (path) => !path.includes('outputs'),
    ),
  );
});

test("a run sees Koalja's paths and its container's settings, cannot change its input, and may leave a folder", async (context) => {
  const agent = await startAgent(context);
  const script = `mkdir ${OUT}; echo ${IN} ${OUT} $COLOUR $(id -u) $PWD > ${OUT}/facts; echo spoilt > ${IN} || echo read-only >> ${OUT}/facts`;
  const executor = {
    env: [{ name: 'COLOUR', value: 'red' }],
    workingDir: '/tmp',
    securityContext: { runAsUser: 1234 },
  };
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('look', 'drop', script, { executor }),
      shell('read', 'look', `cp ${IN}/facts ${OUT}`),
    ]),
  );
  const id = await agent.drop('p/drop', 'original');
  const [facts] = await finalResults(agent, 'p/read/out');
  assert.match(
    facts,
    /^\/koalja\/inputs\/in\/0\/output\/upload-\w{6} \/koalja\/outputs\/out\/output red 1234 \/tmp\nread-only\n$/,
  );
  assert.is(await agent.run(['cat', id]), 'original');
  const [{ run }] = await agent.json('values', 'p/read/out');
  assert.is(run.imageId, await docker('image', 'inspect', '--format', '{{.Id}}', 'busybox'));
});

test('a run outlives the agent and the engine, and is adopted at no cost in retries', async (context) => {
  const agent = await startAgent(context);
  const script = `until [ -e /tmp/go ]; do sleep 0.1; done; hostname > ${OUT}`;
  await agent.apply(pipeline('p', [fileDrop(), shell('wait', 'drop', script, { retries: 0 })]));
  await agent.drop('p/drop', 'a');
  const id = await until(async () => (await containers(agent, 'status=running'))[0]);
  await agent.restart();
  await engine.stop();
  await agent.drop('p/drop', 'b');
  await untilTask(agent, 'p/wait', ({ reason }) => /docker|engine/i.test(reason));
  await engine.start();
  await until(() => docker('exec', id, 'touch', '/tmp/go').then(() => true));
  const next = await until(async () =>
    (await containers(agent, 'status=running')).find((other) => other !== id),
  );
  await docker('exec', next, 'touch', '/tmp/go').catch(() => {});
  assert.equal(await finalResults(agent, 'p/wait/out'), [`${id}\n`, `${next}\n`]);
});

test('the five newest failed containers of a task stay, and go with the pipeline', async (context) => {
  const agent = await startAgent(context);
  await agent.apply(
    pipeline('p', [fileDrop(), shell('fail', 'drop', `cat ${IN}; echo; exit 1`, { retries: 0 })]),
  );
  await dropAll(agent, 'p/drop', range(7));
  await untilTask(agent, 'p/fail', ({ failed }) => failed === 7, 100_000);
  await agent.restart();
  await until(async () => (await containers(agent, 'label=troupe.task=fail')).length === 5);
  assert.equal((await agent.run(['logs', 'p/fail'])).match(/\d$/gm), ['3', '4', '5', '6', '7']);
  await agent.run(['delete', 'p']);
  assert.equal(await containers(agent), []);
});

test('a missing image and a bad command fail with their reasons', async (context) => {
  const agent = await startAgent(context);
  const broken = (name, executor) => shell(name, 'drop', 'true', { executor, retries: 0 });
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      broken('absent', { image: `${registry.address}/absent:1` }),
      broken('offline', { image: 'localhost:1/unreachable:1' }),
      broken('typo', { command: ['/bin/shh'] }),
    ]),
  );
  await agent.drop('p/drop', 'a');
  assert.match((await untilTask(agent, 'p/absent', ({ failed }) => failed === 1)).reason, 'absent:1');
  assert.match((await untilTask(agent, 'p/typo', ({ failed }) => failed === 1)).reason, '/bin/shh');
  await untilTask(agent, 'p/offline', ({ reason }) => reason.includes('unreachable:1'));
});

test('a Restart server is gone before the next starts, and REST and executors reach it by name', async (context) => {
  const agent = await startAgent(context);
  const since = String(Date.now() / 1000);
  const serve = shell(
    'serve',
    'model',
    `mkdir /www; cp ${IN} /www/index.html; exec httpd -f -p 9501 -h /www`,
    {
      launchPolicy: 'Restart',
      outputs: [],
      service: { ports: [{ name: 'http', port: 8501, localPort: 9501 }] },
    },
  );
  const url = 'http://{{.tasks.serve.service.name}}:8501/';
  const outputs = [{ name: 'out', ready: 'Auto', options: { url, method: 'GET' } }];
  const predict = {
    name: 'predict',
    type: 'REST',
    launchPolicy: 'Custom',
    inputs: [{ name: 'in', from: 'question' }],
    outputs,
  };
  const fetcher = shell('fetch', 'predict', `timeout 20 wget -q -O ${OUT} ${url}`);
  await agent.apply(pipeline('p', [fileDrop('model'), fileDrop('question'), serve, predict, fetcher]));

  await agent.drop('p/question', 'asked before there is a server');
  await agent.drop('p/model', 'one');
  await untilTask(agent, 'p/fetch', ({ published }) => published === 1);
  const [first] = await containers(agent, 'label=troupe.task=serve');
  await agent.restart();
  await agent.drop('p/model', 'two');
  await until(async () =>
    (await containers(agent, 'label=troupe.task=serve', 'status=running')).some((id) => id !== first),
  );
  await agent.drop('p/question', 'again');
  assert.equal(await finalResults(agent, 'p/fetch/out'), ['one', 'two']);
  assert.equal(await agent.results('p/predict/out'), ['one', 'two']);
  assert.equal(await agent.json('failed'), []);

  const filters = ['label=troupe.task=serve', 'event=start', 'event=die'].flatMap((filter) => [
    '--filter',
    filter,
  ]);
  const events = await docker(
    'events',
    '--since',
    since,
    '--until',
    String(Date.now() / 1000),
    '--format',
    '{{.Action}}',
    ...filters,
  );
  assert.equal(events.split('\n'), ['start', 'die', 'start']);

  await agent.run(['stop', 'p']);
  await until(async () => (await containers(agent, 'label=troupe.task=serve')).length === 0);
  await agent.run(['start', 'p']);
  await agent.drop('p/question', 'once more');
  assert.equal(await finalResults(agent, 'p/predict/out'), ['one', 'two', 'two']);
});

test('a cycle runs until its task publishes nothing more, even with the smallest backlog', async (context) => {
  const agent = await startPipelineAgent(context, { args: ['--backlog-limit', '1'] });
  const countDown = `n=$(cat ${IN}); if [ $n -gt 0 ]; then echo $((n - 1)); fi > ${OUT}`;
  const lines = {
    name: 'lines',
    type: 'FileSplit',
    inputs: [{ name: 'in', from: 'down' }],
    outputs: [{ name: 'out', ready: 'Auto' }],
  };
  await agent.apply(
    pipeline('p', [
      fileDrop(),
      shell('down', { in: 'drop', again: { from: 'lines', mergeInto: 'in' } }, countDown),
      lines,
    ]),
  );
  await agent.drop('p/drop', '3');
  assert.equal(await finalResults(agent, 'p/lines/out'), ['2', '1', '0']);
});

test('a source is launched again after a pause, and each exit with 0 publishes its output', async (context) => {
  const agent = await startPipelineAgent(context, {
    args: [],
    settings: { pipelines: { retryFirstMs: 50, retryLongestMs: 600_000 } },
  });
  await agent.apply(pipeline('p', [shell('tick', {}, `hostname > ${OUT}`)]));
  await untilTask(agent, 'p/tick', ({ published }) => published >= 3);
  await agent.run(['stop', 'p']);
  await until(async () => (await containers(agent)).length === 0);
  const hosts = await finalResults(agent, 'p/tick/out');
  assert.is(new Set(hosts).size, hosts.length);
});

test.run();
