import type { TestAgent } from '../agent.ts';
import { docker, engine, newBootId } from '../rig.ts';

/** Stops every container with the grace period that the engine knows, as the engine does at a shutdown. */
export async function stopContainers(): Promise<void> {
  const ids = (await docker('ps', '--quiet')).split('\n').filter(Boolean);
  if (ids.length > 0) await docker('stop', ...ids);
}

/** An orderly restart of the machine: the agent goes first, and comes back last. */
export async function reboot(agent: TestAgent, changes?: Parameters<TestAgent['start']>[0]): Promise<void> {
  await agent.stop();
  await stopContainers();
  await engine.stop();
  newBootId();
  await engine.start();
  await agent.start(changes);
}
