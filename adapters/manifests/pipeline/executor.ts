import { REFERENCE } from '../../../machines/pipelines/executors/words.ts';
import type { ExecutorSpec } from '../../../machines/pipelines/spec.ts';
import type { ContainerOptions } from '../../../machines/workloads/workload.ts';
import { nearest } from '../../shared/suggest.ts';
import { parseQuantity } from '../../shared/units.ts';
import { stated } from '../fields.ts';
import { BAD_IMAGE, isImageName } from '../image.ts';
import type { Report } from '../report.ts';
import { fieldName, type Path } from '../tree.ts';
import type { WrittenExecutor } from './executor-schema.ts';
import { readMounts } from '../executor/mounts.ts';
import { readScript } from '../executor/script.ts';

const SMALLEST_MEMORY = 6 * 1024 * 1024;
const GPU = 'nvidia.com/gpu';

const split = (words: string): string[] => words.split(' ');

/** Those that a Kubernetes container does not have. */
const OWN_FIELDS = split('script volumes files auth');
const OWN_VARIABLE = /^KOALJA_(?:NAMESPACE|POD_NAME|FILESYSTEM_SCHEME)$/;

/** Mapped to every runtime, or without effect on what the executor does. */
const CONTAINER = {
  portable: split(
    'name image imagePullPolicy command args script volumes files auth workingDir env resources securityContext ports ' +
      'terminationMessagePath terminationMessagePolicy',
  ),
  kubernetes: split(
    'envFrom volumeMounts volumeDevices livenessProbe readinessProbe startupProbe lifecycle stdin stdinOnce ' +
      'tty resizePolicy restartPolicy restartPolicyRules',
  ),
};
const SECURITY = {
  portable: split(
    'runAsUser runAsGroup runAsNonRoot privileged readOnlyRootFilesystem allowPrivilegeEscalation capabilities',
  ),
  kubernetes: split('seLinuxOptions seccompProfile appArmorProfile windowsOptions procMount'),
};

export function readExecutor(written: WrittenExecutor, path: Path, report: Report): ExecutorSpec {
  if (!isImageName(written.image)) report.warn([...path, 'image'], BAD_IMAGE);
  if (written.auth?.password && written.auth.fromSecret)
    report.error([...path, 'auth'], 'has both "password" and "fromSecret"; keep one');
  const env = written.env ?? [];
  checkEnv(env, [...path, 'env'], report);
  const ports = Array.isArray(written.ports) ? (written.ports as ({ hostPort?: unknown } | null)[]) : [];
  ports.forEach((port, index) => {
    if (port?.hostPort) report.warn([...path, 'ports', index, 'hostPort'], 'is published only on Kubernetes');
  });
  const script = readScript(written, path, report);
  const { files, volumes } = readMounts(written, path, report);
  const fields = Object.entries(known(written, CONTAINER, path, report));
  const container = {
    ...Object.fromEntries(fields.filter(([key]) => !OWN_FIELDS.includes(key))),
    name: written.name ?? 'executor',
    env: written.env?.filter(({ fromSecret }) => !fromSecret),
    securityContext:
      written.securityContext &&
      known(written.securityContext, SECURITY, [...path, 'securityContext'], report),
  };
  const secrets = Object.fromEntries(
    env.flatMap(({ name, fromSecret }) => (fromSecret ? [[name, fromSecret] as const] : [])),
  );
  return {
    image: written.image,
    pullPolicy: written.imagePullPolicy ?? 'IfNotPresent',
    ...stated({
      command: written.command,
      args: written.args,
      script,
      secrets,
      files,
      auth: stated(written.auth ?? {}),
    }),
    env: Object.fromEntries(
      env
        .filter(({ valueFrom, fromSecret }) => !valueFrom && !fromSecret)
        .map(({ name, value = '' }) => [name, value]),
    ),
    options: { ...readOptions(written, path, report), ...stated({ volumes }) },
    kubernetesOnly: kubernetesOnly(written).map(fieldName),
    container,
  };
}

