/** The objects that install an agent in a cluster. */
import type { Installation } from '../../../actors/ports/agent.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { parseQuantity } from '../../shared/units.ts';
import { isDnsLabel } from './names.ts';
import { NOT_ROOT } from './pods/admission.ts';
import { affinityFor } from './pods/pod-spec.ts';
import { tolerationsOf } from './pods/tolerations.ts';
import { COUNTS } from './resource-status.ts';
import { PIPELINES, RESOURCE_VERSION, type ResourceKind, TASK_EXECUTORS } from './resources.ts';

const NAME = 'troupe';
const HTTP_PORT = 7420;
const RBAC = 'rbac.authorization.k8s.io';
const labels = { 'app.kubernetes.io/name': NAME };

/** The agent checks a spec, and says what is wrong with it in the status. A schema would drop a misspelt field. */
function definition({ group, kind, plural }: ResourceKind, more: object): object {
  const open = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const schema = { openAPIV3Schema: { type: 'object', properties: { spec: open, status: open } } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural, singular: kind.toLowerCase() },
      versions: [{ name: RESOURCE_VERSION, served: true, storage: true, schema, ...more }],
    },
  };
}

function definitions(): object[] {
  const column = (part: string, field: string, type = 'string'): object => ({
    name: field.replace(/^./, (letter) => letter.toUpperCase()),
    type,
    jsonPath: `.${part}.${field}`,
  });
  const age = { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' };
  const counts = COUNTS.map((count) => column('status', count, 'integer'));
  return [
    definition(PIPELINES, {
      subresources: { status: {} },
      additionalPrinterColumns: [column('status', 'state'), ...counts, age, column('status', 'reason')],
    }),
    definition(TASK_EXECUTORS, { additionalPrinterColumns: [column('spec', 'type'), age] }),
  ];
}

function access(namespace: string): object[] {
  const metadata = { name: NAME, namespace, labels };
  const rule = (group: string, resource: string, ...verbs: string[]): object => ({
    apiGroups: [group],
    resources: [resource],
    verbs,
  });
  const rules = [
    rule('', 'pods', 'get', 'list', 'watch', 'create', 'patch', 'delete'),
    rule('', 'pods/log', 'get'),
    rule('', 'pods/exec', 'get', 'create'),
    rule('', 'pods/attach', 'get', 'create'),
    rule('', 'secrets', 'create'),
    rule('', 'configmaps', 'get', 'create'),
    rule('', 'services', 'get', 'list', 'create', 'patch', 'delete'),
    rule('', 'events', 'list'),
    rule(PIPELINES.group, PIPELINES.plural, 'get', 'list', 'watch'),
    rule(PIPELINES.group, `${PIPELINES.plural}/status`, 'patch'),
    rule(TASK_EXECUTORS.group, TASK_EXECUTORS.plural, 'list', 'watch'),
  ];
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion: `${RBAC}/v1`, kind: 'Role', metadata, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: RBAC, kind: 'Role', name: NAME },
      subjects: [{ kind: 'ServiceAccount', name: NAME, namespace }],
    },
  ];
}

/** With limits, without which a namespace that has a quota takes no Pod. */
function resourcesOf({ memory = '1Gi', cpus = '1' }: Installation): object {
  const least = (flag: string, limit: string, request: string): string => {
    const amount = parseQuantity(limit);
    if (!amount)
      throw new Refused(`${flag} takes an amount such as ${request}, and not ${JSON.stringify(limit)}`);
    return amount < (parseQuantity(request) ?? 0) ? limit : request;
  };
  const requests = { cpu: least('--cpus', cpus, '100m'), memory: least('--memory', memory, '256Mi') };
  return { requests, limits: { cpu: cpus, memory } };
}

