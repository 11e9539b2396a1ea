import * as assert from 'uvu/assert';
import { Unavailable } from '../../../machines/kit/errors.ts';
import { Bench, rejection, SCRIPTS } from '../../contracts/runtime.ts';
import { startTestAgent, type TestAgent, troupe } from '../../support/agent.ts';
import { all } from '../../support/guarantees/helpers.ts';
import { cluster, kubectl } from '../../support/rig.ts';
import { type Context, suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';
import { type ApiProxy, startApiProxy } from '../../support/kubernetes/api-proxy.ts';
import { chain, IN, OUT, shell } from '../../support/kubernetes/manifests.ts';
import { apply, get, kubernetesSubject, overlapping, patiently } from '../../support/kubernetes/subject.ts';

const whole = suite('faults in a cluster', { needs: ['kubernetes', 'nats'], timeoutMs: 240_000 });
const test = overlapping(whole, 7);

const START_DEADLINE_S = 25;
let agent: TestAgent;
let proxy: ApiProxy;

const taskOf = async (pipeline: string) =>
  (await agent.status()).pipelines
    .find(({ name }) => name === pipeline)
    ?.tasks.find(({ name }) => name === 'work');
const podsOf = async (selector: string): Promise<any[]> =>
  (await get('pods', `--selector=${selector}`)).items;
const slowly = { ...patiently, intervalMs: 1000 };

async function declare(context: Context, name: string, task: object, ...values: string[]): Promise<void> {
  await apply(context, chain(name, { work: task }));
  await until(() => taskOf(name), patiently);
  for (const value of values) await agent.drop(`${name}/drop`, value);
}

/** The task's Pod, once it has printed `ready`. */
function readyPod(pipeline: string, other?: string): Promise<string> {
  return until(async () => {
    const names = (await podsOf(`troupe.pipeline=${pipeline}`)).map(({ metadata }) => metadata.name);
    const name = names.find((each) => each !== other);
    return name && (await kubectl('logs', name)).includes('ready') && name;
  }, slowly);
}

const release = (pod: string) => kubectl('exec', pod, '--', 'touch', '/tmp/go');

/** It writes half of its output, and the rest once it is released. Told to end, it exits with 0. */
const halting = shell(`trap 'exit 0' TERM; printf half > ${OUT}; echo ready
  until [ -f /tmp/go ]; do sleep 0.5; done; cat ${IN} >> ${OUT}`);

async function results(pipeline: string, count: number): Promise<string[]> {
  await until(async () => ((await taskOf(pipeline))?.published ?? 0) >= count, patiently);
  return agent.results(`${pipeline}/work/out`);
}

test.before(async (context) => {
  await apply(context, (await troupe(['kubernetes', 'manifests', '--only=crds'])).stdout);
  await kubectl('wait', '--for=condition=Established', 'crd', '--all');
  proxy = await startApiProxy(context);
  agent = await startTestAgent(context, {
    args: ['--runtime=kubernetes'],
    env: { KUBECONFIG: proxy.kubeconfig },
    settings: {
      // Long enough that only polling can end a wait, while the watch is silent.
      kubernetes: { resyncMs: 600_000, pollMs: 1000 },
      pipelines: {
        startDeadlineMs: START_DEADLINE_S * 1000,
        recheckMs: 600_000,
        retryFirstMs: 100,
        retryLongestMs: 100,
      },
    },
  });
  const idle = { name: 'idle', image: 'busybox', args: ['sleep', '600'], stopGracePeriod: '1s' };
  await agent.apply({ name: 'site', spec: { containers: [idle] } });
});

test('a Pod that is deleted in its run is no success, though it exits with 0', async (context) => {
  await declare(context, 'deleted', { executor: halting }, ' and whole');
  const first = await readyPod('deleted');
  // The Pod stays, so that the agent is sure to see it with the phase that its exit code gave it.
  await kubectl('patch', 'pod', first, '--patch={"metadata":{"finalizers":["example.com/hold"]}}');
  await kubectl('delete', 'pod', first, '--wait=false');
  await until(
    async () => (await get('pod', first)).status.containerStatuses[0].state.terminated.exitCode === 0,
    slowly,
  );
  await until(async () => (await taskOf('deleted'))?.reason.includes('its Pod was deleted'), patiently);
  await kubectl('patch', 'pod', first, '--patch={"metadata":{"finalizers":null}}');
  await release(await readyPod('deleted', first));
  assert.equal(await results('deleted', 1), ['half and whole']);
});

test('a Pod that is evicted in its run is no success either, and costs no retry', async (context) => {
  await declare(context, 'evicted', { retries: 0, executor: halting }, ' and whole');
  const name = await readyPod('evicted');
  const uid = async () => (await get('pod', name)).metadata.uid;
  const first = await uid();
  const eviction = JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });
  const file = `${tempDir(context, { eviction })}/eviction`;
  await kubectl('create', '--raw', `/api/v1/namespaces/default/pods/${name}/eviction`, '--filename', file);
  await until(async () => (await uid()) !== first, slowly);
  await release(await readyPod('evicted'));
  assert.equal(await results('evicted', 1), ['half and whole']);
});

for (const [name, more] of Object.entries({ cold: {}, warm: { warm: true } })) {
  test(`a ${name} run in which a process was killed for memory has failed`, async (context) => {
    const script = `seq 30000000 | sort | wc -l > ${OUT}`;
    const executor = shell(script, { resources: { limits: { memory: '32Mi' } } });
    await declare(context, `memory-${name}`, { retries: 0, executor, ...more }, 'x');
    const failureOf = async () =>
      (await all(agent.control.failed({}))).find(({ pipeline }) => pipeline === `memory-${name}`);
    await until(async () => (await taskOf(`memory-${name}`))?.published || failureOf(), slowly);
    assert.is((await failureOf())?.reason, 'ran out of memory');
  });
}

