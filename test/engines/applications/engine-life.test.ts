import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { docker, startLoginRegistry } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import {
  device,
  engineLog,
  idler,
  idsOf,
  inspect,
  manifest,
  stage,
} from '../../support/applications/device.ts';

const test = suite('applications on Docker', { needs: ['docker'], timeoutMs: 180_000 });

const page = async () => (await fetch('http://127.0.0.1:8080/', { headers: { connection: 'close' } })).text();

test('the example serves HTTP, heals, is replaced when its file changes, and is adopted', async (context) => {
  const example = readFileSync(new URL('../../../examples/web.yaml', import.meta.url), 'utf8');
  const folder = tempDir(context, { 'web.yaml': example });
  const versionsUpTo = engineLog(context, 'web');
  const { agent, untilReplaced, statusOf, told } = await device(context, { args: [folder] });
  const first = await untilReplaced('web', '');
  assert.match(await page(), 'Hello from Troupe');

  await docker('kill', first);
  const second = await untilReplaced('web', first);
  assert.match(await page(), 'Hello from Troupe');
  assert.is((await told('application.crashed'))[0]?.exitCode, 137);

  writeFileSync(join(folder, 'web.yaml'), example.replace('Hello', 'Goodbye'));
  const third = await untilReplaced('web', second);
  assert.match(await page(), 'Goodbye from Troupe');
  const [a, b, c] = await versionsUpTo(third);
  assert.ok(a === b && b !== c);

  await agent.restart();
  await until(async () => (await statusOf('web'))?.state === 'running');
  assert.equal(await idsOf('web', '--all'), [third]);
});

test('a changed value or secret replaces once, other edits never, and a crash spares the sibling', async (context) => {
  const versionsUpTo = engineLog(context, 'pair');
  const { agent, deploy, untilReplaced } = await device(context);
  const setToken = (value: string) => agent.control.setSecret({ name: 'token', value: Buffer.from(value) });
  const db = idler({ name: 'db', hostname: 'postgres' }, 'echo hello > /tmp/index.html; httpd -h /tmp');
  const main = (value: number) =>
    idler({ env: [...stage(value).env, { name: 'TOKEN', fromSecret: 'token' }] });
  const only = async (name: string) =>
    (await idsOf('pair', '--filter', `label=troupe.container=${name}`))[0] ?? '';
  await setToken('one');
  await deploy(manifest('pair', [main(1), db]));
  const before = await idsOf('pair');
  for (const host of ['db', 'postgres']) {
    assert.is(
      await until(async () => docker('exec', await only('main'), 'wget', '-qO-', `http://${host}/`)),
      'hello',
    );
  }

  const reordered = Object.fromEntries(Object.entries(main(1)).reverse());
  await deploy({ description: 'new', ...manifest('pair', [reordered, db]) } as any);
  await setToken('one');
  assert.equal(await idsOf('pair'), before);

  const [crashing, sibling] = [await only('main'), await only('db')];
  await docker('kill', crashing);
  await untilReplaced('pair', crashing);
  assert.is(await only('db'), sibling);

  await deploy(manifest('pair', [main(2), db]));
  const changed = await only('main');
  await setToken('two');
  await untilReplaced('pair', changed);
  assert.is(await docker('exec', await only('main'), 'sh', '-c', 'echo $STAGE $TOKEN'), '2 two');
  const versions = await versionsUpTo(await only('main'));
  assert.equal(
    versions.map((version) => [...new Set(versions)].indexOf(version)),
    [0, 0, 0, 1, 2],
  );
  assert.is(await only('db'), sibling);
});

test("a manifest's fields reach the engine, and why names a missing secret, device or GPU", async (context) => {
  const { agent, deploy, declare, untilReason } = await device(context, { args: ['--label', 'site=farm'] });
  const data = tempDir(context);
  const fields = {
    ports: ['8053:53/udp'],
    volumes: [`${data}:/data:ro`],
    capAdd: ['NET_ADMIN'],
    ulimit: { nofile: '512:1024' },
    devices: [{ hostPath: '/dev/null', containerPath: '/dev/camera' }],
    user: '1000',
    workDir: '/tmp',
    memoryHardLimit: 64,
  };
  const scheduling = { selectors: { site: 'farm' } };
  const { Config, HostConfig } = await inspect(
    await deploy({ ...manifest('PiHole', [idler(fields)]), scheduling } as any),
  );
  assert.equal([Config.User, Config.WorkingDir, Config.Hostname], ['1000', '/tmp', 'main']);
  assert.equal([HostConfig.Binds, HostConfig.Memory], [fields.volumes, 64 * 2 ** 20]);
  assert.equal([HostConfig.Ulimits[0].Hard, HostConfig.Devices[0].PathInContainer], [1024, '/dev/camera']);
  assert.is(HostConfig.PortBindings['53/udp'][0].HostPort, '8053');
  assert.match(HostConfig.CapAdd[0], 'NET_ADMIN');

  const lacking = [
    ['vault', { env: [{ name: 'KEY', fromSecret: 'relayKey' }] }, /relayKey/, /troupe secret set relayKey/],
    ['camera', { devices: [{ hostPath: '/dev/video9' }] }, /\/dev\/video9/, /Attach the device/],
    ['trainer', { gpus: 'all' }, /gpu/i, /offers no GPU/],
  ] as const;
  for (const [name, field, reason, advice] of lacking) {
    await declare(manifest(name, [idler(field)]));
    await untilReason(name, reason);
    assert.match(await until(async () => (await agent.run(['why', name])).match(advice)?.input), reason);
  }
});

