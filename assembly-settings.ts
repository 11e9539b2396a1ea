import { type AgentParts, defaultAgentSettings } from './actors/agent/index.ts';
import { defaultApplicationSettings } from './actors/applications/index.ts';
import { defaultFleetSettings } from './actors/fleet/index.ts';
import { defaultPipelineSettings } from './actors/pipelines/index.ts';
import type { AgentOptions } from './actors/ports/agent.ts';
import type { StartOptions } from './adapters/cli/toolbox.ts';
import { defaultDockerSettings } from './adapters/docker/index.ts';
import { defaultFileSettings } from './adapters/files/index.ts';
import { defaultKubernetesSettings } from './adapters/kubernetes/index.ts';
import { defaultLinkSettings, defaultServerTimes } from './adapters/nats/index.ts';
import { defaultProcessSettings } from './adapters/process/index.ts';
import { defaultEventLogLimits } from './adapters/state/index.ts';
import { defaultInspectorSettings } from './inspector/index.ts';
import { type Overrides } from './machines/agent/settings.ts';
import { defaultSourcesSettings } from './machines/sources/settings.ts';

/** Every deadline, interval and limit, by the part that it belongs to. */
export const defaultSettings = {
  agent: defaultAgentSettings,
  sources: defaultSourcesSettings,
  applications: defaultApplicationSettings,
  pipelines: defaultPipelineSettings,
  fleet: defaultFleetSettings,
  docker: defaultDockerSettings,
  kubernetes: defaultKubernetesSettings,
  process: defaultProcessSettings,
  files: defaultFileSettings,
  links: defaultLinkSettings,
  natsServer: defaultServerTimes,
  events: defaultEventLogLimits,
  inspector: defaultInspectorSettings,
};

export type Settings = typeof defaultSettings;

/** With what is ours to change between versions. */
export interface AssemblyOptions extends AgentOptions, Pick<StartOptions, 'revisePipeline'> {
  readonly settings?: Overrides<Settings>;
  /** An XState inspector, which sees every actor of the tree. */
  readonly inspect?: AgentParts['inspect'];
}
