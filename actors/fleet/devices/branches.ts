/** The branches by which any device is known to its fleet, however it is connected. */
import { fromCallback } from 'xstate';
import type { DeviceRecord } from '../../../machines/fleet/reports.ts';
import type { FleetSettings } from '../../../machines/fleet/settings.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import type { Branch } from '../../ports/branch.ts';
import type { Environment } from '../../ports/environment.ts';
import type { FleetLine, LineRequest } from '../../ports/fleet.ts';
import { registering } from '../registration.effects.ts';

export interface DeviceBranchDeps {
  readonly fleet: string;
  readonly environment: Environment;
  readonly times: FleetSettings;
  readonly line: FleetLine;
  readonly describe: () => Promise<DeviceRecord>;
  readonly send: (report: DeviceRecord, signal: AbortSignal) => Promise<void>;
  /** Answers an operator's commands. */
  readonly commands?: ((request: LineRequest) => Promise<unknown>) | undefined;
}

export function deviceBranches({
  fleet,
  environment,
  times,
  line,
  describe,
  send,
  commands,
}: DeviceBranchDeps): {
  registration: ReturnType<typeof registering>;
  remote: Branch<void>;
} {
  let connections = 0;
  const registration = registering(
    environment,
    {
      registry: `the fleet ${fleet}`,
      everyMs: times.heartbeatMs,
      checkMs: times.checkMs,
      jitter: environment.random(),
    },
    {
      // A new connection is news, since the fleet may have missed this device meanwhile.
      describe: async () => ({ connections, report: await describe() }),
      send: ({ report }, signal) => send(report, signal),
    },
  );
  const logic = fromCallback(() => {
    const endings = [
      line.onNudge((isReconnected) => (connections += Number(isReconnected))),
      line.serve(async (_, request) => {
        if (request.verb === 'report') return describe();
        if (commands === undefined) throw new Refused('this device takes no commands');
        return commands(request);
      }),
    ];
    return () => endings.forEach((end) => end());
  });
  return { registration, remote: { logic, control: () => {} } };
}
