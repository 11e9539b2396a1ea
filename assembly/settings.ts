import { type AgentParts, defaultAgentSettings } from '../actors/agent/index.ts';
import { defaultApplicationSettings } from '../actors/applications/index.ts';
import { defaultFleetSettings } from '../actors/fleet/index.ts';
import { defaultPipelineSettings } from '../actors/pipelines/index.ts';
import type { AgentOptions } from '../actors/ports/agent.ts';
import type { StartOptions } from '../adapters/cli/toolbox.ts';
import { defaultLinkSettings, defaultServerTimes } from '../adapters/nats/index.ts';
import { defaultFileSettings } from '../adapters/storage/files/index.ts';
import { defaultEventLogLimits } from '../adapters/storage/state/index.ts';
import { defaultInspectorSettings } from '../inspector/index.ts';
import { overridden, type Overrides } from '../machines/agent/settings.ts';
import { defaultSourcesSettings } from '../machines/desired/settings.ts';
import { loadRuntimes } from './runtimes.ts';

/** Every deadline, interval and limit, by the part that it belongs to. Each runtime brings its own. */
export const defaultSettings = {
  agent: defaultAgentSettings,
  sources: defaultSourcesSettings,
  applications: defaultApplicationSettings,
  pipelines: defaultPipelineSettings,
  fleet: defaultFleetSettings,
  files: defaultFileSettings,
  links: defaultLinkSettings,
  natsServer: defaultServerTimes,
  events: defaultEventLogLimits,
  inspector: defaultInspectorSettings,
};

export type Settings = typeof defaultSettings & Readonly<Record<string, object>>;

/** With what is ours to change between versions. */
export interface AssemblyOptions extends AgentOptions, Pick<StartOptions, 'revisePipeline' | 'only'> {
  readonly settings?: Overrides<typeof defaultSettings> & Readonly<Record<string, object>>;
  /** An XState inspector, which sees every actor of the tree. */
  readonly inspect?: AgentParts['inspect'];
}

/** The defaults, then `settings`, then the options that users are promised. */
export async function settingsOf(options: AssemblyOptions): Promise<Settings> {
  const { maxUploadBytes, backlogLimit, heldLimit, maxRuns, minFreeBytes } = options;
  const ofRuntimes = [...(await loadRuntimes())].map(([kind, { defaults }]) => [kind, defaults] as const);
  const defaults: Settings = { ...Object.fromEntries(ofRuntimes), ...defaultSettings };
  return overridden(overridden(defaults, options.settings), {
    pipelines: {
      maxUploadBytes,
      backlogLimit,
      outboundLimit: backlogLimit,
      heldLimit,
      maxRuns,
      minFreeBytes,
      pullDeadlineMs: options.pullTimeoutMs,
      startDeadlineMs: options.startTimeoutMs,
    },
    applications: { build: options.build, takeOver: options.takeOver },
    links: { replicas: options.replicas },
    docker: { subnetPools: options.subnetPools },
    kubernetes: { clusterDomain: options.clusterDomain, tolerate: options.tolerate?.join() },
  });
}
