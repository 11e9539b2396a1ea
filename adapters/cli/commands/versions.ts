import type { AgentControl } from '../../../actors/ports/agent.ts';
import type { FleetVersion } from '../../../actors/ports/fleet-control.ts';
import { duration, nonEmpty } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type FleetFlags, usingFleet, withFleetFlags } from '../fleet.ts';
import { untilFleetFollows } from '../following.ts';
import { settle } from '../settle.ts';
import { type Columns, print, printList } from '../terminal/output.ts';

const TIMEOUT = ['--timeout <duration>', 'stop waiting after this long; the change stays', duration] as const;

async function versionOf(agent: AgentControl, name: string): Promise<string | undefined> {
  return (await agent.history({ name })).find(({ outcome }) => outcome === 'current')?.version;
}

const FLEET_COLUMNS: Columns<FleetVersion> = {
  VERSION: ({ version }) => version,
  REVISION: ({ revision }) => revision,
  AT: ({ at }) => at,
  OUTCOME: ({ outcome }) => outcome,
  IMAGES: ({ images }) => images.join(' '),
  REASON: ({ reason }) => reason,
};

export function addVersionCommands(cli: Cli): void {
  const { command, agent } = cli;
  const history = command('history', "list an application's versions, oldest first", ['troupe history web'])
    .argument('<name>')
    .option(...JSON_FLAG)
    .action(async (name: string, { fleet, ...flags }: JsonFlag & FleetFlags) =>
      fleet !== undefined
        ? printList(
            await usingFleet(cli, fleet, flags, (control) => control.fleetHistory({ fleet, name })),
            FLEET_COLUMNS,
            flags,
          )
        : printList(
            await agent().history({ name }),
            {
              VERSION: ({ version }) => version,
              AT: ({ at }) => at,
              OUTCOME: ({ outcome }) => outcome,
              IMAGES: ({ images }) => images.join(' '),
              IDS: ({ pins }) =>
                [...new Set(pins.map(({ imageId }) => imageId.replace(/^.*sha256:/, '').slice(0, 12)))].join(
                  ' ',
                ),
            },
            flags,
          ),
    );

  const rollback = command('rollback', 'go back to an earlier version, until the manifest changes', [
    'troupe rollback web',
    'troupe rollback --to 3f9a web',
  ])
    .argument('<name>')
    .option(
      '--to <version>',
      'this version, or the start of it, or on a fleet a revision (default: the last one that ran well)',
      nonEmpty,
    )
    .option(...TIMEOUT)
    .action(
      async (
        name: string,
        { to, timeout, fleet, ...flags }: FleetFlags & { to?: string; timeout?: number },
      ) => {
        if (fleet !== undefined)
          return usingFleet(cli, fleet, flags, async (control) => {
            const { version, revision } = await control.fleetRollback({ fleet, name, to });
            await untilFleetFollows(control, fleet, [{ kind: 'Application', name, revision }], timeout);
            await print(`application ${name} rolled back to version ${version}`);
          });
        const version = await agent().rollback({ name, to });
        await settle(agent(), [{ kind: 'Application', name }], timeout);
        await print(`application ${name} rolled back to version ${version}`);
      },
    );

  for (const each of [history, rollback]) withFleetFlags(each);

  command('update', 'take the images that its tags name now', ['troupe update web'])
    .argument('<name>')
    .option(...TIMEOUT)
    .action(async (name: string, { timeout }: { timeout?: number }) => {
      const before = await versionOf(agent(), name);
      await agent().update({ name });
      await settle(agent(), [{ kind: 'Application', name }], timeout);
      const after = await versionOf(agent(), name);
      await print(`application ${name} ${after === before ? 'unchanged' : `updated to version ${after}`}`);
    });
}
