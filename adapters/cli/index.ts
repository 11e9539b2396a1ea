import { Command, CommanderError } from 'commander';
import { messageOf } from '../../machines/kit/errors.ts';
import { nonEmpty } from './arguments/parse.ts';
import { addBackupCommands } from './commands/backup.ts';
import { addSupportBundleCommand } from './commands/support-bundle.ts';
import { addContainerCommands } from './commands/containers.ts';
import { addDesiredCommands } from './commands/desired.ts';
import { addDoctorCommands } from './commands/doctor.ts';
import { addFailureCommands } from './commands/failures.ts';
import { addFleetCommands } from './commands/fleet.ts';
import { addForwardTokenCommand } from './commands/forward-token.ts';
import { addInspectCommands } from './commands/inspect.ts';
import { addKubernetesCommands } from './commands/kubernetes.ts';
import { addLineageCommand } from './commands/lineage.ts';
import { addOperateCommands } from './commands/operate.ts';
import { addRolloutCommands } from './commands/rollout.ts';
import { addRunCommands } from './commands/run.ts';
import { addSecretCommands } from './commands/secret.ts';
import { addSetUpCommands } from './commands/set-up.ts';
import { addStatusCommands } from './commands/status.ts';
import { addTaskCommand } from './commands/task.ts';
import { addValueCommands } from './commands/values.ts';
import { addVersionCommands } from './commands/versions.ts';
import type { Cli } from './context.ts';
import { note, outputTaken, readerGone, watchOutput } from './terminal/output.ts';
import type { Toolbox } from './toolbox.ts';

export type { Toolbox } from './toolbox.ts';

const LINGER_MS = 1000;

const GROUPS: Readonly<Record<string, readonly ((cli: Cli) => void)[]>> = {
  'Run an agent:': [addRunCommands, addTaskCommand, addKubernetesCommands],
  'Set up and keep safe:': [addSetUpCommands, addBackupCommands],
  'Say what should run:': [addDesiredCommands, addVersionCommands, addSecretCommands],
  'Look and operate:': [addStatusCommands, addOperateCommands, addContainerCommands, addInspectCommands],
  'Many devices:': [addFleetCommands, addRolloutCommands],
  'Move data:': [addValueCommands, addLineageCommand, addFailureCommands, addForwardTokenCommand],
  'This machine:': [addDoctorCommands, addSupportBundleCommand],
};

function examples(lines: readonly string[]): string {
  return ['', 'Examples:', ...lines.map((line) => `  ${line}`)].join('\n');
}

export function commandTree(tools: Toolbox): Command {
  const program = new Command('troupe')
    .description('One agent that keeps containers running and moves data through them')
    .version(tools.version)
    .option(
      '--state-dir <folder>',
      "the agent's state folder (default: $TROUPE_STATE_DIR, else troupe under $XDG_STATE_HOME)",
      nonEmpty,
    )
    .configureHelp({
      showGlobalOptions: true,
      subcommandTerm: (command) => `${command.name()} ${command.usage().replace('[options]', '').trim()}`,
    })
    .configureOutput({ outputError: (text) => note(text.trimEnd()) })
    .showHelpAfterError('Add --help for usage and examples.')
    .addHelpText(
      'after',
      examples(['troupe demo', 'troupe run ./manifests', 'troupe status', 'troupe push --help']),
    )
    .exitOverride();

  const stateFolder = (): string => tools.stateFolderPath(program.opts<{ stateDir?: string }>().stateDir);
  const cli: Cli = {
    tools,
    stateFolder,
    agent: () => tools.connect(stateFolder()),
    command: (usage, description, lines, parent = program) =>
      parent.command(usage).description(description).addHelpText('after', examples(lines)),
  };
  for (const [heading, groups] of Object.entries(GROUPS)) {
    program.commandsGroup(heading);
    for (const add of groups) add(cli);
  }
  return program;
}

/** Runs one command line, and sets the process's exit code: 0 for success, 1 for failure, 2 for bad usage. */
export async function runCli(args: readonly string[], tools: Toolbox): Promise<void> {
  watchOutput();
  try {
    await commandTree(tools).parseAsync(args, { from: 'user' });
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else if (!(readerGone.aborted && error === readerGone.reason)) {
      note(`error: ${messageOf(error)}`);
      process.exitCode = 1;
    }
  }
  // A stdin that is still open, or a call that hangs, must not keep a finished command alive.
  await outputTaken();
  setTimeout(() => process.exit(), LINGER_MS).unref();
}
