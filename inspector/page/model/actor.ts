import type { ActorEnd, Chart, Move } from '../../format.ts';
import { itemAt, type Moment, type Timed } from './moments.ts';

export interface Step extends Timed {
  readonly actor: Actor;
  readonly move: Move;
  /** The outermost state afterwards; in a parallel machine, that of its first region. */
  readonly state: string;
  readonly error?: string;
  readonly logTail?: readonly string[];
}

/** The state of an actor between two lives of the agent. */
export const AWAY = 'agent away';

export interface Sample extends Timed {
  readonly context: unknown;
}

/** The agent and its branches are left out of the paths below them. */
const BRANCH_DEPTH = 1;

export class Actor {
  /** `RUN.ID`, which is never used again. */
  readonly key: string;
  readonly name: string;
  readonly chart: Chart;
  readonly parent: Actor | undefined;
  readonly born: Moment;
  readonly depth: number;
  /** Also names its successors. Snapshots have none, since their names are reused. */
  readonly path: string | undefined;
  readonly children = new Set<Actor>();
  readonly steps: Step[] = [];
  /** The steps that changed `state`. */
  readonly changes: Step[] = [];
  readonly samples: Sample[] = [];
  /** A snapshot's, once it is cut. */
  number: number | undefined;
  end: { readonly at: Moment; readonly how: ActorEnd } | undefined;
  forgotten = false;

  constructor(key: string, name: string, chart: Chart, parent: Actor | undefined, born: Moment) {
    this.key = key;
    this.name = name;
    this.chart = chart;
    this.parent = parent;
    this.born = born;
    this.depth = parent ? parent.depth + 1 : 0;
    if (chart.id === 'snapshot') this.path = undefined;
    else this.path = parent && parent.depth > BRANCH_DEPTH ? parent.path && `${parent.path}/${name}` : name;
    parent?.children.add(this);
  }

  get label(): string {
    if (this.chart.id === 'snapshot') return this.number ? `snapshot ${this.number}` : 'next snapshot';
    return this.name.replace(/^(application|pipeline|task):/, '').replace(':', ' ');
  }

  /** From its application or pipeline down to itself. */
  get line(): Actor[] {
    return this.parent && this.parent.depth > BRANCH_DEPTH ? [...this.parent.line, this] : [this];
  }

  get title(): string {
    return this.line.map(({ label }) => label).join(' / ');
  }

  hasEnded(at: Moment): boolean {
    return this.end !== undefined && this.end.at <= at;
  }

  stepAt(at: Moment): Step | undefined {
    return itemAt(this.steps, at);
  }

  stateAt(at: Moment): string {
    if (itemAt(this.changes, at)?.state === AWAY) return AWAY;
    if (this.hasEnded(at) && this.end?.how !== 'done') return this.end?.how === 'error' ? 'crashed' : 'ended';
    return itemAt(this.changes, at)?.state ?? '';
  }

  /** Itself, or the nearest actor above it, that runs this machine. */
  nearest(machine: string): Actor | undefined {
    return this.chart.id === machine ? this : this.parent?.nearest(machine);
  }
}
