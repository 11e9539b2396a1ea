import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Address, Runtime } from '../../../actors/ports/runtime.ts';
import { messageOf, Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { LABEL } from '../../../machines/workloads/workload.ts';
import { newKey, tokenOf } from '../streams/layout.ts';
import { chooseServer } from './choice.ts';
import { CONTAINER_PORT, IMAGE_LINE, launchContainer } from './container.ts';
import {
  CONFIG_FILE,
  flushStore,
  newRecord,
  readRecord,
  USER,
  writeConfig,
  writeConfigText,
  writeRecord,
} from './folder.ts';
import { freePort, greets, hostAndPort, isEverywhere, LOOPBACK } from './port.ts';
import { endProcess, identify, isAlive, type Launched, launchProcess, type ServerExit } from './process.ts';
import type { ServerAddress } from './server.ts';
import { isAtLeast } from './versions.ts';

/** A server that others connect to, in place of the store on loopback. */
export interface PublicServer {
  /** Port 0 picks one, and keeps it. */
  readonly listen: Address;
  /** Gives its configuration. `dataFolder` is its folder as the server sees it. */
  configure(run: { name: string; listen: string; dataFolder: string }): Promise<string>;
  addressAt(url: string): ServerAddress;
}

export interface ServerSettings {
  readonly public?: PublicServer;
  readonly folder: string;
  readonly sync: boolean;
  readonly places: readonly string[];
  readonly runtime?: Runtime;
  readonly image: string;
  readonly agentName?: string;
  readonly graceMs: number;
}

export interface ServerRun extends Launched {
  readonly port: number;
  readonly address: ServerAddress;
}

/** Ends the server that the folder's record names, be it ours or that of an agent that was killed. */
export async function endRun(
  { folder, runtime, graceMs }: ServerSettings,
  signal: AbortSignal,
): Promise<void> {
  const record = await readRecord(folder);
  if (record === undefined) return;
  const { agent, container, process: server, ...lasting } = record;
  if (agent && agent.pid !== process.pid && (await isAlive(agent))) {
    throw new Refused(`Another agent (pid ${agent.pid}) runs the nats-server in ${folder}`);
  }
  if (server) await endProcess(server, graceMs, signal);
  if (container) {
    if (runtime === undefined) {
      throw new Refused(
        `The container ${container} may still serve ${folder}. ServerRun once with Docker to end it`,
      );
    }
    await runtime.stop(container, graceMs, signal);
    await runtime.remove(container, signal);
  }
  if (agent === undefined) return;
  await flushStore(folder);
  await writeRecord(folder, lasting);
}

/** Resolves once the server takes clients. `watching` ends the wait for a container's exit. */
export async function startRun(
  settings: ServerSettings,
  signal: AbortSignal,
  watching: AbortSignal,
): Promise<ServerRun> {
  const { folder, sync, runtime, agentName } = settings;
  const { least, binary, advice } = await chooseServer(folder, sync, settings.places);
  const earlier = (await readRecord(folder)) ?? newRecord();
  const { password } = earlier;
  const name = `troupe-${newKey()}`;
  const agent = await identify(process.pid);
  const { host = LOOPBACK, port: fixedPort } = settings.public?.listen ?? {};
  const configure = async (listen: string, dataFolder: string): Promise<void> =>
    settings.public
      ? writeConfigText(folder, await settings.public.configure({ name, listen, dataFolder }))
      : writeConfig(folder, { name, listen, password, sync });
  let port: number;
  let launched: Launched;
  if (binary) {
    port = fixedPort || (await freePort(earlier.port));
    await configure(hostAndPort(host, port), folder);
    launched = await launchProcess(
      [binary.path, '-c', join(folder, CONFIG_FILE), '-sd', folder],
      async (server) => {
        await writeRecord(folder, { ...earlier, port, agent, process: server });
        signal.throwIfAborted();
      },
    );
  } else if (runtime && isAtLeast(IMAGE_LINE, least)) {
    const imageId = await imageFor(runtime, settings.image, advice, signal);
    const container = `troupe-nats-${tokenOf(folder).slice(0, 12)}`;
    const labels = { ...(agentName && { [LABEL.agent]: agentName }), 'troupe.nats': 'private' };
    port = fixedPort || (await freePort(earlier.port));
    await configure(`0.0.0.0:${CONTAINER_PORT}`, '/data');
    await writeRecord(folder, { ...earlier, port, agent, container });
    // Not cut short by `signal`: a container made after its removal would be left behind.
    signal.throwIfAborted();
    launched = await launchContainer(
      runtime,
      { name: container, labels, imageId, folder, port, hostIp: host },
      watching,
    );
  } else {
    throw new Refused(advice);
  }

  const near = isEverywhere(host) ? LOOPBACK : host;
  while (!(await greets(port, name, near))) {
    const ending = await Promise.race([launched.ended, sleep(20, undefined, { signal })]);
    if (ending) throw failedStart(ending);
  }
  // Only now, since a server that never started must not bar an older one.
  const line = binary?.line ?? IMAGE_LINE;
  if (line !== earlier.line) await writeRecord(folder, { ...earlier, ...(await readRecord(folder)), line });
  const url = `nats://${hostAndPort(near, port)}`;
  const address = settings.public?.addressAt(url) ?? { urls: [url], user: USER, password };
  return { ...launched, port, address };
}

async function imageFor(
  runtime: Runtime,
  image: string,
  advice: string,
  signal: AbortSignal,
): Promise<string> {
  try {
    return (await runtime.ensureImage({ image, pull: 'ifAbsent' }, signal)).id;
  } catch (error) {
    // Also for a registry that is out of reach: the user can end the wait, and the start is tried again.
    throw new Refused(`${advice}. The image ${image} could not be used instead: ${messageOf(error)}`);
  }
}

function failedStart({ how, logTail }: ServerExit): Error {
  return new Unavailable(`nats-server ${how} as it started: ${logTail.at(-1) ?? 'it logged nothing'}`);
}
