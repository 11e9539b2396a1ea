import { status } from '@grpc/grpc-js';
import { Corrupt, Fenced, messageOf, NotFound, Refused, Unavailable } from '../../machines/kit/errors.ts';
import { TemplateError } from '../../machines/template/errors.ts';

/** Details travel in a header, and clients drop a reply whose headers pass 8 KiB. */
const DETAILS_BYTES = 2000;

export class StatusError extends Error {
  constructor(
    readonly code: status,
    message: string,
  ) {
    super(message);
  }
}

function codeOf(error: unknown): status {
  if (error instanceof StatusError) return error.code;
  if (error instanceof TemplateError) return status.INVALID_ARGUMENT;
  if (error instanceof NotFound) return status.NOT_FOUND;
  if (error instanceof Corrupt) return status.DATA_LOSS;
  if (error instanceof Refused) return status.FAILED_PRECONDITION;
  if (error instanceof Unavailable || error instanceof Fenced) return status.UNAVAILABLE;
  return status.INTERNAL;
}

export function statusOf(error: unknown): { code: status; details: string } {
  return { code: codeOf(error), details: Buffer.from(messageOf(error)).toString('utf8', 0, DETAILS_BYTES) };
}
