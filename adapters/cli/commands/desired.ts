import { Option } from 'commander';
import type { AgentControl, ComposeWishes } from '../../../actors/ports/agent.ts';
import type { Applied } from '../../../actors/ports/desired.ts';
import type { FleetChange } from '../../../actors/ports/fleet-control.ts';
import { strictly } from '../../../actors/ports/manifests.ts';
import { withoutPasswords } from '../../../machines/desired/passwords.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import {
  type ComposeFlags,
  choiceOf,
  gatherManifests,
  withComposeFlags,
  withComposeWishes,
} from '../arguments/compose.ts';
import { reportProblems } from '../arguments/input.ts';
import { duration, label } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type FleetFlags, usingFleet, withFleetFlags } from '../fleet.ts';
import { untilFleetFollows } from '../following.ts';
import { describe, settle } from '../settle.ts';
import { comparisonView } from '../terminal/difference-view.ts';
import { placementView } from '../terminal/fleet-view.ts';
import { note, print, printJson } from '../terminal/output.ts';

/** How long `apply` waits for a pipeline to open when the user names no limit. */
const OPENING_MS = 60_000;

const QUIET_MS = 15_000;

/** A wait can be long and still right, as when the engine is down: say where to look. */
function patiently<T>(work: Promise<T>, look = 'status'): Promise<T> {
  const hint = setTimeout(
    note,
    QUIET_MS,
    `Still waiting; "troupe ${look}" says for what. Ctrl-C ends the wait, not the change.`,
  );
  return work.finally(() => clearTimeout(hint));
}

const FILES = ['<file...>', "manifest files, or a Compose project's folder; - is stdin"] as const;
const STRICT = ['--strict', 'take each warning for an error'] as const;

interface ApplyFlags extends JsonFlag, FleetFlags, ComposeFlags, ComposeWishes {
  readonly strict?: boolean;
  readonly dryRun?: boolean;
  readonly wait?: boolean;
  readonly dropData?: boolean;
  readonly timeout?: number;
}

function changeView(change: Applied['changes'][number] & Partial<FleetChange>, remark = ''): string {
  const heading = `${describe(change)} ${change.change}${change.staged ? ', in stages' : ''}${remark}`;
  return [heading, ...comparisonView(change), ...placementView(change)].join('\n');
}

/** Tells the user, and answers whether anything was stored. */
async function show(
  { ok, changes, problems }: Applied,
  { json, dryRun, takeOver }: ApplyFlags,
): Promise<boolean> {
  reportProblems(problems);
  if (!ok) {
    note('Nothing was changed.');
    process.exitCode = 1;
    return false;
  }
  for (const each of changes) {
    const permission =
      takeOver && each.kind === 'Application' ? ", and may replace Compose's containers" : '';
    await (json ? printJson(each) : print(changeView(each, dryRun ? ' (dry run)' : permission)));
  }
  return !dryRun;
}

