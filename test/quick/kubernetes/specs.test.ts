import { readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { parseAllDocuments } from 'yaml';
import { installationManifests, kubernetesRuntime } from '../../../adapters/runtimes/kubernetes/index.ts';
import { podFor } from '../../../adapters/runtimes/kubernetes/pods/pod-spec.ts';
import { workloadOf } from '../../../adapters/runtimes/kubernetes/pods/pod-state.ts';
import { volumesOf } from '../../../adapters/runtimes/kubernetes/pods/volumes.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { WorkloadSpec } from '../../../machines/workloads/workload.ts';
import { rejection } from '../../contracts/runtime.ts';
import { startStandIn } from '../../support/kubernetes/stand-in.ts';
import { suite } from '../../support/suite.ts';
import { tempDir } from '../../support/temp.ts';

const test = suite('Pods, without a cluster');

function podOf(more: Partial<WorkloadSpec>): any {
  const spec = { name: 'one', image: 'busybox', labels: {}, env: {}, ...more };
  const volumes = volumesOf(spec, { stateFolder: '/state' });
  const around = { secret: 's', serviceDomain: 'd', hostAliases: [], agentHost: undefined, stopGraceMs: 1 };
  return JSON.parse(JSON.stringify(podFor(spec, { ...around, volumes })));
}

const network = (more: object) =>
  ({ kind: 'named', name: 'n', labels: {}, aliases: ['a'], ...more }) as const;

test('a field that a Pod cannot honour is refused by name', () => {
  const mount = { target: '/m', readOnly: false };
  const cases: [Partial<WorkloadSpec>, string][] = [
    [{ ulimits: [{ name: 'nofile', soft: 1, hard: 1 }], gpus: 'all' }, 'ulimit, gpus: all'],
    [{ devices: [{ hostPath: '/dev/a', containerPath: '/dev/a' }] }, 'devices'],
    [{ volumeDriver: 'rexray' }, 'volumeDriver'],
    [{ logging: { driver: 'syslog' } }, 'logging'],
    [{ user: 'nobody' }, 'user'],
    [{ securityOpt: ['label=disable'] }, 'securityOpt'],
    [{ volumes: ['/a:/a:z'] }, 'the mode "z"'],
    [{ mounts: [{ ...mount, type: 'tmpfs', tmpfsOptions: { mode: 0o700 } }] }, 'tmpfsOptions.mode'],
    [
      { mounts: [{ ...mount, type: 'volume', volumeOptions: { driverConfig: { name: 'x' } } }] },
      'volumeOptions',
    ],
    [{ network: network({ isolated: true }) }, 'networkMode: isolated'],
    [{ network: network({ aliases: ['a', 'b'] }) }, 'hostname'],
    [{ network: network({ aliases: ['a_b'] }) }, 'the name a_b'],
    [{ container: { restartPolicy: 'Always' } }, 'restartPolicy'],
  ];
  for (const [more, field] of cases) {
    assert.throws(
      () => podOf(more),
      (error: Error) => error.name === 'Refused' && error.message.includes(`cannot honour ${field}`),
      field,
    );
  }
});

test("an application's settings become the Pod's", () => {
  const { spec } = podOf({
    labels: { 'troupe.stop-grace-ms': '2500' },
    user: '1000:100',
    capAdd: ['cap_net_admin'],
    securityOpt: ['no-new-privileges:true'],
    memoryBytes: 2 ** 26,
    shmBytes: 1024,
    volumes: ['/etc/localtime:/etc/localtime:ro', 'data:/data'],
    network: { kind: 'host' },
  });
  const [{ securityContext, resources, volumeMounts }] = spec.containers;
  assert.equal(
    [spec.terminationGracePeriodSeconds, spec.hostNetwork, resources],
    [3, true, { limits: { memory: '67108864' } }],
  );
  assert.equal(securityContext, {
    runAsUser: 1000,
    runAsGroup: 100,
    capabilities: { add: ['NET_ADMIN'] },
    seccompProfile: { type: 'RuntimeDefault' },
    allowPrivilegeEscalation: false,
  });
  assert.equal(
    volumeMounts.map(({ mountPath, readOnly }: any, index: number) => [
      mountPath,
      readOnly,
      spec.volumes[index].hostPath ?? spec.volumes[index].emptyDir,
    ]),
    [
      ['/etc/localtime', true, { path: '/etc/localtime' }],
      ['/data', false, { path: '/state/volumes/data', type: 'Directory' }],
      ['/dev/shm', false, { medium: 'Memory', sizeLimit: '1024' }],
    ],
  );
});

test('an exit with 0 counts only once the Pod has ended, and not if the node ended it', () => {
  const containerStatuses = [{ name: 'main', state: { terminated: { exitCode: 0 } } }];
  const read = (status: object) => {
    const { state, exitCode, reason } = workloadOf({
      ...podOf({}),
      status: { containerStatuses, ...status },
    });
    return [state, exitCode, reason];
  };
  assert.equal(read({ phase: 'Running' }), ['running', undefined, undefined]);
  assert.equal(read({ phase: 'Succeeded' }), ['exited', 0, undefined]);
  for (const reason of ['Evicted', 'Terminated', 'DeadlineExceeded'])
    assert.equal(read({ phase: 'Failed', reason }), ['exited', undefined, `its Pod was ended (${reason})`]);
});

test('a Pod that went down with its node is interrupted, and one that crashed or was evicted is not', () => {
  const interrupted = (terminated: object, reason?: string) => {
    const containerStatuses = [{ name: 'main', state: { terminated } }];
    return workloadOf({ ...podOf({}), status: { phase: 'Failed', reason, containerStatuses } }).interrupted;
  };
  assert.ok(interrupted({ exitCode: 0 }, 'Terminated'));
  assert.ok(interrupted({ exitCode: 255, reason: 'Unknown' }));
  assert.not.ok(interrupted({ exitCode: 255, reason: 'Error' }));
  assert.not.ok(interrupted({ exitCode: 137 }, 'Evicted'));
});

test('a kubeconfig that cannot be read is an outage, and is not quoted', async (context) => {
  const folder = tempDir(context, { broken: 'token: hunter2\n  : [', empty: '{}' });
  for (const name of ['broken', 'empty', 'absent']) {
    const options = { agentName: 'a', stateFolder: folder, stopGraceMs: 0 };
    const runtime = kubernetesRuntime({ ...options, kubeconfig: `${folder}/${name}` });
    context.defer(() => runtime.close());
    const error = await rejection(runtime.list({}), Unavailable, /cannot find a Kubernetes cluster/);
    assert.not.match(error.message, 'hunter2');
  }
});

test("a quota's passing trouble is never taken for a Secret that exists, or for a refusal", async (context) => {
  let answer = { code: 0, message: '' };
  const { open } = await startStandIn(
    context,
    ({ url }, response) =>
      url.pathname.endsWith('/secrets') && response.writeHead(answer.code).end(JSON.stringify(answer)),
  );
  const runtime = open();
  const create = () => runtime.create({ name: 'one', image: 'busybox', labels: {}, env: { WORD: 'hi' } });

  for (answer of [
    {
      code: 409,
      message: 'Operation cannot be fulfilled on resourcequotas "all": the object has been modified',
    },
    { code: 403, message: 'secrets "one" is forbidden: status unknown for quota: all, resources: secrets' },
  ])
    await rejection(create(), Unavailable, /quota/);
  answer = { code: 409, message: 'secrets "one" already exists' };
  assert.is((await create()).state, 'created');
});

test('an installation on a claim mounts it, and tells the agent', async () => {
  const yaml = await installationManifests({
    namespace: 'no',
    image: 'i',
    stateClaim: 'shared/a/b',
    only: 'agent',
  });
  const { metadata, spec } = parseAllDocuments(yaml, { version: '1.1' })[0]?.toJS() ?? {};
  const { volumes, containers } = spec.template.spec;
  assert.is(metadata.namespace, 'no');
  assert.equal(
    [volumes[0].persistentVolumeClaim, containers[0].volumeMounts[0].subPath],
    [{ claimName: 'shared' }, 'a/b'],
  );
  assert.ok(containers[0].args.includes('--state-claim=shared/a/b'));
});

test("an installation's flags are checked, and root keeps its rights over what executors write", async () => {
  const print = (more: object) =>
    installationManifests({ namespace: 'n', image: 'i', only: 'agent', ...more });
  await rejection(print({ user: 1000 }), Refused, /--user needs --state-claim/);
  await rejection(
    print({ memory: 'lots' }),
    Refused,
    /--memory takes an amount such as 256Mi, and not "lots"/,
  );
  await rejection(print({ tolerate: ['a=b=c'] }), Refused, /is not a taint/);
  const [deployment] = parseAllDocuments(await print({ stateClaim: 'c', user: 0, memory: '200Mi' }));
  const { securityContext, containers } = deployment.toJS().spec.template.spec;
  assert.is(securityContext, undefined);
  assert.ok(containers[0].securityContext.capabilities.add.includes('DAC_OVERRIDE'));
  assert.equal(containers[0].resources, {
    requests: { cpu: '100m', memory: '200Mi' },
    limits: { cpu: '1', memory: '200Mi' },
  });
});

test("a Pod has no token, and the pages that name Koalja's DBQuery say that its image cannot run", () => {
  assert.is(podOf({ container: {} }).spec.automountServiceAccountToken, false);
  for (const page of ['migrating', 'pipeline-manifest', 'task-types']) {
    const text = readFileSync(new URL(`../../../docs/${page}.md`, import.meta.url), 'utf8');
    assert.match(text, /DBQuery.*\n?.*Koalja's (own image )?cannot/, page);
  }
});

test.run();
