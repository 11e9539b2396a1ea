import { existsSync } from 'node:fs';
import { realpath, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Argument, type Command, Option } from 'commander';
import { SCHEMA_KINDS, type SchemaKind } from '../../../actors/ports/manifests.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { makeFolders } from '../../shared/disk/basics.ts';
import { runSettings } from '../arguments/run-settings.ts';
import type { Cli } from '../context.ts';
import { note, print } from '../terminal/output.ts';

const NAMES_MS = 2000;

const shellWord = (word: string): string =>
  /^[\w./][\w./-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export function addSetUpCommands(cli: Cli): void {
  const { command, tools, stateFolder } = cli;
  const schemaText = async (kind: SchemaKind): Promise<string> =>
    JSON.stringify(await tools.manifestSchema(kind), undefined, 2);

  command('init', 'write a service and a pipeline to start from', [
    'troupe init manifests',
    'troupe init --runtime process manifests',
  ])
    .argument('[folder]', 'where they go', 'manifests')
    .addOption(
      new Option('--runtime <kind>', 'what they are to run on')
        .choices(['docker', 'process'])
        .default('docker'),
    )
    .action(async (folder: string, { runtime }: { runtime: string }) => {
      const manifests = Object.entries((await import('../set-up/starter.ts')).starter(runtime === 'process'));
      const taken = manifests.map(([name]) => join(folder, name)).find(existsSync);
      if (taken) throw new Refused(`${taken} exists, so nothing was written. Name another folder`);
      await makeFolders(join(folder, '.schemas'));
      for (const kind of SCHEMA_KINDS)
        await writeFile(join(folder, '.schemas', `${kind}.json`), `${await schemaText(kind)}\n`);
      for (const [name, text] of manifests) {
        await writeFile(join(folder, name), text, { flag: 'wx' });
        await print(`wrote ${join(folder, name)}`);
      }
      const next = [
        '\nStart an agent on them:',
        `  troupe run ${runtime === 'process' ? '--runtime process ' : ''}${shellWord(folder)}`,
        'Then, in another terminal:',
        '  curl http://127.0.0.1:8080',
        '  echo one two three | troupe push words/upload/file -',
        '  troupe values words/count/total',
      ];
      await print(next.join('\n'));
    });

  command('schema', 'print the JSON Schema of a kind of manifest, for editors', [
    'troupe schema pipeline > pipeline.schema.json',
  ])
    .addArgument(new Argument('<kind>').choices(SCHEMA_KINDS))
    .action(async (kind: SchemaKind) => print(await schemaText(kind)));

  command('systemd', 'print a systemd unit that runs the agent', [
    'troupe systemd -- /etc/troupe/manifests | sudo tee /etc/systemd/system/troupe.service',
    'troupe systemd --user -- --runtime process ./manifests',
  ])
    .argument('[run-argument...]', 'after "--": the paths and flags of "troupe run"')
    .option('--user', 'for "systemctl --user"')
    .action(async (given: string[], { user }: { user?: boolean }, self: Command) => {
      // The agent itself says what is wrong with Docker's configuration, if it needs Docker.
      const host = await tools.dockerHost().catch(() => undefined);
      const { args, variables, secrets } = runSettings(parsedRun(self, given), given, process.env, host);
      const program = [process.execPath, await realpath(process.argv[1] ?? '')];
      const { keepSecrets, systemdUnit } = await import('../set-up/systemd.ts');
      const names = Object.keys(secrets).join(', ');
      const secretsFile = names ? await keepSecrets(stateFolder(), secrets) : undefined;
      const command = [...program, 'run', '--state-dir', stateFolder(), ...args];
      await print(systemdUnit({ command, variables, secretsFile, forUserManager: user === true }));
      if (secretsFile) note(`Anyone can read a unit, so it takes ${names} from ${secretsFile}`);
    });

  addCompletionCommands(cli);
}

/** A mistake would otherwise show only in the journal. */
function parsedRun(self: Command, given: string[]): Command {
  const run = self.parent?.commands.find((each) => each.name() === 'run');
  if (run === undefined) throw new Error('there is no command "run"');
  const {
    operands,
    unknown: [unknown],
  } = run.parseOptions(given);
  if (unknown?.startsWith('--state-dir')) self.error('error: put --state-dir before the "--"');
  if (unknown) self.error(`error: "troupe run" has no option '${unknown.split('=')[0]}'`);
  if (run.getOptionValue('rm'))
    self.error('error: with --rm, each restart of the unit would remove every workload');
  if (/:\/\/[^/]*@|\?/.test(String(run.getOptionValue('source'))))
    self.error(
      'error: --source takes no login or query, so leave the password out, and set TROUPE_SOURCE_KEY',
    );
  // Such as a URL that has lost its flag.
  if (operands.some((word) => /:\/\/[^/]*@/.test(word)))
    self.error('error: anyone can read the paths in a unit, so leave the password out');
  return run;
}

function addCompletionCommands({ command, tools }: Cli): void {
  const completion = command('completion', "print the script for your shell's completion", [
    'source <(troupe completion bash)',
    'troupe completion fish > ~/.config/fish/completions/troupe.fish',
  ])
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .action(async (shell: string) => print((await import('../set-up/completion.ts')).SCRIPTS[shell]));

  async function names(kind: 'name' | 'task', stateDir: string | undefined): Promise<string[]> {
    const agent = tools.connect(tools.stateFolderPath(stateDir));
    const { applications, pipelines } = await agent.status({}, AbortSignal.timeout(NAMES_MS));
    return kind === 'name'
      ? [...applications, ...pipelines].map(({ name }) => name)
      : pipelines.flatMap(({ name, tasks }) => tasks.map((task) => `${name}/${task.name}`));
  }

  const program = completion.parent ?? completion;
  program
    .command('complete', { hidden: true })
    .argument('[word...]')
    .action(async (words: string[]) => {
      const { offersFor } = await import('../set-up/completion.ts');
      for (const offer of await offersFor(program, words, names).catch(() => [])) await print(offer);
    });
}
