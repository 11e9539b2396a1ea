/** Which devices a rollout's stages have, and how its record changes. */
import type { Device } from '../../applications/placement.ts';
import type { RolloutPolicy } from '../../applications/spec.ts';
import { own } from '../../kit/own.ts';
import type { Labels } from '../../workloads/workload.ts';
import type { DesiredState, FleetEntry, Rollout } from '../records.ts';

/** What the driver does to a rollout that is under way. */
export type Amendment =
  | { readonly type: 'admit' | 'drop'; readonly devices: readonly string[] }
  | { readonly type: 'pass'; readonly proves: boolean }
  | { readonly type: 'revert'; readonly reason: string }
  | { readonly type: 'settle' };

export function newRollout(candidate: FleetEntry, policy?: RolloutPolicy): Rollout {
  return { candidate, policy, state: 'active', step: 0, stages: 0, passed: [], trying: [], lost: 0 };
}

export function rolloutOf(state: DesiredState | undefined, key: string): Rollout | undefined {
  return state?.rollouts.find(({ candidate }) => candidate.key === key);
}

export function withRollout(state: DesiredState, rollout: Rollout): DesiredState {
  const others = state.rollouts.filter(({ candidate }) => candidate.key !== rollout.candidate.key);
  return { ...state, rollouts: [...others, { ...rollout, step: rollout.step + 1 }] };
}

export function ended(rollout: Rollout, state: Rollout['state'], reason?: string): Rollout {
  return { ...rollout, state, reason, passed: [], trying: [] };
}

export function amended(rollout: Rollout, amendment: Amendment): Rollout {
  switch (amendment.type) {
    case 'admit':
      return { ...rollout, trying: amendment.devices };
    case 'drop': {
      const silent = new Set(amendment.devices);
      const trying = rollout.trying.filter((device) => !silent.has(device));
      return { ...rollout, trying, lost: rollout.lost + Number(trying.length === 0) };
    }
    case 'pass': {
      const passed = [...rollout.passed, ...rollout.trying];
      return { ...rollout, passed, trying: [], lost: 0, stages: rollout.stages + Number(amendment.proves) };
    }
    case 'revert':
      return ended(rollout, 'failed', amendment.reason);
    case 'settle':
      return ended(rollout, 'completed');
  }
}

/** The labels of the next stage's devices, if it is chosen by them. */
export function canaryLabels({ policy, stages }: Rollout): Labels | undefined {
  return stages === 0 && typeof policy?.canary === 'object' ? policy.canary : undefined;
}

export function hasLabels(device: Device, labels: Labels): boolean {
  return Object.entries(labels).every(([label, text]) => own(device.labels, label) === text);
}

/** The most devices in the next stage, of `total` that the change concerns. A canary by labels falls back on one. */
export function stageSize({ policy, stages }: Rollout, total: number): number {
  const { canary, batch = { percent: 100 } } = policy ?? {};
  if (stages === 0 && canary !== undefined) return typeof canary === 'number' ? canary : 1;
  return 'count' in batch ? batch.count : Math.max(1, Math.floor((total * batch.percent) / 100));
}
