import { setTimeout as sleep } from 'node:timers/promises';
import type { Runtime } from '../../../actors/ports/runtime.ts';
import { messageOf, Unavailable } from '../../../machines/kit/errors.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { CONFIG_FILE } from './folder.ts';
import { type Launched, LOG_LINES, type ServerExit } from './process.ts';

export const IMAGE_LINE = '2.15';
export const OFFICIAL_IMAGE = `nats:${IMAGE_LINE}`;
export const CONTAINER_PORT = 4222;

export interface ContainerLaunch {
  readonly name: string;
  readonly labels: Labels;
  readonly imageId: string;
  readonly folder: string;
  readonly port: number;
  readonly hostIp: string;
}

/** `watching` ends the wait for its exit. */
export async function launchContainer(
  runtime: Runtime,
  { name, labels, imageId, folder, port, hostIp }: ContainerLaunch,
  watching: AbortSignal,
): Promise<Launched> {
  const { id } = await runtime.create({
    name,
    labels,
    image: imageId,
    args: ['-c', `/data/${CONFIG_FILE}`, '-sd', '/data'],
    env: {},
    // The data stays the user's own, to delete or to serve with a binary later.
    user: `${process.getuid?.() ?? 0}:${process.getgid?.() ?? 0}`,
    mounts: [{ type: 'bind', source: folder, target: '/data', readOnly: false }],
    ports: [{ hostIp, hostPort: port, containerPort: CONTAINER_PORT, protocol: 'tcp' }],
  });
  await runtime.start(id);
  return { ended: ending(runtime, id, watching).catch((error) => ({ how: messageOf(error), logTail: [] })) };
}

async function ending(runtime: Runtime, id: string, signal: AbortSignal): Promise<ServerExit> {
  for (;;) {
    try {
      const workload = await runtime.wait(id, signal);
      if (workload === undefined) return { how: 'was removed', logTail: [] };
      const logTail: string[] = [];
      for await (const line of runtime.logs(id, { tail: LOG_LINES }, signal)) logTail.push(line);
      return { how: `exited with code ${workload.exitCode}`, logTail };
    } catch (error) {
      // The server may well outlive an outage of the engine.
      if (!(error instanceof Unavailable)) throw error;
      await sleep(1000, undefined, { signal });
    }
  }
}
