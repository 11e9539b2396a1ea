/** The jq program around a task's expressions, and what goes into it and comes out. */
import type { Traits } from '../../../machines/pipelines/values/value.ts';

export const VARIABLES = ['name', 'keys', 'time', 'window', 'kept'];

/** Several values share a call, so none may take another's input, or end the call. */
const BARRED = ['input', 'inputs', 'halt', 'halt_error', 'halt_error(f)'].map(
  (name) => `def ${name}: error("${name.replace('(f)', '')} is not available in a JQ task");`,
);
const PRELUDE = `${BARRED.join(' ')} def env: {}; def input_filename: null; def debug: .; def debug(f): .; def stderr: .;`;
const BINDINGS = `.[0] as {${VARIABLES.map((name) => `$${name}`).join(', ')}} | {} as $ENV`;

export interface Expressions {
  readonly query: string;
  readonly keys?: string | undefined;
  readonly time?: string | undefined;
  readonly isRaw?: boolean;
}

/** Numbers come as jq's text, since JavaScript would round them. */
export interface JqOutput {
  readonly text: string;
  /** All that `keys` gave. In an object, a number has become text. */
  readonly keys?: readonly unknown[];
  readonly time?: readonly unknown[];
}

export type JqAnswer = readonly JqOutput[] | { readonly error: string };

/** The first line break ends a comment, and the second one that ends in a backslash. */
function enclosed(expression: string): string {
  return `(${expression}\n\n)`;
}

function part(option: string, expression: string, then: string): string {
  return `${option}: (try [${enclosed(expression)} | ${then}] catch error("the option \\"${option}\\": \\(.)"))`;
}

/** It prints one `JqAnswer` for each job. */
export function programOf({ query, keys, time, isRaw }: Expressions): string {
  const parts = [
    `text: ${isRaw ? 'tostring' : 'tojson'}`,
    keys && part('keys', keys, '(objects | .[] | numbers) |= tostring'),
    time && part('time', time, '.'),
  ];
  const output = `{${parts.filter(Boolean).join(', ')}}`;
  return `${PRELUDE} ${BINDINGS} | try [.[1][] | ${enclosed(query)} | ${output}] catch {error: tostring}`;
}

export function usesVariables({ query, keys, time }: Expressions): boolean {
  const text = [query, keys, time].join();
  return text.includes('$') && VARIABLES.some((name) => text.includes(name));
}

/** For expressions that use no variable. */
export function bareJobOf(documents: readonly string[]): string {
  return `[null,[${documents.join()}]]`;
}

/** The documents, and those of the kept inputs, must be valid JSON texts. */
export function jobOf(
  { name, keys = {}, time, window }: Traits,
  kept: ReadonlyMap<string, string>,
  documents: readonly string[],
): string {
  const given = { name, keys, time, window };
  const plain = JSON.stringify(given);
  const traits = (plain.includes('\\ud') ? JSON.stringify(given, wellFormed) : plain).slice(1, -1);
  const references = [...kept].map(([input, document]) => `${JSON.stringify(input)}:${document}`);
  return `[{${traits},"kept":{${references.join()}}},[${documents.join()}]]`;
}

/** jq refuses half of a surrogate pair. */
function wellFormed(_: string, value: unknown): unknown {
  return typeof value === 'string' ? value.replace(/\p{Cs}/gu, '\uFFFD') : value;
}
