import type { OutputAddress } from '../../../machines/pipelines/values/value.ts';
import { outputAddress } from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { print } from '../terminal/output.ts';

export function addForwardTokenCommand({ command, tools, stateFolder }: Cli): void {
  command('forward-token', "print a token that lets other agents' Forward tasks deliver to one output", [
    'troupe forward-token plant/readings/out',
  ])
    .argument('<pipeline/task/output>', 'the output, which need not exist yet', outputAddress)
    .action(async (to: OutputAddress) => print(await tools.forwardToken(stateFolder(), to)));
}
