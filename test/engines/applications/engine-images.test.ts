import * as assert from 'uvu/assert';
import { device, idler, idsOf, manifest, stage } from '../../support/applications/device.ts';
import { fileDrop, finalResults, OUT, pipeline, shell } from '../../support/pipelines.ts';
import { docker, importBusybox, registry, startLoginRegistry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';

const test = suite('images on Docker', { needs: ['docker', 'nats'], timeoutMs: 120_000 });

const settings = { applications: { probationMs: 200 } };
const build = (image: string, code: string, changes: string[] = []) =>
  importBusybox(image, { files: { 'etc/code': code }, changes });
const codeOf = async (name: string) => docker('exec', (await idsOf(name))[0] ?? '', 'cat', '/etc/code');
const failureOf = (work: Promise<unknown>) => work.then(() => 'it succeeded', String);

/** Leaves the image in the registry alone. */
async function publish(image: string, code: string): Promise<void> {
  await build('scratch-pad', code);
  const previous = await docker('images', '--quiet', image);
  await docker('tag', 'scratch-pad', image);
  await docker('push', image);
  await docker('rmi', 'scratch-pad', image);
  if (previous) await docker('tag', previous, image);
}

test("the image's HEALTHCHECK fails a trial, and replaces a container that turns unhealthy", async (context) => {
  await build('checked:1', '', [
    'HEALTHCHECK --interval=300ms --retries=2 --start-period=2s CMD ls /tmp/ready',
  ]);
  await build('unchecked:1', '', ['HEALTHCHECK NONE']);
  const { agent, deploy, untilReplaced, told } = await device(context, { settings });
  const api = (script: string, fields = {}) =>
    manifest('api', [idler({ image: 'checked:1', ...fields }, script)], { rollback: true });
  await deploy(api('touch /tmp/ready'));
  assert.match(
    await failureOf(agent.apply(api('true'), '--wait')),
    /rolled back: main failed its image's health check: .*\/tmp\/ready: No such file/,
  );

  const id = await deploy(api('touch /tmp/ready'));
  await docker('exec', id, 'rm', '/tmp/ready');
  await untilReplaced('api', id);
  assert.is((await told('application.unhealthy')).length, 2);

  await deploy(api('true', { healthCheck: { disable: true } }));
  await deploy(api('true', { image: 'unchecked:1' }));
});

test('a refused login fails the update while the old version heals; a registry out of reach is told of', async (context) => {
  await publish(`${registry.address}/private:latest`, 'old');
  const guarded = await startLoginRegistry(context);
  const { agent, deploy, statusOf, untilReplaced } = await device(context);
  const web = (n: number, password: string) => {
    const auth = { username: guarded.username, password };
    return manifest('web', [idler({ image: `${guarded.address}/private`, auth, ...stage(n) })]);
  };
  const first = await deploy(web(1, guarded.password));
  assert.match(await failureOf(agent.apply(web(2, 'expired'), '--wait')), /cannot pull .*unauthorized/i);
  assert.match(await agent.run(['why', 'web']), /unauthorized/i);

  await agent.kill();
  await docker('kill', first);
  await agent.start();
  assert.is(await docker('exec', await untilReplaced('web', first), 'sh', '-c', 'echo $STAGE'), '1');

  await guarded.kill();
  const input = JSON.stringify(web(3, guarded.password));
  const { code, stderr } = await agent.attempt(['apply', '--wait', '-'], { input });
  assert.is(code, 0);
  for (const said of [stderr, (await statusOf('web'))?.reason ?? '', await agent.run(['why', 'web'])])
    assert.match(said, /main runs the local copy.*connection refused/);
});

test('a file from three versions ago gets the image that it had, from the registry if need be', async (context) => {
  const image = `${registry.address}/moving:latest`;
  const { deploy, statusOf } = await device(context);
  const web = (n: number) => manifest('web', [idler({ image, ...stage(n) })]);
  await publish(image, 'first');
  await deploy(web(1));
  const { version } = (await statusOf('web'))!;
  await publish(image, 'second');
  for (const n of [2, 3]) await deploy(web(n));
  assert.is(await codeOf('web'), 'second');
  await docker('image', 'prune', '--force');

  await deploy(web(1));
  assert.equal([(await statusOf('web'))?.version, await codeOf('web')], [version, 'first']);
});

test('pruning all images during a trial leaves the one that a rollback needs', async (context) => {
  const { agent, deploy, declare, statusOf, untilReason } = await device(context, {
    settings: { applications: { probationMs: 600_000, trialFailures: 1 } },
  });
  const web = (n: number) => manifest('web', [idler({ image: 'built:1', ...stage(n) })], { rollback: true });
  await build('built:1', 'good');
  await deploy(web(1));
  const { version } = (await statusOf('web'))!;
  await build('built:1', 'bad');
  await declare(web(2));
  await until(async () => (await codeOf('web')) === 'bad');
  await docker('image', 'prune', '--force', '--all');

  await docker('kill', ...(await idsOf('web')));
  await untilReason('web', /rolled back/);
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'running');
  assert.equal([(await statusOf('web'))?.version, await until(() => codeOf('web'))], [version, 'good']);
  await agent.run(['delete', 'web']);
  assert.is(await docker('ps', '--all', '--quiet'), '');
});

test('apply --wait fails for a container that crashes just after its start', async (context) => {
  await build('crashing:1', '');
  const { agent } = await device(context);
  const web = manifest('web', [idler({ image: 'crashing:1' }, 'sleep 1; exit 3')]);
  assert.match(await failureOf(agent.apply(web, '--wait')), /web failed: .*main exited with code 3/);
});

test('an executor that always pulls fails on a refusal, and says when it runs the local copy', async (context) => {
  await build('localhost:5000/tool:1', 'local');
  const { agent, proxy } = await device(context);
  const work = shell('work', 'drop', `cp /etc/code ${OUT}`, { retries: 0 });
  const executor = { ...work.executor, image: 'localhost:5000/tool:1', imagePullPolicy: 'Always' };
  await agent.apply(pipeline('p', [fileDrop(), { ...work, executor }]));
  await agent.drop('p/drop', 'refused');
  assert.equal(await finalResults(agent, 'p/work/out'), []);
  assert.match(await agent.run(['why', 'p/work']), /set aside: .*cannot pull .*not found/);

  proxy.failPulls('toomanyrequests: slow down');
  await agent.drop('p/drop', 'limited');
  assert.equal(await finalResults(agent, 'p/work/out'), ['local']);
  assert.match(await agent.run(['why', 'p/work']), /runs the local copy.*toomanyrequests/);
});

test.run();
