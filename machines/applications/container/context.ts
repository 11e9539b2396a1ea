import type { HealthCheck } from '../../workloads/workload.ts';
import type { Observation } from '../placement.ts';
import type { ApplicationSettings } from '../settings.ts';
import type { CronSchedule, RestartPolicy } from '../spec.ts';
import type { Ending, RestartHistory } from './restart.ts';

/** What an application knows of one of its containers or execs: the last that its actor told it. */
export interface Member extends RestartHistory {
  readonly name: string;
  /** It is meant to end. */
  readonly role?: 'job' | 'scheduled';
  /** The actor's state. `examining`, `backingOff` and `staying` are within `failed` and `exited`. */
  readonly phase: 'pending' | 'created' | 'running' | 'examining' | 'backingOff' | 'staying' | 'deleting';
  /** Whether this run has passed its check. Nothing if there is none. */
  readonly healthy?: boolean;
  /** A fault that no listing shows. */
  readonly complaint?: { readonly kind: 'unhealthy' | 'refused'; readonly reason: string };
  /** How the run that is being examined ended. */
  readonly endedAs?: Ending['kind'];
  readonly last?: Ending;
  readonly waitMs?: number;
}

export interface ContainerInput {
  readonly application: string;
  readonly member: Member;
  readonly policy: RestartPolicy;
  readonly check?: HealthCheck;
  readonly isImageCheck: boolean;
  readonly schedule?: CronSchedule;
  readonly settings: ApplicationSettings;
}

export interface ContainerContext extends Omit<ContainerInput, 'member'>, Member {
  /** Its workload in the latest listing, and that listing's time. */
  readonly observed?: Observation;
  readonly observedAt?: number;
  /** This agent has started the present workload, or seen it run. */
  readonly hasRun: boolean;
  /** The workload that was seen running, and when first. */
  readonly run?: { readonly id: string; readonly since?: number };
}

export type ContainerEvent =
  | { readonly type: 'listed'; readonly observed?: Observation; readonly at?: number }
  | { readonly type: 'created' | 'started' | 'revive' | 'renew' | 'judge' }
  | { readonly type: 'refused'; readonly reason: string }
  | { readonly type: 'health.passed'; readonly id: string }
  | { readonly type: 'health.failed'; readonly id: string; readonly reason: string };

/** What a container tells its application. */
export type ContainerNews =
  { readonly type: 'container.changed'; readonly member: Member } | { readonly type: 'container.restarted' };

export function memberOf(context: ContainerContext): Member {
  const { name, role, phase, failures, retries, healthy, complaint, endedAs, last, waitMs } = context;
  return { name, role, phase, failures, retries, healthy, complaint, endedAs, last, waitMs };
}
