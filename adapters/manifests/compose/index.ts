/** Reads a Compose project as one application. */
import { basename } from 'node:path';
import type { Beside, Problem, Reading } from '../../../actors/ports/manifests.ts';
import { certain } from '../../../machines/kit/invariant.ts';
import { own } from '../../../machines/kit/own.ts';
import type { Labels } from '../../../machines/workloads/workload.ts';
import { canonical } from '../fields.ts';
import { Report } from '../report.ts';
import { applicationOf } from './application.ts';
import { loadProject } from './load/index.ts';
import { contentsOf, overrideBeside } from './source.ts';

export function readProject(file: string, bytes: Uint8Array, beside: Beside, device: Labels): Reading {
  const { files, discovered, projectName, profiles, envFiles, variables } = certain(beside.project);
  const [main = ''] = files;
  const read = (path: string): ReturnType<typeof contentsOf> =>
    path === main ? bytes : contentsOf(own(beside.companions ?? {}, path));
  const loaded = loadProject({
    files,
    discovered,
    name: projectName,
    profiles,
    envFiles,
    variable: (name) => own(device, name) ?? own(variables, name),
    read,
  });
  const { project } = loaded;
  const report = new Report({ file }, (path) => loaded.place(path), beside);
  const unused = discovered || files.length > 1 ? undefined : overrideBeside(main).find(read);
  if (unused)
    report.warn(
      [],
      `${basename(unused)} is not used, as this file was named alone; name both, or their folder`,
    );
  const spec = project && applicationOf(project, report);
  const problems = [...loaded.problems, ...report.problems].map(
    (problem): Problem => ({
      ...problem,
      ...(problem.file === main && { file }),
      ...(project && { document: project.name }),
    }),
  );
  return { documents: spec && !report.failed ? [{ file, line: 1, spec: canonical(spec) }] : [], problems };
}
