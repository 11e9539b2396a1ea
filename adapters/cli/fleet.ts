import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import type { NatsOptions } from '../../actors/ports/agent.ts';
import type { Declared } from '../../actors/ports/desired.ts';
import type { DeviceStatus, FleetControl, FleetStatus } from '../../actors/ports/fleet.ts';
import { Refused } from '../../machines/kit/errors.ts';
import { natsOptionsOf, withNatsFlags } from './arguments/nats-flags.ts';
import { nonEmpty } from './arguments/parse.ts';
import type { Cli } from './context.ts';
import { STEADY_MS } from './settle.ts';
import { note, table } from './terminal/output.ts';

const LOOK_EVERY_MS = 500;
const MOST_NAMED = 10;

export interface FleetFlags extends NatsOptions {
  readonly fleet?: string;
}

export function withFleetFlags(command: Command): Command {
  return withNatsFlags(
    command.option('--fleet <name>', 'do it for this whole fleet', nonEmpty),
    'with --fleet: go straight to this NATS, not through an agent',
  ).hook('preAction', () => {
    if (command.getOptionValueSource('nats') === 'cli' && command.getOptionValue('fleet') === undefined)
      command.error('error: --nats needs --fleet', { exitCode: 2 });
  });
}

/** Reaches a fleet through NATS if that is named, and otherwise through the local agent. */
export async function usingFleet<T>(
  { tools, agent }: Pick<Cli, 'tools' | 'agent'>,
  fleet: string,
  flags: NatsOptions,
  use: (control: FleetControl) => Promise<T>,
): Promise<T> {
  if (flags.nats === undefined) return use(agent());
  const control = await tools.connectFleet(fleet, natsOptionsOf(flags));
  return use(control).finally(() => control.close());
}

/** Why a device does not yet run what was applied, if it does not. */
function lagOf(
  device: DeviceStatus,
  status: FleetStatus,
  revision: number,
  applied: readonly Declared[],
): string | undefined {
  if (device.revision < revision) return 'has not read the change';
  for (const { kind, name } of applied) {
    if (kind !== 'Application') continue;
    const wanted = status.declared.find((each) => each.kind === kind && each.name === name)?.revision;
    const found = device.applications.find((each) => each.name === name);
    if (wanted !== undefined && found?.revision !== wanted)
      return `${name}: ${found?.reason || device.errors[0] || found?.state || 'is not declared'}`;
  }
  return undefined;
}

/** Rejects if one of these applications, which all ran at `before`, does not stay up. */
async function watchFleet(
  control: FleetControl,
  before: FleetStatus,
  applied: readonly Declared[],
): Promise<void> {
  const copiesIn = ({ devices }: FleetStatus): (DeviceStatus['applications'][number] & { where: string })[] =>
    devices
      .filter(({ online }) => online)
      .flatMap((device) =>
        device.applications.map((each) => ({ ...each, where: `${device.name}: ${each.name}` })),
      )
      .filter(({ name, state }) => state !== 'stopped' && applied.some((each) => each.name === name));
  const restarts = new Map(copiesIn(before).map((each) => [each.where, each.restarts]));
  if (restarts.size === 0) return;
  await sleep(STEADY_MS);
  const copies = copiesIn(await control.fleetStatus({ fleet: before.fleet }));
  const fallen = copies.filter(
    (each) => each.state === 'failed' || each.restarts > (restarts.get(each.where) ?? Infinity),
  );
  const lines = (some: typeof copies): string[] =>
    some.slice(0, MOST_NAMED).map(({ where, reason }) => `${where}: ${reason || 'was restarted'}`);
  if (fallen.length > 0)
    throw new Refused(['the change is stored, but did not stay up', ...lines(fallen)].join('\n  '));
  for (const line of lines(copies.filter(({ reason }) => reason))) note(`warning: ${line}`);
}

/** Waits until every device that is online runs these applications, or is not meant to. */
export async function untilFleetFollows(
  control: FleetControl,
  fleet: string,
  { revision, changes }: { readonly revision: number; readonly changes: readonly Declared[] },
  timeoutMs = Infinity,
): Promise<void> {
  for (const deadline = performance.now() + timeoutMs; ; await sleep(LOOK_EVERY_MS)) {
    const status = await control.fleetStatus({ fleet });
    const lagging = status.devices.flatMap((device) => {
      const lag = device.online ? lagOf(device, status, revision, changes) : undefined;
      return lag === undefined ? [] : [`${device.name}: ${lag}`];
    });
    if (lagging.length === 0) return watchFleet(control, status, changes);
    if (performance.now() < deadline) continue;
    const heading = `the change is stored, but ${lagging.length} of ${status.devices.length} devices did not follow in time`;
    throw new Refused([heading, ...lagging.slice(0, MOST_NAMED)].join('\n  '));
  }
}

export function fleetView({ fleet, revision, declared, devices }: FleetStatus): string {
  const applications = devices.flatMap(({ name: device, applications }) =>
    applications.map((each) => ({ device, ...each })),
  );
  const errors = devices.flatMap(({ name, errors }) => errors.map((message) => ({ name, message })));
  const sections = [
    `Fleet ${fleet}, revision ${revision}: ${devices.filter(({ online }) => online).length} of ${devices.length} devices online`,
    declared.length > 0 &&
      table(declared, {
        DECLARED: ({ name }) => name,
        KIND: ({ kind, stopped }) => `${kind}${stopped ? ' (stopped)' : ''}`,
        REVISION: (each) => each.revision,
      }),
    devices.length > 0 &&
      table(devices, {
        DEVICE: ({ name }) => name,
        'LAST SEEN': ({ lastSeen, online }) => `${lastSeen.slice(0, 19)}Z${online ? '' : ' (offline)'}`,
        REVISION: (each) => each.revision,
        LABELS: ({ labels }) =>
          Object.entries(labels)
            .map(([key, value]) => `${key}=${value}`)
            .join(','),
        TASKS: ({ tasks }) => tasks.join(','),
      }),
    applications.length > 0 &&
      table(applications, {
        DEVICE: ({ device }) => device,
        APPLICATION: ({ name }) => name,
        STATE: ({ state }) => state,
        REVISION: (each) => each.revision,
        VERSION: ({ version }) => version,
        RESTARTS: ({ restarts }) => restarts,
        REASON: ({ reason }) => reason,
      }),
    errors.length > 0 && table(errors, { DEVICE: ({ name }) => name, ERROR: ({ message }) => message }),
  ];
  return sections.filter(Boolean).join('\n\n');
}
