import { Refused } from '../../../machines/kit/errors.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';

/** Holds what `--env` gives, out of sight of `ps`. It is JSON, since a device variable may have any name. */
export const DEVICE_VARIABLES = 'TROUPE_ENV';

/** The device's variables from the environment, and over them those of the flags. */
export function deviceVariablesWith(flags: Labels | undefined, env: NodeJS.ProcessEnv): Labels {
  let found: unknown;
  try {
    found = JSON.parse(env[DEVICE_VARIABLES] || '{}');
  } catch {
    // The parser's message would quote the text.
  }
  const isObject = typeof found === 'object' && found !== null && !Array.isArray(found);
  if (
    !isObject ||
    Object.entries(found as object).some(
      ([name, value]) => !/^[^=]+$/.test(name) || typeof value !== 'string',
    )
  )
    throw new Refused(`${DEVICE_VARIABLES} must be a JSON object of texts, such as {"SITE":"north"}`);
  return { ...(found as Labels), ...flags };
}
