/** Chooses an agent's place in a fleet: it shares the fleet's tasks, is an enrolled device, or is the hub. */
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { channelTo, fleetControl } from '../actors/control/fleet/index.ts';
import type { StoredSecret } from '../actors/desired/index.ts';
import { Desired } from '../actors/fleet/desired/desired.ts';
import type { Editor } from '../actors/fleet/desired/editor.ts';
import { createEnrolledDevice } from '../actors/fleet/devices/enrolled.ts';
import { Roster } from '../actors/fleet/devices/roster.ts';
import type { Enrolment } from '../actors/fleet/hub/enrolments.ts';
import { createHub } from '../actors/fleet/hub/index.ts';
import type { FleetPlace, RemoteCommands } from '../actors/fleet/place.ts';
import type { AgentControl, AgentIngress, RemoteControl } from '../actors/ports/agent.ts';
import type { Environment } from '../actors/ports/environment.ts';
import type { RemoteTarget } from '../actors/ports/fleet-control.ts';
import type { Invitation, Keyring } from '../actors/ports/fleet-keys.ts';
import type { HubUplink } from '../actors/ports/forward.ts';
import type { Runtime } from '../actors/ports/runtime.ts';
import type { FleetConnection, FleetAccess } from '../adapters/cli/toolbox.ts';
import { invitationIn } from '../adapters/fleet/json-files.ts';
import { fileKeyring } from '../adapters/fleet/keyring.ts';
import { remoteClient } from '../adapters/fleet/remote-client.ts';
import { remoteServer } from '../adapters/fleet/remote-server.ts';
import { parcelOf } from '../adapters/http/forward/parcel.ts';
import { joinHub } from '../adapters/nats/hub/connections.ts';
import {
  clusterConfig,
  namedSwitchboard,
  ownSwitchboard,
  type Switchboard,
} from '../adapters/nats/hub/switchboard.ts';
import { type NatsLinks, type NatsServer, namedServer, natsLinks } from '../adapters/nats/index.ts';
import { causeOf } from '../adapters/shared/manifest-file.ts';
import { fileRecords, type StateFolder, stateFolderPath } from '../adapters/storage/state/index.ts';
import { learningFromStore } from '../inspector/index.ts';
import type { Redactor } from '../inspector/redaction.ts';
import { checkFleetName, defaultFleetSettings } from '../machines/fleet/settings.ts';
import { Refused } from '../machines/kit/errors.ts';
import { digest } from './digest.ts';
import type { AssemblyOptions, Settings } from './settings.ts';
import { manifestReader } from './task-types.ts';

export { withHubLogin } from '../adapters/nats/hub/switchboard.ts';
import { ENROLMENTS, HOLDS } from '../adapters/storage/state/holds.ts';

const HUB_LISTENS = { host: '0.0.0.0', port: 7421 };

/** What every place is built from. */
export interface FleetGround {
  readonly folder: StateFolder;
  readonly options: AssemblyOptions;
  readonly settings: Settings;
  readonly environment: Environment;
  readonly redactor: Redactor;
  /** Stays the same when the agent restarts, and differs from every other agent's. */
  readonly id: string;
  /** The agent itself, once it is made. */
  readonly agent: () => { readonly control: AgentControl; readonly ingress: AgentIngress };
}

export async function readInvitation(file: string): Promise<Invitation> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new Refused(`cannot read ${file}: ${causeOf(error)}`);
  });
  return invitationIn(file, bytes);
}

export function keyringOf({ folder, options, redactor }: FleetGround, fleet: string): Keyring {
  const learn = (secret: string): void => redactor.learn(secret);
  return fileKeyring({
    stateFolder: folder.path,
    fleet: checkFleetName(fleet),
    file: options.fleetKey,
    seen: folder.records('fleets'),
    learn,
  });
}

export function commandsOf({ options, environment, agent }: FleetGround): RemoteCommands {
  const refusesExec = options.refuse?.includes('remote-exec') === true;
  const server = {
    device: environment.agentName,
    control: () => agent().control,
    refusesExec,
    report: environment.report.bind(environment),
  };
  return (guard) => remoteServer(server, guard);
}

export function remotesOf(editor: Editor): (target: RemoteTarget) => RemoteControl {
  return (target) => remoteClient(target, (signal) => channelTo(editor, target, signal));
}

