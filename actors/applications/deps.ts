import type { CronSchedule } from '../../machines/applications/spec.ts';
import type { ApplicationRecord } from '../../machines/applications/version/record.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import type { EndedRun } from '../ports/control.ts';
import type { Environment } from '../ports/environment.ts';
import type { Records, Secrets } from '../ports/state.ts';
import type { Runtime } from '../ports/runtime.ts';

/** What this branch stores: one record an application, and one for each image that it pulled. */
export type ApplicationsRecord =
  | { readonly kind: 'application'; readonly name: string; readonly record: ApplicationRecord }
  | { readonly kind: 'image'; readonly id: string }
  /** The runtime may be guarding images for us. */
  | { readonly kind: 'keeping' };

export type StoredRun = EndedRun & { readonly member: string };

/** For each application a list of runs, oldest first, and for each of those its lines. */
export interface LogRecord {
  readonly runs?: readonly StoredRun[];
  readonly lines?: readonly string[];
}

export interface ApplicationsDeps {
  /** Not called until an application has containers, or had some. */
  readonly containers: Runtime;
  /** Runs `execs`. */
  readonly host: Runtime;
  readonly environment: Environment;
  readonly records: Records<ApplicationsRecord>;
  /** The logs of runs that are over. */
  readonly logs: Records<LogRecord>;
  readonly secrets: Secrets;
  /** The device's labels. Its name is `environment.agentName`. */
  readonly labels: Labels;
  /** Random text that stays the same across restarts, and keeps versions from revealing secrets. */
  readonly versionKey: string;
  /** A schedule's first time after this one, in milliseconds since 1970; nothing if there is none. */
  readonly nextTick: (schedule: CronSchedule, after: number) => Promise<number | undefined>;
}
