import {
  LABEL,
  type Labels,
  type Network,
  type Workload,
  type WorkloadState,
} from '../workloads/workload.ts';
import type { ApplicationSpec, ContainerSpec, ExecSpec } from './spec.ts';
import type { Sha256 } from './version/version.ts';

export interface Device {
  readonly name: string;
  readonly labels: Labels;
}

/** Which of the two runtimes a workload is on. */
export type Place = 'containers' | 'host';

/** Labels beyond the common ones. They let any later agent handle a workload without its manifest. */
export const OWN_LABEL = {
  container: 'troupe.container',
  exec: 'troupe.exec',
  secrets: 'troupe.secrets',
  graceMs: 'troupe.stop-grace-ms',
  boot: 'troupe.boot',
  joins: 'troupe.joins',
} as const;

const DEFAULT_GRACE_MS = 10_000;
/** The exit code after `SIGTERM`. */
const TERMINATED = 143;

/** One of an application's workloads, as a listing showed it. */
export interface Observation {
  readonly id: string;
  readonly place: Place;
  readonly member: string;
  readonly version: string;
  readonly secrets: string;
  readonly graceMs: number;
  readonly state: WorkloadState;
  readonly exitCode?: number;
  readonly imageId?: string;
  /** The id of the workload whose network it uses. */
  readonly joins?: string;
  readonly stoppedFromOutside?: boolean;
  /**
   * What has restarted since this exited workload ran: its machine or engine, as the runtime says, or by `boot`
   * the agent's machine, which a workload on another one may have outlived.
   */
  readonly interruptedBy?: 'machine' | 'engine' | 'boot';
}

/** Why the application does not belong on this device; nothing if it does. */
export function whyNotHere(
  { scheduling }: Pick<ApplicationSpec, 'scheduling'>,
  device: Device,
): string | undefined {
  if (!scheduling || scheduling.type === 'AllDevices') return undefined;
  if (scheduling.type === 'NoDevices') return 'it is scheduled on no device';
  if (scheduling.devices.includes(device.name)) return undefined;
  const selectors = Object.entries(scheduling.selectors);
  const lacking = selectors.filter(([key, value]) => device.labels[key] !== value);
  if (lacking.length > 0)
    return `this device lacks the label ${lacking.map((pair) => pair.join('=')).join(', ')}`;
  if (selectors.length > 0) return undefined;
  if (scheduling.devices.length === 0) return 'its scheduling names no label and no device';
  return `it is scheduled on ${scheduling.devices.join(', ')}, and this device is ${device.name}`;
}

export function membersOf({ containers, execs }: ApplicationSpec): ExecSpec[] {
  return [...containers, ...execs];
}

export function placeOf(labels: Labels): Place {
  return labels[OWN_LABEL.exec] === undefined ? 'containers' : 'host';
}

export function ownerLabels(agent: string, application: string): Labels {
  return { [LABEL.agent]: agent, [LABEL.application]: application };
}

export function sightingOf(workload: Workload): Observation {
  const { id, name, labels, state, exitCode, imageId, stoppedFromOutside } = workload;
  const graceMs = Number(labels[OWN_LABEL.graceMs]);
  return {
    id,
    place: placeOf(labels),
    member: labels[OWN_LABEL.exec] ?? labels[OWN_LABEL.container] ?? name,
    version: labels[LABEL.version] ?? '',
    secrets: labels[OWN_LABEL.secrets] ?? '',
    graceMs: Number.isFinite(graceMs) ? graceMs : DEFAULT_GRACE_MS,
    state,
    exitCode,
    imageId,
    ...(OWN_LABEL.joins in labels && { joins: labels[OWN_LABEL.joins] }),
    ...(state === 'exited' &&
      (stoppedFromOutside || exitCode === TERMINATED) && { stoppedFromOutside: true }),
  };
}

/** Equal for two listings that tell the same story. */
export function fingerprint(workloads: readonly { readonly id: string; readonly state: string }[]): string {
  return workloads
    .map(({ id, state }) => `${id}:${state}`)
    .sort()
    .join(' ');
}

/** Readable where the parts allow, at most 63 characters, and unique through its hash. */
export function runtimeName(parts: readonly string[], salt: string, sha256: Sha256): string {
  const words = parts.map((part) => part.toLowerCase().replace(/[^a-z0-9]+/g, '-'));
  let width = 52;
  const joined = (): string => words.map((word) => word.slice(0, width)).join('-');
  while (joined().length > 52) width -= 1;
  const hash = sha256(JSON.stringify([parts, salt])).slice(0, 10);
  return `${joined()}-${hash}`.replace(/-+/g, '-').replace(/^-/, '');
}

/** Engines have room for few networks, so a container with no sibling to find gets none. */
export function hasOwnNetwork({ containers }: ApplicationSpec): boolean {
  return containers.filter(({ networkMode }) => networkMode === 'bridge').length > 1;
}

export function networkOf(
  agent: string,
  spec: ApplicationSpec,
  container: ContainerSpec,
  sha256: Sha256,
): Network {
  const { networkMode: kind } = container;
  if (kind !== 'bridge' && kind !== 'isolated') return { kind };
  const isolated = kind === 'isolated';
  if (!isolated && !hasOwnNetwork(spec)) return { kind: 'default' };
  return {
    kind: 'named',
    name: runtimeName([agent, spec.name, ...(isolated ? [container.name] : [])], 'network', sha256),
    labels: ownerLabels(agent, spec.name),
    aliases: [...new Set([container.name, container.options.hostname ?? container.name])],
    ...(isolated && { isolated }),
  };
}