export function enrolledPlace(
  ground: FleetGround,
  invitation: Invitation,
): { place: FleetPlace; uplink: HubUplink; close: () => Promise<void> } {
  const { options, settings, environment, id } = ground;
  ground.redactor.learn(invitation.secret);
  const joined = joinHub(invitation, {
    deadlines: settings.links,
    report: (notice) => environment.report(notice),
  });
  const { line } = joined;
  const keyring = keyringOf(ground, invitation.fleet);
  const deps = {
    invitation,
    line,
    keyring,
    environment,
    id,
    labels: options.labels ?? {},
    refused: options.refuse,
    commands: commandsOf(ground),
  };
  return {
    place: createEnrolledDevice(deps, settings.fleet),
    uplink: (to, bytes, signal) =>
      line.ask(invitation.device, { verb: 'forward', to, bytes }, settings.fleet.hubCallMs, signal),
    close: () => joined.close(),
  };
}

export async function hubPlace(
  ground: FleetGround,
  fleet: string,
  {
    links,
    named,
    runtime,
  }: { readonly links: NatsLinks; readonly named: NatsServer | undefined; readonly runtime: Runtime },
): Promise<{ place: ReturnType<typeof createHub>; switchboard: Switchboard }> {
  const { folder, options, settings, environment, agent } = ground;
  const keyring = keyringOf(ground, fleet);
  const enrolmentRecords = folder.records<Enrolment>(ENROLMENTS + fleet);
  const report: Environment['report'] = (notice) => environment.report(notice);
  const common = { fleet, keyring, report, deadlines: settings.links };
  const own = {
    folder: join(folder.path, 'switchboard'),
    listen: options.natsListen ?? HUB_LISTENS,
    report,
    runtime,
    agentName: folder.agentName,
  };
  const switchboard = named
    ? namedSwitchboard(common, named, (await enrolmentRecords.all()).size > 0)
    : ownSwitchboard(common, { ...own, ...settings.natsServer });
  const place = createHub(
    {
      environment,
      links,
      keyring,
      enrolmentRecords,
      holds: folder.records(HOLDS),
      store: links.fleet(fleet),
      reader: manifestReader,
      ownTypes: Object.keys(options.taskTypes ?? {}),
      line: switchboard.line,
      accounts: switchboard.accounts,
      secretRecords: await learningFromStore(
        ground.redactor,
        folder.records<StoredSecret>(`secrets-${fleet}`),
      ),
      receive: (to, body, revise) => agent().ingress.deliver(to, revise(parcelOf(Buffer.from(body), true))),
    },
    settings.fleet,
  );
  return { place, switchboard };
}

function keyringAt(fleet: string, { stateDir, fleetKey: file }: FleetAccess): Keyring {
  const stateFolder = stateFolderPath(stateDir);
  return fileKeyring({
    stateFolder,
    fleet: checkFleetName(fleet),
    file,
    seen: fileRecords(join(stateFolder, 'records', 'fleets')),
  });
}

/** Reaches a fleet through NATS alone, with the key that the state folder has. The caller closes it. */
export function connectFleet(fleet: string, options: FleetAccess): FleetConnection {
  const server = namedServer(options);
  if (server === undefined) throw new Refused('--fleet needs --nats');
  const links = natsLinks({ server, report: () => {}, replicas: options.replicas });
  const environment = { now: Date.now, sha256: digest('sha256') };
  const store = links.fleet(fleet);
  const editor: Editor = {
    desired: new Desired({
      store,
      keyring: keyringAt(fleet, options),
      sha256: environment.sha256,
      isPassing: true,
    }),
    roster: new Roster({ store, now: Date.now, answerMs: defaultFleetSettings.answerMs }),
    role: options.isTask ? 'task' : undefined,
    links,
    reader: manifestReader,
    environment,
  };
  return {
    ...fleetControl(editor),
    device: (device) => remotesOf(editor)({ fleet, device }),
    close: () => links.close(),
  };
}

/** Makes the fleet's key, if the state folder has none. */
export async function natsConfig(fleet: string, options: FleetAccess, jwtFolder: string): Promise<string> {
  return clusterConfig(fleet, await keyringAt(fleet, options).create(), jwtFolder);
}
