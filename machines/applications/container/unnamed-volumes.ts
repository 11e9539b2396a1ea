/** Names for the data that an application keeps where its manifest names no volume. No version is part of them. */
import { LABEL, type Labels } from '../../workloads/workload.ts';
import { OWN_LABEL, runtimeName } from '../placement.ts';
import type { Sha256 } from '../version/version.ts';

/** The container or exec that a volume belongs to, through all its runs. */
export interface VolumeOwner {
  readonly agent: string;
  readonly application: string;
  readonly member: string;
}

/** Nothing for a workload that is no application's. */
export function volumeOwnerOf(labels: Labels): VolumeOwner | undefined {
  const { [LABEL.agent]: agent, [LABEL.application]: application } = labels;
  const member = labels[OWN_LABEL.container] ?? labels[OWN_LABEL.exec];
  return agent && application && member ? { agent, application, member } : undefined;
}

/** Stands for all of one application's volumes. */
export function volumeGroup(labels: Labels, sha256: Sha256): string {
  return runtimeName([labels[LABEL.agent] ?? '', labels[LABEL.application] ?? ''], 'volumes', sha256);
}

/** `driver` tells one store from another: a runtime would ignore new options for a volume that exists. */
export function volumeName(owner: VolumeOwner, target: string, driver: string, sha256: Sha256): string {
  return runtimeName([owner.agent, owner.application, owner.member, target], driver, sha256);
}
