import { tmpdir } from 'node:os';
import type { Runtime } from '../../actors/ports/runtime.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import { LABEL } from '../../machines/workloads/workload.ts';
import type { Toolbox } from './toolbox.ts';

const ANSWER_MS = 10_000;

/** For looking and stopping only: it has no folder of its own for a new container's files. */
export async function withDocker<T>(tools: Toolbox, use: (docker: Runtime) => Promise<T>): Promise<T> {
  const docker = await tools.docker(tmpdir());
  return use(docker).finally(() => docker.close());
}

/** Why no Docker engine can be used, or nothing. */
export async function dockerTrouble(tools: Toolbox): Promise<string | undefined> {
  const deadline = AbortSignal.timeout(ANSWER_MS);
  try {
    await withDocker(tools, (docker) => docker.list({ [LABEL.agent]: 'doctor' }, deadline));
    return undefined;
  } catch (error) {
    return deadline.aborted
      ? `the Docker engine did not answer within ${ANSWER_MS / 1000} s`
      : messageOf(error);
  }
}
