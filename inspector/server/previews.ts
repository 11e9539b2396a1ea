/** The start of a payload as data for the page to draw. None of it is ever served as a document. */
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { parse as parseCsv } from 'csv-parse/sync';
import { applyEdits, format } from 'jsonc-parser';
import tar from 'tar-stream';
import type { FolderItem, Preview } from '../format.ts';
import type { Redactor } from '../redaction.ts';

const TEXT_BYTES = 32 * 1024;
const HEX_BYTES = 512;
const PICTURE_BYTES = 16 * 1024 * 1024;
const TABLE = { rows: 100, columns: 50 };
/** A folder comes as an archive, so listing it means reading it. */
const FOLDER = { files: 500, bytes: 256 * 1024 * 1024 };

const SVG = 'svg+xml';
/** By the first bytes, as Latin-1. */
const PICTURES: readonly (readonly [type: string, start: RegExp])[] = [
  ['png', /^\x89PNG\r\n/],
  ['jpeg', /^\xff\xd8\xff/],
  ['gif', /^GIF8[79]a/],
  ['webp', /^RIFF.{4}WEBP/s],
  ['avif', /^.{4}ftypavif/s],
  [SVG, /^\s*(<\?xml[^>]*>\s*)?(<!(DOCTYPE|--)[^>]*>\s*){0,8}<svg\s[^>]*xmlns=/],
];

export function pictureTypeOf(start: Uint8Array): string | undefined {
  const text = Buffer.from(start.subarray(0, 1024)).toString('latin1');
  return PICTURES.find(([, sign]) => sign.test(text))?.[0];
}

/** UTF-16 by its mark, and else UTF-8. No mark is left in the text. */
function decoded(bytes: Buffer): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}

function hexLines(bytes: Buffer): string {
  const rows = bytes.toString('hex').match(/.{1,32}/g) ?? [];
  return rows.map((row) => row.replace(/..(?!$)/g, '$& ')).join('\n');
}

/** It is laid out as text, since parsing would round large numbers. */
function asJson(text: string): string | undefined {
  try {
    if (typeof JSON.parse(text) !== 'object') return undefined;
  } catch {
    return undefined;
  }
  // Each level indents all that is in it.
  if (/(?:[[{]\s*(?:"[^"]*"\s*:\s*)?){64}/.test(text)) return undefined;
  return applyEdits(text, format(text, undefined, { tabSize: 2, insertSpaces: true, eol: '\n' }));
}

/** Unless its name says that it is a table, it must have several rows, all with the same several columns. */
function asTable(text: string, name: string): string[][] | undefined {
  const isNamed = /\.[ct]sv$/i.test(name);
  if (!isNamed && (/\.(?!dat$|out$)\w+$/i.test(name) || /^\s*[[{<]/.test(text))) return undefined;
  const heading = text.split('\n', 1)[0] ?? '';
  const [delimiter] = ['\t', ';', ','].sort((a, b) => heading.split(b).length - heading.split(a).length);
  try {
    const rows = parseCsv(text, {
      delimiter,
      to: TABLE.rows + 1,
      skip_empty_lines: true,
      relax_column_count: isNamed,
      relax_quotes: isNamed,
    });
    return rows.length > 0 && (isNamed || (rows.length > 1 && (rows[0]?.length ?? 0) > 1)) ? rows : undefined;
  } catch {
    return undefined;
  }
}

function textPreview(text: string, name: string, cut: boolean): Preview {
  const json = cut ? undefined : asJson(text);
  if (json !== undefined) return { kind: 'json', text: json, cut };
  const rows = asTable(cut ? text.slice(0, text.lastIndexOf('\n') + 1) : text, name);
  if (rows === undefined) return { kind: 'text', text, cut };
  return {
    kind: 'table',
    text,
    rows: rows.slice(0, TABLE.rows).map((row) => row.slice(0, TABLE.columns)),
    cut: cut || rows.length > TABLE.rows || rows.some(({ length }) => length > TABLE.columns),
  };
}

export async function filePreview(
  payload: AsyncIterable<Uint8Array>,
  { name = '', size }: { readonly name?: string; readonly size: number },
  redactor: Redactor,
): Promise<Preview> {
  // A secret that lies across the cut is read whole, so that it is still recognised.
  const wanted = TEXT_BYTES + redactor.reach;
  const chunks: Uint8Array[] = [];
  let read = 0;
  let picture: string | undefined;
  for await (const chunk of payload) {
    if (chunks.push(chunk) === 1 && size <= PICTURE_BYTES) picture = pictureTypeOf(chunk);
    // A payload that is read to its end has its checksum checked.
    if ((read += chunk.length) > wanted && size > PICTURE_BYTES) break;
  }
  const all = Buffer.concat(chunks);
  const bytes = picture ? all : all.subarray(0, wanted + 1);
  const raw = decoded(bytes);
  const text = redactor.withoutSecrets(raw);
  if (picture && text === raw)
    return { kind: 'picture', url: `data:image/${picture};base64,${all.toString('base64')}`, cut: false };
  if (raw.slice(0, TEXT_BYTES).includes('\0')) {
    const isClean = text === raw && redactor.withoutSecrets(bytes.toString()) === bytes.toString();
    const shown = isClean ? hexLines(bytes.subarray(0, HEX_BYTES)) : 'It holds a secret.';
    return { kind: 'binary', text: shown, cut: read > HEX_BYTES };
  }
  const cut = read > wanted;
  return textPreview(
    cut ? text.slice(0, Math.min(TEXT_BYTES, Math.max(0, text.length - redactor.reach))) : text,
    name,
    cut,
  );
}

export async function folderPreview(
  archive: AsyncIterable<Uint8Array>,
  redactor: Redactor,
): Promise<Preview> {
  const entries = tar.extract();
  const feeding = pipeline(Readable.from(archive), entries);
  // Its failure also ends the loop below.
  feeding.catch(() => {});
  const files: FolderItem[] = [];
  let bytes = 0;
  for await (const entry of entries) {
    const { name, type, size } = entry.header;
    if (files.length === FOLDER.files) return { kind: 'folder', files, cut: true };
    files.push({ name: redactor.text(name), ...(type === 'file' && { size }) });
    if ((bytes += size) > FOLDER.bytes) return { kind: 'folder', files, cut: true };
    entry.resume();
  }
  await feeding;
  return { kind: 'folder', files, cut: false };
}