function checkEnv(env: NonNullable<WrittenExecutor['env']>, path: Path, report: Report): void {
  const earlier = new Map<string, (typeof env)[number]>();
  env.forEach((variable, index) => {
    const { name, value, fromSecret, valueFrom } = variable;
    const [first, second] = Object.keys(stated({ value, fromSecret, valueFrom }));
    if (second) report.error([...path, index], `has both "${first}" and "${second}"; keep one`);
    const twin = earlier.get(name);
    if (twin && (fromSecret || twin.fromSecret))
      report.error([...path, index, 'name'], `${name} is set twice`);
    else if (twin) report.warn([...path, index, 'name'], `${name} is set twice; the last one holds`);
    if (OWN_VARIABLE.test(name)) report.warn([...path, index, 'name'], `the agent sets ${name} itself`);
    for (const [reference, other = ''] of value?.matchAll(REFERENCE) ?? []) {
      if (earlier.get(other)?.value !== undefined)
        report.warn(
          [...path, index, 'value'],
          `only Kubernetes replaces ${reference}, which is no secret; write its value`,
        );
    }
    earlier.set(name, variable);
  });
}

/** Without the fields that Kubernetes does not have. */
function known(
  written: object,
  fields: typeof CONTAINER,
  path: Path,
  report: Report,
): Record<string, unknown> {
  const names = [...fields.portable, ...fields.kubernetes];
  return Object.fromEntries(
    Object.entries(written).filter(([key]) => {
      if (names.includes(key)) return true;
      const meant = nearest(key, names);
      report.warn([...path, key], `unknown field${meant ? `; did you mean "${meant}"?` : ', ignored'}`);
      return false;
    }),
  );
}

function readOptions(written: WrittenExecutor, path: Path, report: Report): ContainerOptions {
  const limit = (resource: string): number =>
    parseQuantity(written.resources?.limits?.[resource] ?? '0') ?? 0;
  const { runAsUser, runAsGroup, runAsNonRoot, capabilities, ...security } = written.securityContext ?? {};
  if (limit('memory') > 0 && limit('memory') < SMALLEST_MEMORY) {
    report.error([...path, 'resources', 'limits', 'memory'], 'must be at least 6Mi; write Mi for mebibytes');
  }
  if (runAsNonRoot && runAsUser === 0) {
    report.error([...path, 'securityContext', 'runAsUser'], 'is root, which "runAsNonRoot" forbids');
  }
  return stated({
    workDir: written.workingDir,
    memoryBytes: Math.ceil(limit('memory')),
    cpus: limit('cpu'),
    gpus: Math.ceil(limit(GPU)),
    user:
      runAsUser === undefined
        ? undefined
        : [runAsUser, runAsGroup].filter((id) => id !== undefined).join(':'),
    privileged: security.privileged,
    readOnlyRoot: security.readOnlyRootFilesystem,
    capAdd: capabilities?.add,
    capDrop: capabilities?.drop,
    securityOpt: security.allowPrivilegeEscalation === false ? ['no-new-privileges'] : [],
  });
}

/** `resources.requests` is not among them: it only guides a scheduler. */
function kubernetesOnly(written: WrittenExecutor): Path[] {
  const security = written.securityContext ?? {};
  const limits = Object.keys(written.resources?.limits ?? {}).sort();
  // Docker takes a group only after a user, and cannot check whom an image runs as.
  const needUser = security.runAsUser === undefined ? ['runAsGroup', 'runAsNonRoot'] : [];
  const said = (fields: Record<string, unknown>) => (key: string) =>
    fields[key] === 0 || key in stated(fields);
  return [
    ...CONTAINER.kubernetes.filter(said(written)).map((key) => [key]),
    ...(written.env ?? []).flatMap(({ valueFrom }, index) =>
      valueFrom ? [['env', index, 'valueFrom']] : [],
    ),
    ...limits
      .filter((key) => !['memory', 'cpu', GPU].includes(key))
      .map((key) => ['resources', 'limits', key]),
    ...(written.resources?.claims ? [['resources', 'claims']] : []),
    ...[...SECURITY.kubernetes, ...needUser].filter(said(security)).map((key) => ['securityContext', key]),
  ];
}
