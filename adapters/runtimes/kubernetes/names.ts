import { createHash } from 'node:crypto';
import type { V1ObjectMeta, V1OwnerReference } from '@kubernetes/client-node';
import type { Labels } from '../../../machines/workloads/workload.ts';

const MANAGED: Labels = { 'app.kubernetes.io/managed-by': 'troupe' };

export const ANNOTATION = {
  /** The labels as they were given, since Kubernetes takes only some texts as labels. */
  labels: 'troupe.labels',
  /** The Secret that holds a Pod's variables and files. */
  secret: 'troupe.secret',
  /** The agent itself ended this Pod. */
  stopped: 'troupe.stopped',
  /** The address at which a Pod was told to call the agent. */
  agentHost: 'troupe.agent-host',
  /** What the clients of a Service dial. */
  hostname: 'troupe.hostname',
} as const;

export const CONTAINER = 'main';
export const GATE = 'troupe.dev/start';
export const NETWORK_LABEL = 'troupe.network';
/** On the brief Pods that the agent runs for itself, to pull an image or unlock a folder. */
export const HELPER_LABEL = 'troupe.pull';
export const SERVICE_LABEL = 'troupe.service';

const LABEL_VALUE = /^([a-z0-9]([\w.-]{0,61}[a-z0-9])?)?$/i;

export function shortHash(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 10);
}

export function isDnsLabel(text: string): boolean {
  return /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text);
}

function hashed(text: string): string {
  const stem = text.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return `${stem.replace(/^[^a-z]+/, '').slice(0, 52)}-${shortHash(text)}`.replace(/^-/, 'x-');
}

/** The text itself if a Service may be called so; else something like it that is no other text's. */
export function serviceName(text: string): string {
  return isDnsLabel(text) && /^[a-z]/.test(text) ? text : hashed(text);
}

/** What an object of ours with these labels carries, and so also what selects it. */
export function clusterLabels(labels: Labels): Record<string, string> {
  const valid = (text: string): string => (LABEL_VALUE.test(text) ? text : hashed(text));
  const pairs = Object.entries(labels).map(([key, value]): [string, string] => [valid(key), valid(value)]);
  return { ...Object.fromEntries(pairs), ...MANAGED };
}

export function selectorOf(labels: Labels): string {
  return Object.entries(clusterLabels(labels))
    .map((pair) => pair.join('='))
    .join(',');
}

export function metadataOf(
  name: string,
  labels: Labels,
  more: { labels?: Labels; annotations?: Labels; owner?: V1OwnerReference } = {},
): V1ObjectMeta {
  return {
    name,
    labels: clusterLabels({ ...labels, ...more.labels }),
    annotations: { [ANNOTATION.labels]: JSON.stringify(labels), ...more.annotations },
    ownerReferences: more.owner && [more.owner],
  };
}

/** The labels that an object was made with; nothing if it is not one of ours. */
export function givenLabels({ metadata }: { metadata?: V1ObjectMeta }): Labels | undefined {
  try {
    const labels: unknown = JSON.parse(metadata?.annotations?.[ANNOTATION.labels] ?? '');
    return typeof labels === 'object' && labels !== null ? (labels as Labels) : undefined;
  } catch {
    return undefined;
  }
}