test('a kill for memory shows while the Pod lives on, unless it ends the Pod', async (context) => {
  const bench = await Bench.of(context, kubernetesSubject());
  const script = 'echo ready; until [ -f /tmp/go ]; do sleep 0.5; done; seq 30000000 | sort; sleep 600';
  const { name } = await bench.ready(script, { memoryBytes: 32 * 2 ** 20 });
  const shows = async () =>
    (await bench.runtime.inspect(name))?.outOfMemory || bench.runtime.killedForMemory?.(name);
  assert.is(await shows(), false);
  await release(name);
  await until(shows, slowly);
});

for (const [name, more, reason, warm] of [
  ['unschedulable', { resources: { requests: { cpu: '4096' } } }, /Unschedulable.*Insufficient cpu/, false],
  ['warm-and-unschedulable', { resources: { requests: { memory: '9Ti' } } }, /Insufficient memory/, true],
  ['imageless', { image: 'localhost:5000/absent:1' }, /ErrImagePull|ImagePullBackOff/, false],
] as const) {
  test(`a Pod that is ${name} shows its reason at once, and fails at the start deadline`, async (context) => {
    await declare(context, name, { retries: 0, warm, executor: shell('true', more) }, 'x');
    const waiting = await until(async () => {
      const task = await taskOf(name);
      return reason.test(task?.reason ?? '') && task;
    }, patiently);
    assert.equal([waiting.executing, waiting.failed], [1, 0]);
    assert.match(await agent.run(['why', name]), reason);

    await until(async () => (await get(`pipeline/${name}`)).status.state === 'Degraded', slowly);
    const [failure] = (await agent.json('failed')).filter(({ pipeline }) => pipeline === name);
    assert.match(failure.reason, `did not start within ${START_DEADLINE_S}s`);
    assert.match(failure.reason, reason);
  });
}

test('the five newest failed Pods are kept, with their logs', async (context) => {
  const executor = shell(`cat ${IN}; exit 1`);
  await declare(context, 'failing', { retries: 0, concurrency: 2, executor }, ...'1234567'.split(''));
  await until(async () => (await taskOf('failing'))?.failed === 7, patiently);
  await until(async () => (await podsOf('troupe.pipeline=failing')).length === 5, slowly);
  assert.match(await kubectl('logs', '--selector=troupe.pipeline=failing'), /^(?=.*7)[1-7]{5}$/);
});

test('an application keeps its unnamed volume and its log through a crash', async () => {
  const script =
    'echo run >> /data/runs; n=$$(grep -c run /data/runs); echo "run $$n"; [ $$n -gt 1 ] && exec sleep 600';
  const main = { name: 'main', image: 'busybox', command: ['sh', '-c', script], stopGracePeriod: '1s' };
  await agent.apply({ name: 'db', spec: { containers: [{ ...main, mount: [{ target: '/data' }] }] } });
  await until(async () => (await agent.run(['logs', 'db'])) === 'main | run 2\n', slowly);
  assert.match(await agent.run(['logs', '--previous', 'db']), /^==> .*code 1.*\nmain \| run 1\n$/);
  assert.match(await agent.run(['delete', '--purge', 'db']), 'application db purged');
});

test('the cache knows an image by its digest', async (context) => {
  await declare(context, 'cached', { cache: true, executor: shell(`hostname > ${OUT}`) }, 'same');
  const [pod] = await results('cached', 1);
  await agent.drop('cached/drop', 'same');
  assert.equal(await results('cached', 2), [pod, pod]);
});

whole('a command check is no miss while the kubelet is out of reach', async (context) => {
  const bench = await Bench.of(context, kubernetesSubject());
  const { id } = await bench.ready(SCRIPTS.idle);
  const check = { kind: 'command', command: ['true'] } as const;
  const impatient = kubernetesSubject({ callTimeoutMs: 3000 }).setUp(context)();
  context.defer(() => impatient.close());
  cluster.kubelet.freeze();
  context.defer(() => cluster.kubelet.thaw());
  await rejection(impatient.probe(id, check, 500), Unavailable, /cannot reach the node/);
  cluster.kubelet.thaw();
  assert.is(await bench.runtime.probe(id, check, 30_000), undefined);
});

whole('a silent watch loses nothing', async (context) => {
  await declare(context, 'silent', { retries: 0, executor: halting }, '!');
  const pod = await readyPod('silent');
  proxy.setWatches('silent');
  context.defer(() => proxy.setWatches('sound'));
  await release(pod);
  assert.equal(await results('silent', 1), ['half!']);
});

whole('an API server restart loses nothing, and neither do the expired watches after it', async (context) => {
  await agent.untilStatus(({ applications }) => applications[0]?.state === 'running', patiently);
  const uid = async () => (await podsOf('troupe.application=site'))[0].metadata.uid;
  const before = await uid();
  // The second value arrives, and the first run ends, while the API server is down.
  await declare(
    context,
    'outage',
    { retries: 0, executor: shell(`echo ready; sleep 6; cat ${IN} > ${OUT}`) },
    'a',
  );
  await readyPod('outage');
  await cluster.apiServer.kill();
  proxy.setWatches('expired');
  await agent.drop('outage/drop', 'b');
  await until(async () => (await taskOf('outage'))?.reason.includes('does not answer'), patiently);
  await cluster.apiServer.start();

  await until(() => proxy.watched.includes('"code":410'), patiently);
  assert.equal(await results('outage', 2), ['a', 'b']);
  assert.is(await uid(), before);
  await kubectl('delete', 'pipeline/outage');
  await until(async () => !(await taskOf('outage')), patiently);
  proxy.setWatches('sound');
});

test.run();
