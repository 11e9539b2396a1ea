/** Checks what containers and execs ask of each other. */
import type { ExecSpec } from '../../../machines/applications/spec.ts';
import { hint, quote } from '../../shared/suggest.ts';
import type { Report } from '../report.ts';
import type { Path } from '../tree.ts';

/** Where a member's field stands in the file. */
export type FieldOf = (member: string, field: 'dependsOn' | 'restartPolicy' | 'schedule') => Path;

function cycleIn(members: ReadonlyMap<string, ExecSpec>): string[] | undefined {
  const cleared = new Set<string>();
  const visit = (name: string, trail: readonly string[]): string[] | undefined => {
    if (trail.includes(name)) return [...trail.slice(trail.indexOf(name)), name];
    for (const other of cleared.has(name) ? [] : (members.get(name)?.dependsOn ?? [])) {
      const cycle = visit(other.name, [...trail, name]);
      if (cycle) return cycle;
    }
    cleared.add(name);
    return undefined;
  };
  return [...members.keys()].reduce<string[] | undefined>(
    (found, name) => found ?? visit(name, []),
    undefined,
  );
}

export function checkOrder(all: readonly ExecSpec[], fieldOf: FieldOf, report: Report): void {
  const members = new Map(all.map((member) => [member.name, member]));
  for (const { name, job, schedule, restartPolicy, dependsOn = [] } of all) {
    if (job && schedule)
      report.error(fieldOf(name, 'schedule'), 'a job runs once for a version, so it has no schedule');
    if ((job ?? schedule) && restartPolicy.name !== 'no' && restartPolicy.name !== 'on-failure')
      report.error(
        fieldOf(name, 'restartPolicy'),
        `${name} is meant to end, so only "no" and "on-failure" fit it`,
      );
    for (const { name: wanted, condition } of dependsOn) {
      const other = members.get(wanted);
      const refuse = (message: string): undefined => report.error(fieldOf(name, 'dependsOn'), message);
      if (!other) refuse(`nothing is named ${quote(wanted)}${hint(wanted, [...members.keys()])}`);
      else if (other.schedule) refuse(`${wanted} runs on a schedule, so nothing can wait for it`);
      else if (condition === 'completed' && !other.job)
        refuse(`only a job completes; give ${wanted} "job: true"`);
      else if (condition === 'healthy' && other.job)
        refuse(`${wanted} is a job, so wait for it to be completed`);
    }
  }
  const cycle = cycleIn(members);
  if (cycle)
    report.error(fieldOf(cycle[0] ?? '', 'dependsOn'), `these wait for each other: ${cycle.join(' > ')}`);
}
