import { posix } from 'node:path';
import type { BuiltInType, WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { Turns } from '../../../machines/kit/turns.ts';
import { parseUri } from '../../../machines/pipelines/values/uri.ts';
import type { ValueRef } from '../../../machines/pipelines/values/value.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { S3Bucket, S3Refusal } from './bucket.ts';
import { clearUploads, goesInParts, MARK, type S3Content, upload } from './upload.ts';

const LONGEST_KEY_BYTES = 1024;

/** Whose object a key holds. S3 does not tell a login that may not list whether there is one. */
type Holder = 'ours' | 'other' | 'nobody' | 'unknown';

/** Some stores take no notice of a write's condition. */
const claims = new Turns();

export const s3Sink: BuiltInType = {
  kind: 'step',
  async run(context) {
    const { inputs, options, files, signal } = context;
    const bucket = new S3Bucket(context);
    for (const value of Object.values(inputs).flat()) {
      const payload = parseUri(value.uri);
      const content = {
        // Two agents may give the same id.
        mark: `${value.id} ${sha256(Buffer.from(`${value.createdAt} ${value.uri}`)).slice(0, 16)}`,
        size: value.size,
        isFolder: payload.scheme === 'koalja-file' && payload.isDir,
        read: (): AsyncIterable<Uint8Array> => files.read(value.uri, signal),
      };
      const key = await keyOf(value, content, context);
      const keys = options.onConflict === 'replace' ? [key] : [key, withId(key, value)];
      await claims.take(`${bucket.url}/${key}`, () => deliverCleanly(bucket, keys, content));
    }
  },
};

/** A name stays below what the template puts before it: no part of a key is empty, `.` or `..`. */
async function keyOf(
  value: ValueRef,
  { isFolder }: S3Content,
  { options, renderFor }: WholeStepRun,
): Promise<string> {
  const name = options.fileName
    ? await renderFor(options.fileName, value)
    : `${value.name || value.id}${isFolder ? '.tar' : ''}`;
  const parts = name.replace(/[\p{Cc}\p{Cs}\\\uFFFE\uFFFF]/gu, '_').split('/');
  if (parts.at(-1) === '') parts.push(value.id);
  const key = parts.flatMap((part) => (part === '' ? [] : part.replace(/^\s*\.\.?\s*$/, '_'))).join('/');
  if (Buffer.byteLength(withId(key, value)) <= LONGEST_KEY_BYTES) return key;
  throw new Refused(
    `the key for the value ${value.id} is, with that id, longer than S3's limit of ${LONGEST_KEY_BYTES} bytes`,
  );
}

function withId(key: string, { id }: ValueRef): string {
  const extension = posix.extname(key);
  return `${key.slice(0, key.length - extension.length)}-${id}${extension}`;
}

async function holderOf(bucket: S3Bucket, key: string, { mark }: S3Content): Promise<Holder> {
  try {
    const { headers } = await bucket.ask('HEAD', key);
    if (headers.etag === undefined) return 'unknown';
    return headers[MARK] === mark ? 'ours' : 'other';
  } catch (error) {
    // The answer to HEAD gives no cause, and the write that follows will.
    if (error instanceof S3Refusal) return error.status === 404 ? 'nobody' : 'unknown';
    throw error;
  }
}

async function deliverCleanly(bucket: S3Bucket, keys: readonly string[], content: S3Content): Promise<void> {
  const clear = async (): Promise<void> => {
    if (goesInParts(content)) for (const key of keys) await clearUploads(bucket, key);
  };
  try {
    await deliver(bucket, keys, content);
  } catch (error) {
    if (error instanceof Refused) await clear();
    throw error;
  }
  await clear();
}

/** Writes to the first key that is free, unless an earlier attempt has written to one. A lone key is replaced. */
async function deliver(bucket: S3Bucket, keys: readonly string[], content: S3Content): Promise<void> {
  const holders = await Promise.all(keys.map((key) => holderOf(bucket, key, content)));
  if (holders.includes('ours')) return;
  const replaces = keys.length === 1;
  for (const [index, key] of keys.entries()) {
    if (holders[index] === 'other' && !replaces) continue;
    if (await upload(bucket, key, content, replaces)) return;
    // A request that was given up may have landed since.
    const holder = await holderOf(bucket, key, content);
    if (holder === 'ours') return;
    if (holder === 'unknown')
      throw new Refused(
        `${bucket.nameOf(key)} exists, and only a login that may read it (s3:GetObject) can tell whether it is this value's`,
      );
  }
  throw new Refused(
    `${bucket.nameOf(keys.at(-1) ?? '')} exists with other content; move it away, then retry`,
  );
}
