import { chmod, rm } from 'node:fs/promises';
import type { Server, Socket } from 'node:net';
import { join } from 'node:path';
import { messageOf, Unavailable } from '../../../machines/kit/errors.ts';
import { codeOf } from '../../shared/disk/basics.ts';
import { connectTo, listenAt } from './sockets.ts';

const pathIn = (stateFolder: string): string => join(stateFolder, 'control.sock');

/** For the holder of the folder only, since it replaces the socket of an agent that was killed. Gives its removal. */
export async function serveControlSocket(server: Server, stateFolder: string): Promise<() => Promise<void>> {
  const path = pathIn(stateFolder);
  const remove = (): Promise<void> => rm(path, { force: true });
  await remove();
  await listenAt(server, path);
  // Failing to accept one connection, for want of file descriptors, must not end the agent.
  server.on('error', () => {});
  await chmod(path, 0o600);
  return remove;
}

export async function dialControlSocket(stateFolder: string): Promise<Socket> {
  try {
    return await connectTo(pathIn(stateFolder));
  } catch (cause) {
    const code = codeOf(cause);
    if (code === 'ENOENT' || code === 'ECONNREFUSED')
      throw new Unavailable(
        `no agent is running in ${stateFolder}. Start one with "troupe run", or name its folder with --state-dir`,
      );
    const reason =
      code === 'EACCES' ? 'permission denied; run this as the user that runs the agent' : messageOf(cause);
    throw new Unavailable(`cannot reach the agent in ${stateFolder}: ${reason}`, { cause });
  }
}