test('a bad version is rolled back, and a deletion takes only what the agent made', async (context) => {
  const images = () => docker('images', '--format', '{{.Repository}}:{{.Tag}}');
  await docker('rmi', '--force', 'localhost:5000/busybox:1', 'localhost:5000/busybox:2').catch(() => {});
  const { agent, deploy, told } = await device(context);
  const version = (tag: number) => {
    const healthCheck = { command: ['grep', '1', '/etc/version'], interval: '300ms', retries: 2 };
    const main = idler({ image: `localhost:5000/busybox:${tag}`, healthCheck, volumes: ['kept:/data'] });
    return manifest('shop', [main, idler({ name: 'db', image: 'busybox' })], { rollback: true });
  };
  await deploy(version(1));
  const failure = await agent.apply(version(2), '--wait').then(() => '', String);
  assert.match(failure, /rolled back: main failed its health check/);
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'running');
  const [main] = await idsOf('shop', '--filter', 'label=troupe.container=main');
  assert.is(await docker('exec', main ?? '', 'cat', '/etc/version'), '1');
  assert.is((await told('application.rolled-back')).length, 1);
  await until(async () => !(await images()).includes('busybox:2'));

  await agent.run(['delete', 'shop']);
  assert.equal(await idsOf('shop', '--all'), []);
  assert.is(await docker('network', 'ls', '--quiet', '--filter', 'label=troupe.application=shop'), '');
  assert.equal((await images()).split('\n').sort(), ['alpine:latest', 'busybox:latest']);
  assert.match(await docker('volume', 'ls'), 'kept');
});

test('no secret shows in logs, events, labels, status or a URL, and none is left on deletion', async (context) => {
  const { address, username, password } = await startLoginRegistry(context);
  const { agent, proxy, deploy, untilReplaced, told } = await device(context);
  const secrets = { token: 'hush-token', key: 'hush-file', login: password };
  for (const [name, input] of Object.entries(secrets)) await agent.run(['secret', 'set', name], { input });
  const fields = {
    image: `${address}/busybox:1`,
    auth: { username, fromSecret: 'login' },
    env: [{ name: 'TOKEN', fromSecret: 'token' }],
    secrets: [{ name: 'key', filepath: '/etc/key' }],
  };
  const inline = idler({ name: 'db', image: `${address}/busybox:2`, auth: { username, password } });
  await deploy(manifest('private', [idler(fields, 'echo $$TOKEN; cat /etc/key; echo'), inline]));
  const [main = ''] = await idsOf('private', '--filter', 'label=troupe.container=main');
  await until(async () => (await docker('logs', main)) === 'hush-token\nhush-file');
  const { Labels } = (await inspect(main)).Config;
  await docker('kill', main);
  await untilReplaced('private', main);
  assert.equal((await told('application.crashed'))[0].logTail, ['***', '***']);

  const commands = [
    ['status', '--json'],
    ['events', '--json'],
    ['why', 'private'],
    ['logs', 'private'],
  ];
  const outputs = await Promise.all(commands.map((command) => agent.run(command)));
  const shown = JSON.stringify([outputs, agent.log(), Labels, proxy.calls.map(({ url }) => url)]);
  for (const value of Object.values(secrets)) assert.not.match(shown, value);

  await agent.control.delete({ name: 'private' });
  const files = readdirSync(join(agent.stateDir, 'docker'), { recursive: true, withFileTypes: true });
  assert.equal(
    files.filter((entry) => entry.isFile()).map(({ name }) => name),
    [],
  );
});

test('an exec runs, heals and is adopted with no engine, and can become a container', async (context) => {
  const { agent, proxy, deploy, statusOf } = await device(context);
  const pids = join(tempDir(context), 'pids');
  const args = ['-c', `echo $$$$ >> ${pids}; exec sleep 3600`];
  const pid = (run: number) => until(() => Number(readFileSync(pids, 'utf8').split('\n')[run]));
  await deploy({ name: 'kiosk', spec: { execs: [{ name: 'main', command: 'sh', args }] } } as any);
  process.kill(await pid(0), 'SIGKILL');
  const second = await pid(1);

  await agent.restart();
  await until(async () => (await statusOf('kiosk'))?.state === 'running');
  assert.is(readFileSync(pids, 'utf8').trim().split('\n').length, 2);
  assert.equal(proxy.calls, []);

  assert.ok(await deploy(manifest('kiosk', [idler()])));
  assert.throws(() => process.kill(second, 0));
});

test.run();
