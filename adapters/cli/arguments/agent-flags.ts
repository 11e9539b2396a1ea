/** The flags of a command that runs an agent. */
import { type Command, Option } from 'commander';
import { PRIVILEGES } from '../../../machines/fleet/privileges.ts';
import { withComposeFlags, withComposeWishes } from './compose.ts';
import { withLimitFlags } from './limit-flags.ts';
import { withNatsFlags } from './nats-flags.ts';
import { duration, label, listenAddress, nonEmpty, several } from './parse.ts';

export const runtimeOption = (kinds: readonly string[] = ['docker', 'process']): Option =>
  new Option(
    '--runtime <kind>',
    'where executors run; "process" runs their commands on this host, unconfined',
  ).choices(kinds);

export const SECRET_HELP = 'a secret, from a file or else from the variable NAME in capitals (repeatable)';

export function withAgentFlags(command: Command, runtimes: readonly string[]): Command {
  command
    .addOption(runtimeOption(runtimes).default('docker'))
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
    .option(
      '--trust <key>',
      'with --fleet: the public key to obey (default: the first that it sees)',
      nonEmpty,
    )
    .option('--join <file>', 'be the device that this file from "troupe fleet enrol" is for', nonEmpty)
    .option(
      '--refuse <what>',
      `on a fleet: do not take ${PRIVILEGES.join(', ')} from it (repeatable)`,
      (text: string, earlier?: string[]) => [...(earlier ?? []), ...text.split(',')],
    )
    .option('--hub <fleet>', 'be the hub of this fleet, as "troupe fleet serve" is', nonEmpty)
    .option(
      '--nats-listen <host:port>',
      'on a hub: where its own NATS listens for devices (default: 0.0.0.0:7421)',
      listenAddress,
    )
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
      ).conflicts(['fleet', 'join', 'hub', 'source']),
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
    .addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    );
  withLimitFlags(withComposeWishes(withComposeFlags(command)));
  return withNatsFlags(command, 'use this NATS server in place of a private one');
}
