import { once } from 'node:events';
import { createServer } from 'node:net';
import { messageOf } from '../../../machines/kit/errors.ts';
import { dockerTrouble, withDocker } from '../docker.ts';
import type { Toolbox } from '../toolbox.ts';
import type { Checked } from './host.ts';

const ANSWER_MS = 10_000;

export async function judgeEngine(tools: Toolbox): Promise<Checked> {
  const trouble = await dockerTrouble(tools);
  if (trouble) return ['warn', `${trouble}. Without an engine, only execs and --runtime process work`];
  try {
    const host = await withDocker(tools, (docker) => docker.agentHost(AbortSignal.timeout(ANSWER_MS)));
    const listener = createServer().listen(0, host);
    await once(listener, 'listening');
    listener.close();
  } catch (error) {
    return [
      'warn',
      `the engine answers, but the agent cannot listen on its bridge (${messageOf(error)}), as with a remote or ` +
        'rootless engine or Docker Desktop. HTTP and TCP health checks, gRPC executors and services will not work. ' +
        'Use an engine that runs as root on this machine',
    ];
  }
  const caveats = await withDocker(tools, async (docker) => docker.caveats?.(AbortSignal.timeout(ANSWER_MS)));
  return caveats?.length
    ? ['warn', `the engine answers; ${caveats.join('; ')}`]
    : ['ok', 'the engine answers'];
}
