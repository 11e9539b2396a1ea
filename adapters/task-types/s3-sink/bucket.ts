/** Signed requests to one bucket, and what S3's answers mean. */
import { createHash } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { AwsV4Signer } from 'aws4fetch';
import type { WholeStepRun } from '../../../actors/ports/task-types.ts';
import { Refused } from '../../../machines/kit/errors.ts';
import { sha256 } from '../../shared/disk/content.ts';
import { retryAfterMs } from '../../shared/retry-after.ts';
import { requiredOption } from '../context.ts';
import { exchange, outageAt, type S3Answer } from './exchange.ts';

/** Too many requests, a full store, and what a proxy says of a server that it cannot reach. */
const BUSY = [408, 429, 502, 503, 504, 507, 521, 522, 523];
/** These pass by themselves. A device's clock is often wrong until it has been online for a while. */
const PASSING = [
  'RequestTimeout',
  'IncompleteBody',
  'SlowDown',
  'ServiceUnavailable',
  'OperationAborted',
  'RequestTimeTooSkewed',
];
/** An internal error may also be this very request's doing. About a minute. */
const MOST_INTERNAL_ERRORS = 30;
const LONGEST_WAIT_MS = 3_600_000;
const ENTITIES = new Map(Object.entries({ amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" }));

export class S3Refusal extends Refused {
  readonly status: number;
  readonly code: string | undefined;

  constructor(message: string, status: number, code: string | undefined) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

interface Asked {
  readonly query?: Readonly<Record<string, string>>;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: Uint8Array;
  /** In place of the run's. */
  readonly signal?: AbortSignal;
}

/** The text of the first element of this name. S3's answers are flat enough to need no parser. */
export function elementOf(xml: string, name: string): string | undefined {
  return new RegExp(`<${name}>([^<]*)</${name}>`)
    .exec(xml)?.[1]
    ?.replace(/&(?:#(x?[\da-f]{1,5})|(\w+));/gi, (written, number?: string, entity?: string) =>
      number ? String.fromCodePoint(Number(`0${number}`) || 0xfffd) : (ENTITIES.get(entity ?? '') ?? written),
    );
}

/** As signatures have it. */
function encoded(text: string): string {
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

export class S3Bucket {
  /** Without a slash at its end. */
  readonly url: string;
  readonly #name: string;
  readonly #context: WholeStepRun;
  readonly #signing: {
    accessKeyId: string;
    secretAccessKey: string;
    region?: string;
    cache: Map<string, ArrayBuffer>;
  };

  constructor(context: WholeStepRun) {
    const option = (name: string): string => requiredOption(context, name).trim();
    this.#name = option('bucket');
    this.url = `${new URL(option('endpoint')).href.replace(/[/?#]+$/, '')}/${encoded(this.#name)}`;
    this.#context = context;
    this.#signing = {
      accessKeyId: option('accessKey'),
      secretAccessKey: option('secretKey'),
      region: context.options.region?.trim(),
      cache: new Map(),
    };
  }

  /** As messages call the object. */
  nameOf(key: string): string {
    return JSON.stringify(`s3://${this.#name}/${key}`);
  }

  /** The key must have no `.` or `..` between its slashes, which a URL would resolve. */
  async ask(method: string, key: string, asked: Asked = {}): Promise<S3Answer> {
    const { query = {}, body = new Uint8Array(), signal = this.#context.signal } = asked;
    const url = new URL(`${this.url}/${key.split('/').map(encoded).join('/')}`);
    url.search = Object.entries(query)
      .map((pair) => pair.map(encoded).join('='))
      .join('&');
    const headers = {
      ...asked.headers,
      'x-amz-content-sha256': sha256(body),
      // A bucket with Object Lock demands it.
      ...(method === 'PUT' && { 'content-md5': createHash('md5').update(body).digest('base64') }),
    };
    const signed = await new AwsV4Signer({
      ...this.#signing,
      service: 's3',
      method,
      url: url.href,
      headers,
    }).sign();
    const request = { method, url, headers: Object.fromEntries(signed.headers), body };
    const answer = await exchange(request, { resolve: this.#context.resolve, signal });
    // The end of an upload can fail after its status has been sent.
    if (answer.status < 300 && !answer.text.includes('<Error>')) return answer;
    throw this.#errorIn(answer, url, key);
  }

  /** Only the code and the message are shown: the rest may repeat the access key. */
  #errorIn({ status, headers, text }: S3Answer, url: URL, key: string): Error {
    const code = elementOf(text, 'Code');
    const said = code ? [code, elementOf(text, 'Message')].filter(Boolean).join(': ') : STATUS_CODES[status];
    const cause = this.#context
      .conceal(`${status} ${said ?? ''}`)
      .replace(/\p{Cc}+/gu, ' ')
      .slice(0, 500);
    const waitMs = Math.min(LONGEST_WAIT_MS, Math.max(1000, retryAfterMs(headers) ?? 0));
    if (BUSY.includes(status) || PASSING.includes(code ?? ''))
      return outageAt(url, `it answers ${cause}`, waitMs);
    if (status === 500 || code === 'InternalError')
      return outageAt(url, `it answers ${cause}`, waitMs, MOST_INTERNAL_ERRORS);
    const region = /^[\w-]+$/.exec(String(headers['x-amz-bucket-region'] ?? ''))?.[0];
    const isElsewhere = region && (status < 400 || code === 'AuthorizationHeaderMalformed');
    const advice = isElsewhere
      ? ` The bucket is in ${region}: check the options "endpoint" and "region"`
      : '';
    return new S3Refusal(`${url.origin} refuses ${this.nameOf(key)}: ${cause}${advice}`, status, code);
  }
}
