#!/usr/bin/env node
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { runCli } from './adapters/cli/index.ts';
import { allocateYoung, limitHeapGrowth, trimHeapWhenIdle } from './adapters/heap/index.ts';
import { controlClient } from './adapters/http/control-client.ts';
import { dialControlSocket } from './adapters/storage/state/control-socket.ts';
import { stateFolderPath } from './adapters/storage/state/location.ts';
import { RUNTIMES } from './assembly/runtimes.ts';
import type { AssemblyOptions } from './assembly/settings.ts';
import { messageOf, Refused } from './machines/kit/errors.ts';

/** `assembleAgent` checks the shape. */
function settingsFromEnvironment(): AssemblyOptions['settings'] {
  try {
    return JSON.parse(process.env.TROUPE_SETTINGS || '{}') as AssemblyOptions['settings'];
  } catch (cause) {
    throw new Refused(`TROUPE_SETTINGS is not JSON: ${messageOf(cause)}`);
  }
}

// Whatever a client command does not need loads on first use, so that it starts quickly.
await runCli(process.argv.slice(2), {
  version: (createRequire(import.meta.url)('../package.json') as { version: string }).version,
  runtimes: Object.keys(RUNTIMES),
  stateFolderPath,
  connect: (stateFolder) => controlClient(() => dialControlSocket(stateFolder)),
  checkStateFolder: async (path) =>
    (await import('./adapters/storage/state/index.ts')).checkStateFolder(path),
  async forwardToken(stateFolder, to) {
    const { readToken } = await import('./adapters/storage/state/folder.ts');
    return (await import('./adapters/http/forward/token.ts')).forwardToken(await readToken(stateFolder), to);
  },
  async startAgent(options) {
    const { assembleAgent } = await import('./assembly/index.ts');
    allocateYoung();
    limitHeapGrowth();
    const agent = await assembleAgent({ ...options, settings: settingsFromEnvironment() });
    trimHeapWhenIdle(agent.stopped);
    return agent;
  },
  connectFleet: async (fleet, options) => (await import('./assembly/fleet.ts')).connectFleet(fleet, options),
  natsConfig: async (...given) => (await import('./assembly/fleet.ts')).natsConfig(...given),
  readFleetExport: async (...given) => (await import('./adapters/fleet/json-files.ts')).exportIn(...given),
  manifestsAt: async (paths) => (await import('./adapters/sources/once.ts')).manifestsAt(paths),
  folderWatching: () => import('./adapters/task-types/folder-watch/preview.ts'),
  async clusterManifests(namespace) {
    const { defaultKubernetesSettings, resourceSource } = await import(
      './adapters/runtimes/kubernetes/index.ts'
    );
    const source = resourceSource({ ...defaultKubernetesSettings, namespace });
    const { files } = await source.fetch(new AbortController().signal).finally(() => source.close());
    return files.filter((file) => 'bytes' in file);
  },
  createLog: async (level) => (await import('./adapters/log/index.ts')).createLog({ level }),
  docker: async (folder) =>
    (await import('./adapters/runtimes/docker/index.ts')).dockerRuntime({ folder: join(folder, 'docker') }),
  kubernetesManifests: async (installation) =>
    (await import('./adapters/runtimes/kubernetes/index.ts')).installationManifests(installation),
  charts: () => import('./inspector/charts/index.ts'),
  readRecording: async (path) => (await import('./assembly/recordings.ts')).readRecording(path),
  bundleOfFolder: async (folder, cause) =>
    (await import('./assembly/recordings.ts')).bundleOfFolder(folder, cause),
  serveRecording: async (path, listen) => (await import('./assembly/index.ts')).serveRecording(path, listen),
  examineNatsServer: async (stateFolder, options) =>
    (await import('./adapters/nats/server/examine.ts')).examineServer(stateFolder, options),
  async ensureNatsServer(renew) {
    // Plain JavaScript, which `npm start` shares, and which is shipped as it is.
    const script = new URL('../scripts/nats-server.js', import.meta.url).href;
    ((await import(script)) as { ensureNatsServer: (...args: unknown[]) => void }).ensureNatsServer(
      undefined,
      renew,
    );
  },
  async backUp(stateFolder, to) {
    const { backUp } = await import('./adapters/storage/state/backup.ts');
    const { leftoverServer } = await import('./adapters/nats/server/folder.ts');
    return backUp(stateFolder, to, (folder) => leftoverServer(join(folder, 'nats')));
  },
  restore: async (stateFolder, bytes) =>
    (await import('./adapters/storage/state/restore.ts')).restore(stateFolder, bytes),
  async manifestSchema(kind) {
    const { TASK_TYPES } = await import('./assembly/task-types.ts');
    return (await import('./adapters/manifests/json-schema.ts')).jsonSchema(kind, [...TASK_TYPES.keys()]);
  },
  dockerHost: async () =>
    (await import('./adapters/runtimes/docker/client/endpoint.ts')).findEndpoint(undefined).host,
  withCompanions: async (...given) =>
    (await import('./adapters/manifests/index.ts')).withCompanions(...given),
  async validate(files, variables) {
    const { deviceVariables } = await import('./adapters/manifests/index.ts');
    const { manifestReader } = await import('./assembly/task-types.ts');
    return manifestReader.readTogether(files, deviceVariables('device', variables));
  },
});
