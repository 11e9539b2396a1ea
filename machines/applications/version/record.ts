import type { HealthCheck } from '../../workloads/workload.ts';
import type { Ending } from '../container/restart.ts';
import type { ApplicationSpec } from '../spec.ts';

/** One image, whatever its tags name later. */
export interface PinnedImage {
  readonly imageId: string;
  /** `repository@digest`, by which a registry gives it again. */
  readonly digest?: string;
  /** Its own `HEALTHCHECK`. */
  readonly check?: HealthCheck;
}

/** Why a container's image may not be the one that its manifest leads the user to expect. */
export interface Caveat {
  /** A local copy in place of a pull; what the tag named when the version first ran; what it names now. */
  readonly kind: 'standIn' | 'earlier' | 'substitute';
  readonly reason: string;
}

export interface Pin extends PinnedImage {
  readonly container: string;
  readonly caveat?: Caveat;
}

/** A version with all that it needs to run without a registry. */
export interface Release {
  readonly version: string;
  readonly spec: ApplicationSpec;
  readonly pins: readonly Pin[];
  /** When it last became the current one, in milliseconds since 1970. */
  readonly at?: number;
}

/** A version that is no longer current. Its images are not kept on the device. */
export interface PastRelease extends Omit<Release, 'spec'> {
  /** It ran well, so it gets these images again when its manifest returns. */
  readonly good: boolean;
  /** It was healthy once, so its jobs are done. */
  readonly proven?: boolean;
  readonly outcome?: 'superseded' | 'unproven' | 'failed' | 'rolled-back';
  /** Only the newest few keep it. */
  readonly spec?: ApplicationSpec;
}

/** What a restart policy must remember of one container or exec. */
export interface Tally {
  readonly name: string;
  readonly retries: number;
  /** Set once the policy has said that it stays down. */
  readonly ended?: Ending;
}

/** What an application keeps across restarts of the agent. What runs is the runtime's to say. */
export interface ApplicationRecord {
  /** The only version that may run. It is stored before any workload is touched for it. */
  readonly current?: Release;
  /** The ids of the workloads that earlier versions made, and that belong to this one too. */
  readonly carried?: readonly string[];
  /** The version that the user has gone back to, for as long as the declared one is `instead`. */
  readonly chosen?: { readonly release: Release; readonly instead: string };
  /** Whether `current` has ever been healthy. */
  readonly proven: boolean;
  /** The last version before it that was, kept under `rollback: true`. */
  readonly fallback?: Release;
  /** A version that was rolled back, and is not tried again while it is the declared one. */
  readonly rejected?: { readonly version: string; readonly ending: Ending };
  /** The newest first. */
  readonly past?: readonly PastRelease[];
  readonly stopped: boolean;
  /** Every workload must go before any is made, as after `troupe restart`. */
  readonly clearing: boolean;
  /** Networks of removed workloads may be left. */
  readonly untidy: boolean;
  /** The container engine may hold workloads of this application. */
  readonly usesEngine: boolean;
  readonly restarts: number;
  readonly tallies: readonly Tally[];
}

export const blankRecord: ApplicationRecord = {
  proven: false,
  stopped: false,
  clearing: false,
  untidy: false,
  usesEngine: false,
  restarts: 0,
  tallies: [],
};

export function pinnedImages({ current, fallback }: ApplicationRecord): string[] {
  return [...(current?.pins ?? []), ...(fallback?.pins ?? [])].map((pin) => pin.imageId);
}
