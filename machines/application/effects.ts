/** What the charts ask of the outside. `actors/applications` provides it; a model test may provide its own. */
import { type CallbackActorLogic, fromCallback, fromPromise, type PromiseActorLogic } from 'xstate';
import { Refused } from '../errors.ts';
import type { Probe } from '../workload.ts';
import type { Place, Sighting } from './placement.ts';
import type { ApplicationRecord, PinnedImage, Release } from './record.ts';
import type { ApplicationSpec, ContainerSpec } from './spec.ts';
import type { Identity } from './version.ts';

/** The runtime no longer has an image that the version pins. */
export class ImageLost extends Refused {
  override readonly name = 'ImageLost';
}

export interface Survey {
  readonly seen: readonly Sighting[];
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
  | { readonly type: 'pull.progress'; readonly doneBytes: number; readonly totalBytes: number }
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

export interface Named {
  readonly name: string;
}

function effect<Output, Input>(): PromiseActorLogic<Output, Input> {
  return fromPromise<Output, Input>(() => Promise.reject(new Error('this effect was not provided')));
}

function stream<Input>(): CallbackActorLogic<{ type: string }, Input> {
  return fromCallback<{ type: string }, Input>(() => {
    throw new Error('this effect was not provided');
  });
}

export const applicationEffects = {
  load: effect<ApplicationRecord, Named>(),
  /** Answers with what it wrote. */
  save: effect<Draft, Named & Draft>(),
  forget: effect<void, Named>(),
  identify: effect<Identity, { readonly spec: ApplicationSpec }>(),
  survey: effect<Survey, Named & { readonly engine: boolean }>(),
  create: effect<{ id: string; place: Place }, { readonly release: Release; readonly member: string }>(),
  start: effect<void, Named & { readonly id: string; readonly place: Place }>(),
  examine: effect<Findings, Named & { readonly workload?: Sighting }>(),
  remove: effect<void, Named & { readonly workloads: readonly Sighting[] }>(),
  tidy: effect<void, Named & { readonly engine: boolean }>(),
};

export const fetchEffects = {
  /** The device's copy of the image with this name or id. */
  findImage: effect<PinnedImage | undefined, ImageSearch>(),
  /** Sends `PullEvent`s. */
  pull: stream<ImageOrder>(),
};

export const healthEffects = {
  /** Answers with what is wrong, if anything is. */
  probe: effect<string | undefined, ProbeInput>(),
};

export const watcherEffects = {
  /** Sends `WatchEvent`s. */
  watch: stream<{ readonly place: Place }>(),
  list: effect<readonly Listing[], { readonly place: Place }>(),
};

export const janitorEffects = {
  /** Guards the images that a rollback needs, and removes those that we pulled and no version pins. */
  sweep: effect<void, undefined>(),
};

export const supervisorEffects = {
  /** The names of the applications that have a record. */
  recall: effect<string[], undefined>(),
};
