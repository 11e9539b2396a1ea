import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';

/** The state folder: as given, else `TROUPE_STATE_DIR`, else `troupe` under `XDG_STATE_HOME`. */
export function stateFolderPath(given?: string, env: NodeJS.ProcessEnv = process.env): string {
  const chosen = given || env.TROUPE_STATE_DIR;
  if (chosen) return resolve(chosen);
  const base = env.XDG_STATE_HOME;
  return join(base && isAbsolute(base) ? base : join(homedir(), '.local', 'state'), 'troupe');
}
