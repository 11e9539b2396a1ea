import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { kubernetesRuntime } from '../../../adapters/runtimes/kubernetes/index.ts';
import { jsonLines, troupe } from '../../support/agent.ts';
import { AGENT_IMAGE, loadAgentImage, PROJECT } from '../../support/kubernetes/agent-image.ts';
import { chain, IN, OUT, shell } from '../../support/kubernetes/manifests.ts';
import { apply, get, overlapping, patiently } from '../../support/kubernetes/subject.ts';
import { cluster, kubectl, runProgram } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';
import { until } from '../../support/wait.ts';

const whole = suite('an agent on a claim, in a restricted namespace with a quota, on a tainted node', {
  needs: ['kubernetes', 'nats'],
  timeoutMs: 240_000,
});
const test = overlapping(whole, 4);

const HERE = '--namespace=strict';
const AGENT = '--selector=app.kubernetes.io/name=troupe';
const TAINT = 'dedicated=edge:NoSchedule';
const slowly = { ...patiently, intervalMs: 1000 };
let disk: string;

const inside = (script: string, ...args: string[]) =>
  kubectl('exec', HERE, 'deployment/troupe', '--', 'sh', '-c', script, 'sh', ...args);
const declare = (manifest: object, flags = '') =>
  inside(`printf %s "$1" | troupe apply ${flags} -`, JSON.stringify(manifest));
const podsOf = async (selector: string): Promise<any[]> => (await get(HERE, 'pods', selector)).items;
const running = (selector: string) =>
  until(async () => (await podsOf(selector)).find(({ status }) => status.phase === 'Running'), slowly);

async function run(name: string, executor: object): Promise<void> {
  await declare(chain(name, { work: { retries: 0, executor } }));
  await inside('printf value | troupe push "$1" -', `${name}/drop/out`);
}

async function resultOf(name: string): Promise<string> {
  const asking = () => inside('troupe values --json "$1"', `${name}/work/out`);
  return inside('troupe cat "$1"', jsonLines(await until(asking, { ...slowly, intervalMs: 2000 }))[0].id);
}

async function explain(): Promise<void> {
  console.error(await kubectl('get', HERE, 'pods,events'));
  console.error(await kubectl('logs', HERE, 'deployment/troupe', '--tail=40'));
}

function claim(name: string, path: string): object[] {
  const [storage, size] = [{ accessModes: ['ReadWriteMany'], storageClassName: '' }, { storage: '1Gi' }];
  return [
    { kind: 'PersistentVolume', spec: { ...storage, capacity: size, hostPath: { path } } },
    { kind: 'PersistentVolumeClaim', spec: { ...storage, resources: { requests: size }, volumeName: name } },
  ].map((item) => ({ apiVersion: 'v1', metadata: { name }, ...item }));
}

test.before(async (context) => {
  context.onFailure(explain);
  disk = join(tempDir(context), 'disk');
  mkdirSync(disk);
  chmodSync(disk, 0o777);
  const flags = [HERE, `--image=${AGENT_IMAGE}`, '--state-claim=state', `--tolerate=${TAINT}`];
  const { stdout } = await troupe(['kubernetes', 'manifests', ...flags]);
  const items = parseAllDocuments(stdout).map((document) => document.toJS());
  const pod = items.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  pod.volumes.push({ name: 'project', persistentVolumeClaim: { claimName: 'project', readOnly: true } });
  for (const subPath of ['dist', 'node_modules', 'proto', 'package.json'])
    pod.containers[0].volumeMounts.push({
      name: 'project',
      subPath,
      mountPath: `${PROJECT.mountPath}/${subPath}`,
    });

  await kubectl('create', 'namespace', 'strict');
  await kubectl('label', 'namespace', 'strict', 'pod-security.kubernetes.io/enforce=restricted');
  const hard = 'limits.memory=4Gi,limits.cpu=4,requests.memory=2Gi,requests.cpu=1';
  await kubectl('create', HERE, 'quota', 'all', `--hard=${hard}`);
  await kubectl('taint', 'node', cluster.nodeName, TAINT);
  const claims = [...claim('state', disk), ...claim('project', PROJECT.path)];
  await apply(context, { apiVersion: 'v1', kind: 'List', items: claims }, HERE);
  await loadAgentImage();
  await apply(context, { apiVersion: 'v1', kind: 'List', items }, HERE);
  await until(() => kubectl('rollout', 'status', HERE, 'deployment/troupe', '--timeout=20s'), patiently);
});

whole.before.each((context) => context.onFailure(explain));

test('an application is pulled, and serves on a low port', async () => {
  const web = {
    name: 'web',
    image: 'localhost:5000/busybox:1',
    args: ['sh', '-c', 'id -u > /data/index.html; exec httpd -f -p 80 -h /data'],
    volumes: ['pages:/data'],
    healthCheck: { command: ['wget', '-qO-', 'http://127.0.0.1/'], interval: '2s' },
    stopGracePeriod: '1s',
  };
  await declare({ name: 'site', spec: { containers: [web] } }, '--wait');
  assert.is(readFileSync(join(disk, 'volumes/pages/index.html'), 'utf8'), '65532\n');
  const { resources } = (await running('--selector=troupe.application=site')).spec.containers[0];
  assert.equal(resources.limits, { cpu: '500m', memory: '512Mi' });
});

