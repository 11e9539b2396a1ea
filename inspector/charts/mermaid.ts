import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Chart } from '../format.ts';
import { linesIn } from '../page/model/lines.ts';

/** Mermaid reads `#N;` as a character, so no name can end a label or add markup. */
const escaped = (text: string): string =>
  text.replace(/[^\p{L}\p{N} .,/[\]…_-]/gu, (character) => `#${character.codePointAt(0)};`);

export function chartAsMermaid(chart: Chart): string {
  const { states, edges } = chart;
  const childrenOf = (parent: number): number[] =>
    [...states.keys()].filter((i) => states[i]?.parent === parent);
  const isWithin = (state: number, ancestor: number): boolean =>
    state > ancestor &&
    (states[state]?.parent === ancestor || isWithin(states[state]?.parent ?? -1, ancestor));
  const idOf = (state: number): string => {
    const { key = '', parent = 0 } = states[state] ?? {};
    return (parent > 0 ? `${idOf(parent)}_` : 's_') + key.replace(/\W/g, '_');
  };

  // Mermaid cannot draw from a state to one inside it, so those transitions leave from a state of their own.
  const drawn = edges.flatMap(({ from, to, event, guard }) =>
    to.map((target) => ({
      from,
      target,
      inward: isWithin(target, from),
      label: escaped(
        [event.replace(': ', ' '), guard && `[${guard.replace(': ', ' ')}]`].filter(Boolean).join(' '),
      ),
    })),
  );
  const anyOf = (state: number): string => `${idOf(state)}__any`;
  const textOf = (state: number, id: string): string[] =>
    linesIn(chart, state).map((line) => `${id}: ${escaped(line.replaceAll(': ', ' '))}`);

  function inside(parent: number): string[] {
    const { type, initial } = states[parent] ?? {};
    if (type !== 'compound' && type !== 'parallel') return [];
    const blocks = childrenOf(parent).map((child) => {
      const nested = inside(child).map((line) => `  ${line}`);
      const name = `state "${escaped(states[child]?.key ?? '')}" as ${idOf(child)}`;
      const end = states[child]?.type === 'final' ? [`${idOf(child)} --> [*]`] : [];
      return nested.length > 0
        ? [`${name} {`, ...nested, '}']
        : [name, ...textOf(child, idOf(child)), ...end];
    });
    const own = textOf(parent, anyOf(parent));
    const hasInward = drawn.some(({ from, inward }) => from === parent && inward);
    return [
      ...(hasInward || own.length > 0 ? [`state "any state" as ${anyOf(parent)}`, ...own] : []),
      ...blocks.flatMap((block, index) =>
        type === 'parallel' && parent > 0 && index > 0 ? ['--', ...block] : block,
      ),
      ...(initial === undefined ? [] : [`[*] --> ${idOf(initial)}`]),
    ];
  }

  const arrows = drawn.map(
    ({ from, target, inward, label }) =>
      `${inward ? anyOf(from) : idOf(from)} --> ${idOf(target)}${label && `: ${label}`}`,
  );
  return ['stateDiagram-v2', ...[...inside(0), ...new Set(arrows)].map((line) => `  ${line}`)].join('\n');
}

export function pipelineAsMermaid({ tasks, links }: PipelineSpec): string {
  const idOf = (task: string): string => `t${tasks.findIndex(({ name }) => name === task)}`;
  const boxes = tasks.map(({ name, type, executor }) => {
    return `${idOf(name)}["${escaped(name)}<br>${escaped(type ?? executor?.image ?? '')}"]`;
  });
  const arrows = links.map(
    ({ from, to }) =>
      `${idOf(from.task)} -->|"${escaped(from.output)} → ${escaped(to.input)}"| ${idOf(to.task)}`,
  );
  return ['flowchart LR', ...[...boxes, ...arrows].map((line) => `  ${line}`)].join('\n');
}
