#!/usr/bin/env node
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { runCli } from './adapters/cli/index.ts';
import { trimHeapWhenIdle } from './adapters/heap/index.ts';
import { controlClient } from './adapters/http/control-client.ts';
import { dialControlSocket } from './adapters/state/control-socket.ts';
import { stateFolderPath } from './adapters/state/location.ts';
import type { AssemblyOptions } from './assembly-settings.ts';
import { messageOf, Refused } from './machines/errors.ts';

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
  stateFolderPath,
  connect: (stateFolder) => controlClient(() => dialControlSocket(stateFolder)),
  checkStateFolder: async (path) => (await import('./adapters/state/index.ts')).checkStateFolder(path),
  async startAgent(options) {
    const { assembleAgent } = await import('./assembly.ts');
    const agent = await assembleAgent({ ...options, settings: settingsFromEnvironment() });
    trimHeapWhenIdle(agent.stopped);
    return agent;
  },
  connectFleet: async (fleet, options) => (await import('./assembly.ts')).connectFleet(fleet, options),
  async clusterManifests(namespace) {
    const { defaultKubernetesSettings, resourceSource } = await import('./adapters/kubernetes/index.ts');
    const source = resourceSource({ ...defaultKubernetesSettings, namespace });
    const { files } = await source.fetch(new AbortController().signal).finally(() => source.close());
    return files.filter((file) => 'bytes' in file);
  },
  createLog: async (level) => (await import('./adapters/log/index.ts')).createLog({ level }),
  docker: async (folder) =>
    (await import('./adapters/docker/index.ts')).dockerRuntime({ folder: join(folder, 'docker') }),
  kubernetesManifests: async (installation) =>
    (await import('./adapters/kubernetes/index.ts')).installationManifests(installation),
  charts: () => import('./inspector/charts/index.ts'),
  async readRecording(path) {
    const { findRecording, joined } = await import('./inspector/recorder/recordings.ts');
    return joined(await findRecording(path));
  },
  serveRecording: async (path, listen) => (await import('./assembly.ts')).serveRecording(path, listen),
  chooseNatsServer: async (stateFolder) =>
    (await import('./adapters/nats/index.ts')).chooseServer(join(stateFolder, 'nats'), true),
  async ensureNatsServer() {
    // Plain JavaScript, which `npm start` shares, and which is shipped as it is.
    const script = new URL('../scripts/nats-server.js', import.meta.url).href;
    ((await import(script)) as { ensureNatsServer: () => void }).ensureNatsServer();
  },
  async backUp(stateFolder, to) {
    const { backUp } = await import('./adapters/state/backup.ts');
    const { leftoverServer } = await import('./adapters/nats/server-folder.ts');
    return backUp(stateFolder, to, (folder) => leftoverServer(join(folder, 'nats')));
  },
  restore: async (stateFolder, bytes) =>
    (await import('./adapters/state/restore.ts')).restore(stateFolder, bytes),
  manifestSchema: async (kind) => (await import('./adapters/manifests/json-schema.ts')).jsonSchema(kind),
  async validate(files, variables) {
    const { deviceVariables, manifestReader } = await import('./adapters/manifests/index.ts');
    return manifestReader.readTogether(files, deviceVariables('device', variables));
  },
});
