import { spawn } from 'node:child_process';
import { constants } from 'node:os';
import { commandVerdict, PROBE_OUTPUT_KEPT, type ProbeResult } from '../shared/probes.ts';
import { onAbort } from '../../../machines/kit/waiting.ts';
import { signalGroup } from './table.ts';

/** Runs a health check in a process group of its own, of which nothing outlasts it. */
export function runCheck(
  [program = '', ...args]: readonly string[],
  place: { readonly cwd: string; readonly env: Record<string, string> },
  signal: AbortSignal,
): Promise<ProbeResult> {
  return new Promise((resolve) => {
    const child = spawn(program, args, { ...place, detached: true, stdio: ['ignore', 'pipe', 'pipe'] });
    const kill = (): void => void signalGroup(child.pid ?? 0, 'SIGKILL');
    const forget = onAbort(signal, kill);
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        output = (output + text).slice(-PROBE_OUTPUT_KEPT);
      });
    }
    child.on('error', (error) => resolve(`the command could not be run: ${error.message}`));
    child.on('exit', () => {
      forget();
      kill();
    });
    child.on('close', (code, killer) => {
      resolve(commandVerdict(code ?? 128 + constants.signals[killer ?? 'SIGKILL'], output));
    });
  });
}
