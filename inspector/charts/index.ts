import type { AnyStateMachine } from 'xstate';
import type { ChartTable } from '../format.ts';
import { machines } from './catalog.ts';
import { describe } from './describe.ts';
import { chartAsMermaid } from './mermaid.ts';

export { pipelineAsMermaid } from './mermaid.ts';

const INTRODUCTION = `# Charts

Every machine of the agent, as \`troupe chart\` prints it. Run \`npm run charts\` after changing one; do not edit this
page. The [inspector](inspector.md) shows the same charts live.

| In a chart | Means |
|---|---|
| \`event [guard]\` on an arrow | A transition. Of several for one event, the first whose guard holds is taken |
| \`event [guard] / action\` in a state | One that acts and stays. With no event, it is tried after each step |
| \`[TABLE ACTION]\` | The table of that name, below the chart, gives that action |
| \`[…]\` | A guard with no name. On \`done\` it looks at the answer |
| \`calls NAME\` | The state waits for an effect or a child, which ends as \`done\`, \`refused\` (the answer is no) or \`outage\` (no answer). \`fails\` is either |
| \`backs off after …\` | It waits, for longer each time, and calls again. An arrow \`after backoff\` says where else it goes on |
| \`after NAME\` | A delay |
| any state | What applies throughout the state around it |

The [glossary](glossary.md) has the other words.`;

export function machineNames(): string[] {
  return [...machines().keys()];
}

export function machineAsMermaid(name: string): string | undefined {
  const machine = machines().get(name);
  return machine && chartAsMermaid(describe(machine).chart);
}

function tableAsMarkdown({ name, question, rows }: ChartTable): string {
  const lines = rows.map(
    ({ when, action, reason }, index) => `| ${index + 1} | ${when} | ${action} | ${reason} |`,
  );
  return [
    `**${name}.** ${question} The first row that holds applies.\n`,
    '| | When | Action | Reason |',
    '|---|---|---|---|',
    ...lines,
  ].join('\n');
}

function section(machine: AnyStateMachine): string {
  const { chart } = describe(machine);
  const [root, ...states] = chart.states;
  const parallel = root?.type === 'parallel' ? ' Its outermost states are all active at once.' : '';
  const notes = states.flatMap(({ key, description }) => (description ? `- \`${key}\`: ${description}` : []));
  return [
    `## ${chart.id}`,
    `${root?.description}${parallel}`,
    `\`\`\`mermaid\n${chartAsMermaid(chart)}\n\`\`\``,
    ...(notes.length > 0 ? [notes.join('\n')] : []),
    ...(chart.tables ?? []).map(tableAsMarkdown),
  ].join('\n\n');
}

/** The whole of docs/charts.md, without its last line break. */
export function chartsAsMarkdown(): string {
  const contents = machineNames().map((name) => `[${name}](#${name})`);
  return [INTRODUCTION, contents.join(' · '), ...[...machines().values()].map(section)].join('\n\n');
}
