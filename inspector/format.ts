/**
 * A recording is JSON lines: a header, a whole frame, then frames of changes. A header and a whole frame may
 * come again anywhere, so recordings can be joined end to end. The live stream has the same form.
 */
import type { ApplicationStatus, Explanation, TaskStatus } from '../actors/ports/control.ts';
import type { Member } from '../machines/applications/container/context.ts';
import type { Dependency } from '../machines/applications/spec.ts';
import type { HistoryEntry } from '../machines/applications/version/history.ts';
import type { Difference } from '../machines/desired/differences.ts';
import type { AgentEvent } from '../machines/kit/events.ts';
import type { Keys, SetAside } from '../machines/pipelines/values/value.ts';

export const FORMAT = 'troupe-recording';
export const VERSION = 1;

export interface Header {
  readonly format: typeof FORMAT;
  readonly version: number;
  readonly agent: string;
  /** Names one life of the agent. Charts, moves, actors and frames are numbered within it. */
  readonly run: string;
}

export interface ChartState {
  readonly key: string;
  /** -1 for the root. A parent comes before its children. */
  readonly parent: number;
  readonly type: 'atomic' | 'compound' | 'parallel' | 'final' | 'history';
  readonly initial?: number;
  readonly description?: string;
  readonly invokes?: readonly string[];
  /** The failures of its call after which it backs off and tries again. */
  readonly retries?: string;
}

export interface ChartEdge {
  readonly from: number;
  /** Empty when the transition only acts. */
  readonly to: readonly number[];
  /** Empty when it needs no event. */
  readonly event: string;
  readonly guard?: string;
  readonly actions?: readonly string[];
  /** Every call or supervisor has it, so it is not drawn. */
  readonly isImplied?: true;
}

/** A decision that the chart's guards consult. The first row that holds applies. */
export interface ChartTable {
  readonly name: string;
  readonly question: string;
  readonly rows: readonly { readonly when: string; readonly action: string; readonly reason: string }[];
}

export interface Chart {
  readonly id: string;
  readonly states: readonly ChartState[];
  readonly edges: readonly ChartEdge[];
  readonly tables?: readonly ChartTable[];
}

/** One way to make a step. There are few, so each is written once and a step is three numbers. */
export interface Move {
  /** The states that are active afterwards. */
  readonly active: readonly number[];
  readonly edges: readonly number[];
}

export type ActorRow = readonly [id: number, parent: number, chart: number, name: string, born: number];
export type ActorEnd = 'done' | 'stopped' | 'error';

export interface ContainerEntry extends Pick<Member, 'name' | 'role' | 'phase' | 'healthy' | 'endedAs'> {
  /** Absent for an exec. */
  readonly image?: string;
  readonly dependsOn?: readonly Pick<Dependency, 'name' | 'condition'>[];
}

/** The ends that were followed by a restart in the last quarter of an hour, with the cause of the last. */
export interface Crashes extends Omit<Explanation, 'name' | 'state'> {
  readonly count: number;
  /** In ms since 1970. */
  readonly lastAt: number;
}

export interface ApplicationEntry extends ApplicationStatus {
  readonly kind: 'application';
  readonly why: readonly Explanation[];
  readonly containers?: readonly ContainerEntry[];
  readonly crashes?: Crashes;
}

export interface Slot {
  readonly input: string;
  readonly held: number;
  readonly min: number;
}

export interface TaskEntry extends TaskStatus {
  /** Its built-in type, or its image. */
  readonly type: string;
  readonly takesUploads: boolean;
  readonly stopped: boolean;
  readonly slots: readonly Slot[];
  readonly outputs?: readonly string[];
  /** While it is stopped: the uploads and retries that wait in its inbox. */
  readonly requests?: number;
}

export interface LinkEntry {
  readonly from: string;
  readonly output: string;
  readonly to: string;
  readonly input: string;
  /** Values that the reader has not yet taken. Absent while NATS does not say. */
  readonly backlog?: number;
  readonly perSecond: number;
}

export interface FailureEntry extends Omit<SetAside, 'inputs'> {
  /** The ids of the first few, and the names of those that have one. */
  readonly inputs: readonly string[];
  readonly names?: Readonly<Record<string, string>>;
  readonly inputCount?: number;
  readonly keys?: Keys;
}

export interface PipelineEntry {
  readonly kind: 'pipeline';
  readonly name: string;
  readonly tasks: readonly TaskEntry[];
  readonly links: readonly LinkEntry[];
  readonly why: readonly Explanation[];
  /** The oldest few of each task. */
  readonly failures: readonly FailureEntry[];
}

