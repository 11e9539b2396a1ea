import { Corrupt } from '../../../machines/kit/errors.ts';
import { fileUri, type ParsedUri } from '../../../machines/pipelines/values/uri.ts';
import type { Payload } from '../../../machines/pipelines/values/value.ts';
import { sha256 } from '../../shared/disk/content.ts';

/** A small file that rides inside its URI. Templates and executors see it as they see a stored one. */
export function inlinePayload(bytes: Uint8Array, localPathOf: (digest: string) => string): Payload {
  const digest = sha256(bytes);
  return {
    uri: fileUri({ digest, isDir: false, inline: bytes, localPath: localPathOf(digest) }),
    size: bytes.length,
  };
}

/** A payload's bytes if its URI holds them, and otherwise the key under which it is stored. */
export function locate(payload: ParsedUri): Uint8Array | Extract<ParsedUri, { scheme: 'koalja-file' }> {
  if (payload.scheme === 'data') return payload.bytes;
  if (payload.inline === undefined) return payload;
  if (sha256(payload.inline) !== payload.digest)
    throw new Corrupt(`the payload ${payload.digest} fails its checksum`);
  return payload.inline;
}
