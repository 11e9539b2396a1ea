import type { ManifestDocument, ManifestFile, Problem, Reading } from '../../actors/ports/manifests.ts';
import type { TaskTypeDefinitions } from '../../actors/ports/task-types.ts';
import { keyOf, type Manifest, titleOf } from '../../machines/desired/identity.ts';
import type { Labels } from '../../machines/workloads/workload.ts';
import { readApplication } from './application/index.ts';
import { readProject } from './compose/index.ts';
import { decode } from './decode.ts';
import { canonical } from './fields.ts';
import { kindOf } from './kinds.ts';
import { readPipeline, readTaskExecutor } from './pipeline/index.ts';
import { resolve } from './pipeline/resolve.ts';
import { Report } from './report.ts';
import { lineFinder, parseDocuments, SyntaxFault } from './syntax.ts';
import { fieldName, isNothing, nodeAt, offsetOf, type Tree, textAt } from './tree.ts';

export { resolve };

/** Past this many, a file is not a manifest with mistakes but something else. */
const MOST_PROBLEMS = 1000;

export function read(
  types: TaskTypeDefinitions,
  { file, bytes, ...beside }: ManifestFile,
  variables: Labels,
): Reading {
  if (beside.project) return readProject(file, bytes, beside, variables);
  const decoded = decode(bytes);
  if ('message' in decoded) return { documents: [], problems: [{ severity: 'error', file, ...decoded }] };
  const lineOf = lineFinder(decoded.text);
  const documents: ManifestDocument[] = [];
  const problems: Problem[] = [];

  for (const tree of eachDocument(decoded.text)) {
    if (problems.length >= MOST_PROBLEMS) {
      problems.push({
        severity: 'error',
        file,
        ...lineOf(tree.offset),
        message: 'too many problems to read on',
      });
      break;
    }
    if (tree instanceof SyntaxFault) {
      problems.push({ severity: 'error', file, ...lineOf(tree.offset), message: tree.message });
      continue;
    }
    const name = textAt(tree, 'metadata', 'name') ?? textAt(tree, 'name');
    const report = new Report(
      { file, ...(name !== undefined && { document: name.slice(0, 253) }) },
      (path) => ({
        ...lineOf(offsetOf(tree, path)),
        ...(path.length > 0 && { field: fieldName(path) }),
      }),
      beside,
    );
    const spec = readDocument(types, tree, variables, report);
    problems.push(...report.problems.sort((a, b) => (a.line ?? 0) - (b.line ?? 0)));
    if (spec && !report.failed) documents.push(located(canonical(spec), file, report));
  }
  if (documents.length + problems.length === 0) {
    problems.push({ severity: 'error', file, message: 'the file is empty' });
  }
  return withoutRivals({ documents, problems });
}

export function readTogether(
  types: TaskTypeDefinitions,
  files: readonly ManifestFile[],
  variables: Labels,
): Reading {
  const distinct = new Map(files.map((file) => [file.file, file]));
  const { documents, problems } = withoutRivals(
    joined([...distinct.values()].map((file) => read(types, file, variables))),
  );
  const executors = documents.flatMap(({ spec }) => (spec.kind === 'TaskExecutor' ? [spec] : []));
  return joined([
    { documents: [], problems },
    ...documents.map((document) => resolve(types, document, executors)),
  ]);
}

const joined = (readings: readonly Reading[]): Reading => ({
  documents: readings.flatMap(({ documents }) => documents),
  problems: readings.flatMap(({ problems }) => problems),
});

/** A JSON array, or a `List` as kubectl prints one, stands for its items. */
function* eachDocument(text: string): Generator<Tree | SyntaxFault> {
  for (const tree of parseDocuments(text)) {
    if (tree instanceof SyntaxFault) yield tree;
    else if (!isNothing(tree)) {
      const list = textAt(tree, 'kind')?.endsWith('List') ? nodeAt(tree, ['items']) : tree;
      yield* list?.kind === 'list' ? list.items : [tree];
    }
  }
}

function readDocument(
  types: TaskTypeDefinitions,
  tree: Tree,
  variables: Labels,
  report: Report,
): Manifest | undefined {
  switch (kindOf(tree, report)) {
    case 'Application':
      return readApplication(tree, variables, report);
    case 'Pipeline':
      return readPipeline(tree, types, report);
    case 'TaskExecutor':
      return readTaskExecutor(tree, types, report);
    case undefined:
      return undefined;
  }
}

function located(spec: Manifest, file: string, report: Report): ManifestDocument {
  const { line = 1 } = report.place([]);
  if (spec.kind !== 'Pipeline') return { file, line, spec };
  const typePlaces = spec.tasks.flatMap(({ name, type }, index) =>
    type === undefined ? [] : [{ task: name, ...report.place(['spec', 'tasks', index, 'type']) }],
  );
  return { file, line, spec, typePlaces };
}

/** Of the documents that share a name none is used, since their order says nothing of which is meant. */
function withoutRivals({ documents, problems }: Reading): Reading {
  const first = new Map<string, ManifestDocument>();
  const contested = new Set<string>();
  const conflicts: Problem[] = [];
  for (const document of documents) {
    const { file, line, spec } = document;
    const earlier = first.get(keyOf(spec));
    if (!earlier) {
      first.set(keyOf(spec), document);
      continue;
    }
    contested.add(keyOf(spec));
    const where = earlier.file === file ? `on line ${earlier.line}` : `in ${earlier.file}:${earlier.line}`;
    const message = `${titleOf(earlier.spec)} is already declared ${where}`;
    conflicts.push({ severity: 'error', file, line, document: spec.name, message });
  }
  return {
    documents: documents.filter(({ spec }) => !contested.has(keyOf(spec))),
    problems: [...problems, ...conflicts],
  };
}