export interface ErrorEntry {
  readonly kind: 'error';
  /** The file at fault. */
  readonly name: string;
  readonly messages: readonly string[];
}

export interface HubEntry {
  readonly kind: 'fleet';
  readonly name: string;
  /** The first few of its troubles. */
  readonly why: readonly Explanation[];
}

/** One line of the overview. */
export type OverviewEntry = ApplicationEntry | PipelineEntry | ErrorEntry | HubEntry;

/** By `KIND:NAME`; null when it is gone. It holds from the step at `index` of `steps`, or else from the frame's end. */
export type EntryChange = readonly [key: string, entry: OverviewEntry | null, index?: number];

export type StepError = readonly [index: number, message: string, logTail?: readonly string[]];

export interface Frame {
  /** Counts the frames of changes; a whole frame has that of the last one before it. Mere samples have none. */
  readonly seq?: number;
  /** In ms since 1970. Each `at` below is in ms after it. */
  readonly time: number;
  /** It holds all that is alive, and needs no earlier frame. */
  readonly whole?: true;
  /** These two continue their numbering; in a whole frame they start from 0. */
  readonly charts?: readonly Chart[];
  readonly moves?: readonly Move[];
  readonly actors?: readonly ActorRow[];
  /** Flat triples of `at`, actor and move. A whole frame has each actor's last. */
  readonly steps?: readonly number[];
  /** Flat pairs of a snapshot's actor and its number, since the names of those actors are reused. */
  readonly numbers?: readonly number[];
  readonly ends?: readonly (readonly [at: number, actor: number, how: ActorEnd])[];
  /** The error or the failed run that caused the step at this index of `steps`. */
  readonly errors?: readonly StepError[];
  readonly contexts?: readonly (readonly [actor: number, context: unknown])[];
  readonly entries?: readonly EntryChange[];
  readonly events?: readonly AgentEvent[];
}

/** What the page is shown of a value. Its URI is left out, as it may hold the payload. */
export interface ValueCard {
  readonly id: string;
  readonly pipeline: string;
  readonly task: string;
  readonly output: string;
  readonly name?: string;
  readonly keys: Keys;
  readonly isFolder: boolean;
  readonly size: number;
  readonly createdAt: string;
  /** Its event time, if it has one. */
  readonly time?: string;
  readonly parentCount: number;
  /** The first few. */
  readonly parents: readonly (readonly [input: string, id: string])[];
  readonly image?: string;
  readonly command?: readonly string[];
}

export type Preview = { readonly cut: boolean } & (
  | { readonly kind: 'text' | 'json' | 'binary' | 'unreadable'; readonly text: string }
  /** A `data:` URL, which has no origin. */
  | { readonly kind: 'picture'; readonly url: string }
  | { readonly kind: 'table'; readonly text: string; readonly rows: readonly (readonly string[])[] }
  | { readonly kind: 'folder'; readonly files: readonly FolderItem[] }
);

export interface FolderItem {
  readonly name: string;
  /** Only of a file. */
  readonly size?: number;
}

export interface Lineage {
  readonly values: readonly ValueCard[];
  readonly cut: boolean;
}

export const PAGE_ITEMS = 20;

/** A part of a long list. */
export interface Excerpt<Item> {
  readonly items: readonly Item[];
  readonly hasMore: boolean;
}

/** An input or a result. It has no `value` if that is no longer stored. */
export interface Kin {
  readonly id: string;
  readonly input?: string;
  readonly value?: ValueCard;
}

export interface VersionCard extends Omit<HistoryEntry, 'pins'> {
  /** Whether its manifest is kept, without which there is no way back to it. */
  readonly isKept: boolean;
  /** From the version before. Absent if either manifest is not kept. */
  readonly differences?: readonly Difference[];
}

/** What a task did in one minute. */
export interface Minute {
  /** Its start, in ms since 1970. */
  readonly time: number;
  readonly published: number;
  /** The mean of the runs that succeeded. */
  readonly runMs?: number;
}

export interface About {
  readonly live: boolean;
  readonly stately?: boolean;
  /** The recording that is replayed, and whether it is in a support bundle. */
  readonly file?: string;
  readonly isBundle?: boolean;
  readonly isHub?: boolean;
  /** Rises when the agent learns a secret. A page must then forget what it was told before. */
  readonly secretsLearnt?: number;
}
