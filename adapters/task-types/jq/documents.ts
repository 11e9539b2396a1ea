/** A value as JSON texts. They are checked here, since jq takes `nan` for JSON, and broken JSON ends its whole call. */
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Hopeless, messageOf } from '../../../machines/kit/errors.ts';
import { decodedText } from '../../../machines/kit/text.ts';
import { isFolder } from '../../../machines/pipelines/values/uri.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';
import { bytesIn } from '../context.ts';

export const LARGEST_MIB = 16;
/** jq's stack is small. */
const DEEPEST = 200;
const HALF_A_PAIR = /\p{Cs}/u;

export function subjectOf({ id, name }: ValueRef): string {
  return `the value ${id}${name ? ` (${JSON.stringify(name)})` : ''}`;
}

function obstacleIn({ uri, size }: ValueRef): string | undefined {
  if (isFolder(uri)) return 'is a folder, and JQ reads files';
  if (size > LARGEST_MIB * 2 ** 20)
    return `is larger than JQ's limit of ${LARGEST_MIB} MiB; split it with FileSplit`;
  return undefined;
}

/** None for a value that `documentsIn` refuses unseen. */
export function readableBytes(value: ValueRef, context: WholeStepRun): Uint8Array | Promise<Uint8Array> {
  return obstacleIn(value) === undefined ? bytesIn(value, context) : new Uint8Array();
}

/** One document, or one for each line of JSON Lines. What is wrong with the value itself is `Hopeless`. */
export function documentsIn(value: ValueRef, bytes: Uint8Array): string[] {
  const subject = subjectOf(value);
  const obstacle = obstacleIn(value);
  if (obstacle !== undefined) throw new Hopeless(`${subject} ${obstacle}`);
  return split(textOf(bytes, subject), subject);
}

function textOf(bytes: Uint8Array, subject: string): string {
  try {
    return decodedText(bytes, subject);
  } catch (error) {
    throw new Hopeless(
      error instanceof TypeError ? `${subject} is not JSON: it is not UTF-8 text` : messageOf(error),
    );
  }
}

function split(text: string, subject: string): string[] {
  if (text.trim() === '') throw new Hopeless(`${subject} is empty`);
  const fault = faultOf(text);
  if (fault === undefined) return [text];
  const lines = text.split(/\r\n?|\n/);
  const documents = lines.filter((line) => line.trim() !== '');
  const isWhole = (line = ''): boolean => /^\s*\{.*\}\s*$/s.test(line) && faultOf(line) === undefined;
  // A log may begin in the middle of a line.
  const isLines = faultOf(documents[0] ?? '') === undefined || isWhole(documents.at(-1));
  if (!isLines || documents.length === 1) throw new Hopeless(`${subject} ${fault}`);
  for (const [index, line] of lines.entries()) {
    const flaw = line.trim() === '' ? undefined : faultOf(line);
    if (flaw !== undefined) throw new Hopeless(`line ${index + 1} of ${subject} ${flaw}`);
  }
  return documents;
}

function faultOf(text: string): string | undefined {
  if (isTooDeep(text)) return `is nested deeper than JQ's limit of ${DEEPEST}`;
  try {
    return flawIn(JSON.parse(text));
  } catch (error) {
    return `is not JSON: ${messageOf(error).replace(/\p{Cc}/gu, (control) => JSON.stringify(control).slice(1, -1))}`;
  }
}

/** Before it is parsed, which takes many times its size in memory. */
function isTooDeep(text: string): boolean {
  for (let at = 0, depth = 0, isInString = false; at < text.length; at++) {
    const char = text[at];
    if (char === '"') isInString = !isInString;
    else if (isInString) at += Number(char === '\\');
    else if (char === ']' || char === '}') depth -= 1;
    else if ((char === '[' || char === '{') && ++depth > DEEPEST) return true;
  }
  return false;
}

/** What is valid JSON, and yet more than jq can read. */
function flawIn(part: unknown): string | undefined {
  if (typeof part === 'string')
    return HALF_A_PAIR.test(part) ? 'has half of a surrogate pair in a string' : undefined;
  if (typeof part !== 'object' || part === null) return undefined;
  for (const [key, inner] of Object.entries(part)) {
    const flaw = flawIn(key) ?? flawIn(inner);
    if (flaw !== undefined) return flaw;
  }
  return undefined;
}
