import { once } from 'node:events';
import { mkdtemp, rm, symlink } from 'node:fs/promises';
import { connect, type Server, type Socket } from 'node:net';
import { basename, dirname, join, resolve } from 'node:path';

/** A socket's address holds 104 bytes on macOS and 108 on Linux, and a longer one is cut silently. */
const LONGEST_ADDRESS = 100;

async function withAddress<T>(path: string, use: (address: string) => Promise<T>): Promise<T> {
  if (Buffer.byteLength(path) <= LONGEST_ADDRESS) return use(path);
  // Not os.tmpdir(), which may itself be too long.
  const shortcut = await mkdtemp('/tmp/troupe-');
  try {
    await symlink(resolve(dirname(path)), join(shortcut, 'to'));
    return await use(join(shortcut, 'to', basename(path)));
  } finally {
    await rm(shortcut, { recursive: true, force: true });
  }
}

/** Listens on a Unix socket, however long its path. The caller removes the file. */
export function listenAt(server: Server, path: string): Promise<void> {
  return withAddress(path, async (address) => {
    await once(server.listen(address), 'listening');
  });
}

/** Dials a Unix socket, however long its path. */
export function connectTo(path: string): Promise<Socket> {
  return withAddress(path, async (address) => {
    const socket = connect(address);
    await once(socket, 'connect');
    // Nobody listens yet, and a later write reports the failure again.
    return socket.on('error', () => {});
  });
}
