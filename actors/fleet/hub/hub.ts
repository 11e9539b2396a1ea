import type { FleetSettings } from '../../../machines/fleet/settings.ts';
import type { Turns } from '../../../machines/kit/turns.ts';
import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import type { StoredSecret } from '../../desired/deps.ts';
import type { Environment } from '../../ports/environment.ts';
import type { FleetLine } from '../../ports/fleet.ts';
import type { DeviceAccounts, Signer } from '../../ports/fleet-keys.ts';
import type { Parcel, ParcelAnswer } from '../../ports/forward.ts';
import type { Records } from '../../ports/state.ts';
import type { Editor } from '../desired/editor.ts';
import type { Enrolments } from './enrolments.ts';

/** What the parts of a hub share. */
export interface Hub extends Editor {
  readonly environment: Environment;
  readonly times: FleetSettings;
  readonly enrolments: Enrolments;
  readonly accounts: DeviceAccounts;
  /** To the enrolled devices. */
  readonly line: FleetLine;
  readonly secretRecords: Records<StoredSecret>;
  /** The same, once the hub is open. */
  readonly secrets: Map<string, StoredSecret>;
  /** Has the fleet's name from a restore until the hub is resumed. */
  readonly holds: Records<object>;
  isHeld?: boolean;
  /** Set once the hub is open. */
  keys?: { readonly secret: string; readonly signer: Signer };
  /** By device, what it was last told to come for. */
  readonly announced: Map<string, string>;
  /** How many revoked users NATS is known to shut out. */
  revocationsSent: number;
  readonly revoking: Turns;
  /** Takes a parcel as `Forward` sends it, and has `revise` look at it first. */
  readonly receive?:
    | ((to: OutputAddress, body: Uint8Array, revise: (parcel: Parcel) => Parcel) => Promise<ParcelAnswer>)
    | undefined;
}
