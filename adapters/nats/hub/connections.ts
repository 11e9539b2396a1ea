import type { FleetLine } from '../../../actors/ports/fleet.ts';
import type { Invitation } from '../../../actors/ports/fleet-keys.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { type Deadlines, NatsConnection } from '../client/connection.ts';
import { NatsLine } from '../fleet/line.ts';
import type { NatsServer } from '../server/server.ts';
import { deviceKey } from './accounts.ts';

export interface LineOptions {
  readonly deadlines: Deadlines;
  readonly report: (notice: Notice) => void;
}

export interface OpenLine {
  readonly line: FleetLine;
  close(): Promise<void>;
}

/** Its events are not those of the NATS that holds the agent's pipelines, which work without it. */
export function openLine(
  server: Pick<NatsServer, 'address' | 'unwell'>,
  fleet: string,
  device: string | undefined,
  { deadlines, report }: LineOptions,
): OpenLine {
  const connection = new NatsConnection(
    { ...server, sync: 'waived', mayHoldData: async () => false, close: async () => {} },
    ({ type, ...notice }) => report({ ...notice, type: type.replace('nats.', 'fleet.') }),
    deadlines,
  );
  return { line: new NatsLine(connection, fleet, device), close: () => connection.close() };
}

/** An enrolled device's way to its hub. */
export function joinHub(
  { fleet, device, urls, jwt, tls, secret }: Invitation,
  options: LineOptions,
): OpenLine {
  const address = { urls, tls, login: { jwt, sign: deviceKey(secret).sign }, isPlain: true };
  return openLine({ address: async () => address, unwell: () => {} }, fleet, device, options);
}
