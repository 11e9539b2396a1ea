import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { device, idler, idsOf, manifest, stage } from '../../support/applications/device.ts';
import { reboot } from '../../support/applications/reboot.ts';
import { buildRelease } from '../../support/compatibility/release.ts';
import { HOLD, release, runOf } from '../../support/guarantees/helpers.ts';
import { fileDrop, finalResults, IN, OUT, pipeline, shell as task } from '../../support/pipelines.ts';
import { docker, importBusybox } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('an upgrade from 0.1.0', { needs: ['docker', 'nats', 'git'], timeoutMs: 180_000 });

const shell = (id: string, script: string) => docker('exec', id, 'sh', '-c', script);
const volumes = () => docker('volume', 'ls', '--quiet');

test('replaces nothing, and the data outlasts each kind of first restart', async (context) => {
  const main = await buildRelease(context, '0.1.0');
  await importBusybox('db:1', { changes: ['VOLUME /data /shared'] });
  const { agent, deploy, untilReplaced, untilReason, statusOf, told } = await device(context, { main });
  const names = ['crashed', 'removed', 'updated', 'rebooted'];
  const db = (fields = {}) =>
    idler(
      {
        image: 'db:1',
        mount: [{ target: '/cache' }],
        volumes: ['named:/shared'],
        env: [{ name: 'TOKEN', fromSecret: 'token' }],
        files: [{ filepath: '/etc/db.conf', contents: 'fast' }],
        restartPolicy: { name: 'on-failure' },
        stopGracePeriod: '30s',
        healthCheck: { command: ['true'] },
        ...fields,
      },
      'echo "opened with $$TOKEN"',
    );
  const trace = join(tempDir(context), 'trace');
  const script = `echo run >> runs; echo $$$$ $$(wc -l < runs) > ${trace}; exec sleep 600`;
  const traced = () => readFileSync(trace, 'utf8').trim().split(' ').map(Number);

  await agent.run(['secret', 'set', 'token'], { input: 'hush-token' });
  const documents = [
    ...names.map((name) => manifest(name, [db()])),
    manifest('kiosk', [], { execs: [{ name: 'kiosk', command: 'sh', args: ['-c', script] }] }),
  ];
  await agent.apply(documents.map((document) => JSON.stringify(document)).join('\n---\n'), '--wait');
  await agent.apply(pipeline('copy', [fileDrop(), task('work', 'drop', `${HOLD}; cp ${IN} ${OUT}`)]));
  await agent.drop('copy/drop', 'under way');
  const run = await runOf(agent, 'work');
  const old: Record<string, string> = {};
  for (const name of names) {
    [old[name] = ''] = await idsOf(name);
    await shell(old[name], `echo ${name} | tee /data/table /cache/entry`);
  }
  const pid = await until(() => traced()[0]);
  const before = {
    status: JSON.parse(await agent.run(['status', '--json'])).applications,
    volumes: await volumes(),
  };
  await agent.stop();

  await agent.start({ main: undefined });
  for (const { name } of documents) await agent.control.settled({ kind: 'Application', name });
  for (const { name, version } of before.status) {
    const now = await statusOf(name);
    assert.equal([now?.state, now?.version, now?.restarts], ['running', version, 0]);
  }
  for (const name of names) assert.equal(await idsOf(name, '--all'), [old[name]]);
  assert.equal(traced(), [pid, 1]);
  // A run in another container would never be released.
  await release(run);
  assert.equal(await finalResults(agent, 'copy/work/out'), ['under way']);

  const holds = async (name: string) => {
    const id = await untilReplaced(name, old[name] ?? '');
    assert.is(await shell(id, 'cat /data/* /cache/* 2>&1; true'), `${name}\n${name}`);
    old[name] = id;
  };
  await docker('kill', old.crashed ?? '');
  await holds('crashed');
  assert.match(await agent.run(['logs', '--previous', 'crashed']), 'main | opened with ***');
  await docker('rm', '--force', old.removed ?? '');
  await holds('removed');
  await deploy(manifest('updated', [db(stage(2))]));
  await holds('updated');
  process.kill(pid, 'SIGKILL');
  await until(() => traced()[0] !== pid && traced()[1]);
  assert.is(traced()[1], 2, "the exec's working folder is kept");
  await untilReason('kiosk', /^$/);

  const crashes = (await told('application.crashed')).length;
  await reboot(agent);
  for (const name of names) await holds(name);
  assert.is((await told('application.crashed')).length, crashes);
  assert.is(await volumes(), before.volumes);
  await agent.run(['down', '--purge']);
  assert.is(await volumes(), 'named');
});

test.run();
