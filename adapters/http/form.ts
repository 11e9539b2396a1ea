import { Readable } from 'node:stream';
import type { UploadForm } from '../../actors/ports/control.ts';
import { messageOf, Refused } from '../../machines/kit/errors.ts';
import { type TraitField, traitsInFields } from '../../machines/pipelines/values/labelling.ts';
import { TooLarge } from './exchange.ts';

const MOST_PARTS = 1000;
/** More than the longest key takes, so one that is cut off here is refused for its length. */
const FIELD_BYTES = 8192;

interface FilePart {
  readonly name: string;
  readonly stream: Readable;
}

/** A multipart form, read only as fast as its files are stored. `given` are the request's own fields. */
export function formOf(
  contentType: string,
  body: AsyncIterable<Buffer>,
  given: readonly TraitField[],
): UploadForm {
  const fields = [...given];
  const isNamed = traitsInFields(given).name !== undefined;

  async function* files(): UploadForm['files'] {
    let count = 0;
    for await (const { name, stream } of fileParts(contentType, body, fields)) {
      if (++count > 1 && isNamed) throw new Refused('a form with several files takes no name of its own');
      yield { name, bytes: stream };
    }
    if (count === 0) throw new Refused('the form holds no file; with curl, send one as "-F file=@FILE"');
  }
  return { files: files(), traits: () => traitsInFields(fields) };
}

/** Ends only if the whole form was sound. Its keys and time are added to `fields`. */
async function* fileParts(
  contentType: string,
  body: AsyncIterable<Buffer>,
  fields: TraitField[],
): AsyncGenerator<FilePart> {
  const { Busboy } = await import('@fastify/busboy');
  const parts = new Readable({ objectMode: true, read() {} }).on('error', () => {});
  const streams: Readable[] = [];
  const fail = (error: unknown): void => {
    const refusal = error instanceof Refused ? error : new Refused(`the form is broken: ${messageOf(error)}`);
    for (const stream of [parts, ...streams]) stream.destroy(refusal);
  };
  const source = Readable.from(body).on('error', fail);
  try {
    const limits = { parts: MOST_PARTS, fieldSize: FIELD_BYTES };
    source
      .pipe(Busboy({ headers: { 'content-type': contentType }, limits }))
      .on('file', (_, stream: Readable, name: string | undefined) => {
        streams.push(stream.on('error', fail));
        if (name) parts.push({ name, stream });
        // A browser sends an empty part for an input in which no file was chosen.
        else stream.on('data', () => fail(new Refused('a file of the form has no name')));
      })
      .on('field', (field: string | undefined, text: string) => {
        if (field === 'time' || field?.startsWith('key.')) fields.push([field, text]);
      })
      .on('partsLimit', () => fail(new TooLarge(`a form has at most ${MOST_PARTS} files and fields`)))
      .on('error', fail)
      .on('finish', () => parts.push(null));
  } catch (error) {
    fail(error);
  }
  try {
    yield* parts as AsyncIterable<FilePart>;
  } finally {
    source.destroy();
  }
}
