import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { freePort, onBench, rejection, SCRIPTS } from '../../contracts/runtime.ts';
import { INSPECT, LIST } from '../../support/docker-proxy.ts';
import { docker, engine } from '../../support/rig.ts';
import { dockerSubject, inspected, proxiedBench } from '../../support/runtimes/docker-subject.ts';
import { checkUnlocking } from '../../support/runtimes/unlocking.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const test = suite('docker runtime on hosts as people keep them', { needs: ['docker'] });
const promise = onBench(test, dockerSubject);

promise('a service keeps its address through a prune, also one while the agent is down', async (bench) => {
  const port = await freePort();
  const serviceOf = (task: string) => ({
    name: `${bench.agent}-${task}`,
    hostname: `${task}.svc`,
    labels: bench.labels,
    selector: { ...bench.labels, 'troupe.task': task },
    ports: [{ port, targetPort: 80 }],
  });
  const [earlier, web] = [serviceOf('earlier'), serviceOf('web')];
  // It leaves a lower subnet free, which a new network would get.
  const brief = new AbortController();
  await bench.runtime.expose(earlier, brief.signal);
  await bench.runtime.expose(web, new AbortController().signal);
  brief.abort();
  await bench.start(dockerSubject.server(80, 'served'), { labels: web.selector });
  const client = await bench.start(SCRIPTS.idle, { reaches: [web.name] });
  const asking = ['timeout', '3', ...dockerSubject.client(`http://web.svc:${port}/`)];
  const isServed = async () => (await docker('exec', client.id, ...asking)) === 'served';
  await until(isServed);

  assert.match(await docker('system', 'prune', '--force'), web.name);
  await until(isServed, { what: 'the client that runs to be served again' });
  await docker('system', 'prune', '--force');
  assert.equal(await bench.output(asking, { reaches: [web.name] }), ['served']);

  await bench.reopen();
  assert.match(await docker('system', 'prune', '--force'), web.name);
  await bench.runtime.expose(web, new AbortController().signal);
  await until(isServed, { what: 'the next agent to serve it' });
});

promise('an agent that is not root removes what a container made', async (bench) => {
  await checkUnlocking(bench, engine.socketPath);
  assert.not.match(await docker('ps', '--all', '--format={{.Names}}'), 'unlock');
});

test("where the engine says that it has SELinux, the agent's mounts are labelled, and no others", async (context) => {
  const { bench, proxy, folder } = await proxiedBench(context);
  proxy.answer(/^GET \/info$/, 200, { SecurityOptions: ['name=seccomp,profile=default', 'name=selinux'] });
  const [ours, theirs] = [join(folder, 'out'), tempDir(context)];
  mkdirSync(ours);
  const bind = (source: string, target: string) =>
    ({ type: 'bind', source, target, readOnly: false }) as const;
  const more = {
    mounts: [bind(ours, '/out'), bind(theirs, '/theirs')],
    files: [{ path: '/etc/key', contents: Buffer.from('key') }],
  };
  const { id } = await bench.start('cp /etc/key /out/ && cat /out/key', more);
  await bench.runtime.wait(id);
  assert.equal(await bench.logs(id), ['key']);
  const modes = (await inspected(id)).Mounts.map(({ Destination, Mode }) => `${Destination} ${Mode}`);
  assert.equal(modes.sort(), ['/etc/key ro,z', '/out rw,z', '/theirs ']);
  const warm = bench.spec('sh', { ...more, interactive: true });
  await rejection(bench.runtime.create(warm), Refused, /under SELinux a task cannot be warm/);
  assert.match(String(await bench.runtime.caveats?.()), /^under SELinux a task cannot be warm/);
});

test('a build counts only if the engine names its image, and fails by either field', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const folder = tempDir(context, { Dockerfile: 'FROM busybox' });
  const build = () =>
    bench.runtime.ensureImage({ image: 'app:1', pull: 'always', build: { context: folder } as any });
  await build();
  const answer = (...messages: object[]) =>
    proxy.answer(/^POST \/build$/, 200, messages.map((each) => JSON.stringify(each)).join('\r\n'));
  answer();
  await rejection(build(), Unavailable, /the build ended without an image/);
  answer({ aux: { ID: 'sha256:first-stage' } }, { stream: 'Step 2/3 : FROM busybox' });
  await rejection(build(), Unavailable, /the build ended without an image/);
  answer({ errorDetail: { message: 'no compiler' } });
  await rejection(build(), Refused, /cannot build app:1: no compiler/);
});

promise(
  "a Dockerfile's own ignore file wins, and a here-document is refused by its line",
  async (bench, context) => {
    const folder = tempDir(context, {
      'app.Dockerfile': 'FROM busybox\nCOPY *.txt /in/\nRUN echo $((1 <<2)) "<<EOF"',
      'app.Dockerfile.dockerignore': 'secret.txt',
      '.dockerignore': 'wanted.txt',
      'here.Dockerfile': 'FROM busybox\n\nRUN <<EOF\ntouch /made\nEOF\n',
      'secret.txt': '',
      'wanted.txt': '',
    });
    const build = (dockerfile: string) =>
      bench.runtime.ensureImage({
        image: 'app:2',
        pull: 'always',
        build: { context: folder, dockerfile } as any,
      });
    assert.equal(await bench.output('ls /in', { image: (await build('app.Dockerfile')).id }), ['wanted.txt']);
    await rejection(build('here.Dockerfile'), Refused, /here.Dockerfile:3: a here-document needs BuildKit/);
  },
);

test("a check that cannot reach an engine's containers says so", async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  const { id } = await bench.start(SCRIPTS.idle);
  const check = () => bench.runtime.probe(id, { kind: 'tcp', port: 80 }, 30_000);
  assert.match((await check()) ?? '', /ECONNREFUSED [\d.:]+$/);
  // The sandbox has no route there.
  const NetworkSettings = { Networks: { bridge: { IPAddress: '198.18.200.2' } } };
  proxy.answer(INSPECT, 200, { ...(await inspected(id)), NetworkSettings });
  assert.match((await check()) ?? '', 'with a remote or rootless engine, use a command check');
});

test('a busy proxy in front of the engine is an outage', async (context) => {
  const { bench, proxy } = await proxiedBench(context);
  for (const status of [408, 429]) {
    proxy.answer(LIST, status, 'later', { times: 1 });
    await rejection(bench.runtime.list({}), Unavailable, /later/);
  }
});

test.run();
