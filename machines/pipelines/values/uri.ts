import { fromBase64, toBase64 } from '../../kit/base64.ts';
import { Refused } from '../../kit/errors.ts';

export interface DataUri {
  readonly scheme: 'data';
  readonly mediaType: string;
  readonly bytes: Uint8Array;
}

export interface FileUri {
  readonly scheme: 'koalja-file';
  /** The payload's SHA-256, in lower-case hexadecimal. */
  readonly digest: string;
  readonly isDir: boolean;
  /** Set for a single file that may be run. A folder's digest covers the modes of its files. */
  readonly executable?: true;
  /** The bytes of a small file that is not stored, but rides here. */
  readonly inline?: Uint8Array;
  /** Where the payload appears below an input's mount path. */
  readonly localPath: string;
}

export type ParsedUri = DataUri | FileUri;

const DEFAULT_MEDIA_TYPE = 'text/plain';
const FILE_URI =
  /^koalja-file:\/\/troupe\/([0-9a-f]{64})\?dir=(true|false|false&exec=true|false&inline=[\w-]*)#(.*)$/s;
const LONGEST_PART = 255;
const LONGEST_PATH = 1024;
const PERCENT = 0x25;

/** Refuses all but well-formed `data:` URIs and the `koalja-file:` URIs of our own store. */
export function parseUri(uri: string): ParsedUri {
  if (uri.startsWith('data:')) return parseData(uri);
  const scheme = /^[A-Za-z][A-Za-z0-9+.-]*(?=:)/.exec(uri)?.[0].toLowerCase();
  if (scheme === 'data') return parseData(uri);
  if (scheme === 'koalja-file') return parseFile(uri);
  // The rest of a foreign URI may hold a password, so only its scheme is shown.
  const found = scheme === undefined ? 'this has no scheme' : `this has the scheme ${quoted(scheme)}`;
  throw new Refused(`a payload's URI must begin with "data:" or "koalja-file:", but ${found}`);
}

export function isFolder(uri: string): boolean {
  return FILE_URI.exec(uri)?.[2] === 'true';
}

/** Whether the bytes are in a file store, and not in the URI itself. */
export function isStored(uri: string): boolean {
  const parsed = parseUri(uri);
  return parsed.scheme === 'koalja-file' && parsed.inline === undefined;
}

export function dataUri(bytes: Uint8Array, mediaType: string = DEFAULT_MEDIA_TYPE): string {
  // A media type comes from outside, and a comma in it would end the header early.
  const header = mediaType.trim().replace(/[^\x20-\x7e]|[,%#]/gu, percentEncoded);
  return `data:${header || DEFAULT_MEDIA_TYPE};base64,${toBase64(bytes)}`;
}

export function fileUri({ digest, isDir, executable, inline, localPath }: Omit<FileUri, 'scheme'>): string {
  const carried =
    inline && `&inline=${toBase64(inline).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')}`;
  const uri = `koalja-file://troupe/${digest}?dir=${isDir}${executable ? '&exec=true' : ''}${carried ?? ''}#${localPath}`;
  parseFile(uri);
  return uri;
}

/** Templates put a local path into shell commands unquoted, so it must be neither syntax nor a flag. */
export function isSafeLocalPath(path: string): boolean {
  return (
    path.length <= LONGEST_PATH &&
    !path.includes('..') &&
    path
      .split('/')
      .every((part) => part !== '.' && part.length <= LONGEST_PART && /^[\w.][\w.-]*$/.test(part))
  );
}

/** A safe local path that resembles any given one. A path that is safe already stays as it is. */
export function safeLocalPath(path: string): string {
  const parts = path
    .split('/')
    .filter((part) => part !== '' && part !== '.')
    .map((part) => part.slice(-LONGEST_PART).replace(/[^\w.-]|^-|\.(?=\.)|^\.$/g, '_'));
  const whole = parts.join('/');
  return (whole.length <= LONGEST_PATH ? whole : parts.at(-1)) || 'output';
}

/** Where an upload appears. Its six characters come from its digest, so equal uploads have equal URIs. */
export function uploadPath(digest: string): string {
  return `output/upload-${digest.slice(0, 6)}`;
}

function parseFile(uri: string): FileUri {
  const [, digest, query, localPath] = FILE_URI.exec(uri) ?? [];
  if (digest === undefined || localPath === undefined) {
    throw new Refused(`${quoted(uri)} is not a URI of this file store; CreateFileURI makes those`);
  }
  if (!isSafeLocalPath(localPath)) {
    throw new Refused(
      `the local path ${quoted(localPath)} must be relative and hold only letters, digits and "._/-", ` +
        'with no ".." and no part that starts with "-"',
    );
  }
  const mode = query === 'false&exec=true' ? ({ executable: true } as const) : {};
  const inline = query?.split('&inline=')[1];
  const carried =
    inline === undefined ? {} : { inline: base64Decoded(inline.replaceAll('-', '+').replaceAll('_', '/')) };
  return { scheme: 'koalja-file', digest, isDir: query === 'true', ...mode, ...carried, localPath };
}

function parseData(uri: string): DataUri {
  const comma = uri.indexOf(',');
  if (comma < 0) throw new Refused('a data: URI needs a comma before its content');
  const header = uri.slice('data:'.length, comma);
  const base64 = /;\s*base64\s*$/i.exec(header);
  const encoded = header.slice(0, base64?.index).trim();
  const isPlain = /^[\x20-\x7e]*$/.test(encoded) && !encoded.includes('%');
  const written = isPlain ? encoded : new TextDecoder().decode(percentDecoded(encoded));
  const mediaType = written === '' || written.startsWith(';') ? DEFAULT_MEDIA_TYPE + written : written;
  const content = uri.slice(comma + 1);
  return { scheme: 'data', mediaType, bytes: base64 ? base64Decoded(content) : percentDecoded(content) };
}

function base64Decoded(text: string): Uint8Array {
  try {
    return fromBase64(text.includes('%') ? decodeURIComponent(text) : text);
  } catch {
    throw new Refused('a data: URI is marked as base64, but its content is not');
  }
}

/** Not `decodeURIComponent`, which refuses bytes that are not UTF-8. */
function percentDecoded(text: string): Uint8Array {
  const bytes = new TextEncoder().encode(text);
  let length = 0;
  for (let at = 0; at < bytes.length; at++) {
    let byte = bytes[at] ?? 0;
    if (byte === PERCENT) {
      const digits = String.fromCharCode(...bytes.subarray(at + 1, at + 3));
      if (!/^[0-9a-f]{2}$/i.test(digits)) {
        throw new Refused(
          'in a data: URI, "%" must be followed by two hexadecimal digits; write it as "%25"',
        );
      }
      byte = Number.parseInt(digits, 16);
      at += 2;
    }
    bytes[length++] = byte;
  }
  return bytes.slice(0, length);
}

function percentEncoded(text: string): string {
  const escapes = Array.from(
    new TextEncoder().encode(text),
    (byte) => `%${byte.toString(16).padStart(2, '0')}`,
  );
  return escapes.join('').toUpperCase();
}

function quoted(text: string): string {
  return JSON.stringify(text.length > 160 ? `${text.slice(0, 160)}…` : text);
}
