/** The container of a workload's Pod, without its volumes. */
import type { V1Container, V1EnvVar, V1SecurityContext } from '@kubernetes/client-node';
import type { WorkloadSpec } from '../../../../machines/workloads/workload.ts';
import { CONTAINER } from '../names.ts';
import { imageNamed } from './pod-state.ts';
import { unsupported } from './volumes.ts';

export const variableKey = (index: number): string => `env-${index}`;

/**
 * The kubelet expands `$(NAME)` and turns `$$` into `$`. Words come to us expanded, so it is left only
 * the variables that the agent cannot know.
 */
function escaped(word: string, isKubelets: (name: string, at: number) => boolean = () => false): string {
  return word.replace(/\$(?:\(([A-Za-z_][\w.-]*)\))?/g, (written, name: string | undefined, at: number) =>
    name !== undefined && isKubelets(name, at) ? written : `$${written}`,
  );
}

function securityOption(option: string): V1SecurityContext {
  switch (option.replace(':', '=')) {
    case 'no-new-privileges':
    case 'no-new-privileges=true':
      return { allowPrivilegeEscalation: false };
    case 'seccomp=unconfined':
      return { seccompProfile: { type: 'Unconfined' } };
    case 'apparmor=unconfined':
      return { appArmorProfile: { type: 'Unconfined' } };
    default:
      throw unsupported(`securityOpt ${JSON.stringify(option)}`);
  }
}

function securityOf(spec: WorkloadSpec): V1SecurityContext {
  const [runAsUser, runAsGroup] = (spec.user?.split(':') ?? []).map((id) => {
    if (id !== 'root' && !/^\d+$/.test(id)) throw unsupported('user', 'write numbers, as in 1000:1000');
    return id === 'root' ? 0 : Number(id);
  });
  const [add, drop] = [spec.capAdd, spec.capDrop].map((names) =>
    names?.map((name) => name.toUpperCase().replace(/^CAP_/, '')),
  );
  const security: V1SecurityContext = {
    runAsUser,
    runAsGroup,
    privileged: spec.privileged,
    readOnlyRootFilesystem: spec.readOnlyRoot,
    capabilities: { add, drop },
    // What Docker does unasked.
    seccompProfile: spec.privileged ? undefined : { type: 'RuntimeDefault' },
  };
  for (const option of spec.securityOpt ?? []) Object.assign(security, securityOption(option));
  return security;
}

function fromOptions(spec: WorkloadSpec, secret: string): Partial<V1Container> {
  const lacking = {
    ulimit: spec.ulimits?.length,
    devices: spec.devices?.length,
    volumeDriver: spec.volumeDriver && spec.volumeDriver !== 'local',
    logging: Object.keys(spec.logging ?? {}).length,
    stopSignal: spec.stopSignal,
    init: spec.init,
    'a port that the engine chooses': spec.ports?.some(
      ({ hostPort, lastHostPort }) => !hostPort || lastHostPort,
    ),
    'the owner of a file': spec.files?.some(({ uid, gid }) => uid ?? gid),
    ...Object.fromEntries(
      Object.keys({ ...spec.docker?.config, ...spec.docker?.hostConfig }).map((key) => [
        `Docker's ${key}`,
        true,
      ]),
    ),
    'gpus: all': spec.gpus === 'all',
    'networkMode: isolated': spec.network?.kind === 'named' && spec.network.isolated,
  };
  const fields = Object.entries(lacking).flatMap(([field, isUsed]) => (isUsed ? field : []));
  if (fields.length > 0) throw unsupported(fields.join(', '));

  const limits = { memory: spec.memoryBytes, cpu: spec.cpus, 'nvidia.com/gpu': spec.gpus };
  const amounts = Object.entries(limits).flatMap(([name, amount]): [string, string][] =>
    amount ? [[name, String(amount)]] : [],
  );
  return {
    workingDir: spec.workDir,
    env: Object.keys(spec.env).map((name, index) => ({
      name,
      valueFrom: { secretKeyRef: { name: secret, key: variableKey(index) } },
    })),
    ports: spec.ports?.map(({ hostIp, hostPort, containerPort, protocol }) => ({
      hostIP: hostIp,
      hostPort,
      containerPort,
      protocol: protocol.toUpperCase(),
    })),
    resources: { limits: Object.fromEntries(amounts) },
    securityContext: securityOf(spec),
  };
}

function fromExecutor(
  written: Partial<V1Container>,
  { env, secretEnv = [] }: WorkloadSpec,
  secret: string,
): Partial<V1Container> {
  for (const field of ['restartPolicy', 'restartPolicyRules']) {
    if (field in written) throw unsupported(field, 'the agent runs an executor again, as `retries` says');
  }
  const own = (written.env ?? []).filter(({ name }) => !secretEnv.includes(name));
  const isOwn = (name: string, value: string): boolean => {
    const variable = own.findLast((each) => each.name === name);
    return variable !== undefined && !variable.valueFrom && (variable.value ?? '') === value;
  };
  const added = Object.entries(env).flatMap(([name, value], index): V1EnvVar[] => {
    if (secretEnv.includes(name))
      return [{ name, valueFrom: { secretKeyRef: { name: secret, key: variableKey(index) } } }];
    return isOwn(name, value) ? [] : [{ name, value: escaped(value) }];
  });
  return { ...written, env: [...own, ...added] };
}

/** An application's variables come from the Secret of this name. */
export function containerFor(spec: WorkloadSpec, secret: string): V1Container {
  const written = spec.container as Partial<V1Container> | undefined;
  const isKubelets = (name: string): boolean =>
    Boolean(spec.secretEnv?.includes(name)) ||
    Boolean(written?.envFrom?.length) ||
    Boolean(written?.env?.some((each) => each.name === name && each.valueFrom));
  const forKubelet = (word: string, index: number): string =>
    escaped(word, (name, at) => isKubelets(name) && spec.references?.[index]?.includes(at) === true);
  const command = spec.entrypoint?.map(forKubelet);
  const args = spec.args?.map((word, index) => forKubelet(word, index + (command?.length ?? 0)));
  return {
    ...(written ? fromExecutor(written, spec, secret) : fromOptions(spec, secret)),
    name: CONTAINER,
    image: imageNamed(spec.image ?? ''),
    imagePullPolicy: written?.imagePullPolicy ?? 'IfNotPresent',
    command,
    args,
    ...(spec.interactive && { stdin: true, stdinOnce: true, tty: false }),
  };
}
