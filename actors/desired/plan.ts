import {
  type Catalog,
  type Entry,
  type FileView,
  reconcile,
  type SourceSurvey,
} from '../../machines/desired/catalog.ts';
import { type Manifest, titleOf } from '../../machines/desired/identity.ts';
import { passwordsOf } from '../../machines/desired/passwords.ts';
import { sharedVolumes } from '../../machines/desired/sharing.ts';
import type { PipelineSpec } from '../../machines/pipelines/spec.ts';
import type { Problem } from '../ports/manifests.ts';
import type { SourcesDeps } from './deps.ts';

export interface ReadFile extends FileView {
  readonly problems: readonly Problem[];
}

/** Everything that one change replaces together. Only `catalog` is stored. */
export interface Plan {
  readonly catalog: Catalog;
  readonly survey: SourceSurvey<ReadFile>;
  /** Changes to declared pipelines, by key, that wait to be checked for what they would drop. */
  readonly proposals: ReadonlyMap<string, PipelineSpec>;
  /** What lies between the files: conflicts, unknown task types, names that were deleted. */
  readonly problems: readonly (Problem & { readonly key: string })[];
}

export const sameJson = (a: unknown, b: unknown): boolean =>
  a === b || JSON.stringify(a) === JSON.stringify(b);

/** What follows from this catalog and this news. */
export async function plan(
  { reader, taskTypes }: SourcesDeps,
  before: Catalog,
  survey: SourceSurvey<ReadFile>,
): Promise<Plan> {
  const { catalog, conflicts, held } = reconcile(before, survey);
  const problems: Plan['problems'][number][] = [];
  const tell = (
    { key, document }: Pick<Entry, 'key' | 'document'>,
    severity: Problem['severity'],
    rest: string,
  ): void => {
    const { file, line, spec } = document;
    problems.push({ key, severity, file, line, document: spec.name, message: `${titleOf(spec)} ${rest}` });
  };
  for (const { offer, incumbent } of conflicts) {
    const how = incumbent.source === undefined ? 'was applied from' : 'is declared by';
    tell(offer, 'error', `${how} ${incumbent.document.file} too, and that one is kept`);
  }
  for (const offer of held) {
    tell(offer, 'warning', 'was deleted, so this is ignored until it is changed or applied');
  }

  const executors = catalog.entries.flatMap(({ document: { spec } }) =>
    spec.kind === 'TaskExecutor' ? [spec] : [],
  );
  const proposals = new Map<string, PipelineSpec>();
  const entries: Entry[] = [];
  for (const entry of catalog.entries) {
    let spec: Manifest | undefined = entry.document.spec;
    if (spec.kind === 'Pipeline') {
      const resolved = await reader.resolve(entry.document, executors, taskTypes);
      problems.push(...resolved.problems.map((problem) => ({ ...problem, key: entry.key })));
      spec = resolved.documents[0]?.spec;
    }
    if (!spec || sameJson(spec, entry.declared)) {
      entries.push(entry);
    } else if (spec.kind === 'Pipeline' && entry.declared) {
      proposals.set(entry.key, spec);
      entries.push(entry);
    } else {
      entries.push({ ...entry, declared: spec, passwords: { ...entry.passwords, ...passwordsOf(spec) } });
    }
  }
  for (const { entry, remark } of sharedVolumes(entries)) tell(entry, 'warning', remark);
  return { catalog: { ...catalog, entries }, survey, proposals, problems };
}

/** Declares the proposals for these keys. */
export function approve(planned: Plan, keys: ReadonlySet<string>, dropData: boolean): Plan {
  const entries = planned.catalog.entries.map((entry) => {
    const proposal = planned.proposals.get(entry.key);
    if (!keys.has(entry.key) || !(proposal || dropData)) return entry;
    const passwords = proposal ? { ...entry.passwords, ...passwordsOf(proposal) } : entry.passwords;
    return { ...entry, declared: proposal ?? entry.declared, passwords, dropData };
  });
  const proposals = new Map([...planned.proposals].filter(([key]) => !keys.has(key)));
  return { ...planned, catalog: { ...planned.catalog, entries }, proposals };
}

export function lossProblem({ document: { file, line, spec } }: Entry, losses: readonly string[]): Problem {
  const what = losses.map((loss) => loss.replace(/\.$/, '')).join('; ');
  const message = `this change to ${titleOf(spec)} would drop data: ${what}. To allow that, run "troupe apply --drop-data" on the file`;
  return { severity: 'error', file, line, document: spec.name, message };
}
