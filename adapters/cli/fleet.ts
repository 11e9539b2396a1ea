/** The flags that aim a command at a fleet, or at one of its devices. */
import type { Command } from 'commander';
import { type NatsOptions, REMOTE_METHODS, type RemoteControl } from '../../actors/ports/agent.ts';
import type { FleetControl } from '../../actors/ports/fleet-control.ts';
import { natsOptionsOf, withNatsFlags } from './arguments/nats-flags.ts';
import { nonEmpty } from './arguments/parse.ts';
import type { Cli } from './context.ts';
import type { FleetAccess, FleetConnection } from './toolbox.ts';

export interface FleetFlags extends NatsOptions {
  readonly fleet?: string;
}

export interface DeviceFlags extends FleetFlags {
  readonly device?: string;
}

type Reach = Pick<Cli, 'tools' | 'agent' | 'stateFolder'>;

/** An agent signs with its own key, so a flag for another would be ignored. */
export function withDirectFlags(command: Command): Command {
  return withNatsFlags(command, 'go straight to the fleet on this NATS, not through an agent').hook(
    'preAction',
    () => {
      if (command.getOptionValueSource('fleetKey') === 'cli' && command.getOptionValue('nats') === undefined)
        command.error('error: --fleet-key needs --nats; an agent takes its own from "troupe run"', {
          exitCode: 2,
        });
    },
  );
}

export function withFleetFlags(command: Command, purpose = 'do it for this whole fleet'): Command {
  return withDirectFlags(command.option('--fleet <name>', purpose, nonEmpty)).hook('preAction', () => {
    if (command.getOptionValueSource('nats') === 'cli' && command.getOptionValue('fleet') === undefined)
      command.error('error: --nats needs --fleet', { exitCode: 2 });
  });
}

export function withDeviceFlags(command: Command, { orWholeFleet = false } = {}): Command {
  return withFleetFlags(
    command.option('--device <name>', 'do it on this device of the fleet', nonEmpty),
    "that device's fleet",
  ).hook('preAction', () => {
    const { fleet, device } = command.opts<DeviceFlags>();
    if (fleet === undefined ? device !== undefined : device === undefined && !orWholeFleet)
      command.error(
        'error: --fleet and --device go together here; without either, it is for this agent, which may be the hub',
        { exitCode: 2 },
      );
  });
}

async function connected<T>(
  { tools, stateFolder }: Reach,
  fleet: string,
  flags: FleetAccess,
  use: (connection: FleetConnection) => Promise<T>,
): Promise<T> {
  const connection = await tools.connectFleet(fleet, {
    ...natsOptionsOf(flags),
    isTask: flags.isTask,
    stateDir: stateFolder(),
  });
  return use(connection).finally(() => connection.close());
}

/** Reaches a fleet through NATS if that is named, and otherwise through the local agent. */
export function usingFleet<T>(
  cli: Reach,
  fleet: string,
  flags: FleetAccess,
  use: (control: FleetControl) => Promise<T>,
): Promise<T> {
  return flags.nats === undefined ? use(cli.agent()) : connected(cli, fleet, flags, use);
}

/** Reaches the device that the flags name, or else the local agent. */
export function usingDevice<T>(
  cli: Reach,
  { fleet, device, ...flags }: DeviceFlags,
  use: (control: RemoteControl) => Promise<T>,
): Promise<T> {
  const agent = cli.agent();
  if (fleet === undefined || device === undefined) return use(agent);
  if (flags.nats !== undefined)
    return connected(cli, fleet, flags, (connection) => use(connection.device(device)));
  const aimed = Object.keys(REMOTE_METHODS).map((name) => [
    name,
    (request: object, signal?: AbortSignal) =>
      (agent[name as keyof RemoteControl] as (request: object, signal?: AbortSignal) => unknown)(
        { ...request, on: { fleet, device } },
        signal,
      ),
  ]);
  return use(Object.fromEntries(aimed) as RemoteControl);
}
