import type { V1ObjectMeta } from '@kubernetes/client-node';
import type { AgentStatus } from '../../../actors/ports/agent.ts';
import type { Source, SourceFile } from '../../../actors/ports/source.ts';
import { messageOf } from '../../../machines/kit/errors.ts';
import type { Notice } from '../../../machines/kit/events.ts';
import { pause } from '../shared/signals.ts';
import { Api, type Kind, tolerate } from './api/api.ts';
import { Informer } from './api/informer.ts';
import { pipelineStatus } from './resource-status.ts';
import type { ClusterOptions } from './settings.ts';

export interface ResourceKind extends Kind {
  readonly group: string;
  readonly kind: string;
}

export const RESOURCE_VERSION = 'v1alpha1';

const custom = (group: string, kind: string): ResourceKind => ({
  group,
  kind,
  root: `/apis/${group}/${RESOURCE_VERSION}`,
  plural: `${kind.toLowerCase()}s`,
});
export const PIPELINES = custom('koalja.aljabr.io', 'Pipeline');
export const TASK_EXECUTORS = custom('agents.aljabr.io', 'TaskExecutor');
const KINDS = [PIPELINES, TASK_EXECUTORS];

interface Written {
  readonly metadata: V1ObjectMeta;
  readonly spec?: unknown;
  readonly status?: unknown;
}

const NAME = 'kubernetes:';

const fileName = ({ plural }: Kind, { metadata }: Written): string => `${NAME}${plural}/${metadata.name}`;

/** Holds only what the user wrote, so that a change of status is no change of the file. */
function fileOf(kind: ResourceKind, resource: Written): SourceFile {
  const { name, namespace, uid } = resource.metadata;
  const apiVersion = `${kind.group}/${RESOURCE_VERSION}`;
  const document = { apiVersion, kind: kind.kind, metadata: { name, namespace, uid }, spec: resource.spec };
  return { file: fileName(kind, resource), bytes: Buffer.from(JSON.stringify(document)) };
}

export interface ResourceSource extends Source {
  /** Keeps the status of the Pipeline resources up to date, until the source is closed. */
  publishStatus(status: () => Promise<AgentStatus>, report: (notice: Notice) => void): void;
  close(): Promise<void>;
}

/** The Pipeline and TaskExecutor resources of one namespace, as a source with one file for each. */
export function resourceSource(options: ClusterOptions): ResourceSource {
  const api = new Api(options);
  const informers = KINDS.map((kind) => new Informer<Written>(api, kind));
  const installed = new Set<Kind>();
  let pipelines: readonly Written[] = [];
  /** By the resource as it was fetched, the status that it has been given since. */
  const published = new WeakMap<Written, string>();

  async function list(kind: Kind, signal: AbortSignal): Promise<Written[]> {
    const listing = api.list<Written>({ what: `list ${kind.plural}`, kind, signal });
    // A cluster without the definition has no such resources. One that had it a moment ago gives no news.
    const items = (await (installed.has(kind) ? listing : listing.catch(tolerate(404))))?.items;
    if (items) installed.add(kind);
    return items ?? [];
  }

  async function publish(agent: AgentStatus): Promise<void> {
    for (const resource of pipelines) {
      const { name = '', uid } = resource.metadata;
      const status = pipelineStatus(agent, name, fileName(PIPELINES, resource));
      if (published.get(resource) === JSON.stringify(status)) continue;
      const call = { what: `write the status of ${name}`, kind: PIPELINES, name, subresource: 'status' };
      await api
        .json({ ...call, method: 'PATCH', body: { metadata: { uid }, status } })
        .catch(tolerate(404, 409));
      published.set(resource, JSON.stringify(status));
    }
  }

  async function keepPublishing(
    status: () => Promise<AgentStatus>,
    report: (notice: Notice) => void,
  ): Promise<void> {
    let failing = false;
    for (; !api.closed.aborted; await pause(api.settings.statusMs, api.closed)) {
      try {
        if (pipelines.length > 0) await publish(await status());
        failing = false;
      } catch (error) {
        if (!failing && !api.closed.aborted)
          report({ type: 'kubernetes.status-unwritten', level: 'warn', message: messageOf(error) });
        failing = true;
      }
    }
  }

  return {
    name: NAME,
    local: false,
    pollMs: api.settings.resyncMs,
    covers: (file) => file.startsWith(NAME),

    async fetch(signal) {
      const [found, executors] = await Promise.all([list(PIPELINES, signal), list(TASK_EXECUTORS, signal)]);
      pipelines = found;
      const files = [
        ...executors.map((resource) => fileOf(TASK_EXECUTORS, resource)),
        ...found.map((resource) => fileOf(PIPELINES, resource)),
      ];
      return { files, exhaustive: true };
    },

    watch(stirred) {
      const stops = informers.map((informer) =>
        informer.listen((news) => {
          if (news.type === 'disconnected') return;
          if (news.type === 'connected' || news.before?.metadata.generation !== news.now?.metadata.generation)
            stirred();
        }),
      );
      return () => stops.forEach((stop) => stop());
    },

    publishStatus: (status, report) => void keepPublishing(status, report),
    close: async () => api.close(),
  };
}
