import type { RuntimeDefinition } from '../../../actors/ports/runtime.ts';
import { kubernetesRuntime } from './runtime.ts';
import { defaultKubernetesSettings, type KubernetesSettings } from './settings.ts';

export { installationManifests } from './installation.ts';
export { type ResourceSource, resourceSource } from './resources.ts';
export { type KubernetesOptions, kubernetesRuntime } from './runtime.ts';
export { type ClusterOptions, defaultKubernetesSettings, type KubernetesSettings } from './settings.ts';

export const definition: RuntimeDefinition<KubernetesSettings> = {
  defaults: defaultKubernetesSettings,
  create: ({ agentName, stateFolder, stopGraceMs, cluster, report }, settings) =>
    kubernetesRuntime({ ...settings, ...cluster, agentName, stateFolder, stopGraceMs, report }),
};
