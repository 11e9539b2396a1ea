import type { Party } from '../../machines/fleet/records.ts';
import type { FleetSettings } from '../../machines/fleet/settings.ts';
import type { TaskAddress } from '../../machines/pipelines/values/value.ts';
import type { Editor } from './desired/editor.ts';
import type { SharedFiles } from './shared-files.ts';

/** This agent, as one of a fleet. */
export interface FleetMember extends Editor {
  readonly me: Omit<Party, 'load'>;
  readonly times: FleetSettings;
  readonly files: SharedFiles;
  /** The tasks that it may own: all, none or one. */
  readonly tasks: 'all' | 'none' | TaskAddress;
  /** False until it may begin to work. */
  readonly isRegistered: () => boolean;
  /** The leases that it holds or has asked for, by `pipeline/task`. */
  readonly claims: Map<string, 'held' | 'leaving' | 'asked'>;
}
