import { once as eventOf } from 'node:events';
import { type Command, Option } from 'commander';
import type { RunOptions } from '../../../actors/ports/agent.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { type ComposeFlags, choiceOf, withComposeFlags, withComposeWishes } from '../arguments/compose.ts';
import { deviceVariablesWith } from '../arguments/device-variables.ts';
import { withNatsFlags } from '../arguments/nats-flags.ts';
import {
  byteSize,
  duration,
  label,
  listenAddress,
  nonEmpty,
  several,
  valueKey,
  wholeNumber,
} from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { onStopSignal } from '../terminal/signals.ts';
import type { OnceFlags } from '../trial/once.ts';
import type { TryFlags } from '../trial/try.ts';

interface RunFlags
  extends OnceFlags,
    ComposeFlags,
    Pick<
      RunOptions,
      | 'runtime'
      | 'namespace'
      | 'node'
      | 'stateClaim'
      | 'resources'
      | 'nats'
      | 'listen'
      | 'source'
      | 'name'
      | 'sync'
      | 'backlogLimit'
      | 'heldLimit'
      | 'maxRuns'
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
  readonly maxUpload?: number;
  readonly logLevel: AgentEvent['level'];
}

const runtimeOption = (kinds: readonly string[] = ['docker', 'process']): Option =>
  new Option(
    '--runtime <kind>',
    'where executors run; "process" runs their commands on this host, unconfined',
  ).choices(kinds);

const SECRET_HELP = 'a secret, from a file or else from the variable NAME in capitals (repeatable)';

export function addRunCommands({ command, tools, stateFolder }: Cli): void {
  const run = command('run', 'run the agent in the foreground', [
    'troupe run ./manifests',
    'troupe run --once --state-dir .troupe pipeline.yaml',
    'troupe run --rm --runtime process pipeline.yaml',
    'troupe run --runtime kubernetes --namespace data',
    'troupe run --nats nats.example.com --fleet shops --label site=north',
    'troupe run --source https://fleet.example.com/api --label site=north',
  ])
    .argument('[path...]', 'manifests, Compose files and folders to watch')
    .addOption(runtimeOption(tools.runtimes).default('docker'))
    .option(
      '--namespace <name>',
      "on Kubernetes: where Pods run (default: as kubectl, or the agent's own)",
      nonEmpty,
    )
    .option(
      '--node <name>',
      "on Kubernetes: the agent's node (default: the one with this machine's address)",
      nonEmpty,
    )
    .option(
      '--state-claim <name[/path]>',
      "on Kubernetes: the claim that holds the state folder (default: the node's disk)",
      nonEmpty,
    )
    .option('--no-resources', "on Kubernetes: do not run the namespace's Pipeline resources")
    .option('--fleet <name>', 'share desired state and pipelines with this fleet, over --nats', nonEmpty)
    .option('--no-tasks', "on a fleet: leave its pipelines' tasks to other agents")
    .addOption(
      new Option('--listen <host:port>', 'where HTTP listens; port 0 picks one')
        .argParser(listenAddress)
        .default(listenAddress('127.0.0.1:7420'), '127.0.0.1:7420'),
    )
    .option(
      '--allow-host <name>',
      'a further name by which HTTP clients call this machine (repeatable)',
      several,
    )
    .option('--source <url>', 'poll this Synpse-shaped API for applications and secrets', nonEmpty)
    .option('--name <name>', "the agent's name (default: from the host name and the state folder)", nonEmpty)
    .option('--label <key=value>', "a label of this device, for manifests' scheduling (repeatable)", label)
    .option(
      '--env <key=value>',
      'a device variable, for ${VAR} in manifests and for applications (repeatable); see also TROUPE_ENV',
      label,
    )
    .addOption(
      new Option(
        '--once',
        'take what the sources hold, and exit: 1 if anything failed or is left over',
      ).conflicts(['fleet', 'source']),
    )
    .option('--timeout <duration>', 'with --once: give up after this long', duration)
    .option('--secret <name[=file]>', `with --once: ${SECRET_HELP}`, several)
    .option('--retry', 'with --once: first retry what earlier runs have set aside')
    .option('--stale', 'with --once: first run again what an older version of each task made')
    .option('--drop-data', "with --once: allow a changed manifest to drop a pipeline's values")
    .addOption(
      new Option('--notify <url>', 'post events to this URL, as JSON')
        .env('TROUPE_NOTIFY')
        .argParser(nonEmpty),
    )
    .option(
      '--notify-on <events>',
      'the levels or types to post, such as application.* (repeatable; default: warn,error)',
      several,
    )
    .option('--rm', 'remove every workload on exit')
    .option(
      '--record <file>',
      'also write what the flight recorder sees to this file, without a bound',
      nonEmpty,
    )
    .option('--stately', "offer Stately's inspector, a third party's page that sees every context and event")
    .addOption(
      new Option('--stately-url <url>', 'send the standard XState stream to this WebSocket server')
        .env('TROUPE_STATELY_URL')
        .argParser(nonEmpty),
    )
    .option('--sync', 'refuse a --nats server that is too old to flush each write')
    .option('--no-sync', 'acknowledge before flushing: faster, but a power cut loses recent work')
    .option('--max-upload <size>', 'the largest upload (default: 16GiB)', byteSize)
    .option(
      '--backlog-limit <count>',
      'the values that may wait on a link before its producer pauses (default: 10000)',
      wholeNumber(1),
    )
    .option(
      '--held-limit <count>',
      'the values that a task may hold in groups (default: 250000)',
      wholeNumber(1),
    )
    .option(
      '--max-runs <count>',
      'runs at once over all tasks; a task with none may always start one (default: 16)',
      wholeNumber(1),
    )
    .addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    )
    .action(
      async (
        paths: string[],
        { once, timeout, secret, retry, stale, dropData, ...ofAgent }: RunFlags,
        self: Command,
      ) => {
        const { rm, allowHost, label, env, maxUpload, logLevel, profile, envFile, ...flags } = ofAgent;
        if (once && paths.length === 0) self.error('error: --once needs a manifest file or folder');
        if (!once && (timeout ?? secret ?? retry ?? stale ?? dropData) !== undefined)
          self.error('error: --timeout, --secret, --retry, --stale and --drop-data need --once');
        const log = await tools.createLog(logLevel);
        const options: RunOptions = {
          ...flags,
          ...choiceOf({ ...flags, profile, envFile }),
          paths,
          log,
          stateDir: stateFolder(),
          allowedHosts: allowHost,
          labels: label,
          variables: deviceVariablesWith(env, process.env),
          maxUploadBytes: maxUpload,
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
      },
    );
  withComposeWishes(withComposeFlags(run));
  withNatsFlags(run, 'use this NATS server in place of a private one');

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
