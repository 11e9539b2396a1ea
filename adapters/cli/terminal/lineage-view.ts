import type { Value } from '../../../machines/pipelines/values/value.ts';
import { printable } from '../../shared/terminal.ts';
import { keysView } from './output.ts';

interface Edge {
  readonly id: string;
  readonly input?: string;
}

function edgesOf(values: readonly Value[], forwards: boolean): Map<string, Edge[]> {
  const edges = new Map<string, Edge[]>();
  for (const { id: child, inputs } of values)
    for (const [input, parents] of Object.entries(inputs))
      for (const parent of parents) {
        const [from, id] = forwards ? [parent, child] : [child, parent];
        const known = edges.get(from) ?? [];
        known.push({ id, input });
        edges.set(from, known);
      }
  return edges;
}

function detailsOf({ run, createdAt }: Value): string[] {
  const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : JSON.stringify(word));
  return [
    (run?.image ?? run?.imageId) && `image   ${[run?.image, run?.imageId].filter(Boolean).join(' ')}`,
    run?.command.length && `command ${run.command.map(quoted).join(' ')}`,
    run?.startedAt && `ran     ${run.startedAt}${run.finishedAt ? ` to ${run.finishedAt}` : ''}`,
    `stored  ${createdAt}`,
  ].filter((line): line is string => Boolean(line));
}

/** The lines of a tree with `root` on top. A value that stands in it twice is described once. */
export function* lineageView(
  root: Value,
  relatives: readonly Value[],
  forwards: boolean,
  depth = Infinity,
): Iterable<string> {
  const values = new Map([root, ...relatives].map((value) => [value.id, value]));
  const edges = edgesOf([...values.values()], forwards);
  const described = new Set<string>();
  // No recursion: a cycle in a pipeline makes a lineage of any depth.
  const waiting: (Edge & { lead: string; indent: string; level: number })[] = [
    { id: root.id, lead: '', indent: '', level: 0 },
  ];
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const { id, input, lead, indent, level } = next;
    const value = values.get(id);
    const head = `${lead}${input === undefined ? '' : `${input}: `}${id}`;
    if (!value || described.has(id)) {
      yield printable(`${head}  (${value ? 'shown above' : 'no longer kept'})`);
      continue;
    }
    described.add(id);
    const below = level < depth ? (edges.get(id) ?? []) : [];
    yield printable(
      [
        head,
        `${value.pipeline}/${value.task}/${value.output}`,
        `${value.size} bytes`,
        value.name,
        keysView(value.keys),
      ]
        .filter(Boolean)
        .join('  '),
    );
    for (const line of detailsOf(value)) yield printable(`${indent}${below.length > 0 ? '│' : ' '}  ${line}`);
    for (const [index, edge] of below.toReversed().entries()) {
      const [branch, trunk] = index === 0 ? ['└─ ', '   '] : ['├─ ', '│  '];
      waiting.push({ ...edge, lead: indent + branch, indent: indent + trunk, level: level + 1 });
    }
  }
}
