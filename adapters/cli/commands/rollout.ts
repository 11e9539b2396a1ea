import type { NatsOptions } from '../../../actors/ports/agent.ts';
import { NotFound } from '../../../machines/kit/errors.ts';
import { nonEmpty } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { usingFleet, withDirectFlags } from '../fleet.ts';
import { ROLLOUT_COLUMNS } from '../terminal/fleet-view.ts';
import { print, printList } from '../terminal/output.ts';

const STEERING = [
  ['pause', 'paused', 'give the version to no further device'],
  ['resume', 'resumed', 'go on after a pause'],
  ['abort', 'aborted', 'take the version back from every device that has it'],
] as const;

type RolloutFlags = NatsOptions & JsonFlag & { readonly fleet: string };

export function addRolloutCommands(cli: Cli): void {
  const group = cli.command('rollout', "follow and steer a fleet's staged changes", [
    'troupe rollout status --fleet shops till',
  ]);
  const command = (verb: string, description: string): ReturnType<Cli['command']> =>
    withDirectFlags(
      cli
        .command(verb, description, [`troupe rollout ${verb} --fleet shops till`], group)
        .requiredOption('--fleet <name>', 'the fleet', nonEmpty),
    );

  command('status', 'show the last rollout of each application')
    .argument('[application]', 'only this one')
    .option(...JSON_FLAG)
    .action(async (name: string | undefined, { fleet, ...flags }: RolloutFlags) => {
      const { rollouts } = await usingFleet(cli, fleet, flags, (control) => control.fleetStatus({ fleet }));
      const chosen = rollouts.filter((each) => each.name === (name ?? each.name));
      if (name !== undefined && chosen.length === 0) throw new NotFound(`${name} has had no rollout`);
      await printList(chosen, ROLLOUT_COLUMNS, flags);
    });

  for (const [verb, done, description] of STEERING)
    command(verb, description)
      .argument('<application>')
      .action(async (name: string, { fleet, ...flags }: RolloutFlags) => {
        await usingFleet(cli, fleet, flags, (control) => control.fleetRollout({ fleet, name, verb }));
        await print(`rollout of ${name} ${done}`);
      });
}
