import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const DEADLINE_MS = 30_000;

/** What `troupe doctor` prints for this state folder, whatever it finds. */
export function askDoctor(stateFolder: string): Promise<string> {
  const args = [fileURLToPath(new URL('../main.js', import.meta.url)), 'doctor', '--state-dir', stateFolder];
  return new Promise((resolve) => {
    execFile(process.execPath, args, { timeout: DEADLINE_MS }, (error, stdout) =>
      resolve(stdout || `doctor gave no answer: ${error?.message}\n`),
    );
  });
}
