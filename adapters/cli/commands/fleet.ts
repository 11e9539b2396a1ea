import { statSync } from 'node:fs';
import { open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { NatsOptions } from '../../../actors/ports/agent.ts';
import type { FleetExport } from '../../../actors/ports/fleet-control.ts';
import type { Invitation } from '../../../actors/ports/fleet-keys.ts';
import { AGENT_NAME, AGENT_NAME_RULE } from '../../../machines/fleet/settings.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { hasCode, makeFolders } from '../../shared/disk/basics.ts';
import { readUpTo } from '../arguments/input.ts';
import { fleetKeyOption } from '../arguments/nats-flags.ts';
import { hostAndPort, label, nonEmpty, several } from '../arguments/parse.ts';
import type { Cli } from '../context.ts';
import { usingFleet, withDirectFlags } from '../fleet.ts';
import { note, print, printJson } from '../terminal/output.ts';
import { addServeCommand } from './run.ts';

const LONGEST_EXPORT = 32 * 2 ** 20;
const FORCE = [
  '--force',
  "sign it with this folder's key, although the fleet has another; each device then needs --trust",
] as const;

interface EnrolFlags {
  readonly out: string;
  readonly label?: Labels;
  readonly address?: string[];
}

/** The file is made first, since the hub cannot give the same invitation twice. */
async function writeInvitation(path: string, enrol: () => Promise<Invitation>): Promise<Invitation> {
  const file = await open(path, 'wx', 0o600).catch((cause: unknown) => {
    if (hasCode(cause, 'EEXIST')) throw new Refused(`${path} exists. Remove it, or name another with --out`);
    throw new Refused(`cannot write ${path}: ${messageOf(cause)}`, { cause });
  });
  try {
    const invitation = await enrol();
    await file.writeFile(`${JSON.stringify(invitation, undefined, 2)}\n`);
    await file.sync();
    return invitation;
  } catch (error) {
    await rm(path);
    throw error;
  } finally {
    await file.close();
  }
}

export function addFleetCommands(cli: Cli): void {
  const { command, agent, tools, stateFolder } = cli;
  const group = command('fleet', "run a fleet's hub, and let devices in and out", [
    'troupe fleet serve shops',
    'troupe fleet enrol shops north --out north.json',
  ]);
  addServeCommand(cli, group);

  command(
    'enrol',
    'write the one file that makes a device part of the fleet',
    ['troupe fleet enrol shops north --label site=north --out north.json'],
    group,
  )
    .argument('<fleet>')
    .argument('<device...>')
    .requiredOption(
      '--out <path>',
      'a new file, which holds a secret; or a folder, for DEVICE.json',
      nonEmpty,
    )
    .option(
      '--label <key=value>',
      'a label of the device (repeatable; default: those that it first reports)',
      label,
    )
    .option(
      '--address <host:port>',
      "where the device reaches the hub's NATS (repeatable; default: the hub's own addresses)",
      (text: string, earlier?: string[]) => several(hostAndPort(text), earlier),
    )
    .action(
      async (fleet: string, devices: string[], { out, label: labels, address: addresses }: EnrolFlags) => {
        const isFolder =
          devices.length > 1 || out.endsWith('/') || statSync(out, { throwIfNoEntry: false })?.isDirectory();
        const wrong = devices.find((device) => !AGENT_NAME.test(device));
        if (wrong !== undefined)
          throw new Refused(`${JSON.stringify(wrong)} cannot be used: a device's name is ${AGENT_NAME_RULE}`);
        if (isFolder) await makeFolders(out, 0o700);
        let urls: readonly string[] = [];
        for (const device of devices) {
          const path = isFolder ? join(out, `${device}.json`) : out;
          ({ urls } = await writeInvitation(path, () =>
            agent().fleetEnrol({ fleet, device, labels, addresses }),
          ));
          await print(`device ${device} enrolled, in ${path}`);
        }
        note(
          `Move each file to its device, and there run "troupe run --join FILE". It will dial ${urls.join(', ')}.`,
        );
      },
    );

  command(
    'label',
    "set all of an enrolled device's labels",
    ['troupe fleet label shops north site=north ring=canary'],
    group,
  )
    .argument('<fleet>')
    .argument('<device>')
    .argument('[key=value...]', 'its labels', label)
    .action(async (fleet: string, device: string, labels: Labels | []) => {
      await agent().fleetLabel({ fleet, device, labels: Array.isArray(labels) ? {} : labels });
      await print(`device ${device} labelled`);
    });

  command('revoke', "end a device's access, at once", ['troupe fleet revoke shops north'], group)
    .argument('<fleet>')
    .argument('<device>')
    .action(async (fleet: string, device: string) => {
      const secrets = await agent().fleetRevoke({ fleet, device });
      await print(`device ${device} revoked`);
      if (secrets.length > 0)
        note(`It keeps what it was given. Change these secrets: ${secrets.join(', ')}.`);
    });

  command('resume', 'let a hub that was restored answer its devices', ['troupe fleet resume shops'], group)
    .argument('<fleet>')
    .action(async (fleet: string) => {
      await agent().fleetResume({ fleet });
      await print(`fleet ${fleet} resumed`);
    });

  command(
    'config',
    'print the accounts that a hub needs on a NATS of your own',
    ['troupe fleet config shops > troupe.conf'],
    group,
  )
    .argument('<fleet>')
    .option(
      '--accounts-dir <folder>',
      'where each server keeps revocations',
      nonEmpty,
      '/var/lib/nats/accounts',
    )
    .addOption(fleetKeyOption())
    .action(async (fleet: string, { accountsDir, fleetKey }: NatsOptions & { accountsDir: string }) =>
      print((await tools.natsConfig(fleet, { stateDir: stateFolder(), fleetKey }, accountsDir)).trimEnd()),
    );

  async function replace(
    fleet: string,
    flags: NatsOptions & { force?: boolean },
    state?: FleetExport,
  ): Promise<void> {
    const { revision, key } = await usingFleet(cli, fleet, flags, (control) =>
      control.fleetImport({ fleet, state, force: flags.force }),
    );
    await print(`fleet ${fleet} is at revision ${revision}, signed by ${key}`);
  }

  const exporting = command(
    'export',
    'print the desired state, with its manifests',
    ['troupe fleet export shops > shops.json'],
    group,
  )
    .argument('<fleet>')
    .action(async (fleet: string, flags: NatsOptions) =>
      printJson(await usingFleet(cli, fleet, flags, (control) => control.fleetExport({ fleet }))),
    );

  const importing = command(
    'import',
    'make an export the desired state, without stages',
    ['troupe fleet import shops shops.json'],
    group,
  )
    .argument('<fleet>')
    .argument('<file>', '- is stdin')
    .option(...FORCE)
    .action(async (fleet: string, path: string, flags: NatsOptions) => {
      const bytes = await readUpTo(path, LONGEST_EXPORT);
      if (bytes.length > LONGEST_EXPORT)
        throw new Refused(`${path} is larger than the limit on an export, 32 MiB`);
      await replace(fleet, flags, await tools.readFleetExport(path, bytes));
    });

  const resetting = command(
    'reset',
    'begin with an empty desired state; devices keep what they run',
    ['troupe fleet reset shops'],
    group,
  )
    .argument('<fleet>')
    .option(...FORCE)
    .action((fleet: string, flags: NatsOptions) => replace(fleet, flags));
  for (const each of [exporting, importing, resetting]) withDirectFlags(each);
}
