import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { MANIFEST_LIMIT_BYTES } from '../../actors/ports/manifests.ts';

export type Decoded = { readonly text: string } | { readonly message: string; readonly line?: number };

/** Bytes to text with LF line ends. As on the web, they are UTF-8 unless a byte-order mark says UTF-16. */
export function decode(bytes: Uint8Array): Decoded {
  if (bytes.length > MANIFEST_LIMIT_BYTES)
    return { message: 'the file is larger than the manifest limit of 4 MiB' };
  // Joining files with cat leaves their byte-order marks at the start of lines; DOS ends a file with Ctrl-Z.
  let text = legacyHookDecode(bytes)
    .replaceAll(/\r\n?/g, '\n')
    .replaceAll(/^\ufeff+/gm, '');
  if (text.endsWith('\x1a')) text = text.slice(0, -1);
  const refusal = (at: number, cause: string): Decoded => ({
    message: `the file ${cause}; save it as UTF-8`,
    line: text.slice(0, at).split('\n').length,
  });
  if (text.includes('\0'))
    return refusal(
      text.indexOf('\0'),
      'holds a NUL byte, so it is binary, UTF-32, or UTF-16 without a byte-order mark',
    );
  if (text.includes('\ufffd') && !isUtf8(bytes)) return refusal(text.indexOf('\ufffd'), 'is not valid UTF-8');
  return { text };
}
