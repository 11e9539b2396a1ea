import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { device, idler, idsOf, inspect, manifest, stage } from '../../support/applications/device.ts';
import { type DockerCall, EVENTS } from '../../support/docker-proxy.ts';
import { docker } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('stacks on Docker', { needs: ['docker'], timeoutMs: 480_000 });

/** Each container writes what it does into one file. */
function shop(context) {
  const folder = tempDir(context, { log: '' });
  const volumes = [`${folder}:/marks`];
  const mark = (text: string) => `echo ${text} >> /marks/log`;
  const version = (n: number, migration = 'true') =>
    manifest(
      'shop',
      [
        {
          ...idler({ name: 'web', volumes, ...stage(n), dependsOn: { migrate: 'completed' } }),
          args: ['-c', `trap "${mark(`stop ${n}`)}; exit 0" TERM; ${mark(`web ${n}`)}; sleep 3600 & wait`],
        },
        {
          ...idler({ name: 'migrate', volumes, job: true, dependsOn: { db: 'healthy' } }),
          args: ['-c', `${migration} && ${mark(`migrate ${n}`)}`],
        },
        idler(
          { name: 'db', volumes, healthCheck: { tcp: 5432, startPeriod: '20s', interval: '1m' } },
          `sleep 1; ${mark('db')}; httpd -p 5432`,
        ),
      ],
      { rollback: true },
    );
  return { version, marks: () => readFileSync(join(folder, 'log'), 'utf8').trim().split('\n') };
}
const settings = { applications: { probationMs: 200 } };
const dbId = () => idsOf('shop', '--filter', 'label=troupe.container=db');

test('they start in order, an edit leaves the database alone, and a migration that fails late rolls back', async (context) => {
  const { version, marks } = shop(context);
  const { agent, deploy, statusOf } = await device(context, { settings });
  await deploy(version(1));
  const db = await dbId();
  await deploy(version(2));
  assert.equal(
    [marks(), (await statusOf('shop'))?.state],
    [['db', 'migrate 1', 'web 1', 'stop 1', 'migrate 2', 'web 2'], 'running'],
  );

  const failure = await deploy(version(3, `sleep ${process.env.MIGRATION_SECONDS ?? 3}; false`)).catch(
    String,
  );
  assert.match(failure, /rolled back: migrate exited with code 1/);
  await agent.untilStatus(({ applications }) => applications[0].state === 'running');
  assert.equal([marks().slice(6), await dbId()], [['stop 2', 'web 2'], db]);
});

/** A call without the ids and tags that differ from one update to the next. */
const kindOf = ({ line }: DockerCall) =>
  line.replace(/(containers|images|networks)\/(?!json$|create$).*?(?=\/[a-z]+$|$)/, '$1/ID');

test('killed after each engine call of a partial update in turn, the agent ends right', async (context) => {
  const { version, marks } = shop(context);
  const { agent, proxy, deploy } = await device(context, { settings });
  await deploy(version(0));
  const [db, before] = [await dbId(), proxy.calls.length];
  await deploy(version(1));
  const rehearsed = proxy.calls
    .slice(before)
    .map(kindOf)
    .filter((kind) => !EVENTS.test(kind));
  // Calls that only look leave the engine as the change before them did, so few of them need a kill of their own.
  const chosen = [...rehearsed.entries()].filter(
    ([index, kind]) => process.env.EVERY_CALL || !kind.startsWith('GET') || index % 8 === 0,
  );

  let kills = 0;
  for (const [round, [index, kind]] of chosen.entries()) {
    const [n, from] = [round + 2, marks().length];
    let killed: Promise<void> | undefined;
    const nth = rehearsed.slice(0, index + 1).filter((each) => each === kind).length;
    const fault = proxy.afterCall(
      nth,
      () => (killed = agent.kill()),
      (call) => kindOf(call) === kind,
    );
    await deploy(version(n)).catch((error) => {
      if (!killed) throw error;
    });
    fault.clear();
    if (killed) {
      kills++;
      await killed;
      await agent.start();
      await agent.control.settled({ kind: 'Application', name: 'shop' });
    }
    assert.equal(
      [marks().slice(from), await dbId()],
      [[`stop ${n - 1}`, `migrate ${n}`, `web ${n}`], db],
      `after ${kind}`,
    );
    assert.is((await idsOf('shop', '--all')).length, 3);
  }
  assert.ok(kills >= 8, `only ${kills} kills`);
});

test('a proxy reaches two other applications by name, and their network goes with the last', async (context) => {
  const { agent, deploy } = await device(context);
  const on = { networks: ['edge'] };
  for (const name of ['wiki', 'blog'])
    await deploy(manifest(name, [idler(on, `echo ${name} > /tmp/index.html; httpd -h /tmp`)]));
  const proxy = await deploy(manifest('proxy', [idler(on)]));
  assert.is(
    await docker('exec', proxy, 'sh', '-c', 'echo $(wget -qO- wiki; wget -qO- main.blog)'),
    'wiki blog',
  );

  const isThere = async () =>
    (await docker('network', 'ls', '--format={{.Name}}')).split('\n').includes('edge');
  for (const [name, stays] of [
    ['wiki', true],
    ['proxy', true],
    ['blog', false],
  ] as const) {
    await agent.control.delete({ name });
    assert.is(await isThere(), stays);
  }
});

test('our own new fields reach the engine, and a schedule runs', async (context) => {
  const { deploy, told } = await device(context);
  const fields = {
    cpus: 0.5,
    labels: { team: 'a' },
    stopSignal: 'SIGTERM',
    readOnly: true,
    extraHosts: ['old:192.0.2.4'],
  };
  const tick = { ...idler({ name: 'tick', schedule: '*/2 * * * * *' }), args: ['-c', 'true'] };
  await deploy(manifest('web', [idler(fields), tick]));
  const { Config, HostConfig } = await inspect(
    (await idsOf('web', '--filter', 'label=troupe.container=main'))[0],
  );
  assert.equal(
    [
      HostConfig.NanoCpus,
      Config.Labels.team,
      Config.StopSignal,
      HostConfig.ReadonlyRootfs,
      HostConfig.ExtraHosts,
    ],
    [5e8, 'a', 'SIGTERM', true, ['old:192.0.2.4']],
  );
  await until(async () => (await told('application.exited')).length >= 2);
});

test.run();
