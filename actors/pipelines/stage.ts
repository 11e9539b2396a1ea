import { Unavailable } from '../../machines/kit/errors.ts';
import type { Sha1 } from '../../machines/pipelines/names.ts';
import type { PipelineSettings } from '../../machines/pipelines/settings.ts';
import type { Omission } from '../../machines/pipelines/task/diagnosis.ts';
import type { Ledger } from '../../machines/pipelines/task/ledger.ts';
import type { OutputAddress, TaskAddress } from '../../machines/pipelines/values/value.ts';
import type { ApplicationStatus } from '../ports/control.ts';
import type { Environment } from '../ports/environment.ts';
import type { ExecutorServices } from '../ports/executor-services.ts';
import type { Files } from '../ports/files.ts';
import type { Partials } from '../ports/forward.ts';
import type { Links, OutputLog, PipelineStore, TaskStore } from '../ports/links.ts';
import type { Records, Secrets } from '../ports/state.ts';
import type { Runtime } from '../ports/runtime.ts';
import type { TaskTypes } from '../ports/task-types.ts';
import { RecentLogs } from './executors/recent-logs.ts';
import { Offers } from './runners/offers.ts';
import type { Shell } from './runners/shell.ts';
import type { ResultDeps } from './snapshot/result-builder.ts';

export interface PipelineDeps {
  readonly runtime: Runtime;
  readonly links: Links;
  readonly files: Files;
  /** Without it, the agent must be given no parcel of a `Forward` task. */
  readonly partials?: Partials;
  readonly services: ExecutorServices;
  readonly taskTypes: TaskTypes;
  readonly environment: Environment;
  readonly secrets: Secrets;
  /** Without it, `uses` waits for nothing. */
  readonly applications?: () => readonly ApplicationStatus[];
  readonly sha1: Sha1;
  /** By task key: the pipelines whose payloads the file store holds. */
  readonly owners: Records<{ readonly pipeline: string }>;
}

export interface LiveSource {
  /** Resolves once it has published all that it holds now, or with `false` if it was ended first. */
  catchUp(): Promise<boolean>;
  omissions(): readonly Omission[];
}

/** One set of secrets' values that a task's runs were given. */
export interface GivenSecrets {
  readonly digest: string;
  readonly conceal: (text: string) => string;
}

/** The ports, and the handles that effects share because a context holds only plain data. */
export interface Stage extends PipelineDeps, ResultDeps {
  /** The pipelines that this agent has open, by name. */
  readonly stores: Map<string, PipelineStore>;
  /** By `pipeline/task`. */
  readonly offers: Map<string, Offers>;
  /** The host names of services that are up, by `pipeline/task`. */
  readonly exposed: Map<string, string>;
  /** Ledgers as last read, by their store's key. Cursors only rise, so an old one errs on the safe side. */
  readonly knownLedgers: Map<string, Pick<Ledger, 'cursors' | 'inboxCursor'>>;
  /** The shells of warm workers, by the worker's name. */
  readonly shells: Map<string, Shell>;
  /** The sources that run here or have just failed, by `pipeline/task`. */
  readonly sources: Map<string, LiveSource>;
  /** By `pipeline/task`, oldest first. */
  readonly givenSecrets: Map<string, readonly GivenSecrets[]>;
  readonly recentLogs: RecentLogs;
  readonly disk: {
    /** When it was last seen to be full. */
    lastFullAt: number;
    /** By `pipeline/task`: the free bytes that its next run waits for. */
    readonly needed: Map<string, number>;
  };
  /** The names of the runs that may have a container or a folder. Warm and cached ones never do. */
  readonly traces: Set<string>;
  /** By `pipeline/task`. */
  readonly cacheVerdicts: Map<string, string>;
  /** By `pipeline/task`, why its newest run got the local copy of an image that was to be pulled. */
  readonly pullFailures: Map<string, string>;
  /** By task key: when a task that sends to the outside was last seen to have no outage on record. */
  readonly unhindered: Map<string, number>;
  /** Payloads on their way into a log. The sweep's grace would not cover a step of the clock meanwhile. */
  readonly arriving: Set<readonly { readonly uri: string }[]>;
  /** When each call began that stores payloads whose URIs are not known yet. */
  readonly storing: Set<{ readonly since: number }>;
  /** Ledgers whose append may yet land, until their task's journal is past that revision. They outlive its actor. */
  readonly unanswered: Map<Ledger, { readonly key: string; readonly revision: number }>;
  /** Until then no container can be without its task, and there may be no engine to ask. */
  hasAbandonedRuns: boolean;
}

export function createStage(deps: PipelineDeps, settings: PipelineSettings): Stage {
  const shared = { stores: new Map(), offers: new Map(), exposed: new Map(), knownLedgers: new Map() };
  return {
    ...deps,
    settings,
    ...shared,
    shells: new Map(),
    givenSecrets: new Map(),
    recentLogs: new RecentLogs(),
    sources: new Map(),
    disk: { lastFullAt: -Infinity, needed: new Map() },
    cacheVerdicts: new Map(),
    pullFailures: new Map(),
    unhindered: new Map(),
    traces: new Set(),
    building: new Set(),
    arriving: new Set(),
    storing: new Set(),
    unanswered: new Map(),
    hasAbandonedRuns: false,
  };
}

export function pathOf({ pipeline, task }: TaskAddress): string {
  return `${pipeline}/${task}`;
}

export function sendsOut({ taskTypes }: Stage, type = ''): boolean {
  return taskTypes.get(type)?.sendsOut === true;
}

export function storeOf(stage: Stage, pipeline: string): PipelineStore {
  const store = stage.stores.get(pipeline);
  if (store === undefined) throw new Unavailable(`the pipeline ${pipeline} is not open`);
  return store;
}

export function taskStoreOf(stage: Stage, address: TaskAddress): TaskStore {
  const store = storeOf(stage, address.pipeline).tasks.get(address.task);
  if (store === undefined) throw new Unavailable(`the task ${pathOf(address)} is not open`);
  return store;
}

export function outputLogOf(stage: Stage, address: OutputAddress): OutputLog {
  const log = taskStoreOf(stage, address).outputs.get(address.output);
  if (log === undefined) throw new Unavailable(`the output ${pathOf(address)}/${address.output} is not open`);
  return log;
}

export function offersOf(stage: Stage, address: TaskAddress): Offers {
  const offers = stage.offers.get(pathOf(address)) ?? new Offers(stage);
  stage.offers.set(pathOf(address), offers);
  return offers;
}

export function snapshotId(store: TaskStore, number: number): string {
  return `${store.key}-${number}`;
}
