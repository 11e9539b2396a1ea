import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { ownersOf, startTaskAgent } from '../../support/fleet/fleet.ts';
import { jsonLines, troupe } from '../../support/agent.ts';
import { importGrpcurl } from '../../support/grpcurl-image.ts';
import { finalResults } from '../../support/pipelines.ts';
import { cluster, kubectl, startNats } from '../../support/rig.ts';
import { suite } from '../../support/suite.ts';
import { until } from '../../support/wait.ts';
import { AGENT_IMAGE, loadAgentImage, PROJECT } from '../../support/kubernetes/agent-image.ts';
import { chain, IN, OUT, shell } from '../../support/kubernetes/manifests.ts';
import { apply, get, overlapping, patiently } from '../../support/kubernetes/subject.ts';

const whole = suite('an agent in a Pod', { needs: ['kubernetes', 'nats', 'grpcurl'], timeoutMs: 240_000 });
const test = overlapping(whole, 6);

const HERE = '--namespace=data';
const inside = (script: string, ...args: string[]) =>
  kubectl('exec', HERE, 'deployment/troupe', '--', 'sh', '-c', script, 'sh', ...args);
const push = (output: string, text: string) => inside('printf %s "$2" | troupe push "$1" -', output, text);
const statusOf = async (name: string) => (await get(HERE, `pipeline/${name}`)).status;
const podsOf = async (selector: string): Promise<any[]> =>
  (await get(HERE, 'pods', `--selector=${selector}`)).items;
const slowly = { ...patiently, intervalMs: 1500 };

/** The payloads of a task's output, once the resource's status counts this many. */
async function results(pipeline: string, task: string, output: string, count: number): Promise<string> {
  const published = async () =>
    (await statusOf(pipeline)).tasks.find(({ name }: any) => name === task).published;
  await until(async () => (await published()) >= count, {
    ...slowly,
    what: `${count} results of ${pipeline}`,
  });
  const values = jsonLines(await inside('troupe values --json "$1"', `${pipeline}/${task}/${output}`));
  return inside('troupe cat "$@"', ...values.map(({ id }) => id));
}

test.before(async (context) => {
  context.onFailure(async () => {
    console.error(await kubectl('get', HERE, 'pods,pipelines', '--output=wide'));
    console.error(await kubectl('logs', HERE, 'deployment/troupe', '--tail=40'));
  });
  const { stdout } = await troupe(['kubernetes', 'manifests', HERE, `--image=${AGENT_IMAGE}`, '--node=rig']);
  await kubectl('label', '--overwrite', 'node/rig', 'kubernetes.io/hostname=not-its-name');
  const items = parseAllDocuments(stdout).map((document) => document.toJS());
  const pod = items.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  pod.volumes.push({ name: 'project', hostPath: { path: PROJECT.path } });
  pod.containers[0].volumeMounts.push({ name: 'project', mountPath: PROJECT.mountPath, readOnly: true });
  await loadAgentImage();
  await kubectl('create', 'namespace', 'data');
  await apply(context, { apiVersion: 'v1', kind: 'List', items });
  await cluster.loadImages(await importGrpcurl());
  await until(() => kubectl('rollout', 'status', HERE, 'deployment/troupe', '--timeout=20s'), patiently);
});

