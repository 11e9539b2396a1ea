import type { FleetStatus } from '../../actors/ports/fleet-control.ts';
import { fleetTroubles } from '../../actors/ports/fleet-troubles.ts';
import { Refused } from '../../machines/kit/errors.ts';
import type { FleetSummary } from '../fleet-format.ts';
import { PAGE_ITEMS } from '../format.ts';
import type { Redactor } from '../redaction.ts';
import type { Live } from './agent.ts';
import { type Calls, excerptOf, json, parameter } from './replies.ts';

/** The hub knows the fleet's secrets, and a device may have passed one on in a reason or a log. */
export function withoutSecrets<T>(redactor: Redactor, value: T): T {
  return JSON.parse(
    JSON.stringify(value, (_, part: unknown) =>
      typeof part === 'string' ? redactor.withoutSecrets(part) : part,
    ),
  ) as T;
}

function applicationsIn({ declared, rollouts, devices }: FleetStatus): FleetSummary['applications'] {
  const settled = new Map(
    declared.flatMap(({ kind, name, revision }) => (kind === 'Application' ? [[name, revision]] : [])),
  );
  return [...new Set([...settled.keys(), ...rollouts.map(({ name }) => name)])].sort().map((name) => {
    const running = new Map<number, number>();
    for (const { online, applications } of devices) {
      const { state, revision } = applications.find((each) => each.name === name) ?? {};
      if (online && state === 'running' && revision !== undefined)
        running.set(revision, (running.get(revision) ?? 0) + 1);
    }
    return { name, revision: settled.get(name), running: [...running].sort(([a], [b]) => b - a) };
  });
}

/** For the hub of this fleet. */
export function fleetCalls({ control, redactor }: Live, fleet: string): Calls {
  return {
    async 'GET fleet'(request) {
      const status = await control.fleetStatus({ fleet }, request.signal);
      const { revision, rollouts, devices } = status;
      const troubles = fleetTroubles(status);
      const troubled = new Set(troubles.map(({ device }) => device));
      const sorted = devices.toSorted((a, b) => Number(troubled.has(b.name)) - Number(troubled.has(a.name)));
      const summary: FleetSummary = {
        fleet,
        revision,
        rollouts: rollouts.map((rollout) => ({ ...rollout, trying: rollout.trying.slice(0, PAGE_ITEMS) })),
        online: devices.filter(({ online }) => online).length,
        known: devices.length,
        troubleCount: troubles.length,
        troubles: troubles.slice(0, PAGE_ITEMS),
        applications: applicationsIn(status),
        devices: await excerptOf(request, sorted, ({ name, labels }) =>
          [name, ...Object.entries(labels).map((pair) => pair.join('='))].join(' '),
        ),
      };
      return json(withoutSecrets(redactor, summary));
    },
    async 'GET device-why'(request) {
      const on = { fleet, device: parameter(request, 'device') };
      return json(
        withoutSecrets(redactor, await control.why({ name: parameter(request, 'name'), on }, request.signal)),
      );
    },
    async 'POST rollout'(request) {
      const verb = (['pause', 'resume', 'abort'] as const).find(
        (each) => each === parameter(request, 'verb'),
      );
      if (verb === undefined) throw new Refused('a rollout can pause, resume or abort');
      return json(await control.fleetRollout({ fleet, name: parameter(request, 'name'), verb }));
    },
  };
}
