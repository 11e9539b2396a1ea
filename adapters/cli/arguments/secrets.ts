import type { Named } from '../../../actors/ports/agent.ts';
import type { Secret } from '../../../actors/ports/state.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { readUpTo } from './input.ts';

export const LONGEST_SECRET = 1024 * 1024;

/** `echo` and the Enter key add a line end that is no part of a password. A value of several lines keeps its own. */
export function withoutLineEnd(value: Buffer): Buffer {
  const line = /^([^\r\n]*)\r?\n$/.exec(value.toString('latin1'))?.[1];
  return line === undefined ? value : value.subarray(0, line.length);
}

/** Each is `NAME=FILE`, or a `NAME` whose value is in the environment: never on the command line, which others see. */
export async function readSecrets(given: readonly string[] = []): Promise<(Named & Secret)[]> {
  const secrets: (Named & Secret)[] = [];
  for (const each of given) {
    const [name = '', path] = each.split(/=(.*)/s);
    const variable = name.toUpperCase().replace(/\W/g, '_');
    const value =
      path === undefined
        ? Buffer.from(process.env[variable] ?? '')
        : await readUpTo(path, LONGEST_SECRET).catch(() => {
            // What was taken for a path may be the secret itself.
            throw new Refused(
              `cannot read the file of the secret ${name}: --secret takes NAME=FILE, and never a value`,
            );
          });
    if (value.length > LONGEST_SECRET)
      throw new Refused(`the secret ${name} is larger than the limit, 1 MiB`);
    if (value.length === 0)
      throw new Refused(`the secret ${name} has no value: ${path ?? `the variable ${variable}`} is empty`);
    secrets.push({ name, value: withoutLineEnd(value) });
  }
  return secrets;
}