test('an executor runs, and what it made as another user is removed', async () => {
  const script = `cat ${IN} > ${OUT}; cd $(dirname ${OUT}); mkdir -p own/deep; touch own/deep/file; chmod 700 own`;
  await run('other', shell(script, { securityContext: { runAsUser: 1234 } }));
  assert.is(await resultOf('other'), 'value');
  const all = () => readdirSync(join(disk, 'files'), { recursive: true, encoding: 'utf8' });
  await until(() => !all().some((path) => path.endsWith('/own')), patiently);
});

test('an executor that asks for root is refused by the rule that it breaks', async () => {
  await run('root', shell('true', { securityContext: { runAsUser: 0 } }));
  const [{ reason }] = jsonLines(
    await until(() => inside('troupe failed --json'), { ...slowly, intervalMs: 2000 }),
  );
  assert.match(reason, /violates PodSecurity "restricted.*runAsUser=0/);
});

test('of several kubeconfigs the first wins, as for kubectl', async (context) => {
  const { users, clusters } = JSON.parse(readFileSync(cluster.kubeconfig, 'utf8'));
  const contextIn = (name: string, namespace: string) => ({
    name,
    context: { cluster: 'rig', user: 'me', namespace },
  });
  const first = { 'current-context': 'a', users: [{ name: 'me', user: { tokenFile: 'token' } }] };
  const second = {
    'current-context': 'b',
    clusters,
    contexts: [contextIn('a', 'kube-public'), contextIn('b', 'default')],
  };
  const third = { users: [{ name: 'me', user: { token: 'wrong' } }], contexts: [contextIn('a', 'default')] };
  const folder = tempDir(context, { token: `${users[0].user.token}\n`, empty: '' });
  for (const [name, content] of Object.entries({ first, second, third }))
    writeFileSync(join(folder, name), JSON.stringify(content));
  const before = process.env.KUBECONFIG;
  context.defer(() => (process.env.KUBECONFIG = before));
  process.env.KUBECONFIG = ['absent', 'empty', 'first', 'second', 'third']
    .map((name) => join(folder, name))
    .join(':');

  const runtime = kubernetesRuntime({ agentName: 'a', stateFolder: folder, stopGraceMs: 0 });
  context.defer(() => runtime.close());
  const { id } = await runtime.create({ name: 'where', image: 'busybox', labels: {}, env: {} });
  context.defer(() => runtime.remove(id));
  const asking = ['get', 'pod/where', `--cache-dir=${folder}`, '--output=jsonpath={.metadata.namespace}'];
  assert.is(await runProgram('kubectl', asking), 'kube-public');
});

whole('a drain needs no force, and afterwards all goes on', async () => {
  const waiting = `trap 'exit 0' TERM; until [ -f /gate/open ]; do sleep 0.5; done; cat ${IN} > ${OUT}`;
  await run('drained', shell(waiting, { volumes: ['gate:/gate'] }));
  await running('--selector=troupe.pipeline=drained');
  await kubectl('drain', cluster.nodeName);
  assert.equal(await podsOf(`--field-selector=spec.nodeName=${cluster.nodeName}`), []);
  writeFileSync(join(disk, 'volumes/gate/open'), '');
  await kubectl('uncordon', cluster.nodeName);
  assert.is(await resultOf('drained'), 'value');
  await running('--selector=troupe.application=site');
});

whole("while the agent's old Pod is there, no node takes the new one", async (context) => {
  // The scheduler knows a node only by this object.
  const room = { cpu: '8', memory: '8Gi', pods: '10' };
  const metadata = {
    name: 'second',
    labels: { 'kubernetes.io/os': 'linux', 'kubernetes.io/hostname': 'second' },
  };
  const status = { capacity: room, allocatable: room, conditions: [{ type: 'Ready', status: 'True' }] };
  await apply(context, { apiVersion: 'v1', kind: 'Node', metadata, status });
  await until(async () => !(await get('node/second')).spec.taints, patiently);

  const [old] = await podsOf(AGENT);
  cluster.kubelet.freeze();
  context.defer(() => cluster.kubelet.thaw());
  await kubectl('delete', HERE, 'pod', old.metadata.name, '--wait=false');
  const placed = await until(async () => {
    const next = (await podsOf(AGENT)).find(({ metadata: { uid } }) => uid !== old.metadata.uid);
    return next.status.conditions.find(({ type }) => type === 'PodScheduled');
  }, patiently);
  assert.match(placed.message ?? 'it has a node', /2 node\(s\) didn't match pod anti-affinity/);
});

test.run();
