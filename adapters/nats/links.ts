import type { FleetStore } from '../../actors/ports/fleet.ts';
import type { Links } from '../../actors/ports/links.ts';
import { checkFleetName } from '../../machines/fleet/settings.ts';
import { messageOf } from '../../machines/kit/errors.ts';
import type { Notice } from '../../machines/kit/events.ts';
import { parseValueId } from '../../machines/pipelines/values/value.ts';
import { isSubject } from '../shared/subjects.ts';
import { type Deadlines, NatsConnection } from './client/connection.ts';
import { Recent } from './client/recent.ts';
import { subscribe } from './client/subscription.ts';
import { NatsBucket } from './fleet/bucket.ts';
import { NatsLine } from './fleet/line.ts';
import { NatsObjects } from './fleet/objects.ts';
import { PipelineCatalog, type PipelineRecord, type StreamOwner } from './pipelines/catalog.ts';
import type { FlushHistory } from './pipelines/reservations.ts';
import type { NatsServer } from './server/server.ts';
import { Documents } from './streams/documents.ts';
import { NatsKeyedStore } from './streams/keyed-store.ts';
import {
  bucketLayout,
  objectsLayout,
  PIPELINE_PARTS,
  PIPELINES,
  type StreamLayout,
  TRIMS,
} from './streams/layout.ts';
import { refuseSecondSite } from './streams/sites.ts';
import { Gone, Stream } from './streams/stream.ts';

export interface LinkSettings extends Deadlines {
  /** Copies of each stream on a cluster. */
  readonly replicas: number;
  /** How long a new inbox remembers a sender's `Nats-Msg-Id`. */
  readonly duplicateWindowMs: number;
  /** How long opening a pipeline waits to hear from another JetStream domain. */
  readonly domainsMs: number;
}

export const defaultLinkSettings: LinkSettings = {
  requestMs: 10_000,
  startMs: 60_000,
  outageMs: 3_000,
  addMs: 30_000,
  pingMs: 5_000,
  reconnectMs: 2_000,
  replicas: 1,
  duplicateWindowMs: 120_000,
  domainsMs: 1_000,
};

export interface NatsLinksOptions extends Partial<LinkSettings> {
  /** Closed with the links. */
  readonly server: NatsServer;
  readonly report: (notice: Notice) => void;
  readonly history?: FlushHistory;
}

export interface NatsLinks extends Links {
  /** On the same connection. Throws `Refused` for a bad name. */
  fleet(name: string): FleetStore;
}

/** Links on JetStream. Nothing is loaded, started or dialled before the first call that needs it. */
export function natsLinks({ server, report, history, ...options }: NatsLinksOptions): NatsLinks {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  const { replicas, duplicateWindowMs, domainsMs, ...deadlines }: LinkSettings = {
    ...defaultLinkSettings,
    ...Object.fromEntries(given),
  };
  const connection = new NatsConnection(server, report, deadlines);
  const shared = (layout: StreamLayout): Stream =>
    new Stream(connection, layout, { replicas, onFirstUse: true });
  const documents = new Documents(shared(PIPELINE_PARTS));
  const [records, trims] = [shared(PIPELINES), shared(TRIMS)];
  const catalog = new PipelineCatalog(new NatsKeyedStore<PipelineRecord>(records, documents), {
    connection,
    report,
    history,
    replicas,
    duplicateWindowMs,
    trims: new NatsKeyedStore(trims, documents),
    recent: new Recent(connection),
  });
  const mayHoldData = async (): Promise<boolean> => connection.current !== undefined || server.mayHoldData();
  const ownerOf = async (key: string, signal?: AbortSignal): Promise<StreamOwner | undefined> =>
    (await mayHoldData()) ? catalog.ownerOf(key, signal) : undefined;

  return {
    fleet: (name) => ({
      name: checkFleetName(name),
      desired: new NatsBucket(shared(bucketLayout(name, 'desired')), documents),
      files: new NatsBucket(shared(bucketLayout(name, 'desired')), documents),
      devices: new NatsBucket(shared(bucketLayout(name, 'devices')), documents),
      leases: new NatsBucket(shared(bucketLayout(name, 'leases')), documents),
      objects: new NatsObjects(shared(objectsLayout(name))),
      line: (device) => new NatsLine(connection, name, device),
    }),

    async open(spec, signal) {
      await refuseSecondSite(records, domainsMs, signal);
      // By the first trim such an account may have no room for this stream.
      const { account } = await connection.session(signal);
      if (account.needsSizes || account.countsStreams) await trims.ensure(signal);
      return catalog.open(spec, signal);
    },
    find: async (pipeline, signal) => ((await mayHoldData()) ? catalog.find(pipeline, signal) : undefined),
    pipelines: async (signal) => ((await mayHoldData()) ? catalog.names(signal) : []),
    async purge(pipeline, signal) {
      if (!(await mayHoldData())) return;
      await refuseSecondSite(records, domainsMs, signal);
      await catalog.purge(pipeline, signal);
    },

    async outputOf(key, signal) {
      const owner = await ownerOf(key, signal);
      return owner?.output && { pipeline: owner.pipeline, task: owner.task, output: owner.output.name };
    },
    async taskOf(key, signal) {
      const owner = await ownerOf(key, signal);
      return owner?.output ? undefined : owner;
    },
    async value(id, signal) {
      const parsed = parseValueId(id);
      if (parsed === undefined) return undefined;
      try {
        return await (await ownerOf(parsed.key, signal))?.output?.log.find(id, parsed.origin, signal);
      } catch (error) {
        if (error instanceof Gone) return undefined;
        throw error;
      }
    },

    subscribe: (subject, signal) => subscribe(connection, subject, signal, report),
    announce(subject, body) {
      if (connection.current === undefined || !isSubject(subject, false)) return;
      try {
        connection.publish(subject, Buffer.from(JSON.stringify(body) ?? 'null'));
      } catch (error) {
        // At this level the notice is no event, so it is not announced in its turn.
        report({ type: 'nats.unannounced', level: 'debug', message: `${subject}: ${messageOf(error)}` });
      }
    },
    async close() {
      await connection.close();
      await server.close();
    },
  };
}
