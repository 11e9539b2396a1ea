import type { Outage } from '../../kit/outage.ts';
import type { ContainerNews, Member } from '../container/context.ts';
import type { MadeWorkload } from '../effects.ts';
import type { Device, Observation, Place } from '../placement.ts';
import type { ApplicationSettings } from '../settings.ts';
import type { ApplicationSpec } from '../spec.ts';
import type { Refresh } from '../version/fetch.machine.ts';
import { type ApplicationRecord, blankRecord, type Release } from '../version/record.ts';
import type { Identity } from '../version/version.ts';

/** The members that are being brought up together. */
export interface StartBatch {
  readonly version: string;
  readonly toCreate: readonly string[];
  readonly toStart: readonly MadeWorkload[];
}

export interface ApplicationInput {
  readonly name: string;
  /** None for a leftover, which is only removed. */
  readonly spec?: ApplicationSpec;
  readonly device: Device;
  readonly settings: ApplicationSettings;
}

export interface ApplicationContext extends ApplicationInput {
  readonly record: ApplicationRecord;
  readonly loaded: boolean;
  readonly unsaved: boolean;
  readonly storeOutage?: Outage;

  /** The declared spec's version. It may be out of date until `identified`. */
  readonly wanted?: Identity;
  readonly identified: boolean;
  readonly secretOutage?: Outage;

  /** The user has asked for these images afresh. */
  readonly refresh?: Refresh;
  /** The version whose images are being fetched, and how. */
  readonly fetching?: string;
  readonly progress?: string;
  readonly fetchOutage?: Outage;
  /** A version that has its images, and becomes current once that is stored. */
  readonly proposal?: Release;
  /** Someone removed an image that the current version pins. */
  readonly imageLost: boolean;

  /** The latest listing. */
  readonly seen: readonly Observation[];
  readonly seenAt?: number;
  readonly stale: boolean;
  /** `passed` while the containers judge it, and `current` from then until a call of ours or a new listing begins. */
  readonly listing: 'outdated' | 'passed' | 'current';
  /** The watcher saw a container of ours, whatever the record says. */
  readonly engineObserved: boolean;
  readonly engineWatched: boolean;
  readonly listingOutage?: Outage;

  /** An effect on workloads is under way, so a listing would be out of date before it came. */
  readonly acting: boolean;
  readonly outage?: Outage;
  /** Each has an actor. */
  readonly members: readonly Member[];
  readonly batch?: StartBatch;
  /** Whether the current version has been seen or set running since the agent started. */
  readonly launched: boolean;
}

export type ApplicationEvent =
  | { readonly type: 'declared'; readonly spec: ApplicationSpec }
  | { readonly type: 'withdrawn' }
  | { readonly type: 'secret.changed' }
  | { readonly type: 'stop' }
  | { readonly type: 'start' }
  | { readonly type: 'restart' }
  | { readonly type: 'renew'; readonly member: string }
  | { readonly type: 'refresh'; readonly which: Refresh }
  | { readonly type: 'choose'; readonly release: Release }
  | { readonly type: 'runtime.changed'; readonly place: Place }
  | { readonly type: 'runtime.listed'; readonly place: Place; readonly fingerprint: string }
  | ContainerNews
  | { readonly type: 'fetch.progress'; readonly progress: string }
  /** Raised when a listing is in, and nothing of ours has changed a workload since it was asked for. */
  | { readonly type: 'review' }
  /** The gate is open, and every container has judged its workload. */
  | { readonly type: 'answered' }
  | { readonly type: 'advance' };

/** What an application tells its supervisor. */
export interface ApplicationNews {
  readonly type: 'application.gone' | 'engine.needed' | 'images.released';
  readonly name: string;
}

export type Update = Partial<ApplicationContext>;

export function initialContext(input: ApplicationInput): ApplicationContext {
  return {
    ...input,
    record: blankRecord,
    loaded: false,
    unsaved: false,
    identified: false,
    refresh: input.settings.build && input.spec?.containers.some(({ build }) => build) ? 'built' : undefined,
    imageLost: false,
    seen: [],
    stale: true,
    listing: 'outdated',
    engineObserved: false,
    engineWatched: false,
    acting: false,
    members: [],
    launched: false,
  };
}
