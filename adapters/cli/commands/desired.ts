import type { AgentControl } from '../../../actors/ports/agent.ts';
import type { Applied } from '../../../actors/ports/desired.ts';
import { withoutPasswords } from '../../../machines/desired/passwords.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { readManifests, reportProblems } from '../arguments/input.ts';
import { duration, label } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { type FleetFlags, untilFleetFollows, usingFleet, withFleetFlags } from '../fleet.ts';
import { describe, settle } from '../settle.ts';
import { note, print, printJson } from '../terminal/output.ts';

/** How long `apply` waits for a pipeline to open when the user names no limit. */
const OPENING_MS = 60_000;

const QUIET_MS = 15_000;

/** A wait can be long and still right, as when the engine is down: say where to look. */
function patiently<T>(work: Promise<T>): Promise<T> {
  const hint = setTimeout(
    note,
    QUIET_MS,
    'Still waiting; "troupe status" says for what. Ctrl-C ends the wait, not the change.',
  );
  return work.finally(() => clearTimeout(hint));
}

interface ApplyFlags extends JsonFlag, FleetFlags {
  readonly dryRun?: boolean;
  readonly wait?: boolean;
  readonly dropData?: boolean;
  readonly timeout?: number;
}

/** Tells the user, and answers whether anything was stored. */
async function show({ ok, changes, problems }: Applied, { json, dryRun }: ApplyFlags): Promise<boolean> {
  reportProblems(problems);
  if (!ok) {
    note('Nothing was changed.');
    process.exitCode = 1;
    return false;
  }
  for (const each of changes)
    await (json ? printJson(each) : print(`${describe(each)} ${each.change}${dryRun ? ' (dry run)' : ''}`));
  return !dryRun;
}

export function addDesiredCommands({ command, agent, tools }: Cli): void {
  command('validate', 'check manifests; needs no agent', [
    'troupe validate web.yaml pipeline.yaml',
    'troupe validate --json web.yaml',
  ])
    .argument('<file...>', 'manifest files; - is stdin')
    .option('--json', 'print each normalised document')
    .option('--env <key=value>', 'a device variable, as given to "troupe run" (repeatable)', label)
    .action(async (paths: string[], { json, env }: JsonFlag & { env?: Labels }) => {
      const { documents, problems } = await tools.validate(await readManifests(paths, String), env);
      for (const { file, spec } of documents)
        await (json ? printJson(withoutPasswords(spec)) : print(`${file}: ${describe(spec)} is valid`));
      if (reportProblems(problems)) process.exitCode = 1;
    });

  const apply = command('apply', 'add or change applications and pipelines, all or none', [
    'troupe apply --wait web.yaml',
    'troupe apply --dry-run pipeline.yaml',
    'troupe apply --fleet shops --nats nats.example.com web.yaml',
  ])
    .argument('<file...>', 'manifest files; - is stdin')
    .option('--dry-run', 'say what would change, and change nothing')
    .option('--wait', 'wait until the applications run, and fail if one does not')
    .option('--timeout <duration>', 'stop waiting after this long; the change stays', duration)
    .option('--drop-data', 'allow a change to a pipeline that drops values')
    .option(...JSON_FLAG)
    .action(async (paths: string[], flags: ApplyFlags) => {
      const { dryRun, dropData, wait, timeout, fleet } = flags;
      const request = { files: await tools.withCompanions(await readManifests(paths)), dryRun, dropData };
      if (fleet !== undefined) {
        return usingFleet({ tools, agent }, fleet, flags, async (control) => {
          const applied = await control.fleetApply({ fleet, ...request });
          if ((await show(applied, flags)) && wait)
            await patiently(untilFleetFollows(control, fleet, applied, timeout));
        });
      }
      const applied = await agent().apply(request);
      if (!(await show(applied, flags))) return;
      const awaited = applied.changes.filter(({ kind }) => wait || kind === 'Pipeline');
      await patiently(settle(agent(), awaited, timeout ?? (wait ? undefined : OPENING_MS)));
    });

  const remove = command('delete', 'remove an application or pipeline, and wait until it is gone', [
    'troupe delete web',
    'troupe delete --purge linecount',
  ])
    .argument('<name>')
    .option(
      '--purge',
      "also remove a pipeline's data or an application's unnamed volumes, even if it was deleted before",
    )
    .action(async (name: string, { purge, fleet, ...flags }: FleetFlags & { purge?: boolean }) => {
      const { deleted, purged, volumes } = await patiently<Awaited<ReturnType<AgentControl['delete']>>>(
        fleet === undefined
          ? agent().delete({ name, purge })
          : usingFleet({ tools, agent }, fleet, flags, (control) =>
              control.fleetDelete({ fleet, name, purge }),
            ),
      );
      for (const each of deleted) await print(`${describe(each)} deleted`);
      if (volumes === 'purged') await print(`application ${name} purged`);
      if (purged) await print(`pipeline ${name} purged`);
      else if (volumes === 'kept' || (deleted.some(({ kind }) => kind === 'Pipeline') && !purge))
        note(`Its data stays, until "troupe delete --purge ${fleet ? `--fleet ${fleet} ` : ''}${name}".`);
    });
  for (const each of [apply, remove]) withFleetFlags(each);

  command('down', 'remove every workload, and wait until all are gone', ['troupe down'])
    .option('--purge', 'also remove the data and unnamed volumes of what this deletes')
    .action(async ({ purge }: { purge?: boolean }) => {
      for (const each of await patiently(agent().down({ purge }))) await print(`${describe(each)} deleted`);
    });
}
