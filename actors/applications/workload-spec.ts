import { fromBase64 } from '../../machines/kit/base64.ts';
import type { MemberOrder } from '../../machines/applications/effects.ts';
import {
  networkOf,
  OWN_LABEL,
  ownerLabels,
  type Place,
  runtimeName,
} from '../../machines/applications/placement.ts';
import type { ContainerFile, ExecSpec } from '../../machines/applications/spec.ts';
import { LABEL, type WorkloadSpec } from '../../machines/workloads/workload.ts';
import type { ApplicationsDeps } from './deps.ts';
import type { Resolved } from './vault.ts';

const encoder = new TextEncoder();

function fileOf(file: ContainerFile): NonNullable<WorkloadSpec['files']>[number] {
  if ('contents' in file) return { ...file, contents: encoder.encode(file.contents) };
  const { base64, ...rest } = file;
  return { ...rest, contents: fromBase64(base64) };
}

/** What the runtime is given for one member of a version. It holds secrets. */
export function workloadSpecOf(
  { environment, containers }: ApplicationsDeps,
  { release: { spec, version, pins }, member: name, joins }: MemberOrder,
  secrets: Resolved,
): { place: Place; workload: WorkloadSpec } {
  const agent = environment.agentName;
  const sha256 = (text: string): string => environment.sha256(text);
  const common = (member: ExecSpec, label: string): WorkloadSpec => ({
    name: runtimeName([agent, spec.name, name], version, sha256),
    labels: {
      ...ownerLabels(agent, spec.name),
      [LABEL.version]: version,
      [label]: name,
      [OWN_LABEL.graceMs]: String(member.stopGraceMs),
      [OWN_LABEL.boot]: environment.bootId,
      ...(secrets.digest && { [OWN_LABEL.secrets]: secrets.digest }),
    },
    args: member.args.length > 0 ? member.args : undefined,
    env: Object.fromEntries(
      member.env.map((variable) => [
        variable.name,
        'value' in variable ? variable.value : secrets.text(variable.fromSecret),
      ]),
    ),
  });

  const exec = spec.execs.find((member) => member.name === name);
  if (exec) return { place: 'host', workload: common(exec, OWN_LABEL.exec) };

  const container = spec.containers.find((member) => member.name === name);
  if (!container) throw new Error(`${spec.name} has no member named ${name}`);
  const files = [
    ...container.files.map(fileOf),
    ...container.secrets.map(({ name: secret, ...file }) => ({ ...file, contents: secrets.bytes(secret) })),
  ];
  const ownsHostname = containers.isolated && container.networkMode !== 'host' && !spec.compose;
  const base = common(container, OWN_LABEL.container);
  const workload = {
    ...container.options,
    ...base,
    labels: { ...container.labels, ...base.labels, ...(joins && { [OWN_LABEL.joins]: joins }) },
    hostname: container.options.hostname ?? (ownsHostname ? name : undefined),
    image: pins.find((pin) => pin.container === name)?.imageId,
    entrypoint: container.entrypoint,
    files: files.length > 0 ? files : undefined,
    network: joins ? { kind: 'container' as const, id: joins } : networkOf(agent, spec, container, sha256),
  };
  return { place: 'containers', workload };
}
