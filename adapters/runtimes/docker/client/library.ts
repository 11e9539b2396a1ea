import { createRequire, Module } from 'node:module';
import type Docker from 'dockerode';

/** Puts a stand-in into Node's cache for a module that exports one function. The first call loads the real one. */
function defer(require: NodeJS.Require, id: string): void {
  const path = require.resolve(id);
  if (require.cache[path]) return;
  const standIn = new Module(path);
  standIn.loaded = true;
  standIn.exports = (...args: unknown[]): unknown => {
    if (require.cache[path] === standIn) delete require.cache[path];
    return (require(path) as (...args: unknown[]) => unknown)(...args);
  };
  require.cache[path] = standIn;
}

/** dockerode loads gRPC for builds and an SSH client whether they are used or not: most of its memory and time. */
export async function loadDockerode(): Promise<typeof Docker> {
  try {
    const require = createRequire(createRequire(import.meta.url).resolve('dockerode'));
    defer(require, './session');
    defer(require, 'docker-modem/lib/ssh');
  } catch {
    // Another version, or a bundle, has other files. It then loads whole.
  }
  return (await import('dockerode')).default;
}
