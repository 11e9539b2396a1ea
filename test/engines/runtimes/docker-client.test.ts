import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer } from 'node:tls';
import * as assert from 'uvu/assert';
import { dockerRuntime } from '../../../adapters/runtimes/docker/index.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { Bench, rejection } from '../../contracts/runtime.ts';
import { LIST, startDockerProxy } from '../../support/docker-proxy.ts';
import { docker, engine, runProgram, startLoginRegistry } from '../../support/rig.ts';
import { dockerSubject } from '../../support/runtimes/docker-subject.ts';
import { startSshServer } from '../../support/runtimes/ssh-server.ts';
import { type Scope, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite("the Docker client's configuration", { needs: ['docker', 'ssh', 'openssl'] });

function setVariables(scope: Scope, variables: Record<string, string>): void {
  const before = process.env;
  scope.defer(() => (process.env = before));
  process.env = { ...before, ...variables };
}

/** Gives the test a client folder of its own. */
function configure(scope: Scope, config: object = {}): string {
  const folder = tempDir(scope, { 'config.json': JSON.stringify(config) });
  setVariables(scope, { DOCKER_CONFIG: folder });
  return folder;
}

function open(scope: Scope) {
  const runtime = dockerRuntime({ folder: tempDir(scope) });
  scope.defer(() => runtime.close());
  return runtime;
}

const client = (...args: string[]) => runProgram('docker', args);

test('the engine is the one that the docker command uses, and stays that one', async (context) => {
  configure(context);
  setVariables(context, { DOCKER_HOST: '' });
  const proxies = [await startDockerProxy(context), await startDockerProxy(context)];
  for (const [index, { host }] of proxies.entries())
    await client('context', 'create', `c${index}`, `--docker=host=${host}`);
  async function reachedBy(call: () => Promise<unknown>): Promise<number> {
    const before = proxies.map((proxy) => proxy.callsTo(LIST).length);
    await call();
    return proxies.findIndex((proxy, index) => proxy.callsTo(LIST).length > before[index]);
  }
  const both = async () => [
    await reachedBy(() => client('ps')),
    await reachedBy(() => open(context).list({})),
  ];

  await client('context', 'use', 'c0');
  assert.equal(await both(), [0, 0]);
  const running = open(context);
  await running.list({});
  await client('context', 'use', 'c1');
  proxies[0].loseReply(LIST, { times: 1 });
  await rejection(running.list({}), Unavailable);
  assert.is(await reachedBy(() => running.list({})), 0);

  setVariables(context, { DOCKER_CONTEXT: 'c0' });
  assert.equal(await both(), [0, 0]);
  setVariables(context, { DOCKER_CONTEXT: '', DOCKER_HOST: proxies[0].host });
  assert.equal(await both(), [0, 0]);
  setVariables(context, { DOCKER_CONTEXT: 'gone', DOCKER_HOST: '' });
  await rejection(open(context).list({}), Unavailable, /there is no Docker context "gone"/);
});

test('certificates come from the client folder or a context, and the engine is checked', async (context) => {
  const folder = configure(context);
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=rig -addext';
  await runProgram('openssl', [
    ...request.split(' '),
    'subjectAltName=IP:127.0.0.1',
    '-out',
    cert,
    '-keyout',
    key,
  ]);
  const own = { cert: readFileSync(cert), key: readFileSync(key), ca: readFileSync(cert) };
  const server = createServer({ ...own, requestCert: true }, (socket) =>
    pipeline(socket, connect(engine.socketPath), socket, () => {}),
  ).listen(0, '127.0.0.1');
  context.defer(() => void server.close());
  await once(server, 'listening');
  const host = `tcp://127.0.0.1:${(server.address() as AddressInfo).port}`;

  setVariables(context, { DOCKER_HOST: host, DOCKER_TLS_VERIFY: '1' });
  await rejection(open(context).list({}), Unavailable, /self.signed/);
  writeFileSync(join(folder, 'ca.pem'), own.ca);
  assert.equal(await open(context).list({ none: 'x' }), []);

  setVariables(context, { DOCKER_HOST: '', DOCKER_TLS_VERIFY: '' });
  await client('context', 'create', 'safe', `--docker=host=${host},ca=${cert},cert=${cert},key=${key}`);
  await client('context', 'use', 'safe');
  assert.equal(await open(context).list({ none: 'x' }), []);
});

test("over SSH, the user's settings hold and the host's key is checked", async (context) => {
  const { path, commands, know } = await startSshServer(context);
  setVariables(context, { DOCKER_HOST: 'ssh://me@device', PATH: `${path}:${process.env.PATH}` });
  await rejection(open(context).list({}), Unavailable, /Host key verification failed/);
  know('other');
  await rejection(open(context).list({}), Unavailable, /Host key verification failed/);
  assert.equal(commands, []);

  know('own');
  const folder = tempDir(context);
  const bench = await Bench.of(context, { ...dockerSubject, setUp: () => () => dockerRuntime({ folder }) });
  assert.equal(await bench.output('echo far away'), ['far away']);
  assert.is(commands[0], 'docker system dial-stdio');
});

test('a pull and a build use the login of "docker login", unless the manifest has one', async (context) => {
  configure(context);
  const { address, username, password } = await startLoginRegistry(context);
  const runtime = open(context);
  const request = { image: `${address}/busybox:1`, pull: 'always' } as const;
  const build = { context: tempDir(context, { Dockerfile: `FROM ${address}/busybox:2` }) } as any;
  const building = () => runtime.ensureImage({ image: 'private:1', pull: 'always', build });
  await rejection(runtime.ensureImage(request), Refused, /no basic auth credentials/);
  await rejection(building(), Refused, /no basic auth credentials/);

  await runProgram('docker', ['login', '--username', username, '--password-stdin', address], password);
  assert.ok((await runtime.ensureImage(request)).pulled);
  assert.ok((await building()).id);
  const auth = { username, password: 'wrong' };
  await rejection(runtime.ensureImage({ ...request, auth }), Refused, /cannot pull/);
});

test('a credential helper is asked, and its failure is told only when the pull fails', async (context) => {
  const { address, username, password } = await startLoginRegistry(context);
  const path = tempDir(context);
  const helper = (name: string, script: string) =>
    writeFileSync(join(path, `docker-credential-${name}`), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  helper(
    'good',
    `[ "$1 $(cat)" = "get ${address}" ] || { echo credentials not found in native keychain; exit 1; }
     echo '${JSON.stringify({ Username: username, Secret: password })}'`,
  );
  helper('locked', `echo ${password}; exit 3`);
  setVariables(context, { PATH: `${path}:${process.env.PATH}` });
  const pull = (registry: string) =>
    open(context).ensureImage({ image: `${registry}/busybox:1`, pull: 'always' });

  for (const config of [
    { credsStore: 'good' },
    { credsStore: 'locked', credHelpers: { [address]: 'good' } },
  ]) {
    configure(context, config);
    await client('pull', `${address}/busybox:1`);
    assert.ok((await pull(address)).id);
    assert.ok((await pull('localhost:5000')).id);
  }
  configure(context, { credsStore: 'locked' });
  const error = await rejection(pull(address), Refused, /docker-credential-locked exited with code 3/);
  assert.not.match(error.message, password);
  configure(context, { credsStore: 'absent' });
  await rejection(pull(address), Refused, /docker-credential-absent is not on the agent's PATH/);
});

test('a damaged file is named, and not quoted', async (context) => {
  const file = join(configure(context), 'config.json');
  const pull = () => open(context).ensureImage({ image: 'localhost:5000/busybox:1', pull: 'always' });
  for (const [text, cause] of [
    ['{"auths": hunter2', /config.json: it is not JSON$/],
    ['{"auths": {"a": "hunter2"}}', /config.json: auths.a is missing or of the wrong type$/],
  ] as const) {
    writeFileSync(file, text);
    await rejection(pull(), Unavailable, cause);
  }
  for (const text of ['', '\ufeff{"auths": null, "other": 1}\r\n']) {
    writeFileSync(file, text);
    assert.ok((await pull()).id);
  }
});

test('containers and builds get the proxies, and an executor reaches the agent without them', async (context) => {
  const proxies = { httpProxy: 'http://proxy.test:3128', noProxy: '.test' };
  configure(context, { proxies: { default: { ftpProxy: 'unused' }, [engine.host]: proxies } });
  const bench = await Bench.of(context, dockerSubject);
  const script = 'env | grep -i _proxy= | sort';
  const theirs = await docker('run', '--rm', '--env=http_proxy=own', 'busybox', 'sh', '-c', script);
  assert.match(theirs, 'HTTP_PROXY=http://proxy.test:3128');
  assert.equal(await bench.output(script, { env: { http_proxy: 'own' } }), theirs.split('\n'));

  const labels = { 'troupe.task': 'work' };
  assert.equal(await bench.output('echo $no_proxy', { labels }), [
    `.test,${await bench.runtime.agentHost()}`,
  ]);

  const build = {
    context: tempDir(context, { Dockerfile: 'FROM busybox\nRUN echo $http_proxy > /seen' }),
  } as any;
  const { id: image } = await bench.runtime.ensureImage({ image: 'proxied:1', pull: 'always', build });
  assert.equal(await bench.output('cat /seen', { image }), [proxies.httpProxy]);
});

test.run();
