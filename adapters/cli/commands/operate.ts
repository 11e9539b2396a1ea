import type { Cli } from '../context.ts';
import { type DeviceFlags, usingDevice, withDeviceFlags } from '../fleet.ts';
import { print } from '../terminal/output.ts';

const OPERATIONS = [
  ['stop', 'stopping', 'stop an application or pipeline until it is started; a pipeline finishes its runs'],
  ['start', 'starting', 'start what was stopped'],
  ['restart', 'restarting', 'stop it and start it again'],
] as const;

export function addOperateCommands(cli: Cli): void {
  for (const [verb, progress, description] of OPERATIONS) {
    const operation = cli
      .command(verb, description, [`troupe ${verb} web`])
      .argument(
        '<name>',
        `an application or pipeline${verb === 'restart' ? ', or APPLICATION/CONTAINER' : ''}`,
      )
      .action(async (name: string, flags: DeviceFlags) => {
        await (verb === 'restart'
          ? usingDevice(cli, flags, (agent) => agent.restart({ name }))
          : cli.agent()[verb]({ name }));
        await print(`${progress} ${name}`);
      });
    if (verb === 'restart') withDeviceFlags(operation);
  }
}
