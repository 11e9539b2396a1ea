import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import type { NatsOptions, RunOptions } from '../../../actors/ports/agent.ts';
import type { ManifestFile } from '../../../actors/ports/manifests.ts';
import { messageOf, NotFound, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import type { AgentEvent } from '../../../machines/kit/events.ts';
import type { TaskAddress } from '../../../machines/pipelines/values/value.ts';
import { readManifests, reportProblems } from '../arguments/input.ts';
import { type LimitFlags, limitsOf, withLimitFlags } from '../arguments/limit-flags.ts';
import { withNatsFlags } from '../arguments/nats-flags.ts';
import { listenAddress, nonEmpty } from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { usingFleet } from '../fleet.ts';
import { onStopSignal } from '../terminal/signals.ts';
import type { Toolbox } from '../toolbox.ts';

const RETRY_MS = 2000;
const KOALJA_PORT = '6275';

interface TaskFlags
  extends NatsOptions,
    LimitFlags,
    Pick<RunOptions, 'runtime' | 'namespace' | 'node' | 'stateClaim' | 'listen' | 'name' | 'fleet'> {
  readonly dropData?: boolean;
  readonly logLevel: AgentEvent['level'];
}

const shortHash = (text: string): string => createHash('sha1').update(text).digest('hex').slice(0, 8);

/** The agents of one pipeline's tasks find each other without being told. */
function fleetOf(pipeline: string): string {
  return `tasks-${pipeline
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 40)}-${shortHash(pipeline)}`;
}

/** Of these files, those with the pipeline and the task types that it uses. */
async function filesFor(
  tools: Toolbox,
  files: readonly ManifestFile[],
  { pipeline, task }: TaskAddress,
): Promise<ManifestFile[]> {
  const { documents, problems } = await tools.validate(files);
  const found = documents.find(({ spec }) => spec.kind === 'Pipeline' && spec.name === pipeline);
  if (found?.spec.kind !== 'Pipeline') {
    reportProblems(problems.filter(({ document }) => (document ?? pipeline) === pipeline));
    throw new NotFound(`there is no valid pipeline named ${JSON.stringify(pipeline)} (KOALJA_PIPELINE_NAME)`);
  }
  const { tasks } = found.spec;
  if (!tasks.some(({ name }) => name === task)) {
    const names = tasks.map(({ name }) => name).join(', ');
    throw new NotFound(`${pipeline} has no task ${JSON.stringify(task)} (KOALJA_TASK_NAME); it has ${names}`);
  }
  const types = documents.filter(
    ({ spec }) => spec.kind === 'TaskExecutor' && tasks.some(({ type }) => type === spec.type),
  );
  const needed = new Set([found, ...types].map(({ file }) => file));
  const stranger = documents.find(({ file, spec }) => needed.has(file) && spec.kind === 'Application');
  if (stranger)
    throw new Refused(`${stranger.file}:${stranger.line}: the agent of a task runs no application`);
  return files.filter(({ file }) => needed.has(file));
}

/** NATS and the API server may well come up after this agent. */
async function throughOutages<T>(log: (event: AgentEvent) => void, attempt: () => Promise<T>): Promise<T> {
  for (let told = ''; ; await sleep(RETRY_MS)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      const message = `waits to start: ${messageOf(error)}`;
      if (message !== told)
        log({ time: new Date().toISOString(), type: 'task.waiting', level: 'warn', message });
      told = message;
    }
  }
}

export function addTaskCommand(cli: Cli): void {
  const { tools } = cli;
  const command = cli
    .command('task', 'run one task of a pipeline, named by KOALJA_PIPELINE_NAME and KOALJA_TASK_NAME', [
      'KOALJA_PIPELINE_NAME=linecount KOALJA_TASK_NAME=countLines troupe task --nats nats://nats:4222',
      'KOALJA_PIPELINE_NAME=linecount KOALJA_TASK_NAME=countLines troupe task --nats localhost linecount.yaml',
    ])
    .argument('[file...]', 'the Pipeline and its task types (default: those of the cluster)')
    .addOption(
      new Option(
        '--runtime <kind>',
        'where executors run (default: kubernetes; with a file, docker)',
      ).choices(tools.runtimes),
    )
    .option(
      '--namespace <name>',
      'on Kubernetes (default: $KOALJA_NAMESPACE, else as for "troupe run")',
      nonEmpty,
    )
    .option('--node <name>', 'on Kubernetes: as for "troupe run"', nonEmpty)
    .option('--state-claim <name[/path]>', 'on Kubernetes: as for "troupe run"', nonEmpty)
    .addOption(
      new Option('--listen <host:port>', 'where HTTP listens; port 0 picks one')
        .argParser(listenAddress)
        .default(listenAddress('127.0.0.1:0'), '127.0.0.1:0'),
    )
    .option('--name <name>', "the agent's name (default: from the host name and the state folder)", nonEmpty)
    .option(
      '--fleet <name>',
      "the fleet of the pipeline's agents (default: named after the pipeline)",
      nonEmpty,
    )
    .option('--drop-data', 'allow a change to the pipeline that drops values')
    .addOption(
      new Option('--log-level <level>', 'the least that is logged')
        .choices(['debug', 'info', 'warn', 'error'])
        .default('info'),
    );

  withNatsFlags(withLimitFlags(command), "the NATS that the pipeline's agents share").action(
    async (paths: string[], { dropData, logLevel, ...flags }: TaskFlags) => {
      const { env } = process;
      const lacks = (what: string): never =>
        command.error(`error: "troupe task" needs ${what}`, { exitCode: 2 });
      const address = {
        pipeline: env.KOALJA_PIPELINE_NAME || lacks('KOALJA_PIPELINE_NAME'),
        task: env.KOALJA_TASK_NAME || lacks('KOALJA_TASK_NAME'),
      };
      if (flags.nats === undefined) lacks('--nats, or TROUPE_NATS_URL');
      const { fleet = fleetOf(address.pipeline), runtime = paths.length > 0 ? 'docker' : 'kubernetes' } =
        flags;
      const namespace = flags.namespace ?? (env.KOALJA_NAMESPACE || undefined);
      const log = await tools.createLog(logLevel);

      const all = await throughOutages(log, () =>
        paths.length > 0
          ? readManifests(paths).then((read) => tools.withCompanions(read))
          : tools.clusterManifests(namespace),
      );
      const files = await filesFor(tools, all, address);
      const applied = await usingFleet(cli, fleet, { ...flags, isTask: true }, (control) =>
        throughOutages(log, () => control.fleetApply({ fleet, files, dropData })),
      );
      if (reportProblems(applied.problems)) throw new Refused(`${address.pipeline} was not accepted`);

      const host = `${env.KOALJA_DNS_NAME || hostname()}:${env.KOALJA_API_PORT || KOALJA_PORT}`;
      const starting = tools.startAgent({
        ...flags,
        ...limitsOf(flags),
        fleet,
        runtime,
        log,
        namespace: runtime === 'kubernetes' ? namespace : undefined,
        resources: false,
        stateDir: cli.stateFolder(),
        onlyTask: {
          ...address,
          uri: `task://${host}/${shortHash(`troupe ${tools.version}`)}`,
          registryAddress: env.KOALJA_AGENT_REGISTRY_ADDRESS || undefined,
          statisticsAddress: env.KOALJA_STATISTICS_SINK_ADDRESS || undefined,
        },
      });
      onStopSignal(() => void starting.then((agent) => agent.stop()).catch(() => {}));
      const agent = await starting;
      if (!agent.stopped.aborted) await once(agent.stopped, 'abort');
      await agent.stop();
    },
  );
}
