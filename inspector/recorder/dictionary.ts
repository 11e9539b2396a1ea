import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { type Described, describe } from '../charts/describe.ts';
import type { Chart, Move } from '../format.ts';

/** A set of active states, and the moves that are known to lead out of it. */
export interface Configuration {
  readonly active: readonly number[];
  readonly exits: Map<AnyTransitionDefinition, KnownMove>;
}

export interface KnownMove {
  readonly id: number;
  readonly to: Configuration;
  readonly isError: boolean;
}

export interface KnownChart extends Described {
  readonly id: number;
  /** With a history state, the same transition from the same states can end in different ones. */
  readonly hasHistory: boolean;
  readonly configurations: Map<string, Configuration>;
  readonly moves: Map<string, KnownMove>;
}

/** Numbers the charts and their moves as they are met. */
export class Dictionary {
  readonly charts: Chart[] = [];
  readonly moves: Move[] = [];
  readonly #known = new WeakMap<AnyStateMachine, KnownChart>();

  chartOf(machine: AnyStateMachine): KnownChart {
    let known = this.#known.get(machine);
    if (known === undefined) {
      const described = describe(machine);
      known = {
        ...described,
        id: this.charts.push(described.chart) - 1,
        hasHistory: described.chart.states.some(({ type }) => type === 'history'),
        configurations: new Map(),
        moves: new Map(),
      };
      this.#known.set(machine, known);
    }
    return known;
  }

  /** Nearly always one lookup. */
  moveOf(
    chart: KnownChart,
    from: Configuration | undefined,
    transitions: readonly AnyTransitionDefinition[],
    nodes: readonly AnyStateNode[],
  ): KnownMove {
    const only = transitions.length === 1 && !chart.hasHistory ? transitions[0] : undefined;
    const known = only && from?.exits.get(only);
    if (known) return known;
    const move = this.#find(chart, transitions, nodes);
    if (only) from?.exits.set(only, move);
    return move;
  }

  #find(
    chart: KnownChart,
    transitions: readonly AnyTransitionDefinition[],
    nodes: readonly AnyStateNode[],
  ): KnownMove {
    const active = [...new Set(nodes.map((node) => chart.states.get(node) ?? 0))].sort((a, b) => a - b);
    const edges = transitions.flatMap((transition) => chart.edges.get(transition) ?? []);
    const states = active.join();
    const key = `${states}/${edges.join()}`;
    let move = chart.moves.get(key);
    if (move === undefined) {
      const to = chart.configurations.get(states) ?? { active, exits: new Map() };
      const isError = transitions.some(({ eventType }) => String(eventType).startsWith('xstate.error.'));
      move = { id: this.moves.push({ active, edges }) - 1, to, isError };
      chart.configurations.set(states, to);
      chart.moves.set(key, move);
    }
    return move;
  }
}
