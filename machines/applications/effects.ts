/** What the charts ask of the outside. `actors/applications` provides it; a model test may provide its own. */
import { activity, effect } from '../kit/effect.ts';
import { Refused } from '../kit/errors.ts';
import type { Probe } from '../workloads/workload.ts';
import type { Observation, Place } from './placement.ts';
import type { ApplicationSpec, ContainerSpec, CronSchedule } from './spec.ts';
import type { ApplicationRecord, PinnedImage, Release } from './version/record.ts';
import type { Identity } from './version/version.ts';

/** The runtime no longer has an image that the version pins. */
export class ImageLost extends Refused {
  override readonly name = 'ImageLost';
}

export interface Survey {
  readonly seen: readonly Observation[];
  readonly at: number;
  /** Whether the container engine was asked. */
  readonly engine: boolean;
}

export interface Findings {
  readonly exitCode?: number;
  readonly outOfMemory?: boolean;
  readonly reason?: string;
  readonly ranMs?: number;
  readonly logTail: readonly string[];
  readonly luck: number;
}

export interface Draft {
  readonly record: ApplicationRecord;
  readonly promotes?: Release;
}

export interface MemberOrder {
  readonly release: Release;
  readonly member: string;
  /** The id of the workload whose network it is to use. */
  readonly joins?: string;
}

export interface MadeWorkload {
  readonly member: string;
  readonly id: string;
  readonly place: Place;
}

/** The call fails if the first does, and answers with all that succeeded. One that did not gets a turn as the first. */
export type WithOthers<Order> = Order & { readonly others: readonly Order[] };

export interface ImageSearch {
  readonly application: string;
  readonly container: string;
  readonly image: string;
}

export interface ImageOrder {
  readonly spec: ApplicationSpec;
  readonly container: ContainerSpec;
  /** Pulled in place of the container's `image`. */
  readonly digest?: string;
}

export type PullEvent =
  /** A build gives the `step` that it is at. */
  | {
      readonly type: 'pull.progress';
      readonly doneBytes: number;
      readonly totalBytes: number;
      readonly step?: string;
    }
  /** With a `failure`, the registry was out of reach and this is the device's copy. */
  | { readonly type: 'pull.done'; readonly image: PinnedImage; readonly failure?: string }
  | { readonly type: 'pull.failed'; readonly reason: string };

export type WatchEvent =
  | { readonly type: 'stream.connected' }
  | { readonly type: 'stream.disconnected' }
  | { readonly type: 'stream.changed'; readonly application: string };

export interface Listing {
  readonly application: string;
  readonly fingerprint: string;
}

export interface ProbeInput {
  readonly application: string;
  readonly place: Place;
  readonly id: string;
  readonly probe: Probe;
  readonly timeoutMs?: number;
}

export interface ApplicationName {
  readonly name: string;
}

export const applicationEffects = {
  load: effect<ApplicationName, ApplicationRecord>(),
  /** Answers with what it wrote. */
  save: effect<ApplicationName & Draft, Draft>(),
  forget: effect<ApplicationName>(),
  identify: effect<{ readonly spec: ApplicationSpec }, Identity>(),
  survey: effect<ApplicationName & { readonly engine: boolean }, Survey>(),
  create: effect<WithOthers<MemberOrder>, MadeWorkload[]>(),
  start: effect<ApplicationName & WithOthers<MadeWorkload>, MadeWorkload[]>(),
  remove: effect<ApplicationName & { readonly workloads: readonly Observation[] }>(),
  tidy: effect<ApplicationName & { readonly engine: boolean }>(),
};

export const containerEffects = {
  examine: effect<ApplicationName & { readonly workload?: Observation }, Findings>(),
  /** Sends `revive` at the schedule's next time. */
  tick: activity<CronSchedule>(),
};

export const fetchEffects = {
  /** The device's copy of the image with this name or id. */
  findImage: effect<ImageSearch, PinnedImage | undefined>(),
  /** Sends `PullEvent`s. */
  pull: activity<ImageOrder>(),
};

export const healthEffects = {
  /** Answers with what is wrong, if anything is. */
  probe: effect<ProbeInput, string | undefined>(),
};

export const watcherEffects = {
  /** Sends `WatchEvent`s. */
  watch: activity<{ readonly place: Place }>(),
  list: effect<{ readonly place: Place }, readonly Listing[]>(),
};

export const janitorEffects = {
  /** Guards the images that a rollback needs, and removes those that we pulled and no version pins. */
  sweep: effect<undefined>(),
};

export const supervisorEffects = {
  /** The names of the applications that have a record. */
  recall: effect<undefined, string[]>(),
};
