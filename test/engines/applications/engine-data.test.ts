import { rmSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { device, idler, idsOf, inspect, manifest, stage } from '../../support/applications/device.ts';
import { reboot, stopContainers } from '../../support/applications/reboot.ts';
import { docker, engine, importBusybox } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite("applications' data and logs on Docker", { needs: ['docker'], timeoutMs: 180_000 });

const volumes = async () => (await docker('volume', 'ls', '--quiet')).split('\n').filter(Boolean);
const shell = (id: string, script: string) => docker('exec', id, 'sh', '-c', script);

test.before(async () => {
  await importBusybox('db:1', { files: { 'data/seed': 'seed\n' }, changes: ['VOLUME /data/ /shared'] });
  await importBusybox('db:2', { changes: ['VOLUME /moved'] });
});

test('unnamed volumes outlast every kind of replacement, and only a purge removes them', async (context) => {
  const { agent, deploy, declare, untilReplaced, untilReason, told } = await device(context);
  const db = (fields = {}) =>
    idler({ image: 'db:1', mount: [{ target: '/cache' }], volumes: ['named:/shared'], ...fields });
  let id = await deploy(manifest('db', [db()]));
  await shell(id, 'echo rows > /data/table; echo hot > /cache/entry; echo ours > /shared/file');
  const made = await volumes();
  const holds = async (after: string) => {
    id = await untilReplaced('db', id);
    const found = await shell(id, 'cat /data/* /cache/* /shared/* 2>&1; true');
    assert.is(found, 'seed\nrows\nhot\nours', `after ${after}: ${found}`);
  };

  await docker('kill', id);
  await holds('a crash');
  await docker('rm', '--force', id);
  await holds('a removal from outside');
  await agent.control.restart({ name: 'db' });
  await holds('a restart');
  await deploy(manifest('db', [db(stage(2))]));
  await holds('an update');
  await reboot(agent);
  await holds('a reboot');
  assert.equal([made.length, await volumes()], [3, made]);

  const broken = db({ image: 'db:2', args: ['-c', 'exit 1'], restartPolicy: { name: 'no' } });
  await declare(manifest('db', [broken], { rollback: true }));
  await untilReason('db', /rolled back/);
  await holds('a rollback from an image whose VOLUME has moved');
  assert.match((await told('application.volume-left'))[0].message, /at \/data is no longer mounted/);

  assert.match((await agent.attempt(['delete', 'db'])).stderr, 'troupe delete --purge db');
  await deploy(manifest('db', [db()]));
  await holds('a deletion');

  const twin = await deploy(manifest('twin', [idler({ image: 'db:1' })]));
  assert.is(await shell(twin, 'ls /data'), 'seed');
  await agent.run(['delete', 'db']);
  assert.is(await agent.run(['delete', '--purge', 'db']), 'application db purged\n');
  assert.is((await volumes()).length, 3, "the named one, and the twin's two");
  await agent.run(['down', '--purge']);
  assert.equal(await volumes(), ['named']);
});

test('the volumes are found again after the loss of the state folder', async (context) => {
  const { agent, deploy, untilReplaced } = await device(context, { args: ['--name', 'edge'] });
  const db = manifest('lost', [idler({ image: 'db:1' })]);
  const before = await volumes();
  const id = await deploy(db);
  await shell(id, 'echo rows > /data/table');
  await agent.stop();
  await docker('rm', '--force', id);
  rmSync(agent.stateDir, { recursive: true });
  await agent.start();
  await deploy(db);
  assert.is(await shell(await untilReplaced('lost', id), 'cat /data/table'), 'rows');
  await agent.run(['delete', '--purge', 'lost']);
  assert.equal(await volumes(), before);
});

test('logs --previous has the error behind a crash, with no secret, also for the next agent', async (context) => {
  const { agent, deploy, untilReplaced } = await device(context);
  await agent.control.setSecret({ name: 'token', value: Buffer.from('hush-token') });
  const script = 'until [ -e /tmp/boom ]; do sleep 0.1; done; echo "FATAL: $$TOKEN"; seq 30; exit 3';
  const env = [{ name: 'TOKEN', fromSecret: 'token' }];
  const first = await deploy(manifest('web', [idler({ env }, script)]));
  await docker('exec', '--detach', first, 'touch', '/tmp/boom');
  const second = await untilReplaced('web', first);
  await agent.kill();
  await docker('exec', '--detach', second, 'touch', '/tmp/boom');
  await docker('wait', second);
  await agent.start();
  await untilReplaced('web', second);

  const text = await agent.run(['logs', '--previous', 'web']);
  assert.match(
    text,
    /^(==> main, version \w+, exited with code 3; .*\nmain \| FATAL: \*\*\*\n(main \| \d+\n){30}){2}$/,
  );
  assert.equal(
    (await agent.json('logs', '--previous', '--tail', '1', 'web')).map(({ source, line, run }) => [
      source,
      line,
      run.id,
    ]),
    [first, second].map((id) => ['main', '30', id]),
  );
  assert.match(
    (await agent.attempt(['logs', '--previous', '--follow', 'web'])).stderr,
    'nothing for --follow',
  );
});

const POLICIES = ['always', 'unless-stopped', 'on-failure', 'no'];

/** A server under each restart policy, all of which exit with 0 when stopped, beside two jobs that are over. */
async function servers(context) {
  const site = await device(context);
  const job = (name: string, code: number) =>
    idler({ name, args: ['-c', `exit ${code}`], restartPolicy: { name: 'no' } });
  const members = POLICIES.map((name) => idler({ name, restartPolicy: { name }, stopGracePeriod: '42s' }));
  await site.deploy(manifest('servers', members));
  await site.declare(manifest('jobs', [job('done', 0), job('failed', 1)]));
  await site.untilReason('jobs', /done exited.*leaves it so.*failed exited.*leaves it so/);
  const jobs = await idsOf('jobs', '--all');
  let old = await idsOf('servers');
  return {
    ...site,
    async untilAllAreBack() {
      await until(
        async () => {
          const ids = await idsOf('servers');
          return ids.length === POLICIES.length && !ids.some((id) => old.includes(id));
        },
        { what: 'every server to run again', intervalMs: 200 },
      );
      old = await idsOf('servers');
      await site.untilReason('jobs', /done exited.*leaves it so.*failed exited.*leaves it so/);
      assert.equal(await idsOf('jobs', '--all'), jobs);
    },
  };
}

test('what ran before the machine or the engine went down runs after it, under every policy', async (context) => {
  const { agent, untilAllAreBack, untilReason, statusOf, told } = await servers(context);
  const ends = async () => {
    const events = [...(await told('application.crashed')), ...(await told('application.exited'))];
    return events.filter(({ application }) => application === 'servers');
  };
  await reboot(agent);
  await untilAllAreBack();
  assert.equal([await ends(), (await statusOf('servers'))?.restarts], [[], 0]);
  assert.is((await told('application.interrupted')).length, 4);

  // The agent is still up, and sees them end.
  await stopContainers();
  await untilReason('servers', /on-failure exited.*leaves it so.*no exited.*leaves it so/);
  await until(async () => (await idsOf('servers')).length === 2);
  await reboot(agent);
  await untilAllAreBack();
});

test('an engine that stops its containers to restart knows their grace period, and causes no crash', async (context) => {
  await engine.stop();
  engine.liveRestore = false;
  context.defer(async () => {
    await engine.stop();
    engine.liveRestore = true;
  });
  await engine.start();
  const { untilAllAreBack, statusOf } = await servers(context);
  assert.is((await inspect((await idsOf('servers'))[0] ?? '')).Config.StopTimeout, 42);
  await engine.stop();
  await engine.start();
  await untilAllAreBack();
  assert.is((await statusOf('servers'))?.restarts, 0);
});

test.run();
