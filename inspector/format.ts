/**
 * A recording is JSON lines: a header, a whole frame, then frames of changes. A header and a whole frame may
 * come again anywhere, so recordings can be joined end to end. The live stream has the same form.
 */
import type { ApplicationStatus, Explanation, TaskStatus } from '../actors/ports/control.ts';
import type { AgentEvent } from '../machines/kit/events.ts';
import type { SetAside } from '../machines/pipelines/values/value.ts';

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

export interface ApplicationEntry extends ApplicationStatus {
  readonly kind: 'application';
  readonly why: readonly Explanation[];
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

export type FailureEntry = Omit<SetAside, 'inputs'> & { readonly inputs: readonly string[] };

export interface PipelineEntry {
  readonly kind: 'pipeline';
  readonly name: string;
  readonly tasks: readonly TaskEntry[];
  readonly links: readonly LinkEntry[];
  readonly why: readonly Explanation[];
  readonly failures: readonly FailureEntry[];
}

export interface ErrorEntry {
  readonly kind: 'error';
  /** The file at fault. */
  readonly name: string;
  readonly messages: readonly string[];
}

/** One line of the overview. */
export type OverviewEntry = ApplicationEntry | PipelineEntry | ErrorEntry;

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
  /** The message of an error that caused the step at this index of `steps`. */
  readonly errors?: readonly (readonly [index: number, message: string])[];
  readonly contexts?: readonly (readonly [actor: number, context: unknown])[];
  /** By `KIND:NAME`; null when it is gone. */
  readonly entries?: readonly (readonly [key: string, entry: OverviewEntry | null])[];
  readonly events?: readonly AgentEvent[];
}

/** What the page is shown of a value. Its URI is left out, as it may hold the payload. */
export interface ValueCard {
  readonly id: string;
  readonly pipeline: string;
  readonly task: string;
  readonly output: string;
  readonly name?: string;
  readonly size: number;
  readonly createdAt: string;
  readonly parents: readonly (readonly [input: string, id: string])[];
  readonly image?: string;
  readonly command?: readonly string[];
}

export interface Preview {
  readonly kind: 'text' | 'binary' | 'unreadable';
  readonly text: string;
  readonly cut: boolean;
}

export interface Lineage {
  readonly values: readonly ValueCard[];
  readonly cut: boolean;
}
