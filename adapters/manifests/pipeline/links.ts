import type { LinkSpec } from '../../../machines/pipelines/spec.ts';
import { hint, quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';
import type { WrittenPipeline } from './schema.ts';
import { linksOfInputs } from './short-form.ts';

type Side = 'input' | 'output';

/** Checks that the tasks, types and links form one whole, and gives the links. */
export function readLinks({ tasks, links, types }: WrittenPipeline, report: Report): LinkSpec[] {
  report.unique(['spec', 'tasks'], tasks, 'name');
  report.unique(['spec', 'links'], links, 'name');
  report.unique(['spec', 'types'], types, 'name');

  const typeNames = new Set(types.map(({ name }) => name));
  const ends = { input: new Map<string, End>(), output: new Map<string, End>() };
  tasks.forEach((task, taskIndex) => {
    for (const side of ['input', 'output'] as const) {
      task[`${side}s`].forEach(({ name, typeRef = '' }, index) => {
        const path = ['spec', 'tasks', taskIndex, `${side}s`, index];
        ends[side].set(`${task.name}/${name}`, { task: task.name, name, typeRef, path });
        if (typeRef === '' || typeNames.has(typeRef) || report.full) return;
        report.error(
          [...path, 'typeRef'],
          `"spec.types" has no ${quote(typeRef)}${hint(typeRef, [...typeNames])}`,
        );
      });
    }
  });

  function find(side: Side, reference: string, path: Path): End | undefined {
    const end = ends[side].get(reference);
    if (end || report.full) return end;
    const [task, name, ...rest] = reference.split('/');
    const suggestion = hint(reference, [...ends[side].keys()]);
    if (!task || !name || rest.length > 0) return report.error(path, `must read task/${side}${suggestion}`);
    const lack = tasks.some((other) => other.name === task)
      ? `task ${quote(task)} has no ${side} ${quote(name)}`
      : `there is no task ${quote(task)}`;
    return report.error(path, `${lack}${suggestion}`);
  }

  const feeders = new Map<End, string>();
  let dangling = false;
  const listed = links.map((link, index) => {
    const path = ['spec', 'links', index];
    return {
      ...link,
      path,
      sourcePath: [...path, 'sourceRef'],
      destinationPath: [...path, 'destinationRef'],
    };
  });
  const all = [...listed, ...linksOfInputs(tasks, report)];
  const specs = all.flatMap(({ name, sourceRef, destinationRef, path, sourcePath, destinationPath }) => {
    const from = sourceRef === undefined ? undefined : find('output', sourceRef, sourcePath);
    const to = find('input', destinationRef, destinationPath);
    dangling ||= !to;
    if (!to) return [];
    const earlier = feeders.get(to);
    if (earlier === undefined) feeders.set(to, name);
    else {
      const advice = 'to join two links, add an input with "mergeInto"';
      report.error(destinationPath, `link ${quote(earlier)} already ends at this input; ${advice}`);
    }
    if (!from) return [];
    if (from.typeRef !== to.typeRef && typeNames.has(from.typeRef) && typeNames.has(to.typeRef)) {
      report.error(
        path,
        `${sourceRef} gives type ${quote(from.typeRef)}, but ${destinationRef} takes ${quote(to.typeRef)}`,
      );
    }
    return [{ name, from: { task: from.task, output: from.name }, to: { task: to.task, input: to.name } }];
  });

  // A misspelt destination leaves its input without a link; one error says that.
  for (const [reference, end] of dangling ? [] : ends.input) {
    if (!feeders.has(end))
      report.error(
        end.path,
        `no link ends here; add "from: TASK", or a link with "destinationRef: ${reference}"`,
      );
  }
  return specs;
}

interface End {
  readonly task: string;
  readonly name: string;
  readonly typeRef: string;
  readonly path: Path;
}
