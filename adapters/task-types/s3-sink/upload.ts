/** A value's bytes to one key: in one request, or in parts of which one is in memory at a time. */
import { LRUCache } from 'lru-cache';
import { bytesOf } from '../../../actors/ports/files.ts';
import { Refused, Unavailable } from '../../../machines/kit/errors.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { type S3Bucket, elementOf, S3Refusal } from './bucket.ts';
import { outageAt } from './exchange.ts';

/** The least that S3 takes, so that a cut link costs little. */
const PART_BYTES = 5 * 2 ** 20;
/** Half of what S3 takes, since a folder's archive is larger than its files. */
const MOST_PARTS = 5000;
const CLEAN_UP_MS = 5000;
export const MARK = 'x-amz-meta-troupe-value';

export interface S3Content {
  /** Tells this value's object from any other. */
  readonly mark: string;
  readonly size: number;
  readonly isFolder: boolean;
  readonly read: () => AsyncIterable<Uint8Array>;
}

interface Begun {
  readonly uploadId: string;
  readonly parts: { readonly digest: string; readonly etag: string }[];
}

/** The uploads that an outage has cut off. The next try goes on with them. */
const begun = new LRUCache<string, Begun>({ max: 1000 });

export function goesInParts({ size, isFolder }: S3Content): boolean {
  return isFolder || size > PART_BYTES;
}

/** Says whether it was written. Without `replaces`, it is not if the key is taken. */
export async function upload(
  bucket: S3Bucket,
  key: string,
  content: S3Content,
  replaces: boolean,
): Promise<boolean> {
  const condition: Record<string, string> = replaces ? {} : { 'if-none-match': '*' };
  const description = { [MARK]: content.mark, 'content-type': 'application/octet-stream' };
  try {
    if (goesInParts(content)) await uploadInParts(bucket, key, content, { description, condition });
    else await putWhole(bucket, key, await bytesOf(content.read()), { ...description, ...condition });
    return true;
  } catch (error) {
    if (!(error instanceof S3Refusal)) throw error;
    // The end of an upload can fail under the status 200.
    if (error.status === 412 || error.code === 'PreconditionFailed') return false;
    // An upload in parts has been removed by now, since S3 will not finish it after this.
    if (error.code === 'ConditionalRequestConflict')
      throw outageAt(new URL(bucket.url), `another writer is at ${bucket.nameOf(key)}`);
    throw error;
  }
}

async function putWhole(
  bucket: S3Bucket,
  key: string,
  body: Uint8Array,
  headers: Record<string, string>,
): Promise<void> {
  const answer = await bucket.ask('PUT', key, { body, headers });
  required(answer.headers.etag, bucket);
}

/** A web server or a captive portal may answer 200 to anything. */
function required(given: string | undefined, { url }: S3Bucket): string {
  if (given) return given;
  throw new Refused(`${new URL(url).origin} does not answer as S3 does; check the option "endpoint"`);
}

/** The same buffer each time. The last part comes only once the payload has passed its checksum. */
async function* partsOf({ size, read }: S3Content): AsyncGenerator<Uint8Array> {
  const part = Buffer.allocUnsafe(Math.max(PART_BYTES, Math.ceil(size / MOST_PARTS)));
  let filled = 0;
  for await (const chunk of read()) {
    for (let at = 0; at < chunk.length; ) {
      if (filled === part.length) {
        yield part;
        filled = 0;
      }
      const piece = chunk.subarray(at, at + part.length - filled);
      part.set(piece, filled);
      filled += piece.length;
      at += piece.length;
    }
  }
  yield part.subarray(0, filled);
}

async function uploadInParts(
  bucket: S3Bucket,
  key: string,
  content: S3Content,
  { description, condition }: Record<'description' | 'condition', Record<string, string>>,
): Promise<void> {
  const place = `${content.mark} ${bucket.url}/${key}`;
  let state = begun.get(place);
  if (state === undefined) {
    const { text } = await bucket.ask('POST', key, { query: { uploads: '' }, headers: description });
    state = { uploadId: required(elementOf(text, 'UploadId'), bucket), parts: [] };
    begun.set(place, state);
  }
  try {
    await finish(bucket, key, content, state, condition);
    begun.delete(place);
  } catch (error) {
    const isGone = error instanceof S3Refusal && error.code === 'NoSuchUpload';
    if (error instanceof Unavailable) throw error;
    begun.delete(place);
    if (isGone)
      throw outageAt(
        new URL(bucket.url),
        `the upload of ${bucket.nameOf(key)} is gone, and starts again`,
        1000,
        30,
      );
    // The run may have been stopped, and this must not hide why it ended.
    const signal = AbortSignal.timeout(CLEAN_UP_MS);
    await bucket.ask('DELETE', key, { query: { uploadId: state.uploadId }, signal }).catch(() => {});
    throw error;
  }
}

async function finish(
  bucket: S3Bucket,
  key: string,
  content: S3Content,
  { uploadId, parts }: Begun,
  condition: Record<string, string>,
): Promise<void> {
  let count = 0;
  for await (const body of partsOf(content)) {
    const digest = sha256(body);
    if (parts[count++]?.digest === digest) continue;
    const { headers } = await bucket.ask('PUT', key, {
      query: { partNumber: String(count), uploadId },
      body,
    });
    parts[count - 1] = { digest, etag: required(headers.etag, bucket) };
  }
  const list = parts
    .slice(0, count)
    .map(({ etag }, index) => `<Part><PartNumber>${index + 1}</PartNumber><ETag>${etag}</ETag></Part>`);
  const { text } = await bucket.ask('POST', key, {
    query: { uploadId },
    headers: { ...condition, 'content-type': 'application/xml' },
    body: Buffer.from(`<CompleteMultipartUpload>${list.join('')}</CompleteMultipartUpload>`),
  });
  if (!text.includes('</CompleteMultipartUploadResult>'))
    throw outageAt(new URL(bucket.url), 'its answer was cut short', 1000, 30);
}

/**
 * Removes the uploads to a key that a crash, or an answer that was lost, has left. It is called only once the key is
 * settled: earlier, two agents that write the same key could end each other's uploads for ever.
 */
export async function clearUploads(bucket: S3Bucket, key: string): Promise<void> {
  // A login may lack these rights, and an upload may be gone already.
  const unlessRefused = (error: unknown): undefined => {
    if (!(error instanceof S3Refusal)) throw error;
  };
  const removed = new Set<string>();
  // The key's own uploads come before those of longer keys, so each page is the first one again.
  for (let isMore = true; isMore; ) {
    const listing = await bucket.ask('GET', '', { query: { uploads: '', prefix: key } }).catch(unlessRefused);
    const before = removed.size;
    for (const [entry] of listing?.text.matchAll(/<Upload>.*?<\/Upload>/gs) ?? []) {
      const uploadId = elementOf(entry, 'UploadId');
      if (!uploadId || elementOf(entry, 'Key') !== key || removed.has(uploadId)) continue;
      removed.add(uploadId);
      await bucket.ask('DELETE', key, { query: { uploadId } }).catch(unlessRefused);
    }
    isMore = removed.size > before && elementOf(listing?.text ?? '', 'IsTruncated') === 'true';
  }
}
