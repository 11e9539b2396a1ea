import * as assert from 'uvu/assert';
import { describeProblem } from '../../../actors/ports/manifests.ts';
import { manifestReader } from '../../../assembly/task-types.ts';

/** Reads text, bytes, or an object as JSON, the way `validate` does. */
export async function read(manifest, variables = {}, folder?: string) {
  const isText = typeof manifest === 'string' || manifest instanceof Uint8Array;
  const bytes = Buffer.from(isText ? (manifest as string) : JSON.stringify(manifest, undefined, 1));
  const { documents, problems } = await manifestReader.readTogether(
    [{ file: 'm.yaml', bytes, folder }],
    variables,
  );
  const of = (severity) => problems.filter((problem) => problem.severity === severity).map(describeProblem);
  const specs = documents.map(({ spec }): any => spec);
  return { specs, problems, errors: of('error'), warnings: of('warning'), notes: of('note') };
}

export async function accepted(manifest, variables = {}) {
  const { specs, errors } = await read(manifest, variables);
  assert.equal(errors, []);
  return specs[0];
}

/** Refused for this one reason. */
export async function refused(manifest, pattern) {
  const { specs, errors } = await read(manifest);
  assert.is(errors.length, 1, `expected one error like ${pattern}, got: ${errors.join(' | ')}`);
  assert.match(errors[0], pattern, `expected ${pattern}, got: ${errors[0]}`);
  assert.equal(
    specs.filter(({ kind }) => kind !== 'TaskExecutor'),
    [],
  );
}

export async function warned(manifest, pattern) {
  const { specs, errors, warnings } = await read(manifest);
  assert.equal([errors, warnings.length], [[], 1]);
  assert.match(warnings[0], pattern);
  return specs[0];
}
