import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import type { CallMeta } from '../../machines/kit/call.ts';
import type { Consulting } from '../../machines/kit/decide.ts';
import type { Chart, ChartEdge, ChartState, ChartTable } from '../format.ts';

export interface Described {
  readonly chart: Chart;
  /** The states within a call count as that call. */
  readonly states: ReadonlyMap<AnyStateNode, number>;
  readonly edges: ReadonlyMap<AnyTransitionDefinition, number>;
}

const metaOf = ({ meta }: { readonly meta?: unknown }): CallMeta => meta ?? {};
const isInCall = ({ parent }: AnyStateNode): boolean =>
  parent !== undefined && metaOf(parent).call !== undefined;

/** XState's names for its own events, in fewer words. A call says which kind of error a transition is for. */
function eventName({ eventType, description }: AnyTransitionDefinition): string {
  return (eventType as string)
    .replace(/^xstate\.after\.([^.]+)\..*/, 'after $1')
    .replace(/^xstate\.done\.state\..*/, 'done')
    .replace(/^xstate\.(done|error)\.actor\.\*$/, 'a child: $1')
    .replace(/^xstate\.(done|error)\.actor\.(.*)/, `$2: ${description ?? '$1'}`);
}

function guardName(guard: unknown): string | undefined {
  if (guard === undefined || typeof guard === 'string') return guard;
  const {
    type = '…',
    guards,
    table,
    action,
  } = guard as { type?: string; guards?: unknown[] } & Partial<Consulting<never>>;
  if (table) return `${table.name}: ${action}`;
  return (guards ? guards.map(guardName).filter(Boolean).join(', ') : type) || undefined;
}

/** Only those that the chart has named say anything. */
function actionNames({ actions }: AnyTransitionDefinition): string[] {
  return actions
    .map((action: unknown) => (typeof action === 'string' ? action : (action as { type?: string }).type))
    .filter((name): name is string => name !== undefined && !name.startsWith('xstate.'));
}

function tablesOf(transitions: readonly AnyTransitionDefinition[]): ChartTable[] {
  const tables = transitions.flatMap(
    ({ guard }) => (guard as Partial<Consulting<never>> | undefined)?.table ?? [],
  );
  return [...new Set(tables)].map(({ name, question, rows, otherwise }) => ({
    name,
    question,
    rows: [...rows, { when: 'Otherwise', ...otherwise }].map(({ when, action, reason }) => ({
      when,
      action,
      reason,
    })),
  }));
}

/** A machine as plain data. */
export function describe(machine: AnyStateMachine): Described {
  const withDescendants = (node: AnyStateNode): AnyStateNode[] => [
    node,
    ...Object.values<AnyStateNode>(node.states).flatMap(withDescendants),
  ];
  const nodes = withDescendants(machine.root);
  const drawn = nodes.filter((node) => !isInCall(node));
  const states = new Map(nodes.map((node) => [node, drawn.indexOf((isInCall(node) && node.parent) || node)]));
  const indexOf = (node: AnyStateNode | undefined): number => (node && states.get(node)) ?? -1;
  const transitions = nodes.flatMap((node): AnyTransitionDefinition[] => [
    ...(node.always ?? []),
    ...[...node.transitions.values()].flat(),
  ]);

  const stateOf = (node: AnyStateNode): ChartState => {
    const { call, retries } = metaOf(node);
    const invokes = call === undefined ? node.invoke.map(({ id }) => id) : [call];
    const type = call === undefined ? node.type : 'atomic';
    return {
      key: node.key,
      parent: indexOf(node.parent),
      type,
      initial: type === 'compound' ? indexOf(node.initial.target[0]) : undefined,
      description: node.description,
      invokes: invokes.length > 0 ? invokes : undefined,
      retries,
    };
  };
  const edgeOf = (transition: AnyTransitionDefinition): ChartEdge => {
    const { source, target = [], guard } = transition;
    const { isImplied } = metaOf(transition);
    const actions = actionNames(transition);
    return {
      from: indexOf(source),
      to: isImplied ? [] : target.map(indexOf),
      event: eventName(transition),
      guard: guardName(guard),
      actions: actions.length > 0 ? actions : undefined,
      isImplied,
    };
  };
  return {
    chart: {
      id: machine.id,
      states: drawn.map(stateOf),
      edges: transitions.map(edgeOf),
      tables: tablesOf(transitions),
    },
    states,
    edges: new Map(transitions.map((transition, index) => [transition, index])),
  };
}