test('a pipeline that is applied with kubectl counts lines, shows its status, and is deleted', async (context) => {
  const counter = {
    apiVersion: 'agents.aljabr.io/v1alpha1',
    kind: 'TaskExecutor',
    metadata: { name: 'counter' },
    spec: { type: 'Counter', container: shell(`wc -l < ${IN} > ${OUT}`) },
  };
  const linecount = chain('linecount', {
    dropRepeats: { executor: shell(`uniq ${IN} > ${OUT}`) },
    count: { type: 'Counter' },
  });
  await apply(context, { apiVersion: 'v1', kind: 'List', items: [linecount, counter] }, HERE);
  await until(async () => (await statusOf('linecount')).state === 'Running', slowly);
  await push('linecount/drop/out', 'a\na\nb\nc\nc\n');
  await push('linecount/drop/out', 'x\nx\n');
  assert.is(await results('linecount', 'count', 'out', 2), '3\n1');
  assert.match(await kubectl('get', HERE, 'pipelines'), /STATE +BACKLOG.*\nlinecount +Running +0 +0 +6 +0 /s);

  linecount.spec.links[1].destinationRef = 'count/inn';
  await apply(context, linecount, HERE);
  await until(async () => (await statusOf('linecount')).state === 'Invalid', slowly);
  assert.match(await kubectl('get', HERE, 'pipeline/linecount'), /Invalid .* spec\.(links|tasks)\[.*"inn?"/);
  await push('linecount/drop/out', 'still\nworks\n');
  assert.is(await results('linecount', 'count', 'out', 3), '3\n1\n2');

  await kubectl('delete', HERE, 'pipeline/linecount');
  await until(async () => !(await inside('troupe status --json')).includes('linecount'), slowly);
  await until(async () => (await podsOf('troupe.pipeline=linecount')).length === 0, slowly);
});

test('three agents, one for each task, load a pipeline from the cluster and count lines', async (context) => {
  const linecount = chain('linecount', {
    dropRepeats: { executor: shell(`uniq ${IN} > ${OUT}`) },
    count: { executor: shell(`echo $(wc -l < ${IN}) in $KOALJA_NAMESPACE > ${OUT}`) },
  });
  await kubectl('create', 'namespace', 'tasks');
  await apply(context, linecount, '--namespace=tasks');
  const { url } = await startNats(context);
  const env = { KUBECONFIG: cluster.kubeconfig, KOALJA_NAMESPACE: 'tasks', TROUPE_NATS_URL: url };
  const [drop, dropRepeats, count] = await Promise.all(
    ['drop', 'dropRepeats', 'count'].map((task) => startTaskAgent(context, `linecount/${task}`, { env })),
  );
  // Too large to ride inside a value, so it must travel between the agents' state folders.
  await drop.drop('linecount/drop', 'a\na\nb\n'.repeat(1000));
  assert.equal(await finalResults(drop, 'linecount/count/out', 180_000), ['2000 in tasks\n']);
  assert.equal(await ownersOf(drop, 'linecount'), {
    drop: drop.name,
    dropRepeats: dropRepeats.name,
    count: count.name,
  });
  assert.match(await kubectl('get', 'events', '--namespace=tasks'), /Started +pod\/.*droprepeats/);
});

test("an executor reaches another task's Service, under Koalja's name", async (context) => {
  const fetching = `until timeout 3 wget -qO ${OUT} http://{{.tasks.Web.service.name}}:80/; do sleep 1; done`;
  const served = chain('served', { fetch: { executor: shell(fetching) } });
  served.spec.tasks.push({
    name: 'Web',
    outputs: [{ name: 'none', typeRef: 'text' }],
    service: { ports: [{ name: 'http', port: 80, localPort: 8080 }] },
    executor: shell('echo "from $KOALJA_NAMESPACE" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp'),
  });
  await apply(context, served, HERE);
  await until(async () => (await statusOf('served')).state === 'Running', slowly);
  await push('served/drop/out', 'go');
  assert.is(await results('served', 'fetch', 'out', 1), 'from data');
  assert.match(await kubectl('get', HERE, 'services', '--output=name'), /served-x-web-[0-9a-f]{7}$/m);

  await kubectl('delete', HERE, 'pipeline/served');
  await until(async () => !(await kubectl('get', HERE, 'services')).includes('served'), slowly);
});

test('a warm task runs its snapshots in one Pod', async (context) => {
  const executor = shell(`echo . >> /tmp/runs; wc -l < /tmp/runs > ${OUT}`);
  await apply(context, chain('warm', { count: { warm: true, executor } }), HERE);
  await until(async () => (await statusOf('warm')).state === 'Running', slowly);
  await inside('cd /etc; troupe push warm/drop/out hosts hosts hosts');
  assert.is(await results('warm', 'count', 'out', 3), '1\n2\n3');
});

test("the agent's account may do what it needs in its namespace, and no more", async () => {
  const may = (...what: string[]) =>
    kubectl('auth', 'can-i', '--as=system:serviceaccount:data:troupe', ...what).then(Boolean, () => false);
  assert.equal(
    [
      await may('create', 'pods', HERE),
      await may('create', 'pods', '--namespace=default'),
      await may('get', 'secrets', HERE),
      await may('list', 'nodes'),
    ],
    [true, false, false, false],
  );
});

test('an application passes its check, heals, and is updated with never two versions', async () => {
  const declare = (word: string, image = 'localhost:5000/busybox:1') => {
    // A version that finds another's mark in the shared volume leaves word of it. Version two is slow to end.
    const script = `grep -v ${word} /data/mark >> /data/overlaps; echo ${word} > /data/mark
      trap 'sleep ${word === 'two' ? 15 : 0}; rm /data/mark; exit 0' TERM; sleep 600 & wait`;
    const healthCheck = { command: ['test', '-f', '/data/mark'], interval: '2s' };
    const containers = [
      {
        name: 'web',
        image,
        args: ['sh', '-c', script],
        volumes: ['marks:/data'],
        healthCheck,
        stopGracePeriod: '60s',
      },
    ];
    return inside(
      'printf %s "$1" | troupe apply --wait -',
      JSON.stringify({ name: 'Site', spec: { containers } }),
    );
  };
  const pods = () => podsOf('troupe.application=Site');
  const runsOtherThan = (old?: any) =>
    until(
      async () =>
        (await pods()).find(
          (pod) => pod.status.phase === 'Running' && pod.metadata.uid !== old?.metadata.uid,
        ),
      slowly,
    );

  await declare('one');
  const first = await runsOtherThan();
  await kubectl('delete', HERE, 'pod', first.metadata.name, '--wait=false');
  const healed = await runsOtherThan(first);

  const refusal = await declare('typo', 'localhost:5000/busybox:9').catch((error: Error) => error.message);
  assert.match(refusal, /cannot pull.*(ErrImagePull|ImagePullBackOff)/);
  assert.equal(
    (await pods()).map(({ metadata }) => metadata.uid),
    [healed.metadata.uid],
  );

  // Deleted by someone else just before the update, the old Pod is terminating when the new one is due.
  await declare('two');
  const second = await runsOtherThan(healed);
  await kubectl('delete', HERE, 'pod', second.metadata.name, '--wait=false');
  await declare('three');
  assert.is(await inside('cd "$TROUPE_STATE_DIR/volumes/marks"; cat overlaps mark'), 'three');
  await inside('troupe delete Site');
  assert.equal(await pods(), []);
});

whole("an executor reaches the gRPC services, also after the agent's Pod is replaced", async (context) => {
  await apply(
    context,
    readFileSync(new URL('../../../examples/grpc-executor.yaml', import.meta.url), 'utf8'),
    HERE,
  );
  await until(async () => (await statusOf('shout')).state === 'Running', slowly);
  await push('shout/drop/file', 'hello ');
  assert.is(await results('shout', 'upper', 'loud', 1), 'HELLO');

  await kubectl('delete', HERE, 'pod', '--selector=app.kubernetes.io/name=troupe');
  await until(() => inside('troupe status'), slowly);
  await push('shout/drop/file', 'again');
  assert.is(await results('shout', 'upper', 'loud', 2), 'HELLO AGAIN');
});

test.run();
