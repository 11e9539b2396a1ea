import { join } from 'node:path';
import { promisify } from 'node:util';
import { Server, ServerCredentials, type ServiceDefinition, status } from '@grpc/grpc-js';
import * as assert from 'uvu/assert';
import { loadDefinitions } from '../../../adapters/grpc/definitions.ts';
import { spawnTroupe, troupe } from '../../support/agent.ts';
import { fileDrop, finalResults, IN, OUT, pipeline, shell, taskStatus } from '../../support/pipelines.ts';
import { startNats } from '../../support/rig.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { ownersOf, QUICK, startTaskAgent } from '../../support/fleet/fleet.ts';

const test = suite('troupe task', { needs: ['nats'] });

function manifestFile(scope: Scope): string {
  const tasks = [fileDrop(), shell('upper', 'drop', `tr a-z A-Z < ${IN} > ${OUT}`)];
  return join(tempDir(scope, { 'shout.json': JSON.stringify(pipeline('shout', tasks)) }), 'shout.json');
}

/** Stands in for Koalja's pipeline agent. */
async function startKoalja(scope: Scope) {
  const koalja = { address: '', isOpen: false, refused: 0, registered: [] as any[], statistics: [] as any[] };
  const definitions = loadDefinitions(['pipeline.proto', 'tracking.proto']);
  const server = new Server();
  server.addService(definitions['pipeline.AgentRegistry'] as ServiceDefinition, {
    RegisterTask({ request }, answer) {
      if (koalja.isOpen) koalja.registered.push(request);
      else koalja.refused++;
      answer(koalja.isOpen ? null : { code: status.UNAVAILABLE, details: 'not yet' }, {});
    },
  });
  server.addService(definitions['tracking.StatisticsSink'] as ServiceDefinition, {
    PublishTaskStatistics({ request }, answer) {
      koalja.statistics.push(request);
      answer(null, {});
    },
  });
  const port = await promisify(server.bindAsync.bind(server))(
    '127.0.0.1:0',
    ServerCredentials.createInsecure(),
  );
  scope.defer(() => server.forceShutdown());
  return Object.assign(koalja, { address: `127.0.0.1:${port}` });
}

test('it works only once it has registered, registers again, and sends statistics', async (context) => {
  const [nats, koalja] = await Promise.all([startNats(context), startKoalja(context)]);
  const options = {
    args: ['--runtime=process', '--nats', nats.url, '--fleet=shouters', manifestFile(context)],
    settings: { fleet: { ...QUICK, registerMs: 300, heartbeatMs: 300 } },
  };
  const env = {
    KOALJA_AGENT_REGISTRY_ADDRESS: koalja.address,
    KOALJA_STATISTICS_SINK_ADDRESS: koalja.address,
    KOALJA_DNS_NAME: 'upper.example',
    KOALJA_API_PORT: '6275',
  };
  const [drop, upper] = await Promise.all([
    startTaskAgent(context, 'shout/drop', options),
    startTaskAgent(context, 'shout/upper', { ...options, env }),
  ]);
  await drop.drop('shout/drop', 'one');
  await drop.drop('shout/drop', 'two');
  await until(async () => (await taskStatus(drop, 'shout/upper'))?.backlog === 2 && koalja.refused >= 5);
  assert.equal(await ownersOf(drop, 'shout'), { drop: drop.name, upper: undefined });
  assert.match(upper.log(), /could not register with Koalja.*not yet/);
  assert.equal(koalja.statistics, []);

  koalja.isOpen = true;
  assert.equal(await finalResults(drop, 'shout/upper/out'), ['ONE', 'TWO']);
  assert.equal(await ownersOf(drop, 'shout'), { drop: drop.name, upper: upper.name });
  await until(() => koalja.registered.length >= 3);
  assert.is(koalja.registered[2].TaskName, 'upper');
  assert.match(koalja.registered[2].URI, /^task:\/\/upper\.example:6275\/[0-9a-f]+$/);
  const last = await until(() => koalja.statistics.find((each) => each.snapshots_succeeded === 2));
  assert.equal([last.name, last.uri, last.snapshots_failed], ['upper', koalja.registered[2].URI, 0]);
  const [[input], [output]] = [last.inputs, last.outputs];
  assert.equal([input.name, input.annotatedvalues_received, input.annotatedvalues_processed], ['in', 2, 2]);
  assert.equal([output.name, output.annotatedvalues_published], ['out', 2]);

  const inNats = async () =>
    (await drop.control.fleetStatus({ fleet: 'shouters' })).devices.find(({ name }) => name === upper.name);
  const { lastSeen } = await until(async () => {
    const device = await inNats();
    return String(device?.tasks) === 'shout/upper' && device;
  });
  await until(async () => ((await inNats())?.lastSeen ?? '') > lastSeen);
});

test('it says what it lacks, and waits for a NATS that is not up yet', async (context) => {
  const nats = await startNats(context);
  const args = ['--runtime=process', '--nats', nats.url, manifestFile(context)];
  const attempt = (KOALJA_PIPELINE_NAME: string, KOALJA_TASK_NAME: string) =>
    troupe(['task', ...args], { env: { KOALJA_PIPELINE_NAME, KOALJA_TASK_NAME } });
  const outcomes = await Promise.all([
    attempt('shout', ''),
    attempt('shoot', 'upper'),
    attempt('shout', 'up'),
  ]);
  assert.equal(
    outcomes.map(({ code }) => code),
    [2, 1, 1],
  );
  assert.match(outcomes[0].stderr, 'needs KOALJA_TASK_NAME');
  assert.match(outcomes[1].stderr, 'no valid pipeline named "shoot"');
  assert.match(outcomes[2].stderr, 'has no task "up" (KOALJA_TASK_NAME); it has drop, upper');

  await nats.kill();
  const early = spawnTroupe(['task', ...args, '--state-dir', join(tempDir(context), 'state')], {
    env: { KOALJA_PIPELINE_NAME: 'shout', KOALJA_TASK_NAME: 'upper' },
  });
  context.defer(() => early.child.kill('SIGKILL'));
  await until(() => early.stderr().includes('waits to start'));
  await nats.start();
  await until(() => early.stderr().includes('task.owned'));
  early.child.kill('SIGTERM');
  assert.is((await early.ended).code, 0);
});

test.run();