function agent(installation: Installation): object[] {
  const {
    namespace,
    image,
    stateClaim,
    node,
    tolerate = [],
    user = stateClaim ? NOT_ROOT : 0,
  } = installation;
  if (user !== 0 && !stateClaim)
    throw new Refused('--user needs --state-claim, since the folder that a node makes belongs to root');
  const metadata = { name: NAME, namespace, labels };
  // The same path inside the Pod and on the node, since the agent hands its own paths to the kubelet.
  const folder = `/var/lib/troupe/${namespace}`;
  const [claimName, ...claimPath] = stateClaim?.split('/') ?? [];
  const volume = claimName
    ? { persistentVolumeClaim: { claimName } }
    : { hostPath: { path: folder, type: 'DirectoryOrCreate' } };
  const check = { httpGet: { path: '/healthz', port: 'http' }, timeoutSeconds: 10 };
  const container = {
    name: 'agent',
    image,
    imagePullPolicy: 'IfNotPresent',
    args: [
      'run',
      '--runtime=kubernetes',
      `--name=${NAME}`,
      '--node=$(NODE_NAME)',
      ...(stateClaim ? [`--state-claim=${stateClaim}`] : []),
      `--listen=[::]:${HTTP_PORT}`,
      ...[NAME, `${NAME}.${namespace}`, `${NAME}.${namespace}.svc`].map((host) => `--allow-host=${host}`),
    ],
    env: [
      { name: 'TROUPE_STATE_DIR', value: folder },
      { name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } },
    ],
    envFrom: [{ secretRef: { name: NAME, optional: true } }],
    ports: [{ name: 'http', containerPort: HTTP_PORT }],
    readinessProbe: { ...check, periodSeconds: 5 },
    livenessProbe: { ...check, periodSeconds: 30, failureThreshold: 10 },
    resources: resourcesOf(installation),
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      // Executors write their outputs as any user, and with these root can read and remove them.
      capabilities: { drop: ['ALL'], add: user === 0 ? ['CHOWN', 'DAC_OVERRIDE', 'FOWNER'] : undefined },
      seccompProfile: { type: 'RuntimeDefault' },
    },
    volumeMounts: [{ name: 'state', mountPath: folder, subPath: claimPath.join('/') || undefined }],
  };
  // Otherwise every start would change the mode of every file on the claim.
  const group = { fsGroup: user, fsGroupChangePolicy: 'OnRootMismatch' };
  // A Deployment replaces a deleted Pod at once. All nodes have this label alike, so the new one waits for the old to go.
  const alone = { labelSelector: { matchLabels: labels }, topologyKey: 'kubernetes.io/os' };
  const pod = {
    serviceAccountName: NAME,
    enableServiceLinks: false,
    securityContext:
      user === 0 ? undefined : { runAsNonRoot: true, runAsUser: user, runAsGroup: user, ...group },
    affinity: {
      nodeAffinity: node && affinityFor({ name: node, required: true }).nodeAffinity,
      podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [alone] },
    },
    tolerations: tolerate.length > 0 ? tolerationsOf(tolerate.join()) : undefined,
    containers: [container],
    volumes: [{ name: 'state', ...volume }],
  };
  return [
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {
        replicas: 1,
        strategy: { type: 'Recreate' },
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: pod },
      },
    },
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata,
      spec: { selector: labels, ports: [{ name: 'http', port: HTTP_PORT }] },
    },
  ];
}

/** As YAML for `kubectl apply`. */
export async function installationManifests(installation: Installation): Promise<string> {
  const { namespace, only } = installation;
  if (!isDnsLabel(namespace)) throw new Refused(`${JSON.stringify(namespace)} is not a namespace's name`);
  const parts = { crds: definitions(), rbac: access(namespace), agent: agent(installation) };
  const { stringify } = await import('yaml');
  // kubectl reads YAML 1.1, in which a namespace called "no" needs its quotes.
  return (only ? parts[only] : Object.values(parts).flat())
    .map((object) => stringify(object, { aliasDuplicateObjects: false, version: '1.1' }))
    .join('---\n');
}
