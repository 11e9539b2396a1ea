/** A device that knows its fleet only through the hub. */
import type { Assignment } from '../../../machines/fleet/assignment.ts';
import type { Privilege } from '../../../machines/fleet/privileges.ts';
import type { Signed } from '../../../machines/fleet/records.ts';
import type { FleetSettings } from '../../../machines/fleet/settings.ts';
import { Unavailable } from '../../../machines/kit/errors.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import type { Environment } from '../../ports/environment.ts';
import type { FleetLine, LineRequest } from '../../ports/fleet.ts';
import type { Invitation, Keyring } from '../../ports/fleet-keys.ts';
import type { Secret, SecretType } from '../../ports/state.ts';
import { FleetFiles } from '../desired/files.ts';
import type { FleetPlace, RemoteCommands } from '../place.ts';
import { Untrusted, verified } from '../signatures.ts';
import { checkSerial, Trust } from '../trust.ts';
import { deviceBranches } from './branches.ts';
import { presence } from './presence.ts';
import { fleetSource, type FleetUpstream } from './source.ts';
import { taskTroubles } from './task-troubles.ts';

/** The hub's answer to one device's question, and to no later one. */
export interface SignedAssignment {
  readonly fleet: string;
  readonly device: string;
  readonly challenge: string;
  readonly serial: number;
  /** Absent if the fleet has no desired state. */
  readonly assignment?: Assignment | undefined;
  /** Each is sealed in a file. */
  readonly secrets: readonly {
    readonly name: string;
    readonly type?: SecretType | undefined;
    readonly file: string;
  }[];
}

export interface FilePiece {
  readonly text: string;
  /** Of the whole file. */
  readonly length: number;
}

/** A manifest and its companions, in base64, with room to spare. */
const LONGEST_FILE = 16 * 2 ** 20;

export interface EnrolledDeps {
  readonly invitation: Pick<Invitation, 'fleet' | 'device' | 'key' | 'secret'>;
  readonly line: FleetLine;
  readonly keyring: Pick<Keyring, 'cipher' | 'seen'>;
  readonly environment: Environment;
  readonly labels: Labels;
  readonly id: string;
  readonly refused?: readonly Privilege[] | undefined;
  readonly commands?: RemoteCommands | undefined;
}

export function createEnrolledDevice(deps: EnrolledDeps, times: FleetSettings): FleetPlace {
  const { invitation, line, keyring, environment, labels, id, refused = [] } = deps;
  const { fleet, device, key, secret } = invitation;
  const { cipher } = keyring;
  const trust = new Trust(fleet, keyring, key);
  const ask = <Answer>(request: LineRequest, signal?: AbortSignal): Promise<Answer> =>
    line.ask(device, request, times.hubCallMs / 4, signal);

  const files = new FleetFiles(
    async (name, signal) => {
      for (let text = ''; ; ) {
        const piece = await ask<FilePiece | null>({ verb: 'file', name, offset: text.length }, signal);
        if (!piece) return undefined;
        text += piece.text;
        if (text.length >= piece.length) return text;
        if (piece.text === '' || text.length > LONGEST_FILE)
          throw new Unavailable('the hub sends a file that has no end');
      }
    },
    (text) => environment.sha256(text),
  );

  const assignment: FleetUpstream['assignment'] = async (signal) => {
    const [seen, challenge] = [await trust.seen(), cipher.random()];
    const signed = await ask<Signed>({ verb: 'assignment', challenge }, signal);
    const answer = verified<SignedAssignment>(cipher, invitation, 'assignment', Object(signed) as Signed);
    if (answer.device !== device || answer.challenge !== challenge)
      throw new Untrusted('the assignment answers another request');
    if (answer.assignment === undefined) return undefined;
    checkSerial(answer.serial, seen);
    await trust.note({ key, serial: answer.serial });
    files.keepOnly([...answer.assignment.entries, ...answer.secrets].map(({ file }) => file));
    const secrets = new Map<string, Secret>();
    for (const { name, type, file } of answer.secrets)
      secrets.set(name, { type, value: cipher.unseal(secret, name, await files.get(file, signal)) });
    return { ...answer.assignment, secrets };
  };

  const source = fleetSource(
    { fleet, files, assignment, watch: (stirred) => line.onNudge(stirred) },
    times.pollMs,
    () => refused,
  );
  const about = { name: device, id, labels, key, heartbeatMs: times.heartbeatMs, tasks: [] };
  return {
    source,
    branches(controls, stopped) {
      const troubles = taskTroubles(controls.pipelines, () => environment.now(), times.heartbeatMs);
      return deviceBranches({
        fleet,
        environment,
        times,
        line,
        describe: presence(source, controls, () => ({ ...about, troubles: troubles() }), stopped),
        send: (report, signal) => ask({ verb: 'report', report }, signal),
        commands: deps.commands?.({
          revision: () => source.declared()?.revision ?? 0,
          verify: (signed) => verified(cipher, invitation, 'request', signed),
        }),
      });
    },
  };
}
