import {
  type AppliedFile,
  applied,
  type Offer,
  objectionTo,
  offerOf,
} from '../../machines/desired/catalog.ts';
import { compare } from '../../machines/desired/differences.ts';
import { titleOf } from '../../machines/desired/identity.ts';
import type { Applied, ApplyOptions } from '../ports/desired.ts';
import { type ManifestFile, type Problem, strictly } from '../ports/manifests.ts';
import { storable } from './applied-files.ts';
import type { SourcesDeps } from './deps.ts';
import { type Intake, readFile } from './intake.ts';
import { approve, lossProblem, type Plan, plan, type ReadFile, sameJson } from './plan.ts';
import type { DesiredStore } from './store.ts';

interface Given {
  readonly file: string;
  readonly read: ReadFile;
  readonly stored: AppliedFile;
  /** The source that watches this very file, if one does. */
  readonly intake: Intake | undefined;
}

interface Draft {
  readonly next: Plan;
  readonly problems: readonly Problem[];
  readonly changes: readonly (Applied['changes'][number] & { readonly key: string })[];
}

const hasError = (problems: readonly Problem[]): boolean =>
  problems.some(({ severity }) => severity === 'error');

export async function apply(
  deps: SourcesDeps,
  store: DesiredStore,
  intakes: readonly Intake[],
  files: readonly ManifestFile[],
  options: ApplyOptions,
): Promise<Applied> {
  const { dryRun, dropData } = options;
  const given: Given[] = [];
  const first = await store.inTurn(async () => {
    for (const file of new Map(files.map((each) => [each.file, each])).values()) {
      const intake = intakes.find(({ source }) => source.covers(file.file));
      given.push({
        file: file.file,
        read: await readFile(deps, store, file),
        stored: storable(deps, store, file),
        intake,
      });
    }
    return draft(deps, store.plan, given, options);
  });

  // Asking the pipelines may take long, so it is done out of turn, and the draft is then made again.
  const losses = dropData || hasError(first.problems) ? [] : await lossProblems(deps, first);
  if (dryRun || hasError([...first.problems, ...losses])) return outcome(first, losses);

  return store.inTurn(async () => {
    const final = await draft(deps, store.plan, given, options);
    if (hasError(final.problems)) return outcome(final);
    await store.commit(final.next, new Set(dropData ? pipelineKeys(final.changes) : []));
    for (const { file, read, intake } of given) intake?.saw(file, read.digest);
    return outcome(final);
  });
}

function outcome({ problems, changes }: Draft, more: readonly Problem[] = []): Applied {
  const all = [...problems, ...more];
  const ok = !hasError(all);
  return { ok, changes: ok ? changes.map(({ key, ...change }) => change) : [], problems: all };
}

const pipelineKeys = (changes: readonly { kind: string; key: string }[]): string[] =>
  changes.filter(({ kind }) => kind === 'Pipeline').map(({ key }) => key);

async function draft(
  deps: SourcesDeps,
  now: Plan,
  given: readonly Given[],
  { dropData = false, strict, diff }: ApplyOptions,
): Promise<Draft> {
  const problems = given.flatMap(({ read }) => read.problems);
  const survey = new Map(now.survey);
  for (const [name, view] of now.survey) {
    const watched = given.filter(({ file, intake }) => intake?.source.name === name || view.files.has(file));
    const files = new Map([...view.files, ...watched.map(({ file, read }) => [file, read] as const)]);
    survey.set(name, { ...view, files });
  }

  const before = new Map(now.catalog.entries.map((entry) => [entry.key, entry]));
  const offers = new Map<string, Offer>();
  for (const { read, intake } of given) {
    for (const document of read.documents) {
      const { file, line, spec } = document;
      const offer = offerOf(document, read.digest, intake?.source.name);
      const twin = offers.get(offer.key)?.document;
      const message = twin
        ? `${titleOf(twin.spec)} is already declared in ${twin.file}:${twin.line}`
        : objectionTo(offer, before.get(offer.key), survey);
      if (message === undefined) offers.set(offer.key, offer);
      else problems.push({ severity: 'error', file, line, document: spec.name, message });
    }
  }
  if (offers.size === 0 && !hasError(problems)) {
    const message = 'holds no application, pipeline or TaskExecutor';
    problems.push(...given.map(({ file }): Problem => ({ severity: 'error', file, message })));
  }

  const files = {
    ...now.catalog.files,
    ...Object.fromEntries(given.map(({ read, stored }) => [read.digest, stored])),
  };
  const planned = await plan(deps, applied({ ...now.catalog, files }, [...offers.values()], survey), survey);
  const keys = pipelineKeys(
    [...offers.values()].map(({ key, document }) => ({ key, kind: document.spec.kind })),
  );
  const next = approve(planned, new Set(keys), dropData);
  const givenFiles = new Set(given.map(({ file }) => file));
  for (const { key, ...problem } of next.problems) {
    if (offers.has(key) && givenFiles.has(problem.file)) problems.push(problem);
  }

  const after = new Map(next.catalog.entries.map((entry) => [entry.key, entry.declared]));
  for (const {
    key,
    document: { file, line, spec },
  } of offers.values()) {
    const declared = after.get(key);
    for (const message of (declared?.kind === 'Pipeline' && deps.objections?.(declared)) || [])
      problems.push({ severity: 'error', file, line, document: spec.name, message });
  }
  const changes = [...offers.values()].map(({ key, document: { spec } }): Draft['changes'][number] => {
    const was = before.get(key)?.declared;
    const change = !was ? 'created' : sameJson(was, after.get(key)) ? 'unchanged' : 'changed';
    return {
      key,
      kind: spec.kind,
      name: spec.name,
      change,
      ...(diff && was && compare(was, after.get(key) ?? spec)),
    };
  });
  return { next, problems: strict ? strictly(problems) : problems, changes };
}

/** A new pipeline is asked about too: one of its name may have been deleted and have left its data. */
async function lossProblems(deps: SourcesDeps, { next, changes }: Draft): Promise<Problem[]> {
  const changeOf = new Map(changes.map(({ key, change }) => [key, change]));
  const problems: Problem[] = [];
  for (const entry of next.catalog.entries) {
    const change = changeOf.get(entry.key) ?? 'unchanged';
    if (entry.declared?.kind !== 'Pipeline' || change === 'unchanged') continue;
    const losses = await deps.losses(entry.declared).catch((error: unknown) => {
      // Nothing runs under this name that the apply could disturb, and the pipeline checks again as it opens.
      if (change === 'created') return [];
      throw error;
    });
    if (losses.length > 0) problems.push(lossProblem(entry, losses));
  }
  return problems;
}
