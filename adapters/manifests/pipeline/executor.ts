import type { ExecutorSpec } from '../../../machines/pipelines/spec.ts';
import type { ContainerOptions } from '../../../machines/workloads/workload.ts';
import { nearest } from '../../shared/suggest.ts';
import { parseQuantity } from '../../shared/units.ts';
import { stated } from '../fields.ts';
import { BAD_IMAGE, isImageName } from '../image.ts';
import type { Report } from '../report.ts';
import { fieldName, type Path } from '../tree.ts';
import type { WrittenExecutor } from './executor-schema.ts';
import { readScript } from './script.ts';

const SMALLEST_MEMORY = 6 * 1024 * 1024;
const GPU = 'nvidia.com/gpu';

const split = (words: string): string[] => words.split(' ');

/** Mapped to every runtime, or without effect on what the executor does. */
const CONTAINER = {
  portable: split(
    'name image imagePullPolicy command args script workingDir env resources securityContext ports ' +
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
  const env = written.env ?? [];
  env.forEach(({ value, valueFrom }, index) => {
    if (value && valueFrom)
      report.error([...path, 'env', index], 'has both "value" and "valueFrom"; keep one');
  });
  const script = readScript(written, path, report);
  const { script: _, ...kubernetes } = known(written, CONTAINER, path, report);
  const container = {
    ...kubernetes,
    name: written.name ?? 'executor',
    securityContext:
      written.securityContext &&
      known(written.securityContext, SECURITY, [...path, 'securityContext'], report),
  };
  return {
    image: written.image,
    pullPolicy: written.imagePullPolicy ?? 'IfNotPresent',
    ...stated({ command: written.command, args: written.args, script }),
    env: Object.fromEntries(
      env.filter(({ valueFrom }) => !valueFrom).map(({ name, value = '' }) => [name, value]),
    ),
    options: readOptions(written, path, report),
    kubernetesOnly: kubernetesOnly(written).map(fieldName),
    container,
  };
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
