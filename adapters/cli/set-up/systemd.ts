import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { makeFolders } from '../../shared/disk/basics.ts';

export interface Service {
  readonly command: readonly string[];
  readonly variables: Labels;
  /** From `keepSecrets`. */
  readonly secretsFile: string | undefined;
  readonly forUserManager: boolean;
}

/** systemd expands `%` everywhere. */
function literal(text: string): string {
  if (/\p{Cc}/u.test(text))
    throw new Refused(`a unit cannot hold the control character in ${JSON.stringify(text)}`);
  return text.replaceAll('%', '%%');
}

const quoted = (word: string): string =>
  /^[\w./:=,@+-]+$/.test(word) ? word : `"${literal(word).replace(/["\\]/g, '\\$&')}"`;

/** Writes an environment file that only this user can read. An earlier one stays, since a unit may name it. */
export async function keepSecrets(stateFolder: string, secrets: Labels): Promise<string> {
  const text = Object.entries(secrets)
    .map(([name, value]) => `${name}="${value.replace(/["\\`$]/g, '\\$&')}"\n`)
    .join('');
  try {
    await makeFolders(stateFolder, 0o700);
    for (let number = 1; ; number++) {
      const path = join(stateFolder, `systemd-${number}.env`);
      if (!existsSync(path)) await writeFile(path, text, { flag: 'wx', mode: 0o600, flush: true });
      if ((await readFile(path, 'utf8')) === text) return path;
    }
  } catch (cause) {
    const names = Object.keys(secrets).join(', ');
    throw new Refused(`cannot keep ${names} in the state folder: ${messageOf(cause)}`, { cause });
  }
}

/** A unit that runs this command as this user, in this folder. */
export function systemdUnit({ command, variables, secretsFile, forUserManager }: Service): string {
  return [
    '[Unit]',
    'Description=Troupe agent',
    ...(forUserManager ? [] : ['Wants=network-online.target', 'After=network-online.target docker.service']),
    'StartLimitIntervalSec=0',
    '',
    '[Service]',
    `ExecStart=${command.map((word) => quoted(word.replaceAll('$', () => '$$'))).join(' ')}`,
    `WorkingDirectory=${literal(process.cwd())}`,
    ...(forUserManager ? [] : [`User=${literal(userInfo().username)}`]),
    ...Object.entries(variables).map(([name, value]) => `Environment=${quoted(`${name}=${value}`)}`),
    '# Anyone can read this unit, so passwords belong in an environment file of mode 0600.',
    `EnvironmentFile=-${forUserManager ? '%E' : '/etc'}/troupe/environment`,
    // systemd reads the path as a pattern.
    ...(secretsFile ? [`EnvironmentFile=${literal(secretsFile).replace(/[*?[\\]/g, '\\$&')}`] : []),
    '# Host processes outlive the agent, as containers do, and the next agent adopts them.',
    'KillMode=process',
    'OOMPolicy=continue',
    'Restart=always',
    'RestartSec=2',
    'TimeoutStopSec=60',
    '',
    '[Install]',
    `WantedBy=${forUserManager ? 'default' : 'multi-user'}.target`,
  ].join('\n');
}
