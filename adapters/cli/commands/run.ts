import { once as eventOf } from 'node:events';
import { Command } from 'commander';
import type { RunOptions } from '../../../actors/ports/agent.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { runtimeOption, SECRET_HELP, withAgentFlags } from '../arguments/agent-flags.ts';
import { type ComposeFlags, choiceOf } from '../arguments/compose.ts';
import { deviceVariablesWith } from '../arguments/device-variables.ts';
import { type LimitFlags, limitsOf } from '../arguments/limit-flags.ts';
import { duration, nonEmpty, several, valueKey } from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { onStopSignal } from '../terminal/signals.ts';
import type { OnceFlags } from '../trial/once.ts';
import type { TryFlags } from '../trial/try.ts';

interface RunFlags
  extends OnceFlags,
    ComposeFlags,
    LimitFlags,
    Pick<
      RunOptions,
      | 'runtime'
      | 'namespace'
      | 'node'
      | 'stateClaim'
      | 'resources'
      | 'nats'
      | 'hub'
      | 'listen'
      | 'source'
      | 'name'
      | 'sync'
      | 'build'
      | 'takeOver'
      | 'notify'
      | 'notifyOn'
    > {
  readonly allowHost?: string[];
  readonly label?: Labels;
  readonly env?: Labels;
  readonly rm?: boolean;
  readonly once?: boolean;
  readonly record?: string;
  readonly stately?: boolean;
  readonly statelyUrl?: string;
  readonly logLevel: AgentEvent['level'];
}

const PATHS = ['[path...]', 'manifests, Compose files and folders to watch'] as const;
/** What a hub has no use for. */
const NOT_FOR_HUBS = /^(fleet|trust|join|refuse|hub|tasks|once|timeout|secret|retry|stale|dropData)$/;

async function runAgent(
  { tools, stateFolder }: Cli,
  paths: string[],
  { once, timeout, secret, retry, stale, dropData, ...ofAgent }: RunFlags,
  self: Command,
): Promise<void> {
  const { rm, allowHost, label, env, logLevel, profile, envFile, ...flags } = ofAgent;
  if (once && paths.length === 0) self.error('error: --once needs a manifest file or folder');
  if (!once && (timeout ?? secret ?? retry ?? stale ?? dropData) !== undefined)
    self.error('error: --timeout, --secret, --retry, --stale and --drop-data need --once');
  const log = await tools.createLog(logLevel);
  const options: RunOptions = {
    ...flags,
    ...limitsOf(flags),
    ...choiceOf({ ...flags, profile, envFile }),
    paths,
    log,
    stateDir: stateFolder(),
    allowedHosts: allowHost,
    labels: label,
    variables: deviceVariablesWith(env, process.env),
  };
  if (once) {
    // Jobs that share a machine must not meet on the usual port.
    const listen = self.getOptionValueSource('listen') === 'default' ? undefined : flags.listen;
    const { runOnce } = await import('../trial/once.ts');
    return runOnce(tools, { ...options, listen }, { timeout, secret, retry, stale, dropData });
  }
  const starting = tools.startAgent(options);
  // A second signal gives up the removal. The outcome is reported below.
  let signals = 0;
  onStopSignal(() => {
    const removeWorkloads = rm === true && signals++ === 0;
    starting.then((agent) => agent.stop({ removeWorkloads })).catch(() => {});
  });
  const agent = await starting;
  if (!agent.stopped.aborted) await eventOf(agent.stopped, 'abort');
  await agent.stop();
}

export function addServeCommand(cli: Cli, parent: Command): void {
  const serve = cli
    .command(
      'serve',
      "run the fleet's hub in the foreground",
      ['troupe fleet serve shops', 'troupe fleet serve shops --nats tls://nats.example.com'],
      parent,
    )
    .argument('<fleet>')
    .argument(...PATHS)
    .action((hub: string, paths: string[], flags: RunFlags, self: Command) =>
      runAgent(cli, paths, { ...flags, hub }, self),
    );
  for (const option of withAgentFlags(new Command(), cli.tools.runtimes).options)
    if (!NOT_FOR_HUBS.test(option.attributeName())) serve.addOption(option);
}

export function addRunCommands(cli: Cli): void {
  const { command, tools } = cli;
  const run = command('run', 'run the agent in the foreground', [
    'troupe run ./manifests',
    'troupe run --once --state-dir .troupe pipeline.yaml',
    'troupe run --rm --runtime process pipeline.yaml',
    'troupe run --runtime kubernetes --namespace data',
    'troupe run --nats nats.example.com --fleet shops --label site=north',
    'troupe run --join north.json',
    'troupe run --source https://fleet.example.com/api --label site=north',
  ])
    .argument(...PATHS)
    .action((paths: string[], flags: RunFlags, self: Command) => runAgent(cli, paths, flags, self));
  withAgentFlags(run, tools.runtimes);

  command('demo', 'take a short tour, which cleans up after itself', [
    'troupe demo',
    'troupe demo --runtime process',
    'troupe demo --inspect',
  ])
    .addOption(runtimeOption())
    .option('--inspect', 'then keep its agent busy until Ctrl-C, to be watched in the inspector')
    .action(async (flags: Pick<RunOptions, 'runtime'> & { inspect?: boolean }) =>
      (await import('../trial/demo.ts')).demo(tools, flags.runtime, flags.inspect),
    );

  command('try', 'send files through a pipeline in a throwaway agent, and print the results', [
    'troupe try pipeline.yaml a.txt b.txt',
    'troupe try pipeline.yaml samples --out /tmp/results',
    'troupe try --runtime process --to upload/file pipeline.yaml a.txt',
  ])
    .argument('<file>', 'a manifest with one pipeline')
    .argument('<input...>', 'files and folders to send through it; - is stdin')
    .addOption(runtimeOption().default('docker'))
    .option(
      '--to <task[/output]>',
      'where the files go in (default: the only FileDrop, or the sources that match)',
    )
    .option('--set <key=value>', 'give each file this key (repeatable)', valueKey)
    .option(
      '--out <folder>',
      'write the results there, in a folder for each task, and do not print them',
      nonEmpty,
    )
    .option('--secret <name[=file]>', SECRET_HELP, several)
    .option('--timeout <duration>', 'give up after this long', duration)
    .action(async (file: string, inputs: string[], flags: TryFlags) =>
      (await import('../trial/try.ts')).tryPipeline(tools, file, inputs, flags),
    );
}
