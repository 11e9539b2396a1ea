import { Option } from 'commander';
import type { SecretType } from '../../../actors/ports/state.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { readUpTo } from '../arguments/input.ts';
import { LONGEST_SECRET, withoutLineEnd } from '../arguments/secrets.ts';
import { nonEmpty } from '../arguments/parse.ts';
import { type Cli, JSON_FLAG, type JsonFlag } from '../context.ts';
import { print, printList } from '../terminal/output.ts';

const FLEET_FLAG = [
  '--fleet <name>',
  "on this fleet's hub, which seals it to each device that needs it",
  nonEmpty,
] as const;

interface SecretFlags extends JsonFlag {
  readonly fleet?: string;
  readonly type?: SecretType;
  readonly force?: boolean;
}

async function typed(type: SecretType | undefined): Promise<Buffer> {
  const { readHidden } = await import('../terminal/hidden-input.ts');
  return readHidden(`Value (not shown; end with ${type === 'File' ? 'Ctrl-D' : 'Enter'}): `, type !== 'File');
}

export function addSecretCommands({ command, agent }: Cli): void {
  const example = 'troupe secret set db-password < password.txt';
  const secret = command('secret', 'manage the secrets that applications use', [
    example,
    'troupe secret list',
  ]);

  command(
    'set',
    'store a secret from stdin; containers that use it are replaced',
    [example, 'troupe secret set --type File tls-key < key.pem'],
    secret,
  )
    .argument('<name>')
    .addOption(
      new Option('--type <type>', 'allow only this use; a File is stored byte for byte').choices([
        'Environment',
        'File',
      ]),
    )
    .option(...FLEET_FLAG)
    .action(async (name: string, { type, fleet }: SecretFlags) => {
      const given = await (process.stdin.isTTY ? typed(type) : readUpTo('-', LONGEST_SECRET));
      if (given.length > LONGEST_SECRET)
        throw new Refused('the value is larger than the limit on a secret, 1 MiB');
      if (given.length === 0) throw new Refused('stdin was empty, so the secret was not changed');
      const request = { name, type, value: type === 'File' ? given : withoutLineEnd(given) };
      await (fleet === undefined
        ? agent().setSecret(request)
        : agent().fleetSetSecret({ fleet, ...request }));
      await print(`secret ${name} set`);
    });

  command('list', 'list the names of secrets, never their values', ['troupe secret list'], secret)
    .option(...JSON_FLAG)
    .option(...FLEET_FLAG)
    .action(async ({ fleet, ...flags }: SecretFlags) =>
      printList(
        await (fleet === undefined ? agent().secrets({}) : agent().fleetSecrets({ fleet })),
        { NAME: ({ name }) => name, TYPE: ({ type }) => type ?? 'any' },
        flags,
      ),
    );

  command('remove', 'remove a secret', ['troupe secret remove db-password'], secret)
    .argument('<name>')
    .option('--force', 'even if a manifest names it')
    .option(...FLEET_FLAG)
    .action(async (name: string, { force, fleet }: SecretFlags) => {
      await (fleet === undefined
        ? agent().removeSecret({ name, force })
        : agent().fleetRemoveSecret({ fleet, name, force }));
      await print(`secret ${name} removed`);
    });
}