export function addDesiredCommands(cli: Cli): void {
  const { command, agent, tools } = cli;
  const validate = command('validate', 'check manifests; needs no agent', [
    'troupe validate web.yaml pipeline.yaml',
    'troupe validate --json web.yaml',
  ])
    .argument(...FILES)
    .option('--json', 'print each normalised document')
    .option('--env <key=value>', 'a device variable, as given to "troupe run" (repeatable)', label)
    .option(...STRICT)
    .action(async (paths: string[], { json, env, strict, ...flags }: ApplyFlags & { env?: Labels }) => {
      const files = await gatherManifests(tools, paths, { ...choiceOf(flags), variables: env }, String);
      const { documents, problems: found } = await tools.validate(files, env);
      const problems = strict ? strictly(found) : found;
      const isSound = (file: string): boolean =>
        !strict || !problems.some((each) => each.severity === 'error' && each.file === file);
      for (const { file, spec } of documents.filter((each) => isSound(each.file)))
        await (json ? printJson(withoutPasswords(spec)) : print(`${file}: ${describe(spec)} is valid`));
      if (reportProblems(problems)) process.exitCode = 1;
    });

  const apply = command('apply', 'add or change applications and pipelines, all or none', [
    'troupe apply --wait web.yaml',
    'troupe apply --dry-run pipeline.yaml',
    'troupe apply --fleet shops --nats nats.example.com web.yaml',
  ])
    .argument(...FILES)
    .option('--dry-run', 'say what would change, and change nothing')
    .option('--wait', 'wait until the applications run, and fail if one does not')
    .option('--timeout <duration>', 'stop waiting after this long; the change stays', duration)
    .option('--drop-data', 'allow a change to a pipeline that drops values')
    .option(...STRICT)
    .option(...JSON_FLAG)
    .action(async (paths: string[], flags: ApplyFlags) => {
      const { dryRun, dropData, strict, wait, timeout, fleet, build, takeOver } = flags;
      const files = await gatherManifests(tools, paths, { ...choiceOf(flags), travels: fleet !== undefined });
      const request = { files, dryRun, dropData, strict };
      if (fleet !== undefined) {
        if (build ?? takeOver)
          apply.error('error: --build and --take-over are for one device; give them to its "troupe run"', {
            exitCode: 2,
          });
        return usingFleet(cli, fleet, flags, async (control) => {
          const applied = await control.fleetApply({ fleet, ...request });
          if ((await show(applied, flags)) && wait)
            await patiently(
              untilFleetFollows(control, fleet, applied.changes, timeout),
              `status --fleet ${fleet}`,
            );
        });
      }
      const applied = await agent().apply({ ...request, build, takeOver });
      if (!(await show(applied, flags))) return;
      const awaited = applied.changes.filter(({ kind }) => wait || kind === 'Pipeline');
      await patiently(settle(agent(), awaited, timeout ?? (wait ? undefined : OPENING_MS)));
    });

  const diff = command('diff', 'show what an apply would change; exits with 1 if that is anything', [
    'troupe diff web.yaml',
    'troupe diff --json .',
  ])
    .argument(...FILES)
    .option(...JSON_FLAG)
    .action(async (paths: string[], { fleet, ...flags }: JsonFlag & ComposeFlags & FleetFlags) => {
      const files = await gatherManifests(tools, paths, { ...choiceOf(flags), travels: fleet !== undefined });
      const request = { files, dryRun: true, diff: true };
      const { ok, changes, problems } = await (fleet === undefined
        ? agent().apply(request)
        : usingFleet(cli, fleet, flags, (control) => control.fleetApply({ fleet, ...request })));
      reportProblems(problems);
      for (const each of changes) await (flags.json ? printJson(each) : print(changeView(each)));
      if (!ok || changes.some(({ change }) => change !== 'unchanged')) process.exitCode = 1;
    });
  for (const each of [validate, apply, diff]) withComposeFlags(each);
  withComposeWishes(apply);

  const remove = command('delete', 'remove an application or pipeline, and wait until it is gone', [
    'troupe delete web',
    'troupe delete --purge linecount',
  ])
    .argument('<name>')
    .option(
      '--purge',
      "also remove a pipeline's data or an application's unnamed volumes, even if it was deleted before",
    )
    .addOption(
      new Option(
        '--hand-back',
        'leave a Compose project so that "docker compose up" finds all its volumes',
      ).conflicts(['purge', 'fleet']),
    )
    .action(
      async (
        name: string,
        { purge, handBack, fleet, ...flags }: FleetFlags & { purge?: boolean; handBack?: boolean },
      ) => {
        const { deleted, purged, volumes } = await patiently<Awaited<ReturnType<AgentControl['delete']>>>(
          fleet === undefined
            ? agent().delete({ name, purge, handBack })
            : usingFleet(cli, fleet, flags, (control) => control.fleetDelete({ fleet, name, purge })),
        );
        for (const each of deleted) await print(`${describe(each)} deleted`);
        if (volumes === 'purged') await print(`application ${name} purged`);
        if (purged) await print(`pipeline ${name} purged`);
        else if (handBack) note('Run "docker compose up -d" in its folder.');
        else if (volumes === 'kept' || (deleted.some(({ kind }) => kind === 'Pipeline') && !purge))
          note(`Its data stays, until "troupe delete --purge ${fleet ? `--fleet ${fleet} ` : ''}${name}".`);
      },
    );
  for (const each of [apply, diff, remove]) withFleetFlags(each);

  command('down', 'remove every workload, and wait until all are gone', ['troupe down'])
    .option('--purge', 'also remove the data and unnamed volumes of what this deletes')
    .action(async ({ purge }: { purge?: boolean }) => {
      for (const each of await patiently(agent().down({ purge }))) await print(`${describe(each)} deleted`);
    });
}
