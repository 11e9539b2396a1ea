/** What a drawing writes inside a state, on the page and in the docs. */
import type { Chart } from '../../format.ts';

/** What the state calls, and its transitions without a target, in the order in which they are tried. */
export function linesIn({ states, edges }: Chart, state: number): string[] {
  const { invokes, retries } = states[state] ?? {};
  const inPlace = edges.filter(({ from, to, isImplied }) => from === state && to.length === 0 && !isImplied);
  return [
    ...(invokes ? [`calls ${invokes.join(', ')}`] : []),
    ...(retries ? [`backs off after ${retries}`] : []),
    ...inPlace.map(({ event, guard, actions }) =>
      event === 'a child: error'
        ? 'restarts a child that throws'
        : [event, guard && `[${guard}]`, actions && `/ ${actions.join(', ')}`].filter(Boolean).join(' '),
    ),
  ];
}
