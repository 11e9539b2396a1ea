/** The limits that a user can set. Each has a variable too, since an agent in a cluster is given no flags. */
import { type Command, Option } from 'commander';
import type { Limits } from '../../../actors/ports/agent.ts';
import { byteSize, duration, nonEmpty, subnetPools, wholeNumber } from './parse.ts';

export interface LimitFlags
  extends Pick<Limits, 'backlogLimit' | 'heldLimit' | 'maxRuns' | 'clusterDomain' | 'tolerate'> {
  readonly maxUpload?: number;
  readonly minFree?: number;
  readonly pullTimeout?: number;
  readonly startTimeout?: number;
  readonly subnetPool?: readonly string[];
}

type Parser = (text: string, earlier?: string[]) => number | string | string[];

const FLAGS: readonly (readonly [usage: string, help: string, parse: Parser])[] = [
  ['--max-upload <size>', 'the largest upload (default: 16GiB)', byteSize],
  [
    '--backlog-limit <count>',
    'the values that may wait on a link before its producer pauses (default: 10000)',
    wholeNumber(1),
  ],
  ['--held-limit <count>', 'the values that a task may hold in groups (default: 250000)', wholeNumber(1)],
  [
    '--max-runs <count>',
    'runs at once over all tasks; a task with none may always start one (default: 16)',
    wholeNumber(1),
  ],
  [
    '--min-free <size>',
    'the disk that pipelines leave free, up to a tenth of it (default: 256MiB)',
    byteSize,
  ],
  ['--pull-timeout <duration>', "how long getting an executor's image may take (default: 1h)", duration],
  ['--start-timeout <duration>', "how long an executor's run may take to start (default: 10m)", duration],
  [
    '--subnet-pool <range>',
    'on Docker: addresses for networks, in place of the usual ranges (repeatable)',
    subnetPools,
  ],
  ['--cluster-domain <name>', "on Kubernetes: the cluster's DNS domain (default: cluster.local)", nonEmpty],
  [
    '--tolerate <taint>',
    'on Kubernetes: let Pods run on nodes with this taint (repeatable)',
    (text, earlier = []) => [...earlier, nonEmpty(text)],
  ],
];

const variableOf = (usage: string): string =>
  `TROUPE_${usage.slice(2, usage.indexOf(' ')).replaceAll('-', '_').toUpperCase()}`;

export const LIMIT_VARIABLES: readonly string[] = FLAGS.map(([usage]) => variableOf(usage));

export function withLimitFlags(command: Command): Command {
  for (const [usage, help, parse] of FLAGS)
    command.addOption(
      new Option(usage, help)
        .env(variableOf(usage))
        .argParser(parse as (text: string) => unknown)
        .helpGroup('Limits:'),
    );
  return command;
}

/** The options whose names differ from their flags'. */
export function limitsOf(flags: LimitFlags): Limits {
  return {
    maxUploadBytes: flags.maxUpload,
    minFreeBytes: flags.minFree,
    pullTimeoutMs: flags.pullTimeout,
    startTimeoutMs: flags.startTimeout,
    subnetPools: flags.subnetPool,
  };
}
