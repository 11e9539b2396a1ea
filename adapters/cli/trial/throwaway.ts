import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { RunningAgent } from '../../../actors/ports/agent.ts';
import { messageOf, Refused } from '../../../machines/kit/errors.ts';
import { note } from '../terminal/output.ts';
import { onStopSignal } from '../terminal/signals.ts';
import type { StartOptions, Toolbox } from '../toolbox.ts';

export const INTERRUPTED = new Refused('interrupted');

/** Aborts at Ctrl-C, which no longer ends the process, or at the time limit. */
export function interruption(timeoutMs?: number): AbortSignal {
  const interrupted = new AbortController();
  onStopSignal(() => {
    note('Interrupted; cleaning up.');
    interrupted.abort(INTERRUPTED);
  });
  if (timeoutMs !== undefined)
    setTimeout(
      () => interrupted.abort(new Refused(`it did not finish within ${timeoutMs / 1000} s`)),
      timeoutMs,
    ).unref();
  return interrupted.signal;
}

/** Runs `use` beside an agent with a state folder of its own, and leaves nothing behind, however it ends. */
export async function withThrowawayAgent(
  tools: Toolbox,
  options: StartOptions,
  signal: AbortSignal,
  use: (agent: RunningAgent) => Promise<void>,
): Promise<void> {
  const stateDir = await mkdtemp(join(tmpdir(), 'troupe-'));
  let agent: RunningAgent | undefined;
  let failure: Error | undefined;
  try {
    // Nothing in the folder is of use after a power cut.
    agent = await tools.startAgent({ ...options, stateDir, sync: false });
    signal.throwIfAborted();
    await use(agent);
  } catch (error) {
    failure = (signal.aborted ? signal.reason : error) as Error;
  }
  try {
    await agent?.stop({ removeWorkloads: true });
  } catch (error) {
    if (failure) note(`error: ${messageOf(failure)}`);
    throw new Refused(
      `${messageOf(error)}. To finish, start "troupe run --rm --state-dir ${stateDir}" and stop it`,
    );
  }
  await rm(stateDir, { recursive: true, force: true, maxRetries: 3 });
  if (failure) throw failure;
}
