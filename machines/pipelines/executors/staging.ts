/** Where a run finds its inputs, and leaves its outputs. */
import { own } from '../../kit/own.ts';
import { slotInputs } from '../policies/slots.ts';
import { type OutputSpec, type TaskSpec, takesSeveral } from '../spec.ts';
import { parseUri, safeLocalPath } from '../values/uri.ts';
import type { Inputs, Payload } from '../values/value.ts';

/** The name, inside its folder, of the file or folder that a `Succeeded` output must leave. */
export const OUTPUT_NAME = 'output';

const EXTENSION = /(?<=[^/])(?:(?:\.[a-z]\w{0,9})?\.(?:gz|bgz|bz2|xz|zst|lz4|br)|\.\w{1,16})$/i;
const LONGEST_FILE_NAME = 255;
const LONGEST_ENTRY_NAME = 200;
const FEWEST_DIGITS = 6;

/** Below the folder of outputs. */
export function outputPath({ name, each }: OutputSpec): string {
  return each === undefined ? `${name}/${OUTPUT_NAME}` : name;
}

/** Below a value's own folder. Many programs tell a format by the extension, so a file gets its name's. */
export function localPathOf({ uri, name = '' }: Payload): string {
  const parsed = parseUri(uri);
  const { localPath, isDir } = parsed.scheme === 'data' ? { localPath: 'data', isDir: false } : parsed;
  const base = localPath.slice(localPath.lastIndexOf('/') + 1);
  const extension = isDir || base.includes('.') ? '' : (EXTENSION.exec(name)?.[0] ?? '');
  return base.length + extension.length > LONGEST_FILE_NAME ? localPath : localPath + extension;
}

/** What a path tells of a value: nothing, where Troupe made it up. */
export function tellingPart(localPath: string): string {
  return localPath.replace(/^(?:data|output(?:\/upload-\w{6})?)(?=\.|$)/, '');
}

function entryName(value: Payload, index: number, count: number): string {
  const number = String(index + 1).padStart(Math.max(FEWEST_DIGITS, String(count).length), '0');
  const name = (value.name ?? tellingPart(localPathOf(value))).replaceAll('/', '_');
  return name === '' ? number : safeLocalPath(`${number}-${name.slice(-LONGEST_ENTRY_NAME)}`);
}

/** The inputs that a script gets as a folder, with one entry for each value. */
export function folderInputs(spec: TaskSpec, inputs: Inputs): string[] {
  if (spec.executor?.script === undefined) return [];
  return slotInputs(spec)
    .filter((input) => takesSeveral(spec, input) || (own(inputs, input.name)?.length ?? 0) > 1)
    .map(({ name }) => name);
}

/** Where each value goes, below the folder of inputs. */
export function inputLayout(spec: TaskSpec, inputs: Inputs): { path: string; uri: string }[] {
  const folders = folderInputs(spec, inputs);
  return Object.entries(inputs).flatMap(([name, values]) =>
    values.map((value, index) => ({
      path: folders.includes(name)
        ? `${name}/${entryName(value, index, values.length)}`
        : `${name}/${index}/${localPathOf(value)}`,
      uri: value.uri,
    })),
  );
}
