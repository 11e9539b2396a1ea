import type { AnyStateMachine, AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { getStateNodes } from 'xstate/graph';

export function nodesOf(machine: AnyStateMachine): AnyStateNode[] {
  return [machine.root, ...getStateNodes(machine)];
}

/** `xstate.after.deadline.run.locating` reads `after deadline`. */
export function triggerName(type: string): string {
  return (type || 'always')
    .replace(/^xstate\.after\.([^.]+)\..*/, 'after $1')
    .replace(/^xstate\.(done|error)\.(?:actor|state)\./, '$1 ');
}

function guardName(guard: any): string {
  if (typeof guard === 'string') return guard;
  return guard.guards ? guard.guards.map(guardName).join(', ') : (guard.type ?? 'inline guard');
}

/** Every transition of the definition, each guarded alternative apart, with a name for it. */
export function transitionsOf(machine: AnyStateMachine): Map<AnyTransitionDefinition, string> {
  const names = new Map<AnyTransitionDefinition, string>();
  for (const node of nodesOf(machine)) {
    for (const alternatives of [...node.transitions.values(), node.always ?? []]) {
      for (const [index, transition] of alternatives.entries()) {
        const { eventType, guard, target, description } = transition;
        const place = [alternatives.length > 1 ? ` #${index + 1}` : '', description ?? []].flat().join(' ');
        const condition = guard ? ` [${guardName(guard)}]` : '';
        const arrow = target ? ` -> ${target.map(({ path }) => path.join('.')).join(', ')}` : '';
        names.set(transition, `${node.id}: ${triggerName(eventType)}${place}${condition}${arrow}`);
      }
    }
  }
  return names;
}
